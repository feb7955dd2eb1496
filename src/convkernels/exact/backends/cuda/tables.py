"""A program as the flat tables that kernel.cu reads, and its slabs sorted into launches."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...plan import Axis, Load, Pass, Plan, Pool, Program, Stage, Step, Terms

WARP = 32
MOST_THREADS = 256
STRIP = 4  # rows for each thread: taller strips reuse more sums, but keep fewer threads busy
MOST_CELLS = 2**28  # in a block's slabs, tensors or summaries, so that indices fit 32 bits


class Kind(IntEnum):
    """What a step does. Passes follow, numbered by their recipes."""

    IMAGES, PRODUCTS, TENSOR, POOL, READOUT = range(5)


class Word(IntEnum):
    """A step's record."""

    KIND, BARRIER = 0, 1
    SOURCE, TARGET, SKIP = 2, 3, 4  # buffers
    ROWS, COLS = 5, 6  # tables, which begin with each line's first record and their number
    OFFSET, WIDTH, CHANNELS = 7, 8, 9  # of the image, tensor or summaries that the step uses
    GAIN, BIAS, SKIP_GAIN = 10, 11, 12


class Link(IntEnum):
    """The record of a load's or a pass's link, as in `Axis`."""

    X, Z, SKIP = 0, 1, 2
    KEPT = 3  # how many of its first sources are the previous link's last
    SOURCES = 4


class Group(IntEnum):
    """The record of a pool's terms for one index of the tensor. A term is a position and weight."""

    INDEX, START, STOP = range(3)


_RECORDS = {"KIND": Kind, "STEP": Word, "LINK": Link, "GROUP": Group}
CONSTANTS = {
    **{"WARP": WARP, "MOST_THREADS": MOST_THREADS, "STRIP": STRIP, "MOST_CELLS": MOST_CELLS},
    **{"KIND_PASSES": len(Kind), "STEP_SIZE": len(Word), "GROUP_SIZE": len(Group)},
    **{f"{name}_{field.name}": int(field) for name, enum in _RECORDS.items() for field in enum},
}


class Band(NamedTuple):
    """Slabs of one stage that are alike in size. Small ones get small blocks, so more fit."""

    first_step: int
    step_count: int
    slabs: range  # of `Tables.slabs`
    threads: int
    capacity: int  # cells that a block holds
    work: float  # cells through all the steps, for one pair and one slab, on average


