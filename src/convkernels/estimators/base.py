"""What the classifier and the regressor share: kernel regression on images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._support.checks import flag, whole
from .._support.files import StrPath
from .._support.images import without_tensors
from .._support.symmetry import group_name
from ..exact.preprocessing import PatchFeatures, Whitening
from ..features.pictures import spread
from ..layers import Layer
from ..learning.fitting import Job, Request, add
from ..learning.fitting.job import frame_for
from ..learning.kernels import precomputed
from ..learning.model import Examples, Model
from ..learning.relatives import Relatives, sets_of
from ..learning.request import defaults_to_auto
from ..learning.review import advice
from ..presets import lap_net
from .images import is_table, names_of
from .stored import StoredEstimator

# The parameters that are a `Request`'s fields, under the same names.
_OF_EXACT = "kind", "standardize", "rescale", "whitening", "features", "rank", "components"
_OF_REQUEST = *_OF_EXACT, "alpha", "size", "effort", "backbone", "find_copies", "dtype", "seed"
_DECIDING = "kind", "rank", "effort", "backbone"
# Those that mean nothing without images, and are not on by default.
_OF_IMAGES = *_OF_EXACT[2:], "kind", "size", "image_shape", "flip", "symmetry", "effort", "store"


class KernelEstimator(StoredEstimator):
    """
    ``X`` is an array or tensor of images, or a list of picture files.

    Parameters
    ----------
    network : Layer, "auto" or "precomputed", optional
        "auto" is no network's exact kernel, and is usually the most accurate. It chooses its
        features, symmetry and ridge from the training data, unless they are given. A `Layer` gives
        that network's exact kernel. With "precomputed", X is a kernel matrix of your own, which is
        taken as it stands: (N, N) for `fit`, and (M, N) between new points and the training points
        afterwards.

        The default is "auto". It is ``presets.lap_net(5)`` if X has flat rows and no
        ``image_shape``, or if you change ``kind``, ``rank``, ``whitening`` or ``features`` from its
        default.
    kind : "nngp" or "ntk"
        The network's Gaussian process kernel, or its neural tangent kernel.
    flip : bool
        Train as if the mirror image of every image were there too.
    normalize : bool
        Scale the kernel to a unit diagonal. "auto" tries its features with and without that, so
        that brightness and contrast can count, unless this is False.
    standardize : bool
        Give each channel, or each feature of vectors, mean 0 and variance 1 over the training set.
        "auto" always standardises.
    alpha : float or "auto", optional
        The ridge, added to the diagonal as it stands. "auto" chooses it by leave-one-out. The
        default is 5e-5 for a named network, and is chosen for the network "auto".
    rank : int, or one for each activation, optional
        Approximate a named network's kernel by `KernelFeatures`, in linear time. For the network
        "auto", it is the number of landmarks in the first layer.
    components, seed
        As for `KernelFeatures`.
    symmetry : "none", "mirror", "mirrors", "turns" or "all", optional
        Train as if these views of every image were there too. ``flip`` is "mirror".
    effort : "low", "medium" or "high", optional
        How much work "auto" may spend. The default is "medium".
    backbone : str, optional
        A pretrained network whose features "auto" weighs with its own: "dinov2", a model's name on
        the Hugging Face hub, or a folder. It needs the extra `pretrained`.
    class_weight : "balanced" or dict, optional
        For a classifier: a weight for each class, which multiplies any ``sample_weight``.
    find_copies : bool
        Look for altered copies, frames of one video and other look-alikes, and leave each set out
        together. With False, only exact copies and named groups are kept together.
    size : int or (H, W), optional
        Resize all images to this first. An exact kernel's time grows with up to the fourth power
        of the side.
    rescale : float
        A factor for the pixels, such as 1/255. It matters only without ``standardize``.
    whitening : ZCA or LocalZCA, optional
        For a named network. It is fitted on the training images, after standardising.
    features : PatchFeatures, optional
        For a named network. They are fitted on the training images, after whitening.
    image_shape : tuple, optional
        (H, W), (H, W, C) or (C, H, W), if X has flat rows; for signals, (L, C).
    channel_axis, dtype, backend, n_jobs, client, progress
        As for `kernel`.
    store : path, optional
        Keep the training kernel or features here. Fitting again resumes or reuses it.
    memory : int, optional
        A budget in bytes for the features, the kernel matrix and its factor. The default is most
        of what is available. Beyond it, an exact kernel uses temporary files, and "auto" solves on
        a subset of landmark pictures.

    Attributes
    ----------
    description_ : str
        The method in words, with all that "auto" chose.
    network_ : Layer or str
        The network in use.
    image_shape_ : (H, W, C)
        The shape to which images are brought.
    dual_coef_ : ndarray of shape (training images, outputs)
    coef_ : ndarray of shape (features, outputs)
        The weights: the second for a named network with a rank, and otherwise the first.
    rank_, symmetry_
        As they were given, or chosen.
    alpha_, jitter_ : float
        The ridge, and what had to be added to it to make the matrix positive definite.
    residual_ : float
        The solve's relative residual.
    """

    _model: Model

    def __init__(
        self,
        network: Layer | str | None = None,
        kind: str = "nngp",
        flip: bool = False,
        normalize: bool = True,
        standardize: bool = True,
        alpha: float | str | None = None,
        *,
        rank: int | Sequence[int] | None = None,
        components: int | Sequence[int | None] | None = None,
        symmetry: str | None = None,
        effort: str | None = None,
        backbone: str | None = None,
        seed: int = 0,
        class_weight: str | dict[Any, float] | None = None,
        find_copies: bool = True,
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
        self.backbone = backbone
        self.seed = seed
        self.class_weight = class_weight
        self.find_copies = find_copies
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
        """Return log p(y) under the Gaussian process, summed over the outputs."""
        check_is_fitted(self)
        return self._model.solution(self._runtime).log_marginal_likelihood()

    def suspects(self) -> np.ndarray:
        """Return the training images' indices, those most likely to be wrongly labelled first."""
        check_is_fitted(self)
        return advice.suspects(self._model, self._runtime)

    def near_copies(self, X: Any) -> list[list[int]]:
        """Return the sets of indices into ``X`` whose images show one scene.

        `fit` finds those among the training images by itself, and leaves each set out together.
        """
        pictures = self._pictures(X)
        self._model.kernel.require_pictures("look for copies")
        return sets_of(Relatives.among(pictures, names_of(X)).families)

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Return a novelty score for each image. About 5% of ordinary pictures score over 1."""
        pictures = self._pictures(X)
        return advice.unfamiliar(self._model, pictures)

    def label_next(self, X: Any, count: int = 10) -> np.ndarray:
        """Return the indices of unlabelled images that are in doubt, and unlike one another."""
        pictures, count = self._pictures(X), whole("count", count, 1)
        return advice.to_label(self._model, pictures, self._model.predict(pictures), count)

    def evidence(self, X: Any) -> np.ndarray:
        """Return each image's map of evidence for its prediction, of shape (N, H, W).

        A map adds up to the picture's score minus a blank picture's. That score is the predicted
        class's minus the mean of all the classes', or a regressor's first output. It needs the
        network "auto".
        """
        pictures, model = self._pictures(X), self._model
        outputs = model.task.strata(model.scores(pictures))
        maps, size = model.evidence(pictures, outputs), self._given_size(X)
        return maps if size == pictures.size else spread(maps, size)

    def _fit(self, X: Any, examples: Examples) -> Self:
        request = self._request(X)
        images, sizes = self._training_images(X, frame_for(request))
        runtime = replace(self._runtime, store=self.store)
        model = Job(request, images, examples, runtime, sizes=sizes).fit(names_of(X))
        return self._adopt(model.having(parameters=self._recorded(model.parameters)), None)

    def _request(self, X: Any) -> Request:
        usual, network = KernelEstimator(), self.network
        given = [name for name in _OF_IMAGES if not _is(self, usual, name)]
        if network == precomputed.NAME and given:
            raise ValueError(f"{given[0]} does not apply to a precomputed kernel")
        if network is None:
            deciding = {name: getattr(self, name) for name in _DECIDING}
            deciding["is_shaped"] = bool(self.whitening or self.features)
            deciding["is_flat"] = self.image_shape is None and is_table(X)
            network = "auto" if defaults_to_auto(**deciding) else lap_net(5)
        group = group_name(self.flip, self.symmetry)
        return Request(
            network,
            symmetry=group if self.flip or self.symmetry else None,
            normalize=None if flag("normalize", self.normalize) else False,
            **{name: getattr(self, name) for name in _OF_REQUEST},
        )

    def _images(self, X: Any, reset: bool, any_size: bool = False, size: Any = None) -> np.ndarray:
        if self.network != precomputed.NAME:
            return super()._images(X, reset, any_size, size)
        X = without_tensors(X, "X")
        return validate_data(self, X, reset=reset, dtype=(np.float64, np.float32))[:, None, :, None]

    def _add(self, X: Any, more: Examples) -> Self:
        images = self._test_images(X)
        return self._grow(add(self._model, images, more, self._runtime, names_of(X)))

    def _describe(self, model: Model) -> None:
        self.description_, self.rank_ = str(model), model.rank
        self.network_, self.symmetry_ = model.kernel.network, model.kernel.symmetry
        for name in ("dual_coef_", "coef_"):
            self.__dict__.pop(name, None)  # from an earlier fit
        setattr(self, "coef_" if model.basis is None else "dual_coef_", model.weights)
        self.alpha_, self.jitter_, self.residual_ = model.alpha, model.jitter, model.residual

    def _scores(self, X: Any) -> np.ndarray:
        pictures = self._pictures(X)
        return self._model.scores(pictures)

    def _prior(self, prior: Any, count: int, joint: bool) -> np.ndarray | None:
        if prior is None:
            return None
        if self.network_ != precomputed.NAME:
            raise ValueError("prior= is for a precomputed kernel")
        given = np.asarray(without_tensors(prior, "prior"), float)
        if (
            given.shape not in [(count, count)] + [(count,)] * (not joint)
            or not np.isfinite(given).all()
        ):
            raise ValueError(
                f"prior= must be the new points' finite kernel, of shape ({count}, {count})"
                + ("" if joint else f", or its diagonal, ({count},)")
            )
        return given if joint or given.ndim == 1 else given.diagonal()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.network == precomputed.NAME:  # cross-validation then cuts the columns too
            tags.input_tags.pairwise, tags.input_tags.three_d_array = True, False
        return tags


def _is(estimator: KernelEstimator, usual: KernelEstimator, name: str) -> bool:
    value, default = getattr(estimator, name), getattr(usual, name)
    return value is None if default is None else bool(value == default)
