"""A named network's explicit features, for pictures as they were given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..exact.preprocessing import Preprocessing
from .maps import FeatureMap, Runner
from .maps.running import batch_size
from .pictures import Pictures


@dataclass(frozen=True, eq=False)
class NetworkFeatures:
    preprocessing: Preprocessing
    map: FeatureMap
    _runners: dict[Any, Runner] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkFeatures, (self.preprocessing, self.map)  # a runner holds machine code

    def __call__(self, pictures: Pictures) -> np.ndarray:
        """Return the rows, of shape (N, width)."""
        return pictures.map(self.of_batch, batch_size(self.map.steps, self.map.dtype))

    def of_batch(self, pictures: Pictures) -> Any:
        if (way := pictures.compute.way(self.map.dtype)) not in self._runners:
            self._runners[way] = Runner(self.map, way)
        return self._runners[way](self.preprocessing.apply(pictures.images, self.map.dtype))
