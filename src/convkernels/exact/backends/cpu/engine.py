"""Pack images into blocks, cut the pairs into tasks, and put the tasks' results in order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ...._support.machine import available_memory, size_text
from ...._support.progress import Advance
from ...._support.threads import blas_limit
from ...plan import Plan, Program
from .. import products
from ..engine import FeatureMap
from .layout import Arrangement, Layout
from .patterns import window_cells
from .tables import Tables, block_slots, scratch_of
from .target import host
from .threads import Given, Tasks, aligned_zeros, run_tasks, thread_pool

_PANEL = 64  # consecutive tasks draw their x from this many images, which stay in cache
_GIVEN_BYTES = 1 << 30  # of covariances from BLAS, at a time

_tables = lru_cache(maxsize=32)(Tables)


@dataclass
class Batch:
    """Images, and their values arranged in blocks for the SIMD lanes."""

    images: np.ndarray
    blocks: np.ndarray  # (blocks, slots, lanes), padded with black images to fill any task
    _regrouped: "Batch | None" = field(default=None, init=False)  # a row of tiles reuses it

    def addresses(self, indices: np.ndarray) -> np.ndarray:
        block, lane = np.divmod(indices, self.blocks.shape[2])
        return self.blocks.ctypes.data + block * self.blocks[0].nbytes + lane * self.blocks.itemsize

    def regrouped(self, size: int) -> "Batch":
        """The same images in blocks of ``size``, which divides the lanes.

        No cache line then holds images that a task does not use, which saves up to 20%.
        """
        _, slots, lanes = self.blocks.shape
        if size == lanes:
            return self
        if self._regrouped is None or self._regrouped.blocks.shape[2] != size:
            groups = self.blocks.view(f"V{size * self.blocks.itemsize}")  # NumPy copies these whole
            block, group = np.divmod(np.arange(-(-len(self.images) // size)), lanes // size)
            blocks = np.ascontiguousarray(groups[block, :, group]).view(self.blocks.dtype)
            self._regrouped = Batch(self.images, blocks.reshape(len(blocks), slots, size))
        return self._regrouped


class CpuEngine:
    """The `Engine` for the CPU. Its values do not depend on the number of threads."""

    name = "cpu"

    def __init__(
        self, plan: Plan, ntk: bool, dtype: str, threads: int, features: FeatureMap | None = None
    ) -> None:
        self.plan, self.features = plan, features
        self.layout = Layout(host(), dtype, 1 + ntk, Arrangement.GRID)
        scratch = max(scratch_of(p, self.layout).size for p in (plan.kernels, plan.variances))
        room = available_memory() // 2
        if scratch > room:
            raise ValueError(
                f"this network needs {size_text(scratch)} of working memory on images this large, "
                f"and {size_text(room)} can be spared; resize them, or use strides for inner pools"
            )
        self.threads = min(threads, room // scratch)
        self.working_memory = self.threads * scratch + (3 * _GIVEN_BYTES if features else 0)

    def prepare(self, images: np.ndarray) -> Batch:
        layout, slots = self.layout, block_slots(self.plan, self.features is not None)
        count = -(-len(images) // layout.task_size) * layout.arrangement.strands
        blocks = aligned_zeros((count, slots, layout.lanes), layout.dtype)
        if self.features is None:
            for lane in range(min(layout.lanes, len(images))):
                members = images[lane :: layout.lanes]
                blocks[: len(members), : images[0].size, lane] = members.reshape(len(members), -1)
        batch = Batch(images, blocks)
        if self.plan.summary_size:
            self._paired(self.plan.variances, 1, batch, batch, lambda pairs: None)
        return batch

    def paired(self, x: Batch, z: Batch, advance: Advance) -> np.ndarray:
        results = self._paired(self.plan.kernels, self.layout.planes, x, z, advance)
        row = self._arranged(results, (1, len(results)), (1, self.layout.lanes))
        return row[..., 0, : len(x.images)]

    def _paired(
        self, program: Program, planes: int, x: Batch, z: Batch, advance: Advance
    ) -> np.ndarray:
        layout = self.layout._replace(planes=planes, arrangement=Arrangement.PAIRED)
        tables = _tables(self.plan, program, layout, self.features is not None)
        size, starts = layout.task_size, np.arange(0, len(x.images), layout.task_size)
        pairs = np.minimum(len(x.images) - starts, size)
        tasks = Tasks(x.addresses(starts), z.addresses(starts), starts // size, pairs)
        results = np.zeros((len(starts), len(program.outputs), planes * size))
        if self.features is None:
            run_tasks(tables, tasks, Given(), results, self.threads, advance)
            return results
        span = max(self._given_pairs(program) // size, 1)
        for first in range(0, len(starts), span):
            part = tasks.take(slice(first, first + span))
            chosen = slice(first * size, (first + span) * size)
            left = x.images[chosen]
            images = left, left if z is x else z.images[chosen]
            cov = self._multiply(products.paired, program, images, (len(part.rows) * size,))
            addresses = cov.ctypes.data + (part.rows - first) * size * cov.itemsize
            run_tasks(
                tables, part, Given(addresses, cov.strides[1]), results, self.threads, advance
            )
        return results

    def cross(self, x: Batch, z: Batch, lower: bool, advance: Advance) -> np.ndarray:
        m, n, program = len(x.images), len(z.images), self.plan.kernels
        layout = (
            self.layout if self.features else self.layout.arranged_for(m, n, window_cells(program))
        )
        x, z = map(Batch.regrouped, (x, z), layout.block_sizes)
        height, width = unit = layout.task_shape
        grid = -(-m // height), -(-n // width)
        top, left = np.indices(grid).reshape(2, -1) * [[height], [width]]
        order = np.lexsort((top, left, top // _PANEL))
        if lower:
            order = order[(left < top + height)[order]]
        top, left = top[order], left[order]
        pairs = np.full(len(order), (m * (m + 1) / 2 if lower else m * n) / len(order))
        tasks = Tasks(x.addresses(top), z.addresses(left), order, pairs)

        tables = _tables(self.plan, program, layout, self.features is not None)
        results = np.zeros(
            (grid[0] * grid[1], len(program.outputs), layout.planes * height * width)
        )
        if self.features is None:
            run_tasks(tables, tasks, Given(), results, self.threads, advance)
            return self._arranged(results, grid, unit)[..., :m, :n]
        tall, wide = self.block_shape(x.images[0, ..., 0].size)
        corners = np.c_[top // tall * tall, left // wide * wide]
        for row, col in np.unique(corners, axis=0):
            part = (corners == (row, col)).all(axis=1)
            down, across = top[part] - row, left[part] - col
            shape = down.max() + height, across.max() + width
            images = x.images[row : row + shape[0]], z.images[col : col + shape[1]]
            cov = self._multiply(products.cross, program, images, shape)
            addresses = cov.ctypes.data + down * cov.strides[2] + across * cov.itemsize
            given = Given(addresses, *cov.strides[1:3])
            run_tasks(tables, tasks.take(part), given, results, self.threads, advance)
            del cov  # before the next is allocated
        return self._arranged(results, grid, unit)[..., :m, :n]

    def block_shape(self, pixels: int) -> tuple[int, int]:
        """How many x and z, of so many pixels each, have their patch features made at a time."""
        pairs = self._given_pairs(self.plan.kernels)
        return products.block_shape(pairs, pixels, self.layout.task_shape)

    def _arranged(
        self, results: np.ndarray, grid: tuple[int, int], unit: tuple[int, int]
    ) -> np.ndarray:
        """A grid of tasks' results as true values, of shape (networks, planes, x, z)."""
        values = results.reshape(*grid, -1, self.layout.planes, *unit).transpose(2, 3, 0, 4, 1, 5)
        values = values.reshape(-1, self.layout.planes, grid[0] * unit[0], grid[1] * unit[1])
        values *= np.reshape(self.plan.scales, (-1, 1, 1, 1))
        return values

    def _given_pairs(self, program: Program) -> int:
        rows, cols = program.input_links
        return _GIVEN_BYTES // max(len(rows) * len(cols) * self.layout.itemsize, 1)

    def _multiply(
        self,
        product: Callable[..., None],
        program: Program,
        images: tuple[np.ndarray, np.ndarray],
        shape: tuple[int, ...],
    ) -> np.ndarray:
        cov = aligned_zeros((*map(len, program.input_links), *shape), self.layout.dtype)
        # Each matrix product stays on one thread, so that its rounding is the same on any number.
        with blas_limit(1), thread_pool(self.threads) as pool:
            product(self.features, program.input_links, *images, cov, pool.map)
        return cov
