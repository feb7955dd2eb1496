"""Write a program as tables of 64-bit words, for the walker and the loops to follow."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from ...plan import Axis, Load, Pass, Plan, Pool, Program, Step, Terms
from ..formulas import FORMULAS
from . import loops, patterns
from .emitter import WORD
from .layout import Frame, Layout, Line, Word
from .passes import Variant, run_pass, slide_pass

_MOST_UNROLLED_CHANNELS = 4


class Tables:
    """One program, ready to run in one layout.

    ``given`` says that the images' covariance comes from BLAS, so that blocks hold no pixels.
    """

    def __init__(self, plan: Plan, program: Program, layout: Layout, given: bool) -> None:
        self.plan, self.program, self.layout, self.given = plan, program, layout, given
        self.memory = scratch_of(program, layout)
        self.work = max(program.work(plan.image_shape[2]), 1.0)
        self.slots = block_slots(plan, given)
        self._kept: list[np.ndarray] = []  # words hold the addresses of these

        stages = []
        for stage, buffers in zip(program.stages, self.memory.buffers, strict=True):
            bare, looped = patterns.bare_values(stage), patterns.with_riders(stage, buffers)
            steps = self._keep([self._step(step, rider, buffers, bare) for step, rider in looped])
            widths = np.max([step.cols.lengths for step in stage.steps], axis=0)
            pitches = self._keep(_pitch(widths) * layout.cell_bytes())[0]
            stages.append((*steps, *stage.lines, pitches))
        outputs = self._keep([self.memory.tensors[t] for t in program.outputs])[0]
        sizes = len(program.outputs), layout.planes * layout.task_size
        self.head = self._keep([*self._keep(stages), self.memory.tensor_bytes, outputs, *sizes])[0]

    def _keep(self, words: ArrayLike) -> tuple[int, int]:
        """Where the words begin and end. `Head` and `StageWord` give the order of theirs."""
        self._kept.append(array := np.ascontiguousarray(words, np.int64))
        return array.ctypes.data, array.ctypes.data + array.nbytes

    def _step(
        self, step: Step, rider: Pass | None, buffers: dict[int, int], bare: set[int]
    ) -> np.ndarray:
        words = np.zeros(len(Word), np.int64)
        if isinstance(step, Load):
            tables = self._load(step, words, 1 if step.target in bare else self.layout.planes)
        elif isinstance(step, Pass):
            planes = 1 if step.source in bare else self.layout.planes
            tables = self._pass(step, rider, words, planes)
            words[Word.SKIP] = 0 if step.skip is None else buffers[step.skip]
        else:
            tables = self._pool(step, words)
        if not isinstance(step, Load):
            words[Word.SOURCE] = buffers[step.source]
        if not isinstance(step, Pool):
            words[Word.TARGET] = buffers[step.target]
        words[[Word.ROWS, Word.COLS]] = [self._keep(table)[0] for table in tables]
        words[Word.FIRST_LOOP] = words[Word.FIRST_LOOP] or words[Word.LOOP]
        return words

    def _loop(self, write: Callable[..., None], *options: object) -> int:
        return loops.address_of(write, self.layout, *options)

    def _load(self, step: Load, words: np.ndarray, planes: int) -> list[np.ndarray]:
        _, width, channels = self.plan.image_shape
        columns = len(self.program.input_links[1])
        if step.tensor is not None:
            shape = self.program.tensors[step.tensor]
            words[Word.LOOP] = self._loop(loops.load_tensor, self.layout.tensor_dtype(shape))
            words[Word.SOURCE], columns = self.memory.tensors[step.tensor], shape[1]
        elif self.given:
            words[Word.LOOP] = self._loop(loops.load_given, planes)
        else:
            unrolled = channels if channels <= _MOST_UNROLLED_CHANNELS else None
            words[Word.LOOP] = self._loop(loops.load_images, planes, unrolled)
            words[Word.COUNT] = channels
        pixel = channels * np.array(self.layout.slot_bytes)
        return [_axis_table(step.rows, width * pixel, columns), _axis_table(step.cols, pixel, 1)]

    def _pass(
        self, step: Pass, rider: Pass | None, words: np.ndarray, planes: int
    ) -> list[np.ndarray]:
        last, variant = rider or step, Variant(planes, rider=rider.recipe if rider else None)
        records = self.program is self.plan.variances and last.recipe.activation is not None
        if records:
            recording = variant._replace(record=True)
            words[Word.FIRST_LOOP] = self._loop(run_pass, step.recipe, recording)
        if records and all(axis.lengths[0] == len(axis) for axis in (step.rows, step.cols)):
            words[Word.LOOP] = words[Word.FIRST_LOOP]  # every other slab is empty
        elif self.layout.target.is_wide and patterns.slides(step):
            words[Word.LOOP] = self._loop(slide_pass, step.recipe, variant)
        else:
            lead = patterns.regular_lead(step)
            span = 2 if lead is not None and step.recipe.taps > 2 and self._may_regroup else 1
            variant = variant._replace(lead=lead, span=span)
            words[Word.LOOP] = self._loop(run_pass, step.recipe, variant)
        constants = np.array([step.gain, step.bias, step.skip_gain])
        words[Word.GAIN :] = _bits(constants, self.layout.dtype)
        slot = np.array(self.layout.slot_bytes)
        first = (self.slots - 2 * (self.plan.summary_size - last.summary)) * slot
        return [
            _axis_table(step.rows, step.width * 2 * slot, 1, first),
            _axis_table(step.cols, 2 * slot, self.layout.cell_bytes()),
        ]

    @cached_property
    def _may_regroup(self) -> bool:
        """Whether taps may be summed in another order than they were for the variances.

        Equal neighbourhoods may then miss ρ = 1 by a rounding error, which the NTK would magnify.
        """
        recipes = [step.recipe for step in self.program.steps if isinstance(step, Pass)]
        steep = any(FORMULAS[recipe.activation].steep for recipe in recipes if recipe.activation)
        return self.program is self.plan.kernels and self.layout.planes == 1 and not steep

    def _pool(self, step: Pool, words: np.ndarray) -> list[np.ndarray]:
        shape = self.program.tensors[step.tensors[0]]
        words[Word.LOOP] = self._loop(loops.run_pool, self.layout.tensor_dtype(shape))
        words[Word.COUNT] = len(step.tensors)
        return pool_tables(step, shape, [self.memory.tensors[t] for t in step.tensors], self.layout)


def block_slots(plan: Plan, given: bool) -> int:
    return (0 if given else int(np.prod(plan.image_shape))) + 2 * plan.summary_size


class Scratch:
    """The map of a thread's own memory: tensors, then rows, then slab buffers. All in bytes."""

    def __init__(self, program: Program, layout: Layout) -> None:
        sizes = [r * c * layout.cell_bytes(layout.tensor_dtype((r, c))) for r, c in program.tensors]
        *self.tensors, self.tensor_bytes = accumulate(sizes, initial=0)
        slabs = np.array([stage.largest_slab for stage in program.stages], int).reshape(-1, 2)
        cell = layout.cell_bytes()
        row = int(_pitch(slabs[:, 1].max(initial=0))) * cell
        margin = patterns.MOST_REGULAR_TAPS * cell
        self.rows = {
            Frame.ZERO_ROW: self.tensor_bytes,
            Frame.SUMS: self.tensor_bytes + row + margin,
            Frame.OTHER_SUMS: self.tensor_bytes + 2 * row + 3 * margin,
        }
        self.size = first = self.rows[Frame.OTHER_SUMS] + row + margin
        self.buffers: list[dict[int, int]] = []
        for stage, (height, width) in zip(program.stages, slabs, strict=True):
            slab = int(height * _pitch(width)) * cell
            assigned = stage.buffers(patterns.in_place)
            offsets = {value: first + k * slab for value, k in assigned.items()}
            self.buffers.append(offsets)
            self.size = max(self.size, max(offsets.values()) + slab)


