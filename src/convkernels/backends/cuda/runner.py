"""Run one program on a list of tasks, in batches that fit the device and launches that are short.

A *couple* is two consecutive images, and a *task* is a couple of x with a couple of z.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..._machine import size_text
from ..._progress import Advance
from ...plan import Plan, Program
from .device import Device
from .source import Variant
from .tables import MOST_CELLS, Band, Tables

_LAUNCH_WORK = 4e9  # cells: a fraction of a second even on a small card
_FULL_DEVICE = 512  # tasks; fewer leave multiprocessors idle, and take no less time
_MOST_TASKS = 1 << 16

_tables = lru_cache(maxsize=32)(Tables)


class Input(NamedTuple):
    """The images, or their products. Strides count numbers."""

    x: Any
    z: Any
    x_stride: int  # from one image to the next
    z_stride: int
    inner_stride: int  # from one channel, or one cell of the products, to the next


class Runner:
    def __init__(
        self, device: Device, plan: Plan, program: Program, dtype: str, planes: int, products: bool
    ) -> None:
        self.device, self.program, self.planes = device, program, planes
        self.tables = tables = _tables(plan, program, products)
        self._variant = Variant(tables.recipes, dtype, planes, program is plan.variances, True)
        self._cell_bytes = 4 * planes * np.dtype(dtype).itemsize
        spilled = [band.capacity for band in tables.bands if not self._fits(band)]
        self._off_chip_cells = max(spilled, default=0)
        self._task_bytes = (
            self._off_chip_cells * self._cell_bytes + tables.tensor_cells * planes * 4 * 8 + 8
        )
        with np.errstate(over="ignore"):  # shows up as a kernel that is not finite
            arrays = tables.words, tables.numbers.astype(dtype), tables.slabs.ravel()
        needed, room = self._task_bytes + sum(a.nbytes for a in arrays), device.free_bytes() // 2
        cells = max(self._off_chip_cells, tables.tensor_cells, plan.summary_size)
        if needed > room or cells > MOST_CELLS:
            raise ValueError(
                "images this large are too much for the GPU with this network: four pairs need "
                f"{size_text(needed)}, and {size_text(room)} can be spared; resize them, "
                "use strides for inner pools, or pass backend='cpu'"
            )
        self._words, self._numbers, self._slabs = map(device.xp.asarray, arrays)

    def _fits(self, band: Band) -> bool:
        return band.capacity * self._cell_bytes <= self.device.shared_bytes

    def run(
        self, tasks: np.ndarray, given: Input, summaries: tuple[Any, Any], advance: Advance
    ) -> np.ndarray:
        """The outputs, of shape (tasks, networks, planes, 2, 2). ``advance`` counts tasks."""
        heaviest = max((band.work for band in self.tables.bands), default=1.0)
        by_time = max(int(_LAUNCH_WORK / (4 * heaviest)), _FULL_DEVICE)
        by_memory = max(self.device.free_bytes() // 2 // self._task_bytes, 1)
        batches = np.array_split(tasks, -(-len(tasks) // min(by_time, by_memory, _MOST_TASKS)))
        return np.concatenate([self._batch(part, given, summaries, advance) for part in batches])

    def _batch(
        self, tasks: np.ndarray, given: Input, summaries: tuple[Any, Any], advance: Advance
    ) -> np.ndarray:
        xp, tables, count, dtype = self.device.xp, self.tables, len(tasks), self._variant.dtype
        tensors = xp.zeros((count, tables.tensor_cells, self.planes, 2, 2), "float64")
        off_chip = xp.empty((count, self.planes, self._off_chip_cells, 4), dtype)
        # CuPy passes scalars by their own type, without looking at the kernel's parameters.
        memory = (
            xp.asarray(tasks.astype(np.int32).ravel()),
            *(given.x, given.z, *map(np.int64, given[2:])),
            *(*summaries, np.int32(tables.plan.summary_size)),
            *(tensors, np.int32(tables.tensor_cells), off_chip),
        )
        total = sum(band.work * len(band.slabs) for band in tables.bands)
        for band in tables.bands:
            variant = self._variant._replace(on_chip=self._fits(band))
            shared_bytes = band.capacity * self._cell_bytes if variant.on_chip else 0
            most = max(int(_LAUNCH_WORK / (4 * max(count, _FULL_DEVICE) * band.work)), 1)
            for first in band.slabs[::most]:
                slabs = min(most, band.slabs.stop - first)
                arguments = (
                    *(self._words, self._numbers),
                    *(np.int32(band.first_step), np.int32(band.step_count)),
                    *(self._slabs[4 * first :], np.int32(slabs), *memory, np.int32(band.capacity)),
                )
                self.device.launch(variant, count, band.threads, shared_bytes, arguments)
                advance(count * slabs * band.work / total)
        if not tables.outputs:
            return np.zeros((count, 0, self.planes, 2, 2))
        return xp.asnumpy(tensors[:, : max(tables.outputs) + 1])[:, tables.outputs]
