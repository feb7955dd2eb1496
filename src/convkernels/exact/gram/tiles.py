"""A Gram matrix as a grid of tiles, each a pure function of two blocks of images."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from ..._support.machine import available_memory, size_text
from ..._support.progress import Advance, track
from ..._support.runtime import Runtime
from ..backends.arrays import to_host
from . import cluster
from .evaluator import Evaluator, Operand, Pending
from .spec import KernelSpec

Tile = tuple[int, int]  # its row and column in the grid

_TILE_WORK = 1e10, 2e12  # cells: seconds of a small CPU or of a GPU, all that a crash can lose
_TILE_BYTES = 100e6  # for a block of prepared images, and for a tile's float64 values
_CHANNELS_AS_ONE = 50  # in a GPU's matrix product, against a channel that a kernel multiplies
_LEAST_BATCH = 64  # a back end may pad a block to this many images
_LEAST_SIDE = 32
_MOST_BLOCKS = 256  # along a side, so that a store has a manageable number of files


class Gram:
    """The kernels between checked (N, H, W, C) images ``x`` and ``z``. Nothing is computed yet.

    Without ``z`` the matrices are symmetric, and only tiles on or below the diagonal exist.
    ``z_diagonal`` is that attribute of an earlier `Gram` with the same spec and ``z``.
    """

    def __init__(
        self,
        spec: KernelSpec,
        x: np.ndarray,
        z: np.ndarray | None,
        runtime: Runtime,
        side: int | None = None,
        z_diagonal: np.ndarray | None = None,
    ) -> None:
        if z is not None and z.shape[1:] != x.shape[1:]:
            raise ValueError(
                "the two sets of images differ in shape: (H, W, C) is "
                f"{x.shape[1:]} in X and {z.shape[1:]} in Z; resize one set"
            )
        self.spec, self.runtime = spec, runtime
        self.symmetric = z is None
        self.shape = len(spec.outputs), len(x), len(x if z is None else z)
        if runtime.client is not None:
            cluster.check_client(runtime.client)
            if runtime.backend == "cuda":  # the workers need a GPU, and this machine does not
                runtime = replace(runtime, backend="auto")
        self.evaluator = Evaluator(spec, x.shape[1:], runtime)
        if runtime.client is not None or not self.evaluator.device:
            x, z = to_host(x), None if z is None else to_host(z)
        self.x, self.z = x, x if z is None else z
        self.evaluator.check_pixels(x, "X")
        if z is not None:
            self.evaluator.check_pixels(z, "Z")
        self.side = side or self._default_side()
        if runtime.client is None and self.tile_memory > (room := available_memory()):
            raise ValueError(
                f"this network needs {size_text(self.tile_memory)} of memory on images this large, "
                f"and {size_text(room)} is available; resize them, or use fewer layers"
            )
        # What normalising divides by, kept as it is found. NaN is not yet known.
        self.z_diagonal = np.full(self.shape[::2], np.nan) if z_diagonal is None else z_diagonal
        self.x_diagonal = self.z_diagonal if self.symmetric else np.full(self.shape[:2], np.nan)
        self._recent: dict[int, tuple[slice, Operand]] = {}  # the last block of each axis

    @property
    def prepared_bytes(self) -> int:
        """Of one image, once prepared."""
        copies = len(self.evaluator.views)
        values = self.evaluator.values_per_image + 2 * self.evaluator.plan.summary_size
        return copies * values * np.dtype(self.evaluator.dtype).itemsize

    @property
    def tile_memory(self) -> int:
        """The bytes in use while one tile is computed."""
        return self.evaluator.engine.working_memory + self._tile_bytes(self.side, _LEAST_BATCH)

    def _tile_bytes(self, side: int, least: int) -> int:
        """Of a tile's values and images, if a block is padded to ``least`` images."""
        height, width = (min(side, count) for count in self.shape[1:])
        values = 5 * 8 * self.shape[0] * height * width  # float64, and a few temporaries
        images = 2 * max(height, least) + max(width, least)  # x, in two layouts
        return images * self.prepared_bytes + values

    def _default_side(self) -> int:
        """A power of two that does not depend on the number of threads or workers."""
        here = self.runtime.client is None
        on_gpu = self.evaluator.engine.name == "cuda" if here else cluster.has_gpus(self.runtime)
        plan, quick = self.evaluator.plan, on_gpu and self.spec.features is not None
        work = plan.kernels.work(plan.image_shape[2] // _CHANNELS_AS_ONE) if quick else plan.work
        entries = _TILE_WORK[on_gpu] / (work * len(self.evaluator.terms))
        # A thin matrix has long tiles, or one image's row would hold too little for the threads.
        by_time = max(math.sqrt(entries), entries / min(self.shape[1:]))
        by_memory = min(
            _TILE_BYTES / self.prepared_bytes, math.sqrt(_TILE_BYTES / 8 / self.shape[0])
        )
        side = min(max(by_time, 64, 2 * max(self.shape[1:]) / _MOST_BLOCKS), by_memory, 1024)
        side = 2 ** int(math.log2(max(side, _LEAST_SIDE)))
        if here and (device := self.evaluator.device):
            # The back end sizes its own scratch by the other half.
            while side > _LEAST_SIDE and self._tile_bytes(side, 0) > device.free_bytes() // 2:
                side //= 2
        return side

    @property
    def tiles(self) -> list[Tile]:
        rows, cols = (-(-count // self.side) for count in self.shape[1:])
        return [(i, j) for i in range(rows) for j in range(i + 1 if self.symmetric else cols)]

    def region(self, tile: Tile) -> tuple[slice, slice]:
        rows, cols = (
            slice(index * self.side, min((index + 1) * self.side, count))
            for index, count in zip(tile, self.shape[1:], strict=True)
        )
        return rows, cols

    def on_diagonal(self, tile: Tile) -> bool:
        return self.symmetric and tile[0] == tile[1]

    def entries(self, tile: Tile) -> int:
        """How many entries of the tile are computed."""
        height, width = (part.stop - part.start for part in self.region(tile))
        return height * (height + 1) // 2 if self.on_diagonal(tile) else height * width

    def compute(self, tile: Tile, advance: Advance) -> np.ndarray:
        """The tile's values, of shape (outputs, rows, columns), computed in this process."""
        return self.evaluator.tile(*self._operands(tile), advance)

    def _overlapped(
        self, tiles: Sequence[Tile], advance: Advance
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        """Each tile is handed over once the next is queued, so the GPU works while it is stored."""
        last: tuple[Tile, Pending] | None = None
        for tile in tiles:
            try:
                started = self.evaluator.start(*self._operands(tile), advance)
            finally:  # a finished tile is not lost to the next one's failure
                if last:
                    yield last[0], last[1]()
            last = tile, started
        if last:
            yield last[0], last[1]()

    def _operands(self, tile: Tile) -> tuple[Operand, Operand | None]:
        return self._operand(tile, 0), None if self.on_diagonal(tile) else self._operand(tile, 1)

    def _blocks(self, tile: Tile) -> tuple[np.ndarray, np.ndarray | None]:
        rows, cols = self.region(tile)
        return self.x[rows], None if self.on_diagonal(tile) else self.z[cols]

    def _operand(self, tile: Tile, axis: int) -> Operand:
        block = self.region(tile)[axis]
        if axis not in self._recent or self._recent[axis][0] != block:
            self._recent.pop(axis, None)  # before the next is allocated
            diagonal = (self.x_diagonal, self.z_diagonal)[axis][:, block]
            known = not np.isnan(diagonal).any()
            images = (self.x, self.z)[axis][block]
            operand = self.evaluator.prepare(images, diagonal if known else None)
            if not known and operand.diagonal is not None:
                diagonal[...] = operand.diagonal
            self._recent[axis] = block, operand
        return self._recent[axis][1]

    def stream(
        self, tiles: Sequence[Tile] | None = None, description: str = "Kernel"
    ) -> Generator[tuple[Tile, np.ndarray], None, None]:
        """Compute the tiles, by default all, with progress. A cluster gives them in any order."""
        tiles = self.tiles if tiles is None else tiles
        with track(description, sum(map(self.entries, tiles))) as advance:
            if (client := self.runtime.client) is not None:
                runtime = replace(self.runtime, client=None)
                work = cluster.TileWorker(self.spec, self.x.shape[1:], runtime).tile
                with closing(cluster.stream(client, work, tiles, self._blocks)) as results:
                    for tile, values in results:
                        advance(self.entries(tile))
                        yield tile, values
                return
            try:
                if self.evaluator.device:
                    yield from self._overlapped(tiles, advance)
                else:
                    yield from ((tile, self.compute(tile, advance)) for tile in tiles)
            finally:
                self._recent.clear()

    def to_array(self, description: str = "Kernel") -> np.ndarray:
        """All the matrices in memory, of shape (outputs, M, N)."""
        result = np.empty(self.shape, self.spec.dtype)
        with closing(self.stream(description=description)) as stream:
            for tile, values in stream:
                rows, cols = self.region(tile)
                result[:, rows, cols] = values
                if self.symmetric:
                    result[:, cols, rows] = values.transpose(0, 2, 1)
        return result

    def diagonal(self) -> np.ndarray:
        """K(x, x) for each x, of shape (outputs, M)."""
        blocks = (self.x[start : start + self.side] for start in range(0, len(self.x), self.side))
        with track("Diagonal", len(self.x)) as advance:
            parts = [self.evaluator.diagonal(self.evaluator.prepare(b), advance) for b in blocks]
        return np.concatenate(parts, axis=1)
