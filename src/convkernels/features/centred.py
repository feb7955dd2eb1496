"""The grid between `auto`'s second layer and its third."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .equivariance import VIEWS, Action
from .moments import Filter
from .pictures import Pictures
from .stage import Grid

_SAMPLED = 200  # pictures


@dataclass(frozen=True, eq=False)
class Centred(Grid):
    """A filter's vector at each place, less the mean vector, which would make all look alike."""

    filter: Filter
    mean: np.ndarray  # over all the views, so that the grid still turns with the picture

    @classmethod
    def learn(cls, own: Filter, pictures: Pictures) -> Self:
        some = pictures[np.random.default_rng(0).permutation(len(pictures))[:_SAMPLED]].on_cpu()
        mean = some.map(lambda batch: own.vectors(batch).mean(axis=1)).mean(axis=0)
        return cls(own, np.mean([own.action(mean, which) for which in VIEWS], axis=0))

    def __str__(self) -> str:
        return str(self.filter.places)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.filter.places.shape[:2], len(self.mean)

    @property
    def action(self) -> Action:
        return self.filter.action

    def __call__(self, pictures: Pictures) -> Any:
        vectors = pictures.of(self.filter.vectors) - pictures.renderer.put(self.mean)
        return vectors.reshape(-1, *self.shape)
