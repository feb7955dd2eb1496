"""Pooling by extremes, in which one odd place counts however large the picture is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._support.symmetry import GROUPS
from .equivariance import VIEWS
from .moments import Filter
from .pictures import Pictures, spread
from .stage import Block


@dataclass(frozen=True, eq=False)
class Extremes(Block):
    """How far each direction of a filter rises and falls anywhere, averaged over views.

    The distances are in deviations from the mean, and arcsinh keeps a huge one from deciding alone.
    """

    filter: Filter
    mean: np.ndarray  # of each direction, over the places of training pictures
    deviation: np.ndarray
    symmetry: str

    @classmethod
    def learn(cls, own: Filter, pictures: Pictures, symmetry: str) -> Self:
        """The mean and the deviation are over all eight views, and so serve any symmetry."""
        powers = pictures.on_cpu().map(lambda batch: _mean_powers(own.vectors(batch)))
        first, second = powers.mean(axis=0)
        mean = np.mean([own.action(first, which) for which in VIEWS], axis=0)
        variance = second[own.action.index].mean(axis=0) - mean**2
        # A direction that hardly varies holds rounding error, which must not be blown up.
        deviation = np.sqrt(np.maximum(variance, max(1e-6 * second.max(), 1e-12)))
        return cls(own, mean.astype(own.basis.dtype), deviation.astype(own.basis.dtype), symmetry)

    def __str__(self) -> str:
        return f"{self.source}, extremes"

    @property
    def source(self) -> str:
        return str(self.filter.places)

    @cached_property
    def mix(self) -> np.ndarray:
        """(2 × directions, width): a unit column for each set of extremes that the views swap."""
        action, views = self.filter.action, list(GROUPS[self.symmetry])
        index, negated = action.index[views], action.sign[views] < 0
        count = index.shape[1]
        sources = np.hstack([index + count * negated, index + count * ~negated])
        orbits = sources.min(axis=0)
        members = orbits[:, None] == np.unique(orbits)
        return (members / np.sqrt(members.sum(axis=0))).astype(self.mean.dtype)

    @property
    def width(self) -> int:
        return self.mix.shape[1]

    def __call__(self, pictures: Pictures) -> Any:
        return self._extremes(pictures) @ pictures.renderer.put(self.mix)

    def attribute(self, pictures: Pictures, slopes: np.ndarray) -> np.ndarray:
        """Each extreme's whole amount goes to the place where it is reached."""
        vectors = pictures.of(self.filter.vectors)
        places = np.hstack([vectors.argmax(axis=1), vectors.argmin(axis=1)])
        amounts, rows = np.zeros(vectors.shape[:2]), np.arange(len(vectors))[:, None]
        np.add.at(amounts, (rows, places), slopes @ self.mix.T * self._extremes(pictures))
        return spread(amounts.reshape(-1, *self.filter.places.shape[:2]), pictures.size)

    def _extremes(self, pictures: Pictures) -> Any:
        mean, deviation = map(pictures.renderer.put, (self.mean, self.deviation))
        bounds = pictures.of(self.filter.bounds)
        both = (bounds[:, 0] - mean) / deviation, (mean - bounds[:, 1]) / deviation
        return np.arcsinh(np.concatenate(both, axis=1))


def _mean_powers(vectors: np.ndarray) -> np.ndarray:
    """(N, 2, directions): the means over the places of the entries, and of their squares."""
    return np.stack([(vectors**power).mean(axis=1, dtype=float) for power in (1, 2)], axis=1)
