"""The blocked Cholesky factorisation L Lᵀ = K + ridge·I, and solving with L.

LAPACK only ever sees one tile. Its 32-bit indices and threaded OpenBLAS both fail on whole
matrices of the sizes wanted here, and short calls let Ctrl-C through.
"""

from typing import Any

import numpy as np

from .._support.progress import track
from ..exact.backends.arrays import to_host
from .matrix import Matrix, read
from .triangle import Triangle


def flops(n: int) -> float:
    """The floating-point operations in factorising an n × n matrix."""
    return n**3 / 3


def factorise(matrix: Matrix, ridge: float | np.ndarray, factor: Triangle) -> bool:
    """Fill ``factor`` with L. False if K + ridge·I is not positive definite.

    Each tile is read from K once and written once. Going row by row finishes one leading
    submatrix after another, so a failure at row r has cost only flops(r). A matrix that is
    computed as it is read may state its ``flops_per_entry``, for the estimate of the time left.
    """
    xp, blas = factor.xp, factor.blas
    reading = getattr(matrix, "flops_per_entry", 0)
    entries = (factor.n**2 + sum((at.stop - at.start) ** 2 for at in factor.spans)) / 2
    with track("Solving", flops(factor.n) + reading * entries) as advance:
        for i, rows in enumerate(factor.spans):
            height = rows.stop - rows.start
            for j, cols in enumerate(factor.spans[:i]):
                tile = read(matrix, rows, cols, xp, factor.dtype)
                factor.subtract_known(tile, i, j)
                blas.divide_right(tile, factor[j, j])
                factor[i, j] = tile
                advance(tile.size * (cols.start + cols.stop + reading))

            tile = read(matrix, rows, rows, xp, factor.dtype)
            diagonal = tile.reshape(-1)[:: height + 1]  # a view
            diagonal += xp.asarray(np.broadcast_to(ridge, factor.n)[rows])
            # A pivot below this is rounding error, which happened to come out positive.
            noise = diagonal * (factor.n * float(np.finfo(np.float64).eps))
            factor.subtract_known(tile, i, i)
            if not (blas.cholesky(tile) and (diagonal**2 > noise).all()):
                return False
            factor[i, i] = tile
            advance(tile.size * (rows.start + reading) + flops(height))
    return True


def forward(factor: Triangle, vectors: np.ndarray) -> None:
    """vectors ← L⁻¹ vectors, for a C-ordered float64 array.

    Leading blocks of zeros stay zero, so they may be left out of ``vectors``. Only the trailing
    corner of L is read then.
    """
    factor.apply(_forward, vectors)


def _forward(factor: Triangle, vectors: Any) -> None:
    skipped = factor.n - len(vectors)
    parts = {
        i: vectors[span.start - skipped : span.stop - skipped]
        for i, span in enumerate(factor.spans)
        if span.start >= skipped
    }
    for i, part in parts.items():
        for j in range(skipped // factor.block, i):
            factor.blas.subtract_product(part, factor[i, j], parts[j])
        factor.blas.divide_left(factor[i, i], part)


def backward(factor: Triangle, vectors: np.ndarray) -> None:
    """vectors ← L⁻ᵀ vectors, for a C-ordered float64 array."""
    factor.apply(_backward, vectors)


def _backward(factor: Triangle, vectors: Any) -> None:
    parts = [vectors[span] for span in factor.spans]
    for i in reversed(range(len(parts))):
        factor.blas.divide_left(factor[i, i], parts[i], transposed=True)
        for j in range(i):
            factor.blas.subtract_product(parts[j], factor[i, j].T, parts[i])


def log_determinant(factor: Triangle) -> float:
    """log det(L Lᵀ)."""
    diagonals = (to_host(factor[i, i].diagonal()) for i in range(len(factor.spans)))
    return 2 * float(sum(np.log(each).sum() for each in diagonals))
