"""The linear kernel on a named network's explicit features, which approximates its exact one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._support.runtime import Runtime
from ...exact.gram import KernelSpec
from ...features import Pictures
from ...features.maps import NetworkFeatures
from ...features.maps.feature_map import Ranks
from ...features.stream import block_size, gathered, stream
from ...layers import Layer
from .base import Kernel
from .exact import described


@dataclass(frozen=True, eq=False)
class Linear(Kernel):
    """Its points are pictures, since their rows may be too many to hold. Predicting needs none."""

    spec: KernelSpec
    rank: Ranks
    features: NetworkFeatures

    def __str__(self) -> str:
        how = f", approximated at rank {self.rank}"
        return described(self.spec, self.features.preprocessing, how)

    @property
    def network(self) -> Layer:
        return self.spec.networks[0]

    @property
    def symmetry(self) -> str:
        return self.spec.symmetries[0]

    @property
    def width(self) -> int:
        return self.features.map.width

    def transform(self, pictures: Pictures) -> np.ndarray:
        """Return the pictures' rows."""
        return gathered(self.features.transform, pictures, block_size(self.width))

    def rows(self, points: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.transform(Pictures(points, runtime))

    def basis(self, points: np.ndarray | None) -> None:
        return None

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.rows(points, runtime)

    def cross_of_batch(self, batch: Pictures, basis: np.ndarray) -> Any:
        return self.features(batch)

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        rows = self.rows(points, runtime)
        return rows @ rows.T if joint else np.einsum("ij,ij->i", rows, rows, dtype=float)

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        result = np.empty((len(pictures), weights.shape[1]))
        for place, rows in stream(self.features.transform, pictures, block_size(self.width)):
            result[place] = rows @ weights
        return result
