"""A Cholesky factor with most of its tiles in 8 bits: a quarter of the memory, and half the time.

Column k of L holds what block k adds to all that the earlier blocks said. Beyond the first block
that is little, so rounding it to a hundredth changes the matrix by far less than the ridge. A tile
is rounded before any other is computed from it, so L Lᵀ is still symmetric and positive definite.
"""

from typing import Any, NamedTuple

import numpy as np

from .._support.threads import blas_limit, in_batches
from ..exact.backends.cpu import eight_bit
from . import _blas
from .triangle import Triangle

_HARMLESS = 0.01  # of the ridge: the squared norm of a column of rounding errors
_BAND = 512  # rows that one thread multiplies at a time


class Levels(NamedTuple):
    """A rounded tile, whose rows are ``steps * levels``."""

    levels: np.ndarray
    steps: np.ndarray


class RoundedTriangle(Triangle):
    """A float32 triangle that rounds each tile below the diagonal, if that is harmless.

    Each block of columns is turned by one orthogonal matrix Q, so that it rounds well. That leaves
    L Lᵀ as it is. The diagonal tiles are kept triangular, and dividing by one applies Q.
    """

    def __init__(self, like: Triangle, ridges: np.ndarray, threads: int) -> None:
        super().__init__(like.n, like.block, like.columns, "float32")
        self.blas, self._ridges, self._threads = _TurningBlas(like.block), ridges, threads
        self._panels: dict[int, eight_bit.Panels] = {}  # of the row that is being factorised

    @staticmethod
    def suits(like: Triangle, ridges: np.ndarray) -> bool:
        """Whether it can stand in for this triangle, on this processor.

        A point's left-out error would be off in proportion to the root of its ridge, and a point
        of weight 0 has a huge one.
        """
        is_whole = like.block % eight_bit.TERMS == 0
        return like.dtype == "float32" and is_whole and ridges.max() <= 1 and eight_bit.is_quick()

    def __getitem__(self, index: tuple[int, int]) -> np.ndarray:
        tile = self._tiles[index]
        return tile.levels * tile.steps[:, None] if isinstance(tile, Levels) else tile

    def __setitem__(self, index: tuple[int, int], tile: np.ndarray) -> None:
        (i, j), self._tiles[index] = index, tile
        if i == j:
            self._panels.clear()
            return
        levels, steps = eight_bit.rounded(tile)
        if self.n * np.mean(steps**2 / 12 / self._ridges[self.spans[i]]) <= _HARMLESS:
            self._tiles[index], self._panels[j] = Levels(levels, steps), eight_bit.Panels(levels)

    def subtract_known(self, tile: np.ndarray, i: int, j: int) -> None:
        quick = [k for k in self._panels if isinstance(self._tiles[j, k], Levels)]
        for k in (k for k in range(j) if k not in quick):
            _blas.subtract_product(tile, self[i, k], self[j, k].T)

        def products(band: range) -> np.ndarray:
            total, rows = np.zeros((len(band), len(tile)), np.float32), slice(band.start, band.stop)
            for k in quick:
                left, right = self._tiles[j, k], self._tiles[i, k]
                each = eight_bit.multiply(left.levels[rows], self._panels[k]).astype(np.float32)
                each *= left.steps[rows, None]
                each *= right.steps
                total += each
            return total

        if quick:
            tile -= in_batches(products, range(tile.shape[1]), _BAND, self._threads, "F").T


class _TurningBlas:
    """The functions of `_blas` for a diagonal tile L that stands for L Q."""

    subtract_product = staticmethod(_blas.subtract_product)
    subtract_symmetric_product = staticmethod(_blas.subtract_symmetric_product)
    cholesky = staticmethod(_blas.cholesky)

    def __init__(self, block: int) -> None:
        self._block, self._turn = block, eight_bit.random_turn(block)

    def divide_left(self, lower: np.ndarray, c: np.ndarray, transposed: bool = False) -> None:
        if transposed:
            self._turn_rows(c.T, *(each.T for each in self._turn))
        _blas.divide_left(lower, c, transposed)
        if not transposed:
            self._turn_rows(c.T, *self._turn)

    def divide_right(self, c: np.ndarray, lower: np.ndarray) -> None:
        _blas.divide_right(c, lower)
        self._turn_rows(c, *self._turn)

    def _turn_rows(self, rows: np.ndarray, a: Any, b: Any) -> None:
        if rows.shape[1] == self._block:  # a shorter last block has no tiles below it
            with blas_limit(1):  # NumPy's threads would spin against SciPy's
                rows[...] = eight_bit.turned(rows, a, b)
