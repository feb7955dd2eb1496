"""All that a model says of new pictures, as the columns of a table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features import Pictures
from ..model import Model
from . import advice


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each part is computed when it is first wanted."""

    model: Model
    pictures: Pictures

    @cached_property
    def scores(self) -> np.ndarray:
        return self.measured[0] if self.model.classes is None else self.model.scores(self.pictures)

    @cached_property
    def measured(self) -> tuple[np.ndarray, np.ndarray]:
        """A regressor's values, and the deviation of a new measurement from each: (M, outputs)."""
        model = self.model
        if model.points is None and model.typical_error is not None:
            mean = model.scores(self.pictures)
            return mean, np.broadcast_to(model.typical_error, mean.shape)
        mean, variance = model.mean_and_variance(self.pictures)
        scales = model.output_scales(self.pictures.runtime)
        return mean, np.sqrt(np.outer(variance + model.noise, scales))

    @cached_property
    def chances(self) -> np.ndarray:
        return self.model.probabilities(self.scores)

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return advice.unfamiliar(self.model, self.pictures)

    @property
    def outputs(self) -> np.ndarray:
        """Each picture's likeliest class, or its first measurement."""
        return self.scores.argmax(axis=1) * (self.model.classes is not None)

    def columns(self, top: int = 1) -> dict[str, list]:
        classes, names, columns = self.model.classes, self.model.examples.class_names, {}
        if classes is None:
            for k, (values, stds) in enumerate(zip(*(x.T for x in self.measured), strict=True)):
                columns[_numbered("value", k)] = list(map(_rounded, values, stds))
                columns[_numbered("std", k)] = [float(f"{each:.9g}") for each in stds]
            return columns
        for k, best in enumerate(np.argsort(-self.chances, axis=1, kind="stable")[:, :top].T):
            chances = self.chances[np.arange(len(best)), best]
            columns[_numbered("label", k)] = classes[best].tolist()
            columns[_numbered("probability", k)] = chances.round(4).tolist()
            if names:
                columns[_numbered("name", k)] = [names[index] for index in best]
        return columns


def _rounded(value: float, std: float) -> float:
    """Nine digits, or as many more as the deviation makes meaningful."""
    extra = math.log10(abs(value) / std) + 4 if value and std else 0
    return float(f"{value:.{int(np.clip(extra, 9, 17))}g}")


def _numbered(title: str, index: int) -> str:
    return f"{title}_{index + 1}" if index else title
