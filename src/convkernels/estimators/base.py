"""What the classifier and the regressor share: kernel regression on images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypedDict

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import whole
from .._files import StrPath
from ..data import resize
from ..data.resizing import as_size
from ..features import PatchFeatures, Whitening
from ..layers import Dense, Layer
from ..method import DEFAULT_ALPHA, Fitted, Method, advice, auto, model_file, precomputed, prepare
from ..method.job import Problem
from ..method.labels import check_count, sampling_of, targets_of
from ..presets import lap_net
from ..runtime import Runtime
from ..solve import Sampling
from ..symmetry import group_name
from .images import ImageEstimator

# The parameters that are a `Method`'s fields, under the same names.
_OF_KERNEL = "normalize", "dtype", "features", "rank", "components", "seed"
_OF_METHOD = *_OF_KERNEL, "size", "standardize", "rescale", "whitening", "alpha"
# Those that mean nothing without images, and are not on by default.
_OF_PICTURES = "size", "rescale", "whitening", "features", "image_shape"
_OF_IMAGES = *_OF_PICTURES, "kind", "flip", "symmetry", "effort", "rank", "components", "store"


class Weights(TypedDict, total=False):
    """scikit-learn takes a named ``sample_weight`` for a count of copies. Ours is a precision: it
    divides an image's ridge, and leaves the standardising alone. So it is not in the signature."""

    sample_weight: Any


