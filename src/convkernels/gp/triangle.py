"""The lower triangle of a matrix as square tiles, in memory or in a temporary file."""

import errno
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._support.machine import available_memory, size_text
from . import _blas
from .matrix import spans

# A product of two tiles runs at full speed from a side of about 1,000 and takes seconds at 4,096.
# On disk the larger side pays, because the bytes read fall in proportion to it.
_MEMORY_BLOCK = 2048
_DISK_BLOCK = 4096
_MAX_BLOCKS = 256  # along a side; with more, a small budget would look like a hang
_TILES_IN_FLIGHT = 4  # the three of a product, and one being read
_COLUMNS = 1024  # right-hand sides solved at once


class Triangle:
    """Tiles ``[i, j]``, j ≤ i, of side ``block``. A tile that was read must not be written to.

    ``columns`` is how many vectors of length n fit in the memory budget beside the tiles.
    """

    xp: Any = np  # the tiles' module
    blas: Any = _blas  # works on them in place

    def __init__(self, n: int, block: int, columns: int, dtype: str = "float64") -> None:
        self.n, self.block, self.columns, self.dtype = n, block, columns, dtype
        self.spans = spans(n, block)
        self._tiles: dict[tuple[int, int], Any] = {}

    def __getitem__(self, index: tuple[int, int]) -> Any:
        return self._tiles[index]

    def __setitem__(self, index: tuple[int, int], tile: np.ndarray) -> None:
        self._tiles[index] = tile

    def subtract_known(self, tile: Any, i: int, j: int) -> None:
        """tile ← tile − Σ L[i, k] L[j, k]ᵀ over k < j. If i = j, only its lower triangle counts."""
        for k in range(j):
            if i == j:
                self.blas.subtract_square(tile, self[i, k])
            else:
                self.blas.subtract_product(tile, self[i, k], self[j, k].T)

    def apply(self, operation: Callable[["Triangle", Any], None], vectors: np.ndarray) -> None:
        """Have ``operation`` change the host's ``vectors``, where the tiles are."""
        operation(self, own := vectors.astype(self.dtype, copy=False))
        vectors[...] = own


class DiskTriangle(Triangle):
    """Tiles in a nameless file, which the system removes even if the process is killed.

    The file is read and written, not mapped: mapped pages count as resident memory, and on a
    full disk they raise SIGBUS.
    """

    def __init__(self, n: int, block: int, columns: int, scratch: Path | None) -> None:
        super().__init__(n, block, columns)
        self._folder = Path(scratch or tempfile.gettempdir())
        self._lock = threading.Lock()
        with self._explaining():
            if (free := shutil.disk_usage(self._folder).free) < tile_bytes(n, block):
                raise OSError(errno.ENOSPC, f"Only {size_text(free)} free")
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __getitem__(self, index: tuple[int, int]) -> np.ndarray:
        tile = np.empty([self._side(i) for i in index])
        rest, offset = tile.data.cast("B"), self._offset(*index)
        while rest:
            if not (count := self._read(rest, offset)):
                raise OSError(errno.EIO, "The solver's scratch file was cut short")
            rest, offset = rest[count:], offset + count
        return tile

    def __setitem__(self, index: tuple[int, int], tile: np.ndarray) -> None:
        with self._lock, self._explaining():
            self._file.seek(self._offset(*index))
            rest = tile.data.cast("B")
            while rest:
                rest = rest[self._file.write(rest) :]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a finished factor is only read, so copies can share it

    def __reduce__(self) -> tuple[Any, ...]:
        """A file can't travel, so a pickle holds the tiles and loads as a plain Triangle."""
        if (size := tile_bytes(self.n, self.block)) > available_memory():
            raise MemoryError(f"cannot pickle a factor of {size_text(size)}: it must fit in memory")
        tiles = (((i, j), self[i, j]) for i in range(len(self.spans)) for j in range(i + 1))
        return Triangle, (self.n, self.block, self.columns), None, None, tiles

    def _side(self, i: int) -> int:
        return self.spans[i].stop - self.spans[i].start

    def _offset(self, i: int, j: int) -> int:
        return 8 * self.block * (self.block * i * (i + 1) // 2 + self._side(i) * j)

    def _read(self, into: memoryview, offset: int) -> int:
        """Threads and forked processes share the file's position, and a lock holds only threads."""
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [into], offset)
        with self._lock:  # Windows, which has no fork
            self._file.seek(offset)
            return self._file.readinto(into)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: the solver needs {size_text(tile_bytes(self.n, self.block))} "
                f"in {self._folder}; make room, choose another scratch folder (TMPDIR), or allow "
                f"it {size_text(memory_needed(self.n))} of memory",
            ) from None


def allocate(n: int, memory: int, scratch: Path | None, dtype: str = "float64") -> Triangle:
    """An empty triangle: in memory if ``memory`` bytes are enough, and otherwise in ``scratch``.

    One on disk is always in float64.
    """
    if memory >= memory_needed(n, dtype):
        return Triangle(n, _memory_block(n), _COLUMNS, dtype)
    # Half of the budget is for tiles and a quarter for right-hand sides. The rest is left to the
    # allocator, to BLAS, and to whatever the matrix needs to produce a block.
    bytes_per_cell = 2 * 8 * _TILES_IN_FLIGHT
    least = max(bytes_per_cell * math.ceil(n / _MAX_BLOCKS) ** 2, 4 * 8 * n)
    if memory < least:
        raise ValueError(
            f"solving for {n:,} points needs a memory budget of at least {least:,} bytes, "
            f"got {memory:,}"
        )
    block = min(math.isqrt(memory // bytes_per_cell), _DISK_BLOCK)
    return DiskTriangle(n, block, min(memory // (4 * 8 * n), _DISK_BLOCK), scratch)


def memory_needed(n: int, dtype: str = "float64") -> int:
    """The bytes that solving for n points in memory takes, beyond the matrix and the targets."""
    block = _memory_block(n)
    return tile_bytes(n, block) * np.dtype(dtype).itemsize // 8 + 8 * (
        2 * block**2 + n * min(n, _COLUMNS)
    )


def disk_needed(n: int) -> int:
    """The most bytes of scratch space that solving for n points with less memory takes."""
    return 4 * n * (n + min(n, _DISK_BLOCK))


def _memory_block(n: int) -> int:
    # Half of each diagonal tile is wasted, so small matrices get small tiles.
    return min(n, 512 * math.ceil(n / 4096), _MEMORY_BLOCK)


def tile_bytes(n: int, block: int) -> int:
    return 8 * sum((span.stop - span.start) * span.stop for span in spans(n, block))
