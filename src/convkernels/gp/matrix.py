"""Reading a symmetric matrix block by block, from its lower triangle."""

from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np

from .._support.progress import track
from ..exact.backends.arrays import to_host
from . import _blas

_SAMPLED_ROWS = 64


class Matrix(Protocol):
    """A symmetric matrix that hands out float32 or float64 blocks: an array, or a store on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, block: tuple[slice, slice], /) -> np.ndarray: ...


def spans(n: int, size: int) -> list[slice]:
    """Cut range(n) into slices of ``size``; the last may be shorter."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def read(matrix: Matrix, rows: slice, cols: slice, xp: Any = np, dtype: str = "float64") -> Any:
    """A copy of one block, in C order, as an array of ``xp``."""
    block = xp.asarray(matrix[rows, cols]).astype(dtype, order="C")
    finite = xp.isfinite(block)
    if not finite.all():
        i, j = divmod(int(to_host(finite).argmin()), block.shape[1])
        raise ValueError(
            f"the kernel matrix has {float(block[i, j])} at row {rows.start + i}, column "
            f"{cols.start + j}; check those two inputs, or use float64 if the kernel overflowed"
        )
    return block


def mean_diagonal(matrix: Matrix, block: int) -> float:
    """The unit of ridges and jitter. It is 1 for a matrix of zeros."""
    n = matrix.shape[0]
    trace = float(sum(read(matrix, span, span).trace() for span in spans(n, block)))
    return trace / n if trace > 0 else 1.0


def resolution(matrix: Matrix) -> float:
    """The least ridge, in that unit, that outweighs rounding in an entry and in a pivot."""
    single = matrix[0:1, 0:1].dtype == np.float32
    return 1e-7 if single else matrix.shape[0] * float(np.finfo(np.float64).eps)


def submatrix(matrix: Matrix, chosen: np.ndarray, block: int) -> np.ndarray:
    """The lower triangle of the ``chosen`` rows and columns, which are in ascending order."""
    result = np.zeros((len(chosen), len(chosen)), order="F")
    for cols, rows in combinations_with_replacement(spans(matrix.shape[0], block), 2):
        i, j = (slice(*np.searchsorted(chosen, [s.start, s.stop])) for s in (rows, cols))
        within = np.ix_(chosen[i] - rows.start, chosen[j] - cols.start)
        result[i, j] = read(matrix, rows, cols)[within]
    return result


def sampled_residual(
    matrix: Matrix, ridge: np.ndarray, weights: np.ndarray, targets: np.ndarray, block: int
) -> float:
    """An estimate of `relative_residual` from the last rows, where rounding has added up most."""
    n = len(targets)
    rows = slice(max(n - _SAMPLED_ROWS, 0), n)
    rest = (targets - ridge[:, None] * weights)[rows]
    for cols in spans(rows.start, block):
        rest -= read(matrix, rows, cols) @ weights[cols]
    _blas.subtract_symmetric_product(rest, read(matrix, rows, rows), weights[rows])
    squares = np.mean(targets**2, axis=0)
    return float(np.sqrt(np.max(np.mean(rest**2, axis=0) / np.where(squares > 0, squares, 1))))


def relative_residual(
    matrix: Matrix,
    ridge: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    block: int,
    xp: Any = np,
    blas: Any = _blas,
) -> float:
    """‖y − (K + diag(ridge)) w‖ / ‖y‖, of the output for which it is largest."""
    rest, weights = xp.asarray(targets - ridge[:, None] * weights), xp.asarray(weights)
    with track("Checking the solution", len(rest) ** 2) as advance:
        for cols, rows in combinations_with_replacement(spans(len(rest), block), 2):
            tile = read(matrix, rows, cols, xp)
            if rows == cols:
                blas.subtract_symmetric_product(rest[rows], tile, weights[rows])
            else:
                blas.subtract_product(rest[rows], tile, weights[cols])
                blas.subtract_product(rest[cols], tile.T, weights[rows])
            advance(tile.size if rows == cols else 2 * tile.size)
    norms = np.linalg.norm(targets, axis=0)
    return float(np.max(np.linalg.norm(to_host(rest), axis=0) / np.where(norms > 0, norms, 1)))
