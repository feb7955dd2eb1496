"""The inner loops of a `Pass`, where nearly all the time goes.

The sum over taps is separable: first down the rows, then across the columns.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from ...plan import Recipe
from ..formulas import FORMULAS, Two, finish_cell
from .emitter import WORD, Int, Vector
from .layout import Frame, Line, Link, Word
from .slab import Slab

Cell = list[Vector]  # K, and perhaps Θ


class Variant(NamedTuple):
    """What a pass's loop is specialised for, beyond its recipe."""

    planes: int  # of the source that it reads; Θ is 0 if it is left out
    lead: int | None = None  # see `patterns.regular_lead`; with one, columns are not looked up
    span: int = 1  # such columns at a time, 1 or 2
    record: bool = False  # the slab holds variances, and their summaries are to be stored
    rider: Recipe | None = None  # see `patterns.with_riders`


class _Place(NamedTuple):
    """The addresses that belong to one cell of the result."""

    x: Int  # the images' summaries
    z: Int
    skip: Int
    target: Int


class _Finisher:
    """Writes all of a pass that comes after the sum over taps."""

    def __init__(self, slab: Slab, recipe: Recipe, variant: Variant) -> None:
        self.slab, self.recipe, self.variant = slab, recipe, variant
        self.x_slot, self.z_slot = slab.layout.slot_bytes
        self.skip, self.target = (slab.scratch(slab.step[w]) for w in (Word.SKIP, Word.TARGET))
        gain, bias, skip_gain = (
            slab.m.broadcast(slab.step + w * WORD) for w in (Word.GAIN, Word.BIAS, Word.SKIP_GAIN)
        )
        self.constants = gain, bias, skip_gain

    def row(self, r: Int, row: Int) -> _Place:
        """The place of the row's first cell, given its position and its entry in the table."""
        frame, pitch = self.slab.frame, self.slab.pitch
        x, z = frame[Frame.X] + row[Link.X], frame[Frame.Z] + row[Link.Z]
        return _Place(x, z, self.skip + row[Link.SKIP] * pitch, self.target + r * pitch)

    def looked_up(self, row: _Place, c: Int, col: Int) -> _Place:
        """The place of a column within the row, from its entry in the table."""
        x, z, skip = row.x + col[Link.X], row.z + col[Link.Z], row.skip + col[Link.SKIP]
        return _Place(x, z, skip, row.target + c * self.slab.cell)

    def regular(self, row: _Place) -> Callable[[Int], _Place]:
        """The place of each column, where they simply follow one another."""
        cols, line = self.slab.line(1)
        first = cols + line[Line.FIRST]
        x, z = row.x + first[Link.X], row.z + first[Link.Z]

        def place(c: Int) -> _Place:
            cell, pixels = c * self.slab.cell, (x + c * 2 * self.x_slot, z + c * 2 * self.z_slot)
            return _Place(*pixels, row.skip + cell, row.target + cell)

        return place

    def finish(self, total: Cell, at: _Place) -> None:
        slab = self.slab
        absent = [slab.m.constant(-0.0)] * (slab.layout.planes - len(total))  # adding −0 is free
        cell = self._apply(self.recipe, total + absent, at)
        slab.write(cell, at.target)
        if self.variant.rider:
            slab.write(self._apply(self.variant.rider, cell, at), at.skip)

    def _apply(self, recipe: Recipe, cell: Cell, at: _Place) -> Cell:
        skip, summaries = partial(self.slab.read, at.skip), partial(self._summaries, recipe, at)
        return finish_cell(self.slab.m, recipe, cell, self.constants, skip, summaries)

    def _summaries(self, recipe: Recipe, at: _Place, cov: Vector) -> tuple[Two, Two]:
        slab = self.slab
        if self.variant.record and recipe.activation:
            own = FORMULAS[recipe.activation].summarize(slab.m, cov)
            slab.m.store(own[0], at.x)
            slab.m.store(own[1], at.x + self.x_slot)
            return own, own
        return (
            (slab.slot(0, at.x), slab.slot(0, at.x + self.x_slot)),
            (slab.slot(1, at.z), slab.slot(1, at.z + self.z_slot)),
        )