scratch_of = lru_cache(maxsize=32)(Scratch)


def _pitch(cells: np.ndarray) -> np.ndarray:
    return cells | 1  # with an even pitch, the rows under a filter compete for the same cache sets


def _bits(values: np.ndarray, dtype: str) -> np.ndarray:
    """Floats as words. A float32 takes the word's low half."""
    with np.errstate(over="ignore"):  # shows up as a kernel that is not finite, which is reported
        return values.astype(dtype).view(f"u{np.dtype(dtype).itemsize}").astype(np.int64)


def _axis_table(
    axis: Axis, pixel_bytes: np.ndarray, unit: int, first: np.ndarray | int = 0
) -> np.ndarray:
    """A `Line` for each line, then a `Link` for each link, with positions times ``unit``.

    ``pixel_bytes`` and ``first`` are for a block of x and for one of z.
    """
    links = np.c_[first + axis.pixels * pixel_bytes, axis.skips * unit, axis.sources * unit]
    lengths = axis.lengths
    reach = np.zeros_like(lengths)
    np.maximum.at(reach, np.repeat(np.arange(len(lengths)), lengths), axis.sources.max(axis=1) + 1)
    firsts = (len(lengths) * len(Line) + axis.starts[:-1] * links.shape[1]) * WORD
    return _words(np.c_[firsts, lengths, reach], links)


