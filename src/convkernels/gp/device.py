"""The factor on a GPU. The algorithms are the host's, on other tiles and with another BLAS."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Self

import numpy as np

from ..exact.backends.cuda import Device, is_out_of_memory, memory_errors, why_unavailable
from .cholesky import backward, factorise, forward
from .triangle import Triangle, tile_bytes

_BLOCK = 4096  # a product of two such tiles takes milliseconds, which hides Python's part
_LEAST_BLOCK = 256
_COLUMNS = 2048
_SPARE_TILES = 6  # the one being factorised, and CuPy's copies of it
LEAST_FOR_AUTO = 2048  # points; the host solves for fewer before the GPU's libraries have loaded


class _Blas:
    """The functions of `_blas`, for CuPy's arrays. A full GPU makes each raise MemoryError."""

    def __init__(self, xp: Any) -> None:
        import cupyx
        from cupyx.scipy.linalg import solve_triangular

        self._xp, self._errstate, self._solve = xp, cupyx.errstate, solve_triangular

    @memory_errors()
    def subtract_product(self, c: Any, a: Any, b: Any) -> None:
        c -= a @ b

    @memory_errors()
    def subtract_symmetric_product(self, c: Any, a: Any, b: Any) -> None:
        c -= (self._xp.tril(a) + self._xp.tril(a, -1).T) @ b

    @memory_errors()
    def subtract_square(self, c: Any, a: Any) -> None:
        c -= a @ a.T

    @memory_errors()
    def divide_left(self, lower: Any, c: Any, transposed: bool = False) -> None:
        # The transpose is in Fortran's order, so CuPy need not copy it.
        c[...] = self._solve(lower.T, c, trans="N" if transposed else "T", lower=False)

    def divide_right(self, c: Any, lower: Any) -> None:
        self.divide_left(lower, c.T)

    @memory_errors()
    def cholesky(self, c: Any) -> bool:
        try:
            with self._errstate(linalg="raise"):
                c[...] = self._xp.linalg.cholesky(c)
        except np.linalg.LinAlgError:
            return False
        return True


class DeviceTriangle(Triangle):
    """Tiles in the GPU's memory. Vectors come from the host, and go back to it."""

    def __init__(self, n: int, block: int, columns: int, xp: Any) -> None:
        super().__init__(n, block, columns)
        self.xp, self.blas = xp, _Blas(xp)

    def apply(self, operation: Callable[[Triangle, Any], None], vectors: np.ndarray) -> None:
        with suppress(MemoryError):
            own = self.xp.asarray(vectors)
            operation(self, own)
            vectors[...] = own.get()
            return
        operation(_Fetched(self), vectors)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a finished factor is only read, so copies can share it

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle loads as a plain Triangle, which needs no GPU."""
        tiles = ((index, tile.get()) for index, tile in self._tiles.items())
        return Triangle, (self.n, self.block, self.columns), None, None, tiles


class _Fetched(Triangle):
    """A GPU's factor as the host sees it, a tile at a time."""

    def __init__(self, factor: DeviceTriangle) -> None:
        super().__init__(factor.n, factor.block, factor.columns)
        self._factor = factor

    def __getitem__(self, index: tuple[int, int]) -> np.ndarray:
        return self._factor[index].get()


def allocate_on_device(n: int, memory: int, backend: str) -> DeviceTriangle | None:
    """An empty triangle, if ``backend`` allows a GPU and there is one with room for it.

    ``memory`` is the host's budget, through which blocks of the matrix and the vectors pass.
    """
    wanted = backend == "cuda" or (backend == "auto" and n >= LEAST_FOR_AUTO)
    if not wanted or why_unavailable():
        return None
    import cupy

    block = min(n, _BLOCK, max(math.isqrt(memory // 64), _LEAST_BLOCK))
    columns = min(max(memory // (4 * 8 * n), 1), _COLUMNS)
    spare = 8 * (_SPARE_TILES * block**2 + 2 * n * min(columns, n))
    with suppress(MemoryError), memory_errors():
        if backend == "cuda" or _passes_trial(cupy):
            device = Device()
            device.make_room()
            if tile_bytes(n, block) + spare <= device.free_bytes():
                return DeviceTriangle(n, block, columns, cupy)
    return None


@cache
def _passes_trial(cupy: Any) -> bool:
    """Whether the GPU solves a small system as NumPy does. If not, it warns, once."""
    rows = np.random.default_rng(0).normal(size=(100, 100))
    matrix, vectors = rows @ rows.T, rows[:, :3].copy()
    expected = np.linalg.solve(matrix + np.eye(100), vectors)
    try:
        Device().make_room()
        factor = DeviceTriangle(100, 40, 3, cupy)
        if factorise(np.tril(matrix), 1.0, factor):
            forward(factor, vectors)
            backward(factor, vectors)
            if np.allclose(vectors, expected, rtol=0, atol=1e-10):
                return True
    except Exception as error:  # from the driver, cuBLAS or cuSOLVER
        if is_out_of_memory(error):
            raise  # a full GPU may have room later, so no verdict is cached
    warnings.warn(
        "the GPU failed a trial of the solver, so the CPU solves; pass backend='cpu' to skip the "
        "trial, or backend='cuda' to see why",
        RuntimeWarning,
        stacklevel=2,
    )
    return False
