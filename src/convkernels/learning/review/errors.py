"""A regressor's held-out predictions, and what they add up to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .figures import Figures
from .intervals import error_interval


@dataclass(frozen=True, eq=False)
class Errors(Figures):
    """A regressor's figures, for its first measurement."""

    values: np.ndarray
    predicted: np.ndarray

    measure, form = "R²", ".2f"

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.values - self.predicted) ** 2)))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the root mean square error on new pictures."""
        return error_interval(np.square(self.values - self.predicted), self.groups)

    @property
    def r2(self) -> float:
        return _r2(self.values, self.predicted)

    figure = r2

    @property
    def beats_guessing(self) -> bool:
        guessed = np.square(self.values - self.values.mean())
        gains = guessed - np.square(self.values - self.predicted)
        gains = np.bincount(np.unique(self.groups, return_inverse=True)[1], gains)
        return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))

    def __str__(self) -> str:
        low, high = self.interval
        error = f"error {self.rmse:.3g} (root mean square; 95% interval {low:.3g} to {high:.3g})"
        return f"{error}, R² {self.r2:.3f}"

    def lines(self) -> list[str]:
        return [f"Always guessing the mean would err by {self.values.std():.3g}."]

    def _figure_of(self, targets: np.ndarray, scores: np.ndarray) -> float:
        return _r2(targets[:, 0], scores[:, 0])

    def _numbers(self) -> dict[str, Any]:
        errors = {"rmse": self.rmse, "interval": self.interval}
        return {"r2": self.r2} | errors | {"spread": float(self.values.std())}


def _r2(values: np.ndarray, predicted: np.ndarray) -> float:
    total = np.sum(np.square(values - values.mean()))
    return float(1 - np.sum(np.square(values - predicted)) / total) if total else 0.0
