"""One of a blend's kernels: a Gaussian kernel on one scale's pooled features."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..scales import squared_distances

# In exp(−SHARPNESS·d²), where d² is 1 on average. Sharper kernels had a lower squared error on
# validation pictures, but classified fewer of them rightly.
SHARPNESS = 0.25
CONSTANT = 1.0  # added to the kernel, so that the classes' shares cost the rest nothing


class Choice(NamedTuple):
    symmetry: str
    scale: int
    cells: int
    normalize: bool  # without it, brightness and contrast count


@dataclass(frozen=True, eq=False)
class Part:
    scale: int
    cells: int
    normalize: bool
    mean: np.ndarray
    spread: float
    training: np.ndarray  # their `points`, in float16, which halves the model's size

    @classmethod
    def fit(cls, choice: Choice, rows: np.ndarray) -> Self:
        rows = unit_rows(rows) if choice.normalize else rows
        mean = rows.mean(axis=0, dtype=float).astype(rows.dtype)
        spread = float(np.sqrt(2 * np.square(rows - mean).sum(dtype=float) / len(rows)))
        # Pictures that differ by rounding alone are the same.
        spread = max(spread, 1e-4 * float(np.linalg.norm(mean))) or 1.0
        points = ((rows - mean) / spread).astype(np.float16)
        return cls(choice.scale, choice.cells, choice.normalize, mean, spread, points)

    def points(self, rows: np.ndarray) -> np.ndarray:
        return ((unit_rows(rows) if self.normalize else rows) - self.mean) / self.spread

    def extended(self, rows: np.ndarray) -> Self:
        most = np.finfo(np.float16).max
        points = np.clip(self.points(rows), -most, most).astype(np.float16)
        return replace(self, training=np.concatenate([self.training, points]))


def gaussian(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """The kernel between two sets of points, or within one, in float64."""
    return np.exp(-SHARPNESS * squared_distances(a, b))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
