"""Gradients on the CPU: take tasks back through the kernels' program, then through the variances'.

Each thread adds to its own copy of the adjoints, so rounding depends on the number of threads.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...._support.machine import available_memory, size_text
from ...plan import Plan
from .engine import Batch, CpuEngine
from .layout import Arrangement, Frame, Layout
from .reverse_loops import BackFrame, Sides
from .reverse_tables import ReverseTables
from .threads import aligned_zeros, thread_pool
from .walker import walker

_PANEL = 32  # consecutive tasks draw their x from this many images, which stay in cache

_tables = lru_cache(maxsize=16)(ReverseTables)

Weights = dict[float, np.ndarray]  # by a layer's weight_var: the gradient in it and in bias_var


class Gradients(NamedTuple):
    """The gradients in both sets of images, and in the plan's weights."""

    x: np.ndarray | None  # in float64, shaped like the images
    z: np.ndarray | None
    weights: Weights


class CpuBackward:
    """The gradient of Σ seeds × kernel, for the last plane of a plan with one network.

    ``weights`` asks for that in the layers' variances, besides the images.
    """

    def __init__(self, plan: Plan, ntk: bool, dtype: str, threads: int, weights: bool) -> None:
        self.engine = CpuEngine(plan, ntk, dtype, threads)
        self.plan, self.weights, self.room = plan, weights, available_memory() // 2

    def cross(self, x: np.ndarray, z: np.ndarray, seeds: np.ndarray, sides: Sides) -> Gradients:
        """Every x with every z. Tasks whose seeds are all 0 are left out."""
        layout = self.engine.layout.arranged_for(len(x), len(z), window=np.inf)
        height, width = layout.task_shape
        grid = -(-len(x) // height), -(-len(z) // width)
        padded = np.zeros((grid[0] * height, grid[1] * width))
        padded[: len(x), : len(z)] = seeds
        by_task = padded.reshape(grid[0], height, grid[1], width).swapaxes(1, 2)
        top, left = np.nonzero(by_task.any(axis=(2, 3)))
        order = np.lexsort((top, left, top * height // _PANEL))
        top, left = top[order], left[order]
        return self._run(layout, (x, z), (top * height, left * width), by_task[top, left], sides)

    def paired(self, x: np.ndarray, z: np.ndarray, seeds: np.ndarray) -> Gradients:
        """x[k] with z[k]."""
        layout = self.engine.layout._replace(arrangement=Arrangement.PAIRED)
        starts = np.arange(0, len(x), layout.task_size)
        padded = np.pad(seeds, (0, -len(x) % layout.task_size))
        by_task = padded.reshape(len(starts), -1)
        return self._run(layout, (x, z), (starts, starts), by_task, (True, True))

    def _run(
        self,
        layout: Layout,
        images: tuple[np.ndarray, np.ndarray],
        starts: tuple[np.ndarray, np.ndarray],
        seeds: np.ndarray,
        sides: Sides,
    ) -> Gradients:
        """``starts`` are each task's first x and first z, and ``seeds`` has a row for each task."""
        sides = (True, True) if self.weights else sides  # the weights act on both's variances
        peak = np.abs(seeds).max(initial=0.0) or 1.0  # the loops get seeds near 1, for their range
        planes = np.zeros((len(seeds), layout.planes, layout.task_size))
        planes[:, -1] = seeds.reshape(planes[:, -1].shape) / peak
        x = self._prepare(images[0], layout)
        batches = x, x if images[1] is images[0] else self._prepare(images[1], layout)
        packed = list(map(Batch.regrouped, batches, layout.block_sizes))
        tables = _tables(self.plan, self.plan.kernels, layout, sides, self.weights)
        threads = self._threads(tables, len(seeds), sum(each.blocks.nbytes for each in packed))
        copies = [[_zeros_like(each.blocks) for each in packed] for _ in range(threads)]
        tasks = np.c_[
            packed[0].addresses(starts[0]),
            packed[1].addresses(starts[1]),
            planes.ctypes.data + np.arange(len(planes)) * planes.strides[0],
        ]
        weights: Weights = defaultdict(lambda: np.zeros(2))
        _walk(tables, tasks, packed, copies, weights)

        factor = peak * self.plan.scales[0]
        pixels: list[np.ndarray | None] = [None, None]
        for side in (side for side in (0, 1) if sides[side]):
            total = copies[0][side]
            for copy in copies[1:]:
                total += copy[side]
            found = self._through_variances(batches[side], total, weights)
            pixels[side] = found[: len(images[side])].astype(float) * factor
        return Gradients(pixels[0], pixels[1], {k: each * factor for k, each in weights.items()})

    def _prepare(self, images: np.ndarray, layout: Layout) -> Batch:
        """Padded with copies: a lane's seed of 0 silences it only if its values are finite."""
        count = len(images) + -len(images) % max(layout.task_shape)
        return self.engine.prepare(images[np.minimum(np.arange(count), len(images) - 1)])

    def _through_variances(
        self, batch: Batch, adjoints: np.ndarray, weights: Weights
    ) -> np.ndarray:
        """Take the summaries' adjoints into the pixels' and the weights', and return the former."""
        layout = self.engine.layout._replace(planes=1, arrangement=Arrangement.PAIRED)
        blocks = _in_lanes(adjoints, batch)
        if self.plan.summary_size:
            tables = _tables(self.plan, self.plan.variances, layout, (True, True), self.weights)
            addresses = batch.addresses(np.arange(0, len(batch.images), layout.lanes))
            # Here no two tasks have an image in common, so the threads can share the adjoints.
            shared = [[blocks, blocks]] * self._threads(tables, len(addresses), 0)
            _walk(tables, np.c_[addresses, addresses, 0 * addresses], [batch] * 2, shared, weights)
        by_image = blocks[:, : batch.images[0].size].swapaxes(1, 2)
        return by_image.reshape(-1, *batch.images.shape[1:])

    def _threads(self, tables: ReverseTables, tasks: int, adjoint_bytes: int) -> int:
        each, room = tables.memory.size + adjoint_bytes, self.room
        if each > room:
            raise ValueError(
                f"this network's gradient needs {size_text(each)} of working memory on images this "
                f"large, and {size_text(room)} can be spared; resize them, or use fewer layers"
            )
        return max(min(self.engine.threads, room // each, tasks), 1)


def _zeros_like(blocks: np.ndarray) -> np.ndarray:
    return aligned_zeros(blocks.shape, blocks.dtype.name)


def _in_lanes(adjoints: np.ndarray, batch: Batch) -> np.ndarray:
    """The inverse of `Batch.regrouped`."""
    size, lanes = adjoints.shape[2], batch.blocks.shape[2]
    if size == lanes:
        return adjoints
    blocks, whole = _zeros_like(batch.blocks), f"V{size * adjoints.itemsize}"
    block, group = np.divmod(np.arange(len(adjoints)), lanes // size)
    blocks.view(whole)[block, :, group] = adjoints.view(whole)[..., 0]
    return blocks


def _walk(
    tables: ReverseTables,
    tasks: np.ndarray,
    batches: list[Batch],
    adjoints: list[list[np.ndarray]],
    weights: Weights,
) -> None:
    """Run the tasks, as in `Task`, on one thread for each pair of ``adjoints``."""
    stop, memory, walk = np.zeros(1, np.int64), tables.memory, walker()
    words = np.c_[tasks, np.zeros(len(tasks), np.int64)]  # there are no results

    def run(part: np.ndarray, own: list[np.ndarray]) -> np.ndarray:
        scratch = aligned_zeros((memory.size // 8,), "float64")
        sums = np.zeros((len(tables.weighted), 2, tables.layout.lanes))
        frame = np.zeros(len(Frame) + len(BackFrame), np.int64)
        frame[Frame.BLOCK_BYTES] = tables.slots * tables.layout.target.vector_bytes
        frame[[Frame.SCRATCH, BackFrame.WEIGHTS]] = scratch.ctypes.data, sums.ctypes.data
        frame[list(memory.rows)] = list(memory.rows.values())
        for side, batch in enumerate(batches):
            frame[BackFrame.X_SHIFT + side] = own[side].ctypes.data - batch.blocks.ctypes.data
        first = part.ctypes.data
        walk(first, first + part.nbytes, tables.head, frame.ctypes.data, stop.ctypes.data)
        return sums.sum(axis=2)

    with thread_pool(len(adjoints)) as pool:
        try:
            parts = np.array_split(np.ascontiguousarray(words), len(adjoints))
            totals = np.sum(list(pool.map(run, parts, adjoints)), axis=0)
        finally:
            stop[0] = 1
    for step, (of_gain, of_bias) in zip(tables.weighted, totals, strict=True):
        weights[step.weight_var] += of_gain * step.gain / step.weight_var, of_bias / step.scale
