"""What the classifier and the regressor share: kernel regression on images."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._files import StrPath
from .._images import as_images
from ..data import resize
from ..data.resizing import as_size
from ..features import ZCA, PatchFeatures
from ..layers import Layer
from ..method import DEFAULT_ALPHA, Fitted, Job, Method, model_file, prepare
from ..presets import lap_net
from ..runtime import Runtime
from .inputs import is_flat, unflatten

# The parameters that are a `Method`'s fields, under the same names.
_OF_KERNEL = "normalize", "dtype", "features"
_OF_METHOD = *_OF_KERNEL, "size", "standardize", "rescale", "whitening", "alpha"


class KernelEstimator(BaseEstimator):
    """
    Parameters
    ----------
    network : Layer, optional
        By default ``presets.lap_net(5)``, with no pooling: the quickest, not the most accurate.
    kind : "nngp" or "ntk"
    flip : bool
        Train as if the mirror image of every image were there too.
    normalize : bool
        Scale the kernel to a unit diagonal.
    standardize : bool
        Give each channel mean 0 and variance 1 over the training set.
    alpha : float or "auto"
        The ridge, added to the diagonal as it stands. "auto" chooses it by leave-one-out.
    size : int or (H, W), optional
        Resize all images to this first. Time falls with up to the fourth power of the side.
    rescale : float
        A factor for the pixels, such as 1/255. It matters only without ``standardize``.
    whitening : ZCA, optional
    features : PatchFeatures, optional
        These two are fitted on the training images, in this order, after standardising.
    image_shape : tuple, optional
        (H, W), (H, W, C) or (C, H, W), if X has flat rows.
    channel_axis, dtype, backend, n_jobs, client, progress
        As for `kernel`. The solve is always in float64.
    store : path, optional
        Keep the training kernel in this folder. Fitting again resumes or reuses it.
    memory : int, optional
        Bytes for the kernel matrix and its factor; what does not fit goes to temporary files. By
        default, most of what is available.

    Attributes
    ----------
    network_ : Layer
    image_shape_ : (H, W, C)
    dual_coef_ : ndarray of shape (training images, outputs)
    alpha_, jitter_ : float
        The ridge, and what had to be added to it to make the matrix positive definite.
    residual_ : float
        The solve's relative residual.
    """

    def __init__(
        self,
        network: Layer | None = None,
        kind: str = "nngp",
        flip: bool = False,
        normalize: bool = True,
        standardize: bool = True,
        alpha: float | str = DEFAULT_ALPHA,
        *,
        size: int | tuple[int, int] | None = None,
        rescale: float = 1.0,
        whitening: ZCA | None = None,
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
        return self._fitted.posterior(self._runtime).log_marginal_likelihood()

    def save(self, path: StrPath) -> None:
        """Write the model, as it was fitted, to one file. It holds the training images."""
        check_is_fitted(self)
        fitted = self._fitted
        if self.size is not None and as_size(self.size) == self.image_shape_[:2]:
            fitted = replace(fitted, method=replace(fitted.method, size=self.size))
        layout = {"image_shape": self.image_shape, "channel_axis": self.channel_axis}
        model_file.write(path, fitted, type(self).__name__, **layout)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that `save` or ``convkernels fit`` wrote. No code in it is run."""
        fitted, layout = model_file.read(path, cls.__name__)
        shared = {name: getattr(fitted.method, name) for name in _OF_METHOD}
        return cls(**fitted.method.outputs[0]._asdict(), **shared, **layout)._adopt(fitted)

    def _prepare(self, X: Any) -> Job:
        network = lap_net(5) if self.network is None else self.network
        shared = {name: getattr(self, name) for name in _OF_METHOD}
        method = Method((network,), (self.kind,), (self.flip,), **shared)
        return prepare(method, self._images(X, reset=True), self._runtime)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        self.network_, self.image_shape_ = fitted.method.networks[0], fitted.image_shape
        self.n_features_in_ = math.prod(
            self.image_shape_ if self.image_shape is None else self.image_shape
        )
        self.dual_coef_ = fitted.weights
        self.alpha_, self.jitter_, self.residual_ = fitted.alpha, fitted.jitter, fitted.residual
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _images(self, X: Any, reset: bool) -> np.ndarray:
        if not is_flat(X):
            return as_images(X, self.channel_axis)
        rows = validate_data(self, X, reset=reset)
        if not reset and self.image_shape is None and self.image_shape_[0] > 1:
            raise ValueError(
                f"X has flat rows, and the model was fitted on images of shape "
                f"{self.image_shape_}; reshape X, or set image_shape"
            )
        if self.size is not None and self.image_shape is None:
            raise ValueError("X has flat rows, which cannot be resized without image_shape")
        return unflatten(rows, self.image_shape, self.channel_axis)

    def _test_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = self._images(X, reset=False)
        if self.size is not None:
            images = resize(images, self.size)
        self._fitted.check(images)
        return images

    @property
    def _runtime(self) -> Runtime:
        return Runtime(
            self.backend, self.n_jobs, self.client, self.store, self.memory, self.progress
        )

    # A Dask client is a live connection: clones share it, and pickles leave it behind.

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False) | {"client": None}
        return type(self)(**clone(parameters, safe=False) | {"client": self.client})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
