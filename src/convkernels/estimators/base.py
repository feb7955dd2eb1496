"""What the classifier and the regressor share: kernel regression on images."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import flag, real
from .._files import StrPath
from .._images import as_images
from .._progress import showing, track
from ..data import resize
from ..features import ZCA, PatchFeatures, Preprocessing
from ..gram import Gram, KernelSpec, Runtime
from ..layers import Layer
from ..presets import lap_net
from ..solve import Posterior
from . import fitting, model_file
from .inputs import is_flat, unflatten, warn_of_other_scale
from .state import Fitted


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
        alpha: float | str = fitting.DEFAULT_ALPHA,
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
        return self._solved().log_marginal_likelihood()

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, atomically. It holds the training images."""
        check_is_fitted(self)
        model_file.write(path, type(self).__name__, self.get_params(deep=False), self._fitted)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that `save` or ``convkernels fit`` wrote. No code in it is run."""
        parameters, fitted = model_file.read(path, cls.__name__)
        return cls(**parameters)._adopt(fitted, None)

    def _training_gram(self, images: np.ndarray) -> tuple[Preprocessing, Gram]:
        standardize, rescale = (
            flag("standardize", self.standardize),
            real("rescale", self.rescale, 1e-300),
        )
        network = lap_net(5) if self.network is None else self.network
        spec = KernelSpec((network,), (self.kind,), (self.flip,), self.normalize, self.dtype)
        steps = Preprocessing.fit(images, standardize, rescale, self.whitening, self.features)
        spec = replace(spec, features=steps.features)
        return steps, Gram(spec, steps.apply(images, spec.dtype), None, self._runtime)

    def _solve(self, images: np.ndarray, targets: np.ndarray) -> tuple[Fitted, Posterior]:
        if len(targets) != len(images):
            raise ValueError(f"X has {len(images)} images, but y has {len(targets)} entries")
        steps, gram = self._training_gram(images)
        with showing(self.progress):
            (posterior,) = fitting.posteriors(gram, targets, self.alpha, self.store, self.memory)
        solution = posterior.weights, posterior.alpha, posterior.jitter, posterior.residual
        return Fitted(
            gram.spec, steps, images.copy(), gram.z_diagonal, targets, *solution
        ), posterior

    def _adopt(self, fitted: Fitted, posterior: Posterior | None) -> Self:
        self._fitted, self._posterior = fitted, posterior
        self.network_, self.image_shape_ = fitted.spec.networks[0], fitted.images.shape[1:]
        self.n_features_in_ = math.prod(
            self.image_shape_ if self.image_shape is None else self.image_shape
        )
        self.dual_coef_ = fitted.weights
        self.alpha_, self.jitter_, self.residual_ = fitted.alpha, fitted.jitter, fitted.residual
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _solved(self) -> Posterior:
        """The factorisation. A model file does not hold it, so a loaded model makes it again."""
        check_is_fitted(self)
        if self._posterior is None:
            fitted = self._fitted
            gram = Gram(fitted.spec, fitted.inputs, None, self._runtime)
            with showing(self.progress):
                (self._posterior,) = fitting.posteriors(
                    gram, fitted.targets, fitted.alpha + fitted.jitter, self.store, self.memory
                )
        return self._posterior

    def _images(self, X: Any, reset: bool) -> np.ndarray:
        if is_flat(X):
            rows = validate_data(self, X, reset=reset)
            if not reset and self.image_shape is None and self.image_shape_[0] > 1:
                raise ValueError(
                    f"X has flat rows, and the model was fitted on images of shape "
                    f"{self.image_shape_}; reshape X, or set image_shape"
                )
            if self.size is not None and self.image_shape is None:
                raise ValueError("X has flat rows, which cannot be resized without image_shape")
            images = unflatten(rows, self.image_shape, self.channel_axis)
        else:
            images = as_images(X, self.channel_axis)
        return images if self.size is None else resize(images, self.size)

    def _test_inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        images = self._images(X, reset=False)
        if images.shape[1:] != self.image_shape_:
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the model was "
                f"fitted on {self.image_shape_}; resize them"
            )
        warn_of_other_scale(float(images.max()), self._fitted.peak)
        return self._fitted.preprocessing.apply(images, self._fitted.spec.dtype)

    def _cross(self, inputs: np.ndarray) -> Gram:
        fitted = self._fitted
        return Gram(fitted.spec, inputs, fitted.inputs, self._runtime, z_diagonal=fitted.diagonal)

    def _mean(self, X: Any, store: StrPath | None = None) -> np.ndarray:
        gram = self._cross(self._test_inputs(X))
        with showing(self.progress):
            return fitting.predictions(gram, [self.dual_coef_], store)[0]

    def _mean_and_std(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        inputs, posterior = self._test_inputs(X), self._solved()
        means, variances = [], []
        with showing(self.progress), track("Test kernel", len(inputs)) as advance:
            for batch in fitting.batches(len(inputs), len(self.dual_coef_)):
                gram = self._cross(inputs[batch])
                cross = gram.to_array()[0]
                means.append(cross @ self.dual_coef_)
                variances.append(posterior.variance(cross, gram.diagonal()[0]))
                advance(len(cross))
        return np.concatenate(means), np.sqrt(np.concatenate(variances))

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.backend, self.n_jobs, self.client)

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
