"""Finding defects, having seen only good pictures."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from .._support.images import without_tensors
from ..features.pictures import enlarged
from ..learning import inspection
from ..learning.inspection import Inspector
from .stored import StoredEstimator


class KernelInspector(OutlierMixin, StoredEstimator):
    """Learn from good pictures alone, and give each new one a score, a verdict and a heat map.

    A place's heat is its distance from the nearest place of the good pictures, at several scales.
    A picture's score comes from its hottest places. ``X`` is an array or tensor of images, or a
    list of picture files.

    Parameters
    ----------
    false_alarms : float
        The share of good pictures that may be called suspect. It holds on average for pictures
        like the training ones. That takes at least ``1 / false_alarms - 1`` training pictures, or
        as many groups if you give groups.
    backbone : str, optional
        A pretrained network whose places are inspected too. See `KernelClassifier`.
    effort : "low", "medium" or "high", optional
        With more, more good places are kept. The default is "medium".
    size : int or (H, W), optional
        Resize all images to this first. By default they keep their size, up to 1,024 a side.
    seed : int
        For the random choices.
    image_shape, channel_axis, backend, n_jobs, progress, memory
        As for `KernelClassifier`.

    Attributes
    ----------
    offset_ : float
        A picture is suspect if `score_samples` is below this.
    threshold_ : float
        The threshold that the commands print, on the scale of `heat_maps`. A picture is suspect if
        ``-score_samples(X)`` is above it.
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
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.backend = backend
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory = memory

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Learn from the good pictures ``X``, and set the threshold. ``y`` is ignored.

        Pictures with equal ``groups``, such as one part's, are left out together. So are copies.
        """
        settings = inspection.Settings(*(getattr(self, n) for n in inspection.Settings._fields))
        images, sizes = self._training_images(X, settings.frame)
        groups = without_tensors(groups, "groups")
        model = inspection.learn(settings, images, groups, self._runtime, sizes)
        self._adopt(replace(model, parameters=self._recorded(model.parameters)), None)
        return self._warned()

    def add(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Take more good pictures, such as those that raised false alarms."""
        images, groups = self._test_images(X), without_tensors(groups, "groups")
        return self._grow(inspection.add(self._model, images, groups, self._runtime))._warned()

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
        return -self._model(pictures)[0].astype(float)

    def heat_maps(self, X: Any) -> np.ndarray:
        """Return maps of shape (N, H, W), which are higher where a place is stranger.

        The unit is the standard deviation of good places, on one scale for all pictures.
        """
        pictures = self._pictures(X)
        maps, size = self._model(pictures, maps=True)[1], self._given_size(X)
        return maps if size == pictures.size else enlarged(maps, size, 0.5)

    def _describe(self, model: Inspector) -> None:
        self.threshold_, self.offset_ = model.threshold, -model.threshold
        self.description_ = str(model)

    def _warned(self) -> Self:
        if shortfall := self._model.shortfall():
            warnings.warn(shortfall, stacklevel=3)
        return self
