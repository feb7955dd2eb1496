"""What the classifier and the regressor share: kernel regression on images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._files import StrPath
from ..data import resize
from ..data.resizing import as_size
from ..features import PatchFeatures, Whitening
from ..layers import Layer
from ..method import DEFAULT_ALPHA, Fitted, Job, Method, auto, model_file, prepare
from ..presets import lap_net
from ..runtime import Runtime
from ..symmetry import group_name
from .images import ImageEstimator

# The parameters that are a `Method`'s fields, under the same names.
_OF_KERNEL = "normalize", "dtype", "features", "rank", "components", "seed"
_OF_METHOD = *_OF_KERNEL, "size", "standardize", "rescale", "whitening", "alpha"


class KernelEstimator(ImageEstimator):
    """
    Parameters
    ----------
    network : Layer or "auto", optional
        By default ``presets.lap_net(5)``, with no pooling: the quickest, not the most accurate.
        "auto" chooses a network, a rank and whatever else is left at its default, from the data.
    kind : "nngp" or "ntk"
    flip : bool
        Train as if the mirror image of every image were there too.
    normalize : bool
        Scale the kernel to a unit diagonal.
    standardize : bool
        Give each channel mean 0 and variance 1 over the training set.
    alpha : float or "auto"
        The ridge, added to the diagonal as it stands. "auto" chooses it by leave-one-out.
    rank : int, or one for each activation, optional
        Approximate the kernel by `KernelFeatures`, in linear time. By default it is exact.
    components, seed
        As for `KernelFeatures`.
    symmetry : "none", "mirror", "mirrors", "turns" or "all", optional
        Train as if these views of every image were there too. ``flip`` is "mirror".
    effort : "low", "medium" or "high", optional
        How much work "auto" may spend. By default "medium".
    size : int or (H, W), optional
        Resize all images to this first. Time falls with up to the fourth power of the side.
    rescale : float
        A factor for the pixels, such as 1/255. It matters only without ``standardize``.
    whitening : ZCA or LocalZCA, optional
    features : PatchFeatures, optional
        These two are fitted on the training images, in this order, after standardising.
    image_shape : tuple, optional
        (H, W), (H, W, C) or (C, H, W), if X has flat rows.
    channel_axis, dtype, backend, n_jobs, client, progress
        As for `kernel`. The solve is always in float64.
    store : path, optional
        Keep the training kernel or features here. Fitting again resumes or reuses it.
    memory : int, optional
        Bytes for the kernel matrix and its factor; what does not fit goes to temporary files. By
        default, most of what is available.

    Attributes
    ----------
    network_ : Layer
    image_shape_ : (H, W, C)
    dual_coef_ : ndarray of shape (training images, outputs)
    coef_ : ndarray of shape (features, outputs)
        The weights: the first without a rank, and the second with one.
    rank_, symmetry_
        As they were given, or chosen.
    alpha_, jitter_ : float
        The ridge, and what had to be added to it to make the matrix positive definite.
    residual_ : float
        The solve's relative residual.
    """

    def __init__(
        self,
        network: Layer | str | None = None,
        kind: str = "nngp",
        flip: bool = False,
        normalize: bool = True,
        standardize: bool = True,
        alpha: float | str = DEFAULT_ALPHA,
        *,
        rank: int | Sequence[int] | None = None,
        components: int | Sequence[int | None] | None = None,
        symmetry: str | None = None,
        effort: str | None = None,
        seed: int = 0,
        size: int | tuple[int, int] | None = None,
        rescale: float = 1.0,
        whitening: Whitening | None = None,
        features: PatchFeatures | None = None,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | str = "auto",
        dtype: str = "float32",
        backend: str = "auto",
        n_jobs: int | None = None,
        client: Any = None,
        progress: bool | None = None,
        store: StrPath | None = None,
        memory: int | None = None,
    ) -> None:
        self.network = network
        self.kind = kind
        self.flip = flip
        self.normalize = normalize
        self.standardize = standardize
        self.alpha = alpha
        self.rank = rank
        self.components = components
        self.symmetry = symmetry
        self.effort = effort
        self.seed = seed
        self.size = size
        self.rescale = rescale
        self.whitening = whitening
        self.features = features
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.dtype = dtype
        self.backend = backend
        self.n_jobs = n_jobs
        self.client = client
        self.progress = progress
        self.store = store
        self.memory = memory

    def log_marginal_likelihood(self) -> float:
        """log p(y) under the Gaussian process with this kernel and ridge, summed over outputs."""
        check_is_fitted(self)
        return self._fitted.solution(self._runtime).log_marginal_likelihood()

    def save(self, path: StrPath) -> None:
        """Write the model, as it was fitted, to one file. Without a rank, it holds the images."""
        check_is_fitted(self)
        fitted = self._fitted
        if self.size is not None and as_size(self.size) == self.image_shape_[:2]:
            fitted = replace(fitted, method=replace(fitted.method, size=self.size))
        given: dict[str, Any] = {"image_shape": self.image_shape, "channel_axis": self.channel_axis}
        if self.symmetry == self.symmetry_:  # the file would otherwise say "mirror" by flip
            given |= {"flip": self.flip, "symmetry": self.symmetry}
        model_file.write(path, fitted, type(self).__name__, **given)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that `save` or ``convkernels fit`` wrote. No code in it is run."""
        fitted, given = model_file.read(path, cls.__name__)
        network, kind, group = fitted.method.outputs[0]
        larger = None if group in ("none", "mirror") else group
        given = {"flip": group == "mirror", "symmetry": larger} | given
        shared = {name: getattr(fitted.method, name) for name in _OF_METHOD}
        return cls(network=network, kind=kind, **shared, **given)._adopt(fitted)

    def _prepare(self, X: Any, targets: Callable[[], np.ndarray]) -> Job:
        """``targets`` is called only if there is something to choose."""
        is_auto = auto.is_asked(self.network, self.effort)
        network: Any = lap_net(5) if self.network is None or is_auto else self.network
        shared = {name: getattr(self, name) for name in _OF_METHOD}
        method = Method((network,), (self.kind,), (group_name(self.flip, self.symmetry),), **shared)
        images = self._images(X, True, self.size is not None)
        if is_auto:
            groups = method.symmetries if self.flip or self.symmetry else None
            method = auto.choose(method, groups, self.effort, images, targets(), self._runtime)
        return prepare(method, images, self._runtime)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted, self.rank_ = fitted, fitted.method.rank
        self.network_, _, self.symmetry_ = fitted.method.outputs[0]
        self._set_shape(fitted.image_shape)
        ours, other = ("dual_coef_", "coef_") if self.rank_ is None else ("coef_", "dual_coef_")
        self.__dict__.pop(other, None)  # from an earlier fit
        setattr(self, ours, fitted.weights)
        self.alpha_, self.jitter_, self.residual_ = fitted.alpha, fitted.jitter, fitted.residual
        return self

    def _test_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        size = self._fitted.method.size if self.network == "auto" else self.size
        images = self._images(X, False, size is not None)
        if size is not None:
            images = resize(images, size)
        self._fitted.check(images)
        return images

    @property
    def _runtime(self) -> Runtime:
        return Runtime(
            self.backend, self.n_jobs, self.client, self.store, self.memory, self.progress
        )
