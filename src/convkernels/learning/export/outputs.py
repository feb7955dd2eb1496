"""What the ONNX file of each kind of model gives, and what its metadata says."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...features import Pictures
from ...features.pictures import Size, enlarged
from ..inspection import Inspection, Inspector
from ..model import Model
from .resizing import BLUR

Expected = dict[str, tuple[np.ndarray, Any]]  # an output's values, and its range


@dataclass(frozen=True)
class Outputs(ABC):
    """A model, as an ONNX file presents it."""

    model: Any

    @abstractmethod
    def of_batch(self, batch: Pictures) -> dict[str, Any]:
        """Return the outputs by their names. This is array code, which can be traced."""

    @abstractmethod
    def expected(self, pictures: Pictures, size: Size) -> Expected:
        """Return what the model itself gives, for pictures that came in this size."""

    def metadata(self) -> dict[str, Any]:
        intake = self.model.intake
        return {"size": intake.shape[:2], "channels": intake.shape[2], "peak": intake.peak}


class Classes(Outputs):
    """``label`` is the index of a class, and a column of ``probabilities``."""

    def of_batch(self, batch: Pictures) -> dict[str, Any]:
        cross, scores = _cross_and_scores(model := self.model, batch)
        temperature: Any = model.calibration.temperature
        if model.familiar and model.familiar.closeness is not None:
            is_familiar = cross.max(axis=1, keepdims=True) > model.familiar.closeness
            temperature = np.where(is_familiar, model.familiar.temperature, temperature)
        odds = np.exp((scores - scores.max(axis=1, keepdims=True)) / temperature)
        return {"label": scores.argmax(1), "probabilities": odds / odds.sum(1, keepdims=True)}

    def expected(self, pictures: Pictures, size: Size) -> Expected:
        scores, familiar, _ = self.model.predict(pictures)
        return {"probabilities": (self.model.probabilities(scores, familiar), 1.0)}

    def metadata(self) -> dict[str, Any]:
        classes = self.model.task.classes.tolist()
        names = list(map(self.model.task.name_of, classes))
        return super().metadata() | {"classes": classes, "names": names}


class Values(Outputs):
    """``value`` is shaped like the training targets."""

    def of_batch(self, batch: Pictures) -> dict[str, Any]:
        return {"value": self._like_targets(_cross_and_scores(self.model, batch)[1])}

    def expected(self, pictures: Pictures, size: Size) -> Expected:
        values, targets = self.model.scores(pictures), self.model.examples.targets
        return {"value": (self._like_targets(values), _range(np.r_[values, targets], axis=0))}

    def _like_targets(self, values: Any) -> Any:
        return values[:, 0] if self.model.task.flat else values


class Verdicts(Outputs):
    """A picture is ``suspect`` if its ``score`` is above the threshold."""

    def of_batch(self, batch: Pictures) -> dict[str, Any]:
        scores, heat = self.model.judge(batch)
        return {"score": scores, "suspect": scores > self.model.threshold, "heat": heat}

    def expected(self, pictures: Pictures, size: Size) -> Expected:
        inspection = Inspection(self.model, pictures)
        scores, heat = inspection.scores, inspection.heat(slice(None))
        heat = heat if size == pictures.size else enlarged(heat, size, BLUR)
        known = np.r_[scores, self.model.threshold]
        return {"score": (scores, _range(known)), "heat": (heat, _range(np.append(heat, known)))}

    def metadata(self) -> dict[str, Any]:
        rule = {"threshold": self.model.threshold, "false_alarms": self.model.false_alarms}
        return super().metadata() | rule


def of(model: Model | Inspector) -> Outputs:
    if isinstance(model, Inspector):
        return Verdicts(model)
    return {"KernelClassifier": Classes, "KernelRegressor": Values}[model.task.estimator](model)


def _cross_and_scores(model: Model, batch: Pictures) -> tuple[Any, Any]:
    cross = model.kernel.cross_of_batch(batch, model.basis)
    return cross, model.as_scores(cross @ model.weights)


def _range(values: np.ndarray, axis: int | None = None) -> Any:
    """Values that hardly differ are judged by their size."""
    return np.maximum(np.ptp(values, axis), 0.01 * np.abs(values).max(axis))
