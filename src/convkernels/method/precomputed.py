"""The road for a kernel matrix that the user gives.

A point is its row of the matrix, held as an image one pixel high. Where a spread is wanted,
`with_prior` continues each row with the kernel among the new points, or with its diagonal.
"""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from ..runtime import Runtime
from ..solve import Solution, solve
from ..solve.matrix import spans
from .fitted import Fitted, of_solution
from .job import Problem
from .method import Method

NAME = "precomputed"

_ASYMMETRY = 1e-3  # of the largest entry: a float32 NTK's two triangles may differ by nearly that
_ROWS = 1024  # compared at a time


@dataclass(frozen=True, eq=False)
class MatrixProblem(Problem):
    @classmethod
    def of(cls, method: Method, runtime: Runtime, rows: np.ndarray) -> Self:
        matrix = rows[:, 0, :, 0]
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"a precomputed kernel matrix must be square, got {matrix.shape}")
        allowed = _ASYMMETRY * np.abs(matrix.diagonal()).max()
        if any(np.abs(matrix[s] - matrix[:, s].T).max() > allowed for s in spans(len(rows), _ROWS)):
            raise ValueError(
                "the precomputed matrix is not symmetric; its rows and its columns must be the "
                "same points, in the same order"
            )
        return cls(method, runtime, rows)

    def _solve(self, targets: np.ndarray, **known: Any) -> Fitted:
        matrix, alpha = self.images[:, 0, :, 0], self.method.alpha
        solved = solve(matrix, targets, alpha, known["sampling"], memory=self.runtime.memory)
        return MatrixFitted(method=self.method, targets=targets, **known, **of_solution(solved))


@dataclass(eq=False, kw_only=True)
class MatrixFitted(Fitted):
    def __str__(self) -> str:
        return "A precomputed kernel"

    @property
    def network(self) -> str:
        return NAME

    def check(self, images: np.ndarray) -> None:
        """The estimator has counted the columns, and a kernel has no usual scale."""

    def with_prior(self, images: np.ndarray, prior: Any, joint: bool) -> np.ndarray:
        m, given = len(images), np.asarray(np.nan if prior is None else prior, float)
        if given.shape not in [(m, m)] + [(m,)] * (not joint) or not np.isfinite(given).all():
            raise ValueError(
                f"with a precomputed kernel this needs prior=, the finite kernel among the new "
                f"points, of shape ({m}, {m}){'' if joint else f', or its diagonal, ({m},)'}"
            )
        given = given if joint or given.ndim == 1 else given.diagonal()
        return np.concatenate([images, given.reshape(m, 1, -1, 1)], axis=2)

    def _scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return images[:, 0, :, 0] @ self.weights

    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        n = len(self.weights)
        return images[:, 0, :n, 0], images[:, 0, n, 0]

    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return images[:, 0, len(self.weights) :, 0]

    def solution(self, runtime: Runtime) -> Solution:
        assert self.solved is not None
        return self.solved

    def extended(self, images: np.ndarray, runtime: Runtime, **changes: Any) -> NoReturn:
        raise ValueError("a precomputed kernel cannot be added to; fit the larger matrix")

    def lookout(self, runtime: Runtime) -> NoReturn:
        raise ValueError("this needs images, and the model has only a precomputed kernel")