def _words(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parts], dtype=np.int64)


def pool_tables(
    step: Pool, shape: tuple[int, int], offsets: list[int], layout: Layout
) -> list[np.ndarray]:
    """The tables of a pool into tensors of ``shape`` at ``offsets``. References are in bytes.

    Rows: for each line, where its bounds begin and its length; for each link and tensor, the
    bound of its terms; the terms, as (tensor's row, weight).
    Columns: for each line and tensor, the bound of its groups; the groups, as (tensor's column,
    first term, last term); the terms, as (slab's column, weight).
    """
    count, dtype = len(offsets), layout.tensor_dtype(shape)
    cell = layout.cell_bytes(dtype)
    row_tensor, row_link, row, row_weight = _joined(step.row_terms)
    col_tensor, col_link, col, col_weight = _joined(step.col_terms)

    key = row_link * count + row_tensor
    order = np.argsort(key, kind="stable")
    bounds = np.searchsorted(key[order], np.arange(len(step.rows) * count + 1))
    head = 2 * len(step.rows.lengths)
    row_offset = np.array(offsets)[row_tensor] + row * shape[1] * cell
    rows = _words(
        np.c_[(head + step.rows.starts[:-1] * count) * WORD, step.rows.lengths],
        (head + len(bounds) + 2 * bounds) * WORD,
        np.c_[row_offset, _bits(row_weight, dtype)][order],
    )

    line = np.searchsorted(step.cols.starts, col_link, side="right") - 1
    key = (line * count + col_tensor) * shape[1] + col
    order = np.argsort(key, kind="stable")
    groups, firsts = np.unique(key[order], return_index=True)
    bounds = np.searchsorted(groups // shape[1], np.arange(len(step.cols.lengths) * count + 1))
    term_bounds = (len(bounds) + 3 * len(groups) + 2 * np.r_[firsts, len(key)]) * WORD
    position = (col_link - step.cols.starts[line]) * layout.cell_bytes()
    cols = _words(
        (len(bounds) + 3 * bounds) * WORD,
        np.c_[groups % shape[1] * cell, term_bounds[:-1], term_bounds[1:]],
        np.c_[position, _bits(col_weight, layout.dtype)][order],
    )
    return [rows, cols]


def _joined(terms: tuple[Terms, ...]) -> tuple[np.ndarray, ...]:
    """All the tensors' terms in one list: which tensor, then the fields of `Terms`."""
    fields = [
        (np.full(len(t.links), k), t.links, t.indices, t.weights) for k, t in enumerate(terms)
    ]
    return tuple(map(np.concatenate, zip(*fields, strict=True)))
