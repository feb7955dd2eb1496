"""The stage of docs/contributing/features.md, as a new contributor's one file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from convkernels.features import Grid, Pictures


@dataclass(frozen=True, eq=False)
class Squashed(Grid):
    """Another grid's vectors, with the long ones shortened."""

    source: Grid

    shape = property(lambda self: self.source.shape)
    action = property(lambda self: self.source.action)

    def __str__(self) -> str:
        return f"{self.source}, squashed"

    def __call__(self, pictures: Pictures) -> Any:
        grid = pictures.of(self.source)
        return grid / np.sqrt(1 + np.square(grid).sum(axis=3, keepdims=True))
