"""A network's kernel as explicit features, for any of scikit-learn's linear models."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize

from .._support.machine import available_memory, size_text
from .._support.progress import showing
from .._support.runtime import Runtime
from .._support.symmetry import group_name
from ..exact.preprocessing import PatchFeatures
from ..features import Pictures
from ..layers import Layer
from ..learning.fitting import Job, Request
from ..learning.fitting.job import frame_for
from .images import ImageEstimator


class KernelFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """Rows whose products approximate a network's kernel, in time linear in images and pixels.

    ``rows @ rows.T`` tends to ``kernel(network, X)`` as the rank grows. At practical ranks it is
    another kernel, and no close copy, though it classifies well. Pixels are taken as they are, and
    no label is used.

    Parameters
    ----------
    network : Layer or "auto"
        "auto" gives the rows that `KernelClassifier` compares with a Gaussian kernel, at every
        scale, since there are no labels to choose among them. They are centred, and the mean
        squared distance between two is 1. ``rank`` and ``components`` are its first layer's.
    rank : int, or one for each activation
        The number of landmark patches. With one for every patch of the fitted images, and of their
        views under ``symmetry``, the rows of those images are exact, to 2%.
    seed : int
        For the random choices.
    components : int, or one for each activation, optional
        The principal components that an activation hands on. By default, a quarter of its rank if a
        convolution follows, and otherwise all.
    backbone : str, optional
        With "auto", a pretrained network's features are added. See `KernelClassifier`.
    image_shape : tuple, optional
        (H, W), (H, W, C) or (C, H, W), if X has flat rows.
    kind, features
        As for `kernel`, but the kind must be "nngp", and ``features`` is fitted if it isn't yet.
    flip, symmetry, normalize, channel_axis, dtype, backend, n_jobs, client, progress
        As for `kernel`.

    Attributes
    ----------
    image_shape_ : (H, W, C)
    n_features_out_ : int
        The length of a row: the last rank, times the pixels that the last pool leaves.
    """

    def __init__(
        self,
        network: Layer | str,
        rank: int | Sequence[int] = 256,
        seed: int = 0,
        *,
        components: int | Sequence[int | None] | None = None,
        backbone: str | None = None,
        kind: str = "nngp",
        flip: bool = False,
        symmetry: str | None = None,
        normalize: bool = False,
        features: PatchFeatures | None = None,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | str = "auto",
        dtype: str = "float32",
        backend: str = "auto",
        n_jobs: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.network = network
        self.rank = rank
        self.seed = seed
        self.components = components
        self.backbone = backbone
        self.kind = kind
        self.flip = flip
        self.symmetry = symmetry
        self.normalize = normalize
        self.features = features
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.dtype = dtype
        self.backend = backend
        self.n_jobs = n_jobs
        self.client = client
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the landmarks from a sample of the images ``X``."""
        if self.network == "precomputed":
            raise ValueError("a precomputed kernel has no features; name a network, or 'auto'")
        same = "network", "kind", "rank", "components", "backbone", "features", "dtype", "seed"
        given: dict[str, Any] = {name: getattr(self, name) for name in same}
        given |= {"symmetry": group_name(self.flip, self.symmetry), "normalize": self.normalize}
        request = Request(**given, standardize=self.network == "auto")
        images, sizes = self._training_images(X, frame_for(request))
        job = Job(request, images, None, self._runtime, sizes=sizes)
        with showing(self.progress):
            self._kernel, self._dtype = job.recipe.features(), request.dtype
        self._rescales = request.is_auto and self.normalize
        self._expect(job.intake)
        self.n_features_out_ = self._n_features_out = self._kernel.width
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows, of shape (len(X), n_features_out_)."""
        images = self._test_images(X)
        row = self.n_features_out_ * np.dtype(self._dtype).itemsize
        if len(images) * row > (room := available_memory()):
            raise ValueError(
                f"the rows of {len(images):,} images take {size_text(len(images) * row)}, and "
                f"{size_text(room)} is available; {room // row:,} at a time would fit"
            )
        with showing(self.progress):
            rows = self._kernel.transform(Pictures(images, self._runtime))
        return normalize(rows, copy=False) if self._rescales else rows

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.backend, self.n_jobs, self.client)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags
