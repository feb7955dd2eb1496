"""Finding defects, having seen only good pictures."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from .._support.images import without_tensors
from ..data.pictures import read_files
from ..data.resizing import stretched
from ..features import Pictures
from ..features.pictures import enlarged
from ..learning import inspection
from ..learning.inspection import Batch, Inspection, Inspector, Settings
from .images import are_files
from .stored import StoredEstimator


class KernelInspector(OutlierMixin, StoredEstimator):
    """Learn from good pictures, and give each new one a score, a verdict and a heat map.

    A place's heat is its distance from the nearest place of the good pictures, at several scales.
    A picture's score comes from its hottest places. ``X`` is an array or tensor of images, or a
    list of picture files.

    Parameters
    ----------
    false_alarms : float
        The share of good pictures that may be called suspect. It holds on average for pictures
        like the training ones. That takes at least ``1 / false_alarms - 1`` training pictures, or
        as many groups if you give groups. `set_params` changes it with no new fit.
    backbone : str, optional
        A pretrained network whose places are inspected too. See `KernelClassifier`.
    effort : "low", "medium" or "high", optional
        With more, more good places are kept. The default is "medium".
    size : int or (H, W), optional
        Resize all images to this first. By default they keep their size, and those over 1,024
        a side are inspected in tiles.
    seed : int
        For the random choices. The order of the pictures changes nothing.
    find_copies : bool
        Whether to look for further shots of one part, and leave them out together. Exact copies
        and named groups always are.
    image_shape, channel_axis, backend, n_jobs, progress, memory
        As for `KernelClassifier`.

    Attributes
    ----------
    offset_ : float
        A picture is suspect if `score_samples` is below this.
    threshold_ : float
        The threshold that the commands print, on the scale of `heat_maps`. A picture is suspect if
        ``-score_samples(X)`` is above it.
    standing_out_ : ndarray
        The indices of the good pictures that are so odd that they were not learned from.
    description_ : str
    image_shape_ : (H, W, C)
    """

    network, client = "auto", None
    _model: Inspector

    def __init__(
        self,
        false_alarms: float = 0.05,
        backbone: str | None = None,
        effort: str | None = None,
        *,
        size: int | tuple[int, int] | None = None,
        seed: int = 0,
        find_copies: bool = True,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        memory: int | None = None,
    ) -> None:
        self.false_alarms = false_alarms
        self.backbone = backbone
        self.effort = effort
        self.size = size
        self.seed = seed
        self.find_copies = find_copies
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.backend = backend
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory = memory

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, defects: Any = None) -> Self:
        """Learn from the good pictures ``X``, and set the threshold. ``y`` is ignored.

        Pictures with equal ``groups``, such as one part's, are left out together. ``defects`` are
        known defective pictures. They give `catches`, and improve the score if cross-validation
        shows that they do.
        """
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        images, sizes = self._training_images(X, settings.frame)
        good = Batch(images, without_tensors(groups, "groups"), _names(X))
        model = inspection.learn(settings, good, self._runtime, sizes)
        self._adopt(replace(model, parameters=self._recorded(model.parameters)), None)
        self._adopt(self._with_defects(self._model, defects), None)
        # The digests are of the pictures at the model's size.
        self._warn_of(good._replace(images=stretched(images, *self.image_shape_[:2])))
        return self

    def add(self, X: Any = None, y: Any = None, *, groups: Any = None, defects: Any = None) -> Self:
        """Take more good pictures, such as those that raised false alarms, or more ``defects``.

        Each good picture and its like then pass. The threshold stays, unless it had too few
        pictures, or a fair sample shows that it is too low.
        """
        check_is_fitted(self)
        if X is None:
            return self._grow(self._with_defects(self._model, defects))
        good = Batch(self._test_images(X), without_tensors(groups, "groups"), _names(X))
        self._grow(self._with_defects(inspection.add(self._model, good, self._runtime), defects))
        self._warn_of(good)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``false_alarms`` moves the threshold, with no new fit."""
        if "false_alarms" in params and self.__sklearn_is_fitted__():
            self._model = self._model.at_rate(params["false_alarms"])
            self._describe(self._model)
            if shortfall := self._model.shortfall():
                warnings.warn(shortfall, stacklevel=2)
        return super().set_params(**params)

    def predict(self, X: Any) -> np.ndarray:
        """Return −1 for each suspect picture, and 1 for each good one."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less ``offset_``, which is negative for a suspect picture."""
        return self.score_samples(X) - self.offset_

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each picture's score, which is lower for a stranger one.

        A training picture gets the score that it has when its group is left out.
        """
        pictures = self._pictures(X)
        return -Inspection(self._model, pictures).scores.astype(float)

    def heat_maps(self, X: Any) -> np.ndarray:
        """Return maps of shape (N, H, W), which are higher where a place is stranger.

        The unit is the standard deviation of good places, on one scale for all pictures.
        """
        pictures = self._pictures(X)
        maps = np.array(list(Inspection(self._model, pictures).maps()))
        size = self._given_size(X)
        return maps if size == pictures.size else enlarged(maps, size, 0.5)

    def masks(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """Return Booleans of shape (N, H, W): where the defects are, at the pictures' own size.

        A good picture's are all false. Files of different sizes give a list of masks.
        """
        check_is_fitted(self)
        if are_files(X):
            images, sizes = read_files(list(X), self._intake.frame)
            pictures = Pictures(self._intake.admit(images, sizes), self._runtime)
        else:
            pictures = self._pictures(X)
            sizes = np.tile(self._given_size(X), (len(pictures), 1))
        masks = list(Inspection(self._model, pictures).masks(sizes))
        return np.array(masks) if (sizes == sizes[0]).all() else masks

    def suspects(self) -> np.ndarray:
        """Return the good pictures' indices, the strangest first. Added ones follow `fit`'s."""
        check_is_fitted(self)
        return self._model.good.strangest

    def catches(self) -> list[dict[str, Any]]:
        """Return the share of the known defects that each of a few rates of false alarms catches.

        Each entry has ``false_alarms``, ``threshold`` and ``caught``, and the 95% intervals
        ``false_alarms_interval`` and ``caught_interval``. No defect helps its own score.
        """
        check_is_fitted(self)
        if not (known := self._model.defects):
            raise ValueError("this inspector knows no defects; pass defects= to fit or add")
        return [x._asdict() for x in inspection.choices(self._model, known.left_out, known.groups)]

    def _with_defects(self, model: Inspector, defects: Any) -> Inspector:
        if defects is None or not len(defects):
            return model
        batch = Batch(self._test_images(defects), None, _names(defects))
        return inspection.with_defects(model, batch, self._runtime)

    def _describe(self, model: Inspector) -> None:
        self.threshold_, self.offset_ = model.threshold, -model.threshold
        self.standing_out_ = np.flatnonzero(model.good.standing_out)
        self.description_ = str(model)

    def _warn_of(self, good: Batch) -> None:
        names = good.names or [f"X[{row}]" for row in range(len(good.images))]
        for doubt in self._model.doubts(good.images, np.array(names)):
            warnings.warn(doubt, stacklevel=3)


def _names(X: Any) -> list[str] | None:
    """The files' names, if X is a list of paths."""
    are_paths = are_files(X) and all(isinstance(each, str | os.PathLike) for each in X)
    return [os.fspath(each) for each in X] if are_paths else None