def run_pass(slab: Slab, recipe: Recipe, variant: Variant) -> None:
    """Any pass.

    While one row's vertical sums are summed horizontally and activated, the next row's are formed,
    so that loads and additions overlap the arithmetic.
    """
    planes, lead, span = variant.planes, variant.lead, variant.span
    m, frame, finisher = slab.m, slab.frame, _Finisher(slab, recipe, variant)
    source, zero_row = slab.scratch(slab.step[Word.SOURCE]), slab.scratch(frame[Frame.ZERO_ROW])
    sums = slab.scratch(frame[Frame.SUMS]), slab.scratch(frame[Frame.OTHER_SUMS])
    (rows, row_line), (_, col_line) = slab.line(0), slab.line(1)
    row_count, col_count, reach = row_line[Line.COUNT], col_line[Line.COUNT], col_line[Line.REACH]

    def rows_under(row: Int) -> list[Int]:
        positions = [row[Link.SOURCES + tap] for tap in range(recipe.taps)]
        return [m.choose(at < 0, zero_row, source + at * slab.pitch) for at in positions]

    def sum_vertically(under: list[Int], into: Int, c: Int) -> None:
        slab.write(_sum(slab, [row + c * slab.cell for row in under], planes), into + c * slab.cell)

    def run_row(row: _Place, current: Int, look_ahead: Callable[[Int], None]) -> None:
        """``current`` holds the row's vertical sums. ``look_ahead`` forms one of the next row's."""
        if lead is None:
            with slab.links(1, recipe.taps) as (c, col):
                place = finisher.looked_up(row, c, col)
                cells = [current + col[Link.SOURCES + tap] for tap in range(recipe.taps)]
                for _ in m.in_turns():
                    look_ahead(c)
                    finisher.finish(_sum(slab, cells, planes), place)
            with m.loop(col_count, reach) as c:
                look_ahead(c)
            return
        place_of, whole = finisher.regular(row), col_count & -span
        runs: list[tuple[Int | int, Int, int]] = [(0, whole, span), (whole, col_count, 1)]
        for start, stop, width in runs[:span]:
            with m.loop(start, stop, width) as c:
                for _ in m.in_turns():
                    for k in range(width):
                        look_ahead(c + k)
                    window = range(-lead, recipe.taps - lead + width - 1)
                    cells = [current + c * slab.cell + k * slab.cell for k in window]
                    for k, total in enumerate(_window_sums(slab, cells, planes, width)):
                        finisher.finish(total, place_of(c + k))

    if recipe.taps == 1 and lead is not None:  # there is nothing to sum
        with m.only_if(col_count > 0), slab.links(0) as (r, row):
            run_row(finisher.row(r, row), rows_under(row)[0], lambda c: None)
        return
    with m.only_if(row_count > 0), m.only_if(col_count > 0):
        if lead is not None:  # the padding after the sums; that before them is never written
            zeros = [m.constant(0.0)] * planes
            for into, beyond in product(sums, range(recipe.taps - 1 - lead)):
                slab.write(zeros, into + (col_count + beyond) * slab.cell)
        under = rows_under(rows + row_line[Line.FIRST])
        with m.loop(0, reach) as c:
            sum_vertically(under, sums[0], c)
        with slab.links(0, recipe.taps) as (r, row):
            odd = (r & 1) > 0  # the two rows of sums take turns
            current, following = m.choose(odd, sums[1], sums[0]), m.choose(odd, *sums)
            next_row = m.choose(r + 1 < row_count, row + (Link.SOURCES + recipe.taps) * WORD, row)
            look_ahead = partial(sum_vertically, rows_under(next_row), following)
            run_row(finisher.row(r, row), current, look_ahead)


def slide_pass(slab: Slab, recipe: Recipe, variant: Variant) -> None:
    """A 3×3 pass that is regular along both axes, for processors with 32 registers.

    Along each axis, the sum of the first two taps is carried over from the cell before: in one row
    of memory going down, and in registers going across. So it keeps three rows in the cache, where
    `run_pass` keeps five, and it adds in the same order.
    """
    m, planes, finisher = slab.m, variant.planes, _Finisher(slab, recipe, variant)
    source, carried = slab.scratch(slab.step[Word.SOURCE]), slab.scratch(slab.frame[Frame.SUMS])
    zero_row = slab.scratch(slab.frame[Frame.ZERO_ROW])
    row_count, col_count = (slab.line(axis)[1][Line.COUNT] for axis in (0, 1))

    with m.only_if(col_count > 0), slab.links(0, recipe.taps) as (r, row):
        middle, place_of = source + r * slab.pitch, finisher.regular(finisher.row(r, row))
        first_two = m.choose(r > 0, carried, middle)
        below = m.choose(r + 1 < row_count, middle + slab.pitch, zero_row)

        def sum_vertically(offset: Int | int) -> Cell:
            two, own, last = (slab.read(at + offset)[:planes] for at in (first_two, middle, below))
            slab.write(_add(own, last), carried + offset)
            return _add(two, last)

        left_two, centre = ([m.variable() for _ in range(planes)] for _ in range(2))
        for two, own, column in zip(left_two, centre, sum_vertically(0), strict=True):
            two(own(column))
        with m.loop(0, col_count + -1) as c:
            right = sum_vertically((c + 1) * slab.cell)
            total = _add([two() for two in left_two], right)
            for two, own, column in zip(left_two, centre, right, strict=True):
                two(own() + column)
                own(column)
            finisher.finish(total, place_of(c))
        finisher.finish([two() for two in left_two], place_of(col_count + -1))


def _window_sums(slab: Slab, cells: list[Int], planes: int, width: int) -> list[Cell]:
    """The sums over one window of taps, or over two neighbours, which differ in one tap."""
    if width == 1:
        return [_sum(slab, cells, planes)]
    common = _sum(slab, cells[1:-1], planes)
    return [_add(common, slab.read(end)) for end in (cells[0], cells[-1])]


def _sum(slab: Slab, cells: list[Int], planes: int) -> Cell:
    values = [slab.read(cell)[:planes] for cell in cells]
    return [reduce(operator.add, plane) for plane in zip(*values, strict=True)]


def _add(a: Cell, b: Cell) -> Cell:
    return list(map(operator.add, a, b))
