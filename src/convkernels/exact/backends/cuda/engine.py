"""Put images on the device, cut the pairs into tasks, and put the tasks' results in order."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...._support.progress import Advance
from ...plan import Plan
from ..engine import FeatureMap, HalfFeatures
from . import feeds
from .device import Device
from .layouts import general_routes, register_routes
from .precision import full_precision
from .runner import Runner

Block = tuple[range, ...]  # of couples: of x and of z, or of both where they are paired


class Batch(NamedTuple):
    """On the device, and padded with a black image to whole couples."""

    images: Any  # one entry for each couple, as the feed arranges it
    summaries: Any  # (couples, summaries, 2 images × 2 numbers)
    size: int

    def couples(self, which: range) -> "Batch":
        part = slice(which.start, which.stop)
        return Batch(self.images[part], self.summaries[part], 2 * len(which))


class CudaEngine:
    """The `Engine` for a GPU. Without a feature map, a value depends on its two images alone.

    Its results stay on the device, and may still be being computed when they are returned.
    Without ``layouts``, all of the plan runs in kernel.cu.
    """

    name = "cuda"
    working_memory = 0

    def __init__(
        self,
        plan: Plan,
        ntk: bool,
        dtype: str,
        features: FeatureMap | None = None,
        layouts: bool = True,
    ) -> None:
        self.plan, self.dtype, self.device = plan, dtype, Device()
        device, products, routes = self.device, features is not None, None
        device.keep_headroom()
        if layouts and dtype == "float32" and device.runs_layouts:
            routes = register_routes(plan, 1 + ntk, products)
        self.uses_layouts = routes is not None
        if features is None:
            self._feed = (feeds.Slots if routes else feeds.Pixels)(device, plan)
        elif routes and isinstance(features, HalfFeatures):
            self._feed = feeds.RowProducts(device, plan, features.exact, "float16")
        elif routes:
            self._feed = feeds.RowProducts(device, plan, features, "float32")
        else:
            self._feed = feeds.LinkProducts(device, plan, features, dtype)
        kernels, variances = routes or general_routes(plan)
        self._kernels = Runner(device, plan, kernels, dtype, 1 + ntk, products, records=False)
        self._variances = Runner(device, plan, variances, dtype, 1, products, records=True)
        self._scales = device.xp.asarray(np.array(plan.scales, float))
        self._tasks = lru_cache(maxsize=8)(lambda *shape: device.table(_tasks(*shape)))

    def prepare(self, images: Any) -> Batch:
        """``images`` may be on the device already."""
        self.device.keep_headroom()
        xp, couples = self.device.xp, -(-len(images) // 2)
        padded = xp.zeros((2 * couples, *images.shape[1:]), self.dtype)
        padded[: len(images)] = xp.asarray(images)
        arranged = self._feed.arrange(padded.reshape(couples, 2, *images.shape[1:]))
        summaries = xp.zeros((couples, self.plan.summary_size, 4), self.dtype)
        batch = Batch(arranged, summaries, len(images))
        if self.plan.summary_size:
            self._paired(self._variances, batch, batch, lambda tasks: None)
        return batch

    def paired(self, x: Batch, z: Batch, advance: Advance) -> Any:
        pairs_per_task = x.size / len(x.images)
        results = self._paired(self._kernels, x, z, lambda tasks: advance(tasks * pairs_per_task))
        alike = results.reshape(*results.shape[:3], 4)[..., ::3]  # the pairs 0 and 3
        values = alike.transpose(1, 2, 0, 3).reshape(*results.shape[1:3], -1)
        return values[..., : x.size] * self._scales[:, None, None]

    def _paired(self, runner: Runner, x: Batch, z: Batch, advance: Advance) -> Any:
        """Couple k with couple k. Two pairs of each four are wasted, but the cost is linear."""
        xp, count = self.device.xp, len(x.images)
        results = xp.empty((count, len(runner.tables.outputs), runner.planes, 2, 2), "float64")

        def run(block: Block) -> None:
            (which,) = block
            left = x.couples(which)
            right = left if z is x else z.couples(which)
            tasks = self.device.table(np.arange(len(which)).repeat(2).reshape(-1, 2))
            given = self._feed.paired(runner.program, left.images, right.images)
            summaries = left.summaries, right.summaries
            results[which.start : which.stop] = runner.run(tasks, given, summaries, advance)

        with full_precision(xp):
            _each_block(product(_cut(count, self._feed.span(runner.program))), run, lambda: None)
        return results

    def cross(self, x: Batch, z: Batch, lower: bool, advance: Advance) -> Any:
        runner, grid = self._kernels, (len(x.images), len(z.images))
        pairs = x.size * (x.size + 1) / 2 if lower else x.size * z.size
        pairs_per_task = pairs / (grid[0] * (grid[0] + 1) / 2 if lower else grid[0] * grid[1])
        shape = *grid, len(self.plan.scales), runner.planes, 2, 2
        results, reserve = self.device.xp.zeros(shape, "float64"), self.device.free_bytes() // 2
        sides: dict[tuple[int, range], Any] = {}

        def side(batch: Batch, which: range) -> Any:
            """Kept for later blocks, while that leaves half of the memory."""
            if (found := sides.get((id(batch), which))) is None:
                found = self._feed.side(batch.couples(which).images)
                if self.device.free_bytes() > reserve:
                    sides[id(batch), which] = found
            return found

        def run(block: Block) -> None:
            rows, cols = block
            if lower and cols.start >= rows.stop:
                return
            reach = min(rows.start - cols.start, len(cols)) if lower else len(cols)
            tasks = self._tasks(len(rows), len(cols), reach)
            given = self._feed.cross(runner.program, side(x, rows), side(z, cols))
            summaries = x.couples(rows).summaries, z.couples(cols).summaries
            values = runner.run(tasks, given, summaries, lambda n: advance(n * pairs_per_task))
            results[tasks[:, 0] + rows.start, tasks[:, 1] + cols.start] = values

        blocks = product(*map(_cut, grid, self._feed.block(runner.program)))
        with full_precision(self.device.xp):
            _each_block(blocks, run, sides.clear)
        values = results.transpose(2, 3, 0, 4, 1, 5).reshape(*shape[2:4], 2 * grid[0], -1)
        return values[..., : x.size, : z.size] * self._scales[:, None, None, None]


def _cut(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _tasks(tall: int, wide: int, reach: int) -> np.ndarray:
    """Those with z ≤ x + ``reach``, two rows at a time, so that neighbours share their images."""
    strip, z, row = np.indices((-(-tall // 2), wide, 2), np.int32).reshape(3, -1)
    x = 2 * strip + row
    wanted = (x < tall) & (z <= x + reach)
    return np.stack([x[wanted], z[wanted]], axis=1)


def _each_block(
    blocks: Iterable[Block], run: Callable[[Block], None], make_room: Callable[[], None]
) -> None:
    """A block that runs out of memory is done in halves, and those before it are kept."""
    waiting = list(blocks)[::-1]
    while waiting:
        block = waiting.pop()
        try:
            run(block)
        except MemoryError as error:
            longest = max(block, key=len)
            if len(longest) == 1:
                raise MemoryError(
                    f"the GPU has no room for even four pairs of these images ({error}); see "
                    "with `nvidia-smi` what else is using it, or pass backend='cpu'"
                ) from None
            make_room()
            axis, half = block.index(longest), len(longest) // 2
            for part in (longest[half:], longest[:half]):
                waiting.append((*block[:axis], part, *block[axis + 1 :]))
