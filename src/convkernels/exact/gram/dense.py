"""The dense reference recursion, presented as a back end."""

import numpy as np

from ..._support.machine import available_memory, size_text
from ..._support.progress import Advance
from ...layers import Layer
from ..backends import FeatureMap
from ..reference import pair_kernel

_BYTES_PER_CELL = 8 * 6 * 8  # float64 × (K and Θ of three pairs) × temporaries


class ReferenceEngine:
    """The back end "reference": the dense recursion, which is plain and slow."""

    name = "reference"

    def __init__(
        self,
        networks: tuple[Layer, ...],
        image_shape: tuple[int, int, int],
        features: FeatureMap | None,
    ) -> None:
        self.networks, self.features = networks, features
        self.working_memory = (image_shape[0] * image_shape[1]) ** 2 * _BYTES_PER_CELL
        if self.working_memory > available_memory():
            raise ValueError(
                f"the reference needs {size_text(self.working_memory)} for images this large; "
                "use backend='cpu', or smaller images"
            )

    def prepare(self, images: np.ndarray) -> np.ndarray:
        return images

    def cross(self, x: np.ndarray, z: np.ndarray, lower: bool, advance: Advance) -> np.ndarray:
        values = np.zeros((len(self.networks), 2, len(x), len(z)))
        for i, j in np.ndindex(len(x), len(z)):
            if j <= i or not lower:
                values[..., i, j] = self._pair(x[i], z[j], advance)
        return values

    def paired(self, x: np.ndarray, z: np.ndarray, advance: Advance) -> np.ndarray:
        return np.stack([self._pair(a, b, advance) for a, b in zip(x, z, strict=True)], axis=-1)

    def _pair(self, x: np.ndarray, z: np.ndarray, advance: Advance) -> np.ndarray:
        if self.features is not None:
            both, chunks = np.array([x, z], float), range(self.features.chunk_count)
            x, z = np.concatenate([self.features.chunk(both, k) for k in chunks], axis=-1)
        with np.errstate(all="ignore"):  # values that are not finite are reported by the caller
            values = np.array([pair_kernel(network, x, z) for network in self.networks])
        advance(1)
        return values
