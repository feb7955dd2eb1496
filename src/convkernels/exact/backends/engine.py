"""What every back end provides."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..._support.progress import Advance


class FeatureMap(Protocol):
    """Many channels made from each image, too many to hold at once, so they come in chunks."""

    @property
    def chunk_count(self) -> int: ...

    def chunk(self, images: Any, index: int, xp: Any = np) -> Any:
        """Some of the channels, as (N, H, W, C) in the images' dtype. ``xp`` is NumPy or CuPy."""


@dataclass(frozen=True)
class HalfFeatures:
    """A `FeatureMap` rounded to float16, which a GPU can multiply on its tensor cores."""

    exact: FeatureMap

    @property
    def chunk_count(self) -> int:
        return self.exact.chunk_count

    def chunk(self, images: Any, index: int, xp: Any = np) -> Any:
        with np.errstate(over="ignore"):  # shows up as a kernel that is not finite
            return self.exact.chunk(images, index, xp).astype("float16").astype(images.dtype)


class Engine(Protocol):
    """Runs one plan, in one dtype, with or without the NTK.

    Results are float64 arrays, a GPU's on the GPU, whose leading axes are (networks, planes). Plane
    0 is the NNGP and plane 1, if it was asked for, the NTK. ``advance`` counts the pairs done.
    With a `FeatureMap`, the plan's image shape is that of the features.
    """

    name: str
    working_memory: int  # bytes of main memory, beyond batches and results

    def prepare(self, images: np.ndarray) -> Any:
        """A batch: (N, H, W, C) images, and all that is worked out once for each of them."""

    def cross(self, x: Any, z: Any, lower: bool, advance: Advance) -> np.ndarray:
        """Every x with every z.

        With ``lower``, entries above the diagonal need only be finite, and are not counted.
        """

    def paired(self, x: Any, z: Any, advance: Advance) -> np.ndarray:
        """x[k] with z[k]."""
