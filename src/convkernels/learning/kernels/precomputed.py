"""A kernel matrix that the user gives. Each of its rows comes as an image one pixel high."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._support.runtime import Runtime
from ...features import Pictures
from ...gp.matrix import spans
from .base import Kernel

NAME = "precomputed"

_ASYMMETRY = 1e-3  # of the largest entry: a float32 NTK's two triangles may differ by nearly that
_ROWS = 1024  # compared at a time


@dataclass(frozen=True, eq=False)
class Precomputed(Kernel):
    """A point is a row of the matrix."""

    network, symmetry = NAME, "none"

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        matrix = images[:, 0, :, 0]
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"a precomputed kernel matrix must be square, got {matrix.shape}")
        allowed, blocks = _ASYMMETRY * np.abs(matrix.diagonal()).max(), spans(len(matrix), _ROWS)
        if any(np.abs(matrix[rows] - matrix[:, rows].T).max() > allowed for rows in blocks):
            raise ValueError(
                "the precomputed matrix is not symmetric; its rows and its columns must be the "
                "same points, in the same order"
            )
        return cls()

    def __str__(self) -> str:
        return "A precomputed kernel"

    def embed(self, pictures: Pictures) -> np.ndarray:
        return pictures.images[:, 0, :, 0]

    def pictures_in(self, points: np.ndarray | None) -> None:
        return None

    def require_pictures(self, action: str) -> None:
        raise ValueError(f"a model with a precomputed kernel has no images, so it cannot {action}")

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return points

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        raise ValueError(
            "with a precomputed kernel this needs prior=, the kernel among the new points"
            + ("" if joint else ", or its diagonal")
        )

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.embed(pictures) @ weights
