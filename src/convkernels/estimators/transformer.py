"""A network's kernel as explicit features, for any of scikit-learn's linear models."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._machine import available_memory, size_text
from .._progress import showing
from ..features import PatchFeatures
from ..layers import Layer
from ..maps import learn, plan_map
from ..method import Method
from ..method.linear_cost import check_fits
from ..method.rows import Featurizer
from ..runtime import Runtime
from ..symmetry import group_name
from .images import ImageEstimator


class KernelFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """Rows whose products approximate a network's kernel, in time linear in images and pixels.

    ``rows @ rows.T`` tends to ``kernel(network, X)`` as the rank grows. At practical ranks it is
    another kernel, and no close copy, though it classifies well. Pixels are taken as they are, and
    no label is used.

    Parameters
    ----------
    network : Layer
    rank : int, or one for each activation
        The number of landmark patches. With one for every patch of the fitted images, and of their
        views under ``symmetry``, the rows of those images are exact, to 2%.
    seed : int
    components : int, or one for each activation, optional
        The principal components that an activation hands on. By default, a quarter of its rank if a
        convolution follows, and otherwise all.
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
        network: Layer,
        rank: int | Sequence[int] = 256,
        seed: int = 0,
        *,
        components: int | Sequence[int | None] | None = None,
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
        kernel = (self.network,), (self.kind,), (group_name(self.flip, self.symmetry),)
        method = Method(
            *kernel, self.normalize, self.dtype, self.features, standardize=False, seed=self.seed
        )
        images = self._images(X, reset=True)
        steps = method.fit_preprocessing(images)
        plan = plan_map(method.kernels(steps.features), images.shape, self.rank, self.components)
        check_fits(plan, len(images), self._runtime)
        with showing(self.progress):
            learned = learn(
                plan, images, method.seed, self._runtime, lambda x: steps.apply(x, method.dtype)
            )
        self._featurizer = Featurizer(steps, learned)
        self._set_shape(images.shape[1:])
        self.n_features_out_ = self._n_features_out = learned.width
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The rows, of shape (len(X), n_features_out_)."""
        check_is_fitted(self)
        images = self._images(X, reset=False)
        if images.shape[1:] != self.image_shape_:
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the features were "
                f"fitted on {self.image_shape_}; resize them"
            )
        row = self.n_features_out_ * np.dtype(self._featurizer.map.dtype).itemsize
        if len(images) * row > (room := available_memory()):
            raise ValueError(
                f"the rows of {len(images):,} images take {size_text(len(images) * row)}, and "
                f"{size_text(room)} is available; {room // row:,} at a time would fit"
            )
        with showing(self.progress):
            return self._featurizer.rows(images, self._runtime)

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.backend, self.n_jobs, self.client)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags
