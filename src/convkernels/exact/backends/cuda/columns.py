"""The layout for the slab of displacement 0: unpooled networks, and every image's variances."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from ...plan import Axis, Load, Pass, Plan, Pool, Program, Stage, Terms
from .device import Device
from .register_source import assemble, has_formula, plain_recipe, summed_recipe
from .tables import WARP
from .work import Launcher, Work, ints

_WARPS = 8
_ROOMY, _MOST_VALUES = 128, 192  # of a lane's 255 registers, for the slab
_MOST_TAPS = 9
# Each kind of pass is written out row by row. The ResNet GP's 27 kinds take a minute to compile.
_MOST_WRITTEN_ROWS = 160


def _pixels(axis: Axis) -> np.ndarray:
    return axis.pixels[: axis.starts[1], 0]


def _under(axis: Axis, source: Axis) -> np.ndarray:
    """The pixel under each tap of line 0, or −1."""
    return np.r_[_pixels(source), -1][axis.sources[: axis.starts[1]]]


def _is_diagonal(axis: Axis) -> bool:
    x, z = axis.pixels[: axis.starts[1]].T
    return len(x) > 0 and np.array_equal(x, z) and x.max() < WARP


def _weights(axis: Axis, terms: Terms) -> np.ndarray:
    return np.bincount(axis.pixels[terms.links, 0], terms.weights, WARP)


def is_one_slab(program: Program) -> bool:
    """Whether the first stage has one slab, which ends in readouts alone."""
    stage = program.stages[0]
    pooled = [t for step in stage.steps if isinstance(step, Pool) for t in step.tensors]
    return stage.lines == (1, 1) and all(program.tensors[t] == (1, 1) for t in pooled)


class Columns:
    """The `Layout` of columns.cu, for line 0 of a stage. A pixel's column is its lane."""

    task_bytes = 0

    @classmethod
    def of(
        cls, plan: Plan, stage: Stage, planes: int, records: bool, products: bool
    ) -> Self | None:
        """None unless the stage is one that this layout knows, and fits the registers."""
        first, *rest = stage.steps
        passes = [step for step in rest if isinstance(step, Pass)]
        if not (
            isinstance(first, Load)
            and first.tensor is None
            and passes
            and all(isinstance(step, Pass | Pool) for step in rest)
            and max(plan.image_shape[:2]) <= WARP
            and all(_is_diagonal(step.rows) and _is_diagonal(step.cols) for step in stage.steps)
            and all(has_formula(step.recipe) and step.width <= WARP for step in passes)
            and all(a.sources.shape[1] <= _MOST_TAPS for s in passes for a in (s.rows, s.cols))
        ):
            return None
        layout = cls(plan, stage, planes, records, products)
        written = sum(code.count("pass.finish(") for code in layout._kinds)
        return layout if layout._values <= _MOST_VALUES and written <= _MOST_WRITTEN_ROWS else None

    def __init__(self, plan: Plan, stage: Stage, planes: int, records: bool, products: bool):
        self._plan, (height, width, channels) = plan, plan.image_shape
        self._slots = -(-channels // 2)
        self._buffers = stage.buffers(in_place=lambda step: True)
        self._makers = {s.target: s for s in stage.steps if not isinstance(s, Pool)}
        passes = [step for step in stage.steps if isinstance(step, Pass)]
        self._recipes = list(dict.fromkeys(step.recipe for step in passes))
        self._kinds: dict[str, int] = {}  # by their code
        self._steps: list[tuple[int, int, int]] = []  # a readout's offset is its tensor for now
        self._constants: list[tuple[float, float, float]] = []
        self._readouts: list[int] = []
        self._tables, self._weights = [np.zeros(WARP, int)], [np.zeros(WARP)]
        for step in stage.steps:
            if isinstance(step, Pass):
                self._add_pass(step)
            elif isinstance(step, Pool):
                self._add_readouts(step)

        rows = max(height, *(int(_pixels(step.rows).max()) + 1 for step in stage.steps))
        self.cells = float(WARP * sum(len(_pixels(step.rows)) for step in stage.steps))
        buffers = max(self._buffers.values()) + 1
        self._values = buffers * rows * planes
        pairs = 1 if records else max(n for n in (1, 2, 4) if n == 1 or n * self._values <= _ROOMY)
        self._warps_per_task = 2 if records else 4 // pairs
        constants = {"HEIGHT": height, "WIDTH": width, "ROWS": rows, "BUFFERS": buffers}
        constants |= {"PLANES": planes, "X_EACH": 1 + pairs // 4, "Z_EACH": min(pairs, 2)}
        constants |= {"WARPS": _WARPS, "RECORDS": records, "PRODUCTS": products}
        cases = (f"case {number}: {{ {code} break; }}" for code, number in self._kinds.items())
        summed = planes == 2 and all(r.weighted and r.skip is None for r in self._recipes)
        constants["SUMMED"] = summed
        write = summed_recipe if summed else partial(plain_recipe, records=records)
        parts = [write(f"Recipe{k}", recipe, planes) for k, recipe in enumerate(self._recipes)]
        parts.append(" \\\n".join(["#define EACH_STEP", *cases]))
        self.codes = [assemble("columns.cu", "run_columns", constants, parts)]

    def _add(
        self, code: str, offset: int, table: int, constants: tuple[float, float, float]
    ) -> None:
        self._steps.append((self._kinds.setdefault(code, len(self._kinds)), offset, table))
        self._constants.append(constants)

    def _add_pass(self, step: Pass) -> None:
        """Each sum starts with the pixel itself, as in sheets.cu, and then goes in order."""
        source, columns = self._makers[step.source], _pixels(step.cols)
        under = _under(step.cols, source.cols)
        own = np.flatnonzero((under == columns[:, None]).all(axis=0))[:1]
        table = np.full((under.shape[1] - len(own), WARP), -1)
        table[:, columns] = np.delete(under, own, axis=1).T

        recipe = f"Recipe{self._recipes.index(step.recipe)}"
        lines = [f"PASS({recipe}, {len(table)}, {len(own)}, {step.width});"]
        down = _under(step.rows, source.rows)
        buffer = self._buffers[step.source]
        # All the rows are read before any is written, so the target may be the source.
        lines += [
            f"const Cells h{r} = pass.across(v[{buffer}][{r}]);" for r in np.unique(down[down >= 0])
        ]
        for row, taps in zip(_pixels(step.rows).tolist(), down.tolist(), strict=True):
            terms = [f"h{r}" for r in sorted(taps, key=lambda r: r != row) if r >= 0]
            skip = "Cells{}" if step.skip is None else f"v[{self._buffers[step.skip]}][{row}]"
            total = " + ".join(terms) or "Cells{}"
            lines.append(
                f"v[{self._buffers[step.target]}][{row}] = pass.finish({row}, {total}, {skip});"
            )
        constants = step.gain, step.bias, step.skip_gain
        self._add(" \\\n".join(lines), step.summary, sum(map(len, self._tables)), constants)
        self._tables.append(table.ravel())

    def _add_readouts(self, step: Pool) -> None:
        code = f"READ_OUT({_pixels(step.rows).max() + 1}, v[{self._buffers[step.source]}]);"
        for tensor, rows, cols in zip(step.tensors, step.row_terms, step.col_terms, strict=True):
            self._readouts.append(len(self._steps))
            self._add(code, tensor, WARP * len(self._weights), (0.0, 0.0, 0.0))
            self._weights += _weights(step.rows, rows), _weights(step.cols, cols)

    def on(self, device: Device, offset_of: Callable[[int], int]) -> Launcher:
        steps = np.array(self._steps)
        steps[self._readouts, 1] = [offset_of(tensor) for tensor in steps[self._readouts, 1]]
        tables = (
            *ints(self._plan.summary_size, self._slots),
            *(device.table(steps), device.table(self._constants), np.int32(len(steps))),
            *(device.table(np.concatenate(each)) for each in (self._tables, self._weights)),
        )

        def launch(work: Work) -> None:
            count, tensor_cells = work.tensors.shape[:2]
            arguments = work.tasks, *work.given.arguments, *work.summaries, *tables, work.tensors
            blocks = -(-count * self._warps_per_task // _WARPS)
            device.launch(
                self.codes[0], blocks, _WARPS * WARP, 0, (*arguments, *ints(tensor_cells, count))
            )

        return launch