class Tables:
    """``words`` holds all the records, and ``numbers`` the real number that goes with each word.

    With ``products``, the first covariance comes from matrix products and not from the images.
    """

    def __init__(self, plan: Plan, program: Program, products: bool) -> None:
        self.plan, self.program, self.products = plan, program, products
        used = {step.recipe for step in program.steps if isinstance(step, Pass)}
        self.recipes = tuple(sorted(used, key=repr))
        # The outputs come first, so that they can be copied from the device in one piece.
        order = list(dict.fromkeys([*program.outputs, *range(len(program.tensors))]))
        sizes = [rows * cols for rows, cols in (program.tensors[t] for t in order)]
        *offsets, self.tensor_cells = accumulate(sizes, initial=0)
        self._offsets = dict(zip(order, offsets, strict=True))
        self.outputs = [self._offsets[tensor] for tensor in program.outputs]

        self._parts, self._size = [np.zeros((2, 0))], 0
        self._axes: dict[bytes, int] = {}
        self.slabs = np.zeros((0, 4), np.int32)  # row line, column line, pitch, area
        self.bands: list[Band] = []
        for stage in program.stages:
            self._add_stage(stage)
        words, self.numbers = np.concatenate(self._parts, axis=1)
        self.words = words.astype(np.int32)
        del self._parts, self._axes

    def offset_of(self, tensor: int) -> int:
        return self._offsets[tensor]

    def _append(self, words: np.ndarray, numbers: np.ndarray | float = 0.0) -> int:
        self._parts.append(np.reshape(np.broadcast_arrays(words, numbers), (2, words.size)))
        self._size += words.size
        return self._size - words.size

    def _add_stage(self, stage: Stage) -> None:
        buffers = stage.buffers(in_place=lambda step: False)
        records = [record for step in stage.steps for record in self._records(step, buffers)]
        table = np.array([[record.get(word, 0) for word in Word] for record in records], float)
        is_whole = np.arange(len(Word)) < Word.GAIN
        first_step = self._append(np.where(is_whole, table, 0), numbers=table)

        heights = np.array([step.rows.lengths for step in stage.steps], float)
        widths = np.array([step.cols.lengths for step in stage.steps], float)
        work = heights.T @ widths
        rows, cols = np.nonzero(work)
        height, width = heights.max(axis=0)[rows], widths.max(axis=0)[cols]
        warps = np.ceil(np.ceil(height / STRIP) * width / WARP)
        sizes = np.where(warps * WARP > MOST_THREADS, 2 ** np.ceil(np.log2(warps)), warps)
        # In order of first appearance, since the variances' slab must come before the others.
        for size in dict.fromkeys(sizes.tolist()):
            slabs = np.c_[rows, cols, width, height * width][sizes == size].astype(np.int32)
            span = range(len(self.slabs), len(self.slabs) + len(slabs))
            threads = min(int(size) * WARP, MOST_THREADS)
            capacity = 1 + (max(buffers.values()) + 1) * int(slabs[:, 3].max())
            mean = float(work[slabs[:, 0], slabs[:, 1]].mean())
            self.bands.append(Band(first_step, len(records), span, threads, capacity, mean))
            self.slabs = np.r_[self.slabs, slabs]

    def _records(self, step: Step, buffers: dict[int, int]) -> Iterator[dict[Word, float]]:
        if isinstance(step, Pool):
            for tensor, *terms in zip(step.tensors, step.row_terms, step.col_terms, strict=True):
                shape = self.program.tensors[tensor]
                yield {
                    Word.KIND: Kind.READOUT if shape == (1, 1) else Kind.POOL,
                    Word.BARRIER: tensor == step.tensors[-1],
                    Word.SOURCE: buffers[step.source],
                    Word.ROWS: self._groups(step.rows, terms[0]),
                    Word.COLS: self._groups(step.cols, terms[1]),
                    Word.OFFSET: self._offsets[tensor],
                    Word.WIDTH: shape[1],
                }
            return
        down, across = step.recipe.window if isinstance(step, Pass) else (1, 1)
        yield {
            Word.BARRIER: True,
            Word.TARGET: buffers[step.target],
            Word.ROWS: self._links(step.rows, down),
            Word.COLS: self._links(step.cols, across),
            **(self._load(step) if isinstance(step, Load) else self._pass(step, buffers)),
        }

    def _load(self, step: Load) -> dict[Word, float]:
        if step.tensor is not None:
            offset, width = self._offsets[step.tensor], self.program.tensors[step.tensor][1]
            return {Word.KIND: Kind.TENSOR, Word.OFFSET: offset, Word.WIDTH: width}
        if self.products:
            return {Word.KIND: Kind.PRODUCTS, Word.WIDTH: len(self.program.input_links[1])}
        _, width, channels = self.plan.image_shape
        return {Word.KIND: Kind.IMAGES, Word.WIDTH: width, Word.CHANNELS: channels}

    def _pass(self, step: Pass, buffers: dict[int, int]) -> dict[Word, float]:
        return {
            Word.KIND: len(Kind) + self.recipes.index(step.recipe),
            Word.SOURCE: buffers[step.source],
            Word.SKIP: 0 if step.skip is None else buffers[step.skip],
            Word.OFFSET: step.summary,
            Word.WIDTH: step.width,
            Word.GAIN: step.gain,
            Word.BIAS: step.bias,
            Word.SKIP_GAIN: step.skip_gain,
        }

    def _links(self, axis: Axis, taps: int) -> int:
        """Equal layers use one table, which then stays in the L1 cache."""
        sources, kept = axis.sources[:, :taps], np.zeros(len(axis), int)
        for count in range(1, sources.shape[1]):
            kept[1:][(sources[1:, :count] == sources[:-1, -count:]).all(axis=1)] = count
        records = np.c_[axis.pixels, axis.skips, kept, sources]
        key = np.r_[records.shape, axis.starts, records.ravel()].tobytes()
        if key not in self._axes:
            self._axes[key] = self._lines(records, axis.starts)
        return self._axes[key]

    def _groups(self, axis: Axis, terms: Terms) -> int:
        line = np.searchsorted(axis.starts, terms.links, side="right") - 1
        order = np.lexsort((terms.links, terms.indices, line))
        line, index = line[order], terms.indices[order]
        first_term = self._append(terms.links[order] - axis.starts[line], terms.weights[order])
        firsts = np.flatnonzero(np.diff(line, prepend=-1) | np.diff(index, prepend=-1))
        bounds = first_term + np.r_[firsts, len(order)]
        starts = np.searchsorted(line[firsts], np.arange(len(axis.starts)))
        return self._lines(np.c_[index[firsts], bounds[:-1], bounds[1:]], starts)

    def _lines(self, records: np.ndarray, starts: np.ndarray) -> int:
        first = self._append(records)
        return self._append(np.c_[first + starts[:-1] * records.shape[1], np.diff(starts)])
