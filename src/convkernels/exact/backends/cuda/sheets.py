"""The layout for a pooled stack of 3×3 layers. A *sheet* is a row track times a column track."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from ...plan import Load, Pass, Plan, Pool, Program
from .device import Code, Device
from .register_source import assemble, has_formula, summed_recipe
from .tables import MOST_CELLS, WARP
from .tracks import Tracks, is_box
from .work import Launcher, Work, ints

_WARPS = 8
_ROW_LANES, _COLUMN_LANES = 4, 8
_GATHER_THREADS = 128
_MOST_RECIPES = 4  # after the first layer's. Each is 35 kB of machine code.
_START = 0.15  # what starting a block costs, in rounds of sheets


class _Output(NamedTuple):
    """A tensor, and what is kept for it: a sum from each sheet, or all of the sheets' cells."""

    tensor: int
    shape: tuple[int, int]
    offset: int  # among the kept cells
    pitch: int
    tables: tuple[np.ndarray, ...]  # gather.cu's


class Sheets:
    """The `Layout` of sheets.cu and gather.cu."""

    @classmethod
    def of(cls, plan: Plan, program: Program, planes: int, products: bool) -> Self | None:
        """None unless the first stage is such a stack, on images of at most 32×32."""
        (first, *rest), (height, width, _) = program.stages[0].steps, plan.image_shape
        passes = [step for step in rest if isinstance(step, Pass)]
        if not (
            isinstance(first, Load)
            and first.tensor is None
            and max(height, width) <= WARP
            and all(isinstance(step, Pass | Pool) for step in rest)
            and any(step.recipe.activation for step in passes)
            and len({step.recipe for step in passes[1:]}) <= _MOST_RECIPES
            and all(step.source != first.target for step in rest if isinstance(step, Pool))
        ):
            return None
        sources: list[Load | Pass] = [first, *passes[:-1]]
        for step, source in zip(passes, sources, strict=True):
            summary = step.summary if step.recipe.activation else 0
            if not (
                has_formula(step.recipe)
                and step.recipe.weighted
                and (step.source, step.skip, step.width) == (source.target, None, width)
                and summary + height * width <= plan.summary_size
                and is_box(step.rows, source.rows, height)
                and is_box(step.cols, source.cols, width)
            ):
                return None
        layout = cls(plan, program, planes, products)
        return layout if layout._kept_cells <= MOST_CELLS else None

    def __init__(self, plan: Plan, program: Program, planes: int, products: bool) -> None:
        steps, (height, width, channels) = program.stages[0].steps, plan.image_shape
        self._plan, self._planes = plan, planes
        self._slots = 0 if products else -(-channels // 2)
        self._rows = Tracks(steps[0].rows, height, _ROW_LANES)
        self._cols = Tracks(steps[0].cols, width, _COLUMN_LANES)
        passes = [step for step in steps if isinstance(step, Pass)]
        recipes = sorted({step.recipe for step in passes[1:]}, key=repr)

        self._kept_cells = 0
        self._outputs: list[_Output] = []
        self._records: list[tuple[int, int, int, int]] = []
        self._weights = [np.zeros(WARP)]
        self._layers, self._constants = [], [(step.gain, step.bias) for step in passes]
        for step in passes:
            start = len(self._outputs)
            for pool in steps:
                if isinstance(pool, Pool) and pool.source == step.target:
                    self._add_pool(pool, program)
            number = 0 if step is passes[0] else recipes.index(step.recipe)
            summary = step.summary if step.recipe.activation else 0  # copied, but never used
            self._layers.append((number, summary, start, len(self._outputs)))
        self.task_bytes = self._kept_cells * planes * 16

        parts = [summed_recipe("FirstRecipe", passes[0].recipe, planes)]
        parts += [summed_recipe(f"Recipe{k}", recipe, planes) for k, recipe in enumerate(recipes)]
        cases = " ".join(f"CASE({k})" for k in range(len(recipes)))
        parts.append(f"#define EACH_RECIPE(CASE) {cases}")
        constants = {"HEIGHT": height, "WIDTH": width, "PLANES": planes, "PRODUCTS": products}
        constants |= {"WARPS": _WARPS, "COLUMN_LANES": _COLUMN_LANES}
        constants["KEEPS_WHOLE"] = any(whole for whole, *_ in self._records)
        self._sizes = list(product(self._rows.sizes, self._cols.sizes))
        self.codes = [
            assemble("sheets.cu", "run_sheets", constants | {"R": r.links, "C": c.links}, parts)
            for r, c in self._sizes
        ]
        self.codes += dict.fromkeys(_gather(planes, out.shape == (1, 1)) for out in self._outputs)
        area = sum(WARP * r.links * r.number * c.links * c.number for r, c in self._sizes)
        self.cells = float(area * (len(passes) + 1))

    def _add_pool(self, step: Pool, program: Program) -> None:
        rows, cols = self._rows, self._cols
        for tensor, down, across in zip(step.tensors, step.row_terms, step.col_terms, strict=True):
            shape, at = program.tensors[tensor], sum(map(len, self._weights))
            if whole := shape != (1, 1):
                tables = (
                    *rows.pool(step.rows, down, shape[0]),
                    *cols.pool(step.cols, across, shape[1]),
                )
            else:
                tables = *rows.total(), *cols.total()
                self._weights += rows.weights(step.rows, down), cols.weights(step.cols, across)
            side = WARP if whole else 1
            self._records.append((whole, self._kept_cells, at, at + len(rows) * WARP))
            self._outputs.append(_Output(tensor, shape, self._kept_cells, len(cols) * side, tables))
            self._kept_cells += len(rows) * len(cols) * side**2

    def on(self, device: Device, offset_of: Callable[[int], int]) -> Launcher:
        table, (height, _, _) = device.table, self._plan.image_shape
        tables = (
            *ints(self._plan.summary_size, self._slots),
            *(table(self._layers), table(self._constants), np.int32(len(self._layers))),
            *(table(self._records), table(np.concatenate(self._weights))),
            *(table(self._rows.records), table(self._cols.records), np.int32(len(self._cols))),
        )
        pools = [[table(each) for each in out.tables] for out in self._outputs]

        def launch(work: Work) -> None:
            count, tensor_cells = work.tensors.shape[:2]
            scratch = device.xp.empty((count, self._kept_cells, 4 * self._planes), "float32")
            kept = scratch, np.int32(self._kept_cells)
            common = work.tasks, *work.given.arguments, *work.summaries, *tables
            for code, (rows, cols) in zip(self.codes, self._sizes, strict=False):
                rounds = -(-rows.number * cols.number * self._planes // _WARPS)
                shares = _shares(count, rounds, device.multiprocessors)
                own = ints(rows.first, rows.number, cols.first, cols.number, shares)
                shared_bytes = 4 * (height + rows.links - 1) * WARP * 16
                arguments = *common, *own, *kept
                device.launch(code, count * shares, _WARPS * WARP, shared_bytes, arguments)
            for out, pool in zip(self._outputs, pools, strict=True):
                readout, (tall, wide) = out.shape == (1, 1), out.shape
                arguments = (
                    *(*kept, *ints(out.offset, out.pitch)),
                    *(*pool[:2], np.int32(tall), *pool[2:], np.int32(wide)),
                    *(work.tensors, *ints(tensor_cells, offset_of(out.tensor), count)),
                )
                blocks = -(-count * (WARP if readout else tall * wide) // _GATHER_THREADS)
                device.launch(_gather(self._planes, readout), blocks, _GATHER_THREADS, 0, arguments)

        return launch


def _shares(tasks: int, rounds: int, multiprocessors: int) -> int:
    """Among how many blocks to split a task's sheets, so that the last of them ends soonest."""
    shares = np.arange(1, rounds + 1)
    waves = np.ceil(tasks * shares / multiprocessors)
    return int(shares[np.argmin(waves * (np.ceil(rounds / shares) + _START))])


@cache
def _gather(planes: int, readout: bool) -> Code:
    constants = {"PLANES": planes, "THREADS": _GATHER_THREADS, "TEAM": WARP if readout else 1}
    total = f"using Total = {'double' if readout else 'float'};"
    return assemble("gather.cu", "gather", constants, [total])
