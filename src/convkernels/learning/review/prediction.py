"""All that a model says of new pictures, as the columns of a table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features import Pictures
from ..model import Model, Predicted
from . import advice, decisions


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model and some pictures. Each part is computed when it is first wanted."""

    model: Model
    pictures: Pictures

    @cached_property
    def predicted(self) -> Predicted:
        return self.model.predict(self.pictures, self.model.task.has_deviations)

    @cached_property
    def chances(self) -> np.ndarray:
        return self.model.probabilities(*self.predicted[:2])

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return advice.unfamiliar(self.model, self.pictures)

    @property
    def outputs(self) -> np.ndarray:
        """Each picture's likeliest class, or its first measurement."""
        return self.model.task.strata(self.predicted.scores)

    def columns(self, top: int = 1) -> dict[str, list]:
        return self.model.task.decode(self.model, self.predicted, top)

    def interval_columns(self, coverage: float) -> dict[str, list]:
        """Return a regressor's ``low`` and ``high``. An end that has no bound is None."""
        model, runtime, columns = self.model, self.pictures.runtime, {}
        intervals = decisions.prediction_intervals(model, self.predicted, coverage, runtime)
        for output, stds in enumerate(model.deviations(self.predicted).T):
            for title, ends in zip(("low", "high"), intervals[:, output].T, strict=True):
                both = zip(ends, stds, strict=True)
                own = [rounded(end, std) if np.isfinite(end) else None for end, std in both]
                columns[numbered(title, output)] = own
        return columns


def numbered(title: str, index: int) -> str:
    """Return the title of a table's column for a second or later answer."""
    return f"{title}_{index + 1}" if index else title


def rounded(value: float, std: float) -> float:
    """Return nine digits, or as many more as the deviation makes meaningful."""
    extra = math.log10(abs(value) / std) + 4 if value and std else 0
    return float(f"{value:.{int(np.clip(extra, 9, 17))}g}")
