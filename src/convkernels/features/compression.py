"""Shorter rows of `Moments`, for sets so large that comparing the rows takes most of the time.

Neighbouring cells overlap, so their roots vary together. In the cells' principal components most
of the variance lies in a few entries, as in a transform coder, and only those are kept.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .directions import unit
from .moments import Moments
from .pictures import Pictures
from .renderer import Renderer


@dataclass(frozen=True, eq=False)
class Compressed(Moments):
    """The entries that vary most, among the principal components of the cells' roots."""

    components: np.ndarray  # (cells, cells), with the cells' weights
    entries: np.ndarray  # in the flattened (cells, directions, directions)
    factors: np.ndarray  # √2 for an entry that stands for its transpose too

    @classmethod
    def learn(cls, whole: Moments, pictures: Pictures, share: float, variance: float) -> Self:
        """Keep at least this ``share`` of the row's length, and of its ``variance``."""
        side, weights = whole.filter.basis.shape[1], whole.pooling.weights
        i, j = np.tril_indices(side)
        lower, factors = side * i + j, np.where(i == j, 1, np.sqrt(2))
        values = pictures.on_cpu().map(lambda batch: whole.roots(batch).take(lower, axis=2))
        values *= np.outer(weights, factors).astype(values.dtype)
        values = unit(values.reshape(len(values), -1)).reshape(values.shape)
        values -= values.mean(axis=0)

        components = np.linalg.eigh((values @ values.swapaxes(1, 2)).sum(axis=0))[1].T
        for each in values:  # in place, since they are large
            np.square(components @ each, out=each)
        variances = values.sum(axis=0).ravel()
        order = np.argsort(-variances, kind="stable")
        totals = np.cumsum(variances[order], dtype=float)
        count = max(np.searchsorted(totals, variance * totals[-1]) + 1, int(share * whole.width))
        cell, entry = np.divmod(np.sort(order[: min(count, whole.width)]), len(lower))
        own = components * weights, cell * side * side + lower[entry], factors[entry]
        return cls(whole.filter, whole.cells, whole.symmetry, *own)

    def __str__(self) -> str:
        return f"{super().__str__()}, compressed"

    @property
    def width(self) -> int:
        return len(self.entries)

    def _row(self, found: Any, renderer: Renderer) -> Any:
        mixed = renderer.put(self.components, found.dtype) @ found
        rows = mixed.reshape(len(found), -1).take(renderer.put(self.entries), axis=1)
        rows *= renderer.put(self.factors, rows.dtype)
        return rows

    def _in_roots(self, slopes: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
        result = np.zeros((shape[0], shape[1] * shape[2]))
        result[:, self.entries] = slopes * self.factors
        return self.components.T @ result.reshape(shape)