class KernelEstimator(ImageEstimator):
    """
    Parameters
    ----------
    network : Layer, "auto" or "precomputed", optional
        By default ``presets.lap_net(5)``, with no pooling: the quickest, not the most accurate.
        "auto" is far more accurate. It is approximate, and chooses the size, pooling, symmetry,
        normalising and ridge from the training data, unless they are given.
        With "precomputed", X is a kernel matrix of your own, which is taken as it stands: (N, N)
        for `fit`, and (M, N) between new points and the training points afterwards.
    kind : "nngp" or "ntk"
    flip : bool
        Train as if the mirror image of every image were there too.
    normalize : bool
        Scale the kernel to a unit diagonal.
    standardize : bool
        Give each channel, or each feature of vectors, mean 0 and variance 1 over the training set.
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
    class_weight : "balanced" or dict, optional
        For a classifier: a weight for each class, which multiplies any ``sample_weight``.
    size : int or (H, W), optional
        Resize all images to this first. Time falls with up to the fourth power of the side.
    rescale : float
        A factor for the pixels, such as 1/255. It matters only without ``standardize``.
    whitening : ZCA or LocalZCA, optional
    features : PatchFeatures, optional
        These two are fitted on the training images, in this order, after standardising.
    image_shape : tuple, optional
        (H, W), (H, W, C) or (C, H, W), if X has flat rows; for signals, (L, C).
    channel_axis, dtype, backend, n_jobs, client, progress
        As for `kernel`. The solve is always in float64.
    store : path, optional
        Keep the training kernel or features here. Fitting again resumes or reuses it.
    memory : int, optional
        Bytes for the kernel matrix and its factor; what does not fit goes to temporary files. By
        default, most of what is available.

    Attributes
    ----------
    description_ : str
        The method in words, with all that "auto" chose.
    network_ : Layer
        Where "auto" blends several, the first of them.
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
        class_weight: str | dict[Any, float] | None = None,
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
        self.class_weight = class_weight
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

    def suspects(self) -> np.ndarray:
        """The training images' indices, those most likely to be wrongly labelled first."""
        check_is_fitted(self)
        return advice.suspects(self._fitted, self._runtime)

    def near_copies(self, X: Any) -> list[list[int]]:
        """Sets of indices into ``X``, usually the training images, that are nearly one picture."""
        images = self._test_images(X)
        return advice.near_copies(self._fitted, images, self._runtime)

    def unfamiliar(self, X: Any) -> np.ndarray:
        """How unlike the training images each image is. One in twenty like them scores over 1."""
        images = self._test_images(X)
        return advice.unfamiliar(self._fitted, images, self._runtime)

    def label_next(self, X: Any, count: int = 10) -> np.ndarray:
        """The indices of unlabelled images that are in doubt, and unlike one another."""
        images, count = self._test_images(X), whole("count", count, 1)
        scores = self._fitted.scores(images, self._runtime)
        return advice.to_label(self._fitted, images, scores, count, self._runtime)

    def save(self, path: StrPath) -> None:
        """Write the model, as it was fitted, to one file. Without a rank, it holds the images."""
        check_is_fitted(self)
        fitted = self._fitted
        if fitted.network == precomputed.NAME:
            raise ValueError("a model file holds a network; for a precomputed kernel, use pickle")
        if self.size is not None and as_size(self.size) == self.image_shape_[:2]:
            fitted = replace(fitted, method=replace(fitted.method, size=self.size))
        given: dict[str, Any] = {"image_shape": self.image_shape, "channel_axis": self.channel_axis}
        if self.symmetry == self.symmetry_:  # the file would otherwise say "mirror" by flip
            given |= {"flip": self.flip, "symmetry": self.symmetry}
        model_file.write(path, fitted, type(self).__name__, self._runtime, **given)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that `save` or ``convkernels fit`` wrote. No code in it is run."""
        fitted, given = model_file.read(path, cls.__name__)
        network, kind, group = fitted.method.outputs[0]
        larger = None if group in ("none", "mirror") else group
        given = {"flip": group == "mirror", "symmetry": larger} | given
        shared = {name: getattr(fitted.method, name) for name in _OF_METHOD}
        if (effort := fitted.method.effort) is not None:  # fitting again chooses again
            own = {"rank": None, "components": None, "whitening": None, "alpha": DEFAULT_ALPHA}
            shared |= own | {"effort": effort}
        model = cls(network="auto" if effort else network, kind=kind, **shared, **given)
        return model._adopt(fitted)

    def _prepare(
        self, X: Any, y: Any, groups: Any, weights: Weights, measured: bool
    ) -> tuple[Problem, Sampling]:
        if self.network == precomputed.NAME:
            return self._of_matrix(X), self._sampling(y, groups, weights, measured)
        effort = auto.effort_of(self.network, self.effort)
        network: Any = lap_net(5) if self.network is None or effort else self.network
        shared = {name: getattr(self, name) for name in _OF_METHOD}
        group = group_name(self.flip, self.symmetry)
        method = Method((network,), (self.kind,), (group,), effort=effort, **shared)
        images = self._images(X, True, self.size is not None)
        check_count(images, targets := targets_of(y, measured))
        sampling = self._sampling(y, groups, weights, measured)
        if effort is None:
            return prepare(method, images, self._runtime), sampling
        left_open = set() if self.flip or self.symmetry else {"symmetry"}
        left_open |= {"alpha"} if self.alpha == DEFAULT_ALPHA else set()
        job = auto.prepare_auto(method, left_open, images, targets, sampling, self._runtime)
        return job, sampling

    def _of_matrix(self, X: Any) -> Problem:
        usual = KernelEstimator()
        if given := [name for name in _OF_IMAGES if getattr(self, name) != getattr(usual, name)]:
            raise ValueError(f"{given[0]} does not apply to a precomputed kernel")
        method = Method((Dense(),), ("nngp",), ("none",), alpha=self.alpha)  # for its ridge alone
        return precomputed.MatrixProblem.of(method, self._runtime, self._images(X, True))

    def _images(self, X: Any, reset: bool, resized: bool = False) -> np.ndarray:
        if self.network != precomputed.NAME:
            return super()._images(X, reset, resized)
        return validate_data(self, X, reset=reset, dtype=(np.float64, np.float32))[:, None, :, None]

    def _sampling(self, y: Any, groups: Any, weights: Weights, measured: bool) -> Sampling:
        if unknown := set(weights) - {"sample_weight"}:
            raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
        if measured and self.class_weight is not None:
            raise ValueError("class_weight is for a classifier")
        return sampling_of(y, groups, weights.get("sample_weight"), self.class_weight)

    def _add(self, X: Any, y: Any, groups: Any, weights: Weights, measured: bool) -> Self:
        images, sampling = self._test_images(X), self._sampling(y, groups, weights, measured)
        return self._adopt(advice.add(self._fitted, images, y, sampling, self._runtime))

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted, self.rank_, self.description_ = fitted, fitted.method.rank, str(fitted)
        self.network_, self.symmetry_ = fitted.network, fitted.method.symmetries[0]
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

    def _scores(self, X: Any) -> np.ndarray:
        images = self._test_images(X)
        return self._fitted.scores(images, self._runtime)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.network == precomputed.NAME:  # cross-validation then cuts the columns too
            tags.input_tags.pairwise, tags.input_tags.three_d_array = True, False
        return tags

    @property
    def _runtime(self) -> Runtime:
        return Runtime(
            self.backend, self.n_jobs, self.client, self.store, self.memory, self.progress
        )
