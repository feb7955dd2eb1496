"""Run one program on a list of tasks, in batches that fit the device and in short launches."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...._support.machine import size_text
from ...._support.progress import Advance
from ...plan import Plan
from .device import Code, Device
from .layouts import Route
from .source import ENTRY, Variant, source
from .tables import MOST_CELLS, Band, Tables
from .work import Input, Work

# Cells, in kernel.cu and in registers: well under a second, even on a small card.
_LAUNCH_WORK, _LAYOUT_WORK = 4e9, 3e10
_FULL_DEVICE = 512  # tasks of kernel.cu; fewer leave multiprocessors idle, and take no less time
_MOST_TASKS = 1 << 18

_tables = lru_cache(maxsize=32)(Tables)


class TooLarge(MemoryError, ValueError):
    """The GPU has no room for even one task. That is known before anything is allocated."""


class Runner:
    """With ``records``, the route is that of the plan's variances."""

    def __init__(
        self,
        device: Device,
        plan: Plan,
        route: Route,
        dtype: str,
        planes: int,
        products: bool,
        records: bool,
    ) -> None:
        self.device, self.program, self.planes = device, route.rest, planes
        self.tables = tables = _tables(plan, route.rest, products)
        self._variant = Variant(tables.recipes, dtype, planes, records, True)
        self._cell_bytes = 4 * planes * np.dtype(dtype).itemsize
        spilled = [band.capacity for band in tables.bands if not self._fits(band)]
        self._off_chip_cells = max(spilled, default=0)
        self._task_bytes = (
            self._off_chip_cells * self._cell_bytes
            + (tables.tensor_cells + len(tables.outputs)) * planes * 4 * 8
            + sum(layout.task_bytes for layout in route.layouts)
            + 8
        )
        with np.errstate(over="ignore"):  # shows up as a kernel that is not finite
            arrays = tables.words, tables.numbers.astype(dtype), tables.slabs.ravel()
        needed, room = self._task_bytes + sum(a.nbytes for a in arrays), device.free_bytes() // 2
        cells = max(self._off_chip_cells, tables.tensor_cells, plan.summary_size)
        if needed > room or cells > MOST_CELLS:
            raise TooLarge(
                "images this large are too much for the GPU with this network: four pairs need "
                f"{size_text(needed)}, and {size_text(room)} can be spared; resize them, "
                "use strides for inner pools, or pass backend='cpu'"
            )
        self._words, self._numbers, self._slabs = map(device.xp.asarray, arrays)
        self._outputs = device.table(np.array(tables.outputs, int))
        self._layouts = [(each.on(device, tables.offset_of), each.cells) for each in route.layouts]
        self._work = sum(band.work * len(band.slabs) for band in tables.bands)
        self._work += sum(cells for _, cells in self._layouts)

        heaviest = max((band.work for band in tables.bands), default=1.0)
        by_time = [max(_LAUNCH_WORK / (4 * heaviest), _FULL_DEVICE)]
        by_time += [max(_LAYOUT_WORK / (4 * cells), 1) for _, cells in self._layouts]
        self._most_tasks = int(min(_MOST_TASKS, *by_time))

    def _fits(self, band: Band) -> bool:
        return band.capacity * self._cell_bytes <= self.device.shared_bytes

    def run(self, tasks: Any, given: Input, summaries: tuple[Any, Any], advance: Advance) -> Any:
        """The outputs, of shape (tasks, networks, planes, 2, 2). ``advance`` counts tasks."""
        shape = len(tasks), len(self.tables.outputs), self.planes, 2, 2
        outputs, done = self.device.xp.empty(shape, "float64"), 0
        most = min(max(self.device.free_bytes() // 2 // self._task_bytes, 1), self._most_tasks)
        while left := len(tasks) - done:
            count = -(-left // -(-left // most))  # so that no batch is much smaller than the others
            part = slice(done, done + count)
            try:
                self._batch(tasks[part], given, summaries, outputs[part], advance)
                done += count
            except MemoryError:  # another process may have taken what was free
                if count == 1:
                    raise
                most = count // 2
        return outputs

    def _batch(
        self, tasks: Any, given: Input, summaries: tuple[Any, Any], outputs: Any, advance: Advance
    ) -> None:
        xp, tables, count, dtype = self.device.xp, self.tables, len(tasks), self._variant.dtype
        tensors = xp.zeros((count, tables.tensor_cells, self.planes, 2, 2), "float64")
        off_chip = xp.empty((count, self.planes, self._off_chip_cells, 4), dtype)

        def queued(cells: float) -> None:
            self.device.pace(4 * count * cells)
            advance(count * cells / self._work)

        for launch, _ in self._layouts:
            launch(Work(tasks, given, summaries, tensors))
        if self._layouts:
            queued(sum(cells for _, cells in self._layouts))
        memory = (
            *(tasks, *given.arguments[:5]),
            *(*summaries, np.int32(tables.plan.summary_size)),
            *(tensors, np.int32(tables.tensor_cells), off_chip),
        )
        for band in tables.bands:
            variant = self._variant._replace(on_chip=self._fits(band))
            code = Code(ENTRY, source(variant))
            shared_bytes = band.capacity * self._cell_bytes if variant.on_chip else 0
            most = max(int(_LAUNCH_WORK / (4 * max(count, _FULL_DEVICE) * band.work)), 1)
            for first in band.slabs[::most]:
                slabs = min(most, band.slabs.stop - first)
                arguments = (
                    *(self._words, self._numbers),
                    *(np.int32(band.first_step), np.int32(band.step_count)),
                    *(self._slabs[4 * first :], np.int32(slabs), *memory, np.int32(band.capacity)),
                )
                self.device.launch(code, count, band.threads, shared_bytes, arguments)
                queued(slabs * band.work)
        if tables.outputs:
            xp.take(tensors, self._outputs, axis=1, out=outputs)
