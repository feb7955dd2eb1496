"""The inner loops of a `Pass`, where nearly all the time goes.

The sum over taps is separable: first down the rows, then across the columns, so a k × k filter
takes 2k loads. `run_pass` runs any pass, and `slide_pass` is quicker for the commonest.

This code writes a loop, and does not run it. Arithmetic on an `Int` or a `Vector` emits an
instruction. ``m.loop`` and ``m.only_if`` act at run time; Python's ``for`` unrolls, and its ``if``
specialises.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ...plan import Recipe
from ..formulas import FORMULAS, Two, finish_cell
from .emitter import WORD, Int, Vector
from .layout import Frame, Line, Link, Word
from .slab import Slab

Cell = list[Vector]  # K, and perhaps Θ
_LookAhead = Callable[[Int], None]  # forms the next row's vertical sum in one column


class Variant(NamedTuple):
    """What a pass's loop is specialised for, beyond its recipe."""

    planes: int  # of the source that it reads; Θ is 0 if it is left out
    lead: int | None = None  # see `patterns.regular_lead`; with one, columns are not looked up
    span: int = 1  # such columns at a time, 1 or 2
    record: bool = False  # the slab holds variances, and their summaries are to be stored
    rider: Recipe | None = None  # see `patterns.with_riders`
    finisher: "Finisher | None" = None  # in place of the usual one; see reverse_loops.py


class Place(NamedTuple):
    """The addresses that belong to one cell of the result."""

    x: Int  # the images' summaries
    z: Int
    skip: Int
    target: Int


class Finisher:
    """Writes all of a pass that comes after the sum over taps."""

    def __init__(self, slab: Slab, recipe: Recipe, variant: Variant) -> None:
        self.slab, self.recipe, self.variant = slab, recipe, variant
        self.x_slot, self.z_slot = slab.layout.slot_bytes
        self.skip = slab.scratch(slab.step[Word.SKIP])
        self.target = slab.scratch(slab.step[Word.TARGET])
        gain, bias, skip_gain = (
            slab.m.broadcast(slab.step + w * WORD) for w in (Word.GAIN, Word.BIAS, Word.SKIP_GAIN)
        )
        self.constants = gain, bias, skip_gain

    def row(self, r: Int, row: Int) -> Place:
        """The place of the row's first cell, given its position and its entry in the table."""
        frame, pitch = self.slab.frame, self.slab.pitch
        x, z = frame[Frame.X] + row[Link.X], frame[Frame.Z] + row[Link.Z]
        return Place(x, z, self.skip + row[Link.SKIP] * pitch, self.target + r * pitch)

    def looked_up(self, row: Place, c: Int, col: Int) -> Place:
        """The place of a column within the row, from its entry in the table."""
        x, z, skip = row.x + col[Link.X], row.z + col[Link.Z], row.skip + col[Link.SKIP]
        return Place(x, z, skip, row.target + c * self.slab.cell)

    def regular(self, row: Place) -> Callable[[Int], Place]:
        """The place of each column, where they simply follow one another."""
        cols, line = self.slab.line(1)
        first = cols + line[Line.FIRST]
        x, z = row.x + first[Link.X], row.z + first[Link.Z]

        def place(c: Int) -> Place:
            offset = c * self.slab.cell
            return Place(
                x=x + c * 2 * self.x_slot,  # a summary takes two slots
                z=z + c * 2 * self.z_slot,
                skip=row.skip + offset,
                target=row.target + offset,
            )

        return place

    def finish(self, total: Cell, at: Place) -> None:
        slab = self.slab
        absent = [slab.m.constant(-0.0)] * (slab.layout.planes - len(total))  # adding −0 is free
        cell = self._apply(self.recipe, total + absent, at)
        slab.write(cell, at.target)
        if self.variant.rider:
            slab.write(self._apply(self.variant.rider, cell, at), at.skip)

    def _apply(self, recipe: Recipe, cell: Cell, at: Place) -> Cell:
        skip, summaries = partial(self.slab.read, at.skip), partial(self._summaries, recipe, at)
        return finish_cell(self.slab.m, recipe, cell, self.constants, skip, summaries)

    def _summaries(self, recipe: Recipe, at: Place, cov: Vector) -> tuple[Two, Two]:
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


class _RowByRow:
    """Writes `run_pass`. Two rows of scratch take turns to hold the vertical sums."""

    def __init__(self, slab: Slab, recipe: Recipe, variant: Variant) -> None:
        self.slab, self.m = slab, slab.m
        self.taps, self.variant = recipe.taps, variant
        self.down, self.across = recipe.window
        self.finisher = variant.finisher or Finisher(slab, recipe, variant)
        self.source = slab.scratch(slab.step[Word.SOURCE])
        self.zero_row = slab.scratch(slab.frame[Frame.ZERO_ROW])
        self.even_sums = slab.scratch(slab.frame[Frame.SUMS])
        self.odd_sums = slab.scratch(slab.frame[Frame.OTHER_SUMS])
        self.row_table, self.row_line = slab.line(0)
        _, col_line = slab.line(1)
        self.row_count = self.row_line[Line.COUNT]
        self.col_count = col_line[Line.COUNT]
        self.reach = col_line[Line.REACH]  # the columns of the source, and so of the sums

    def without_sums(self) -> None:
        """With one tap, a row of the source is its own vertical sums."""
        with self.m.only_if(self.col_count > 0), self.slab.links(0) as (r, row):
            start = self.finisher.row(r, row)
            (source_row,) = self._rows_under(row)
            self._finish_row(start, source_row, look_ahead=lambda c: None)

    def with_sums(self) -> None:
        m = self.m
        with m.only_if(self.row_count > 0), m.only_if(self.col_count > 0):
            self._pad_sums()
            under_first = self._rows_under(self.row_table + self.row_line[Line.FIRST])
            with m.loop(0, self.reach) as c:
                self._sum_vertically(under_first, self.even_sums, c)

            with self.slab.links(0, self.taps) as (r, row):
                odd = (r & 1) > 0
                sums = m.choose(odd, self.odd_sums, self.even_sums)
                next_sums = m.choose(odd, self.even_sums, self.odd_sums)
                # The last row looks ahead to itself, which keeps a branch out of the inner loop.
                has_next = r + 1 < self.row_count
                next_row = m.choose(has_next, row + (Link.SOURCES + self.taps) * WORD, row)
                look_ahead = partial(self._sum_vertically, self._rows_under(next_row), next_sums)
                self._finish_row(self.finisher.row(r, row), sums, look_ahead)

    def _pad_sums(self) -> None:
        """Zero what regular columns read after the sums. The cells before them stay zero."""
        if self.variant.lead is None:
            return
        zeros = [self.m.constant(0.0)] * self.variant.planes
        for sums in (self.even_sums, self.odd_sums):
            for beyond in range(self.taps - 1 - self.variant.lead):
                self.slab.write(zeros, sums + (self.col_count + beyond) * self.slab.cell)

    def _rows_under(self, row: Int) -> list[Int]:
        """The address of the source's row under each tap, given the row's entry in the table."""
        positions = [row[Link.SOURCES + tap] for tap in range(self.down)]
        return [
            self.m.choose(position < 0, self.zero_row, self.source + position * self.slab.pitch)
            for position in positions
        ]

    def _sum_vertically(self, rows: list[Int], sums: Int, c: Int) -> None:
        slab = self.slab
        total = _sum(slab, [row + c * slab.cell for row in rows], self.variant.planes)
        slab.write(total, sums + c * slab.cell)

    def _finish_row(self, start: Place, sums: Int, look_ahead: _LookAhead) -> None:
        """Sum a row's vertical ``sums`` horizontally, and finish its cells."""
        if self.variant.lead is None:
            self._looked_up_columns(start, sums, look_ahead)
        else:
            self._regular_columns(start, sums, look_ahead, self.variant.lead)

    def _looked_up_columns(self, start: Place, sums: Int, look_ahead: _LookAhead) -> None:
        with self.slab.links(1, self.taps) as (c, col):
            place = self.finisher.looked_up(start, c, col)
            cells = [sums + col[Link.SOURCES + tap] for tap in range(self.across)]
            for _ in self.m.in_turns():
                look_ahead(c)
                self.finisher.finish(_sum(self.slab, cells, self.variant.planes), place)
        with self.m.loop(self.col_count, self.reach) as c:  # the source is wider, as with a stride
            look_ahead(c)

    def _regular_columns(self, start: Place, sums: Int, look_ahead: _LookAhead, lead: int) -> None:
        slab, planes, span = self.slab, self.variant.planes, self.variant.span
        place_of = self.finisher.regular(start)

        def columns(first: Int | int, stop: Int, at_once: int) -> None:
            window = range(-lead, self.taps - lead + at_once - 1)  # under any of the columns' taps
            with self.m.loop(first, stop, at_once) as c:
                for _ in self.m.in_turns():
                    for k in range(at_once):
                        look_ahead(c + k)
                    cells = [sums + c * slab.cell + k * slab.cell for k in window]
                    for k, total in enumerate(_window_sums(slab, cells, planes, at_once)):
                        self.finisher.finish(total, place_of(c + k))

        in_whole_spans = self.col_count & -span  # rounds down, as the span is a power of two
        columns(0, in_whole_spans, at_once=span)
        if span > 1:
            columns(in_whole_spans, self.col_count, at_once=1)


def run_pass(slab: Slab, recipe: Recipe, variant: Variant) -> None:
    """Any pass.

    While one row's vertical sums are summed horizontally and activated, the next row's are formed,
    so that loads and additions overlap the arithmetic. Each row forms its own: reusing part of the
    last row's saves only 3%, even with a 7×7 filter.
    """
    writer = _RowByRow(slab, recipe, variant)
    if recipe.taps == 1 and variant.lead is not None:
        writer.without_sums()
    else:
        writer.with_sums()


def slide_pass(slab: Slab, recipe: Recipe, variant: Variant) -> None:
    """A 3×3 pass that is regular along both axes, for processors with 32 registers.

    Along each axis, the sum of the first two taps is carried over from the cell before: in one row
    of memory going down, and in registers going across. So it keeps three rows in the cache, where
    `run_pass` keeps five, which saves 6 to 20%. It adds in the same order.
    """
    m, planes = slab.m, variant.planes
    finisher = variant.finisher or Finisher(slab, recipe, variant)
    source = slab.scratch(slab.step[Word.SOURCE])
    carried_row = slab.scratch(slab.frame[Frame.SUMS])
    zero_row = slab.scratch(slab.frame[Frame.ZERO_ROW])
    _, row_line = slab.line(0)
    row_count = row_line[Line.COUNT]
    _, col_line = slab.line(1)
    col_count = col_line[Line.COUNT]

    with m.only_if(col_count > 0), slab.links(0, recipe.taps) as (r, row):
        middle_row = source + r * slab.pitch
        place_of = finisher.regular(finisher.row(r, row))
        upper_two_rows = m.choose(r > 0, carried_row, middle_row)  # above the first is padding
        lower_row = m.choose(r + 1 < row_count, middle_row + slab.pitch, zero_row)

        def sum_vertically(offset: Int | int) -> Cell:
            upper_two = slab.read(upper_two_rows + offset)[:planes]
            middle = slab.read(middle_row + offset)[:planes]
            lower = slab.read(lower_row + offset)[:planes]
            slab.write(_add(middle, lower), carried_row + offset)  # the next row's upper two
            return _add(upper_two, lower)

        # For each plane, the vertical sums under the left two taps, and under the centre alone.
        left_two = [m.variable() for _ in range(planes)]
        centre = [m.variable() for _ in range(planes)]
        for plane, first in enumerate(sum_vertically(0)):  # left of the first is padding
            centre[plane].set(first)
            left_two[plane].set(first)
        with m.loop(0, col_count + -1) as c:
            right = sum_vertically((c + 1) * slab.cell)
            total = _add([each.get() for each in left_two], right)
            for plane in range(planes):
                left_two[plane].set(centre[plane].get() + right[plane])
                centre[plane].set(right[plane])
            finisher.finish(total, place_of(c))
        last = [each.get() for each in left_two]  # right of the last is padding
        finisher.finish(last, place_of(col_count + -1))


def _window_sums(slab: Slab, cells: list[Int], planes: int, windows: int) -> list[Cell]:
    """The sums over one window of k taps, or over two neighbours, which take k + 1 loads in all."""
    if windows == 1:
        return [_sum(slab, cells, planes)]
    common = _sum(slab, cells[1:-1], planes)
    return [_add(common, slab.read(end)) for end in (cells[0], cells[-1])]


def _sum(slab: Slab, cells: list[Int], planes: int) -> Cell:
    values = [slab.read(cell)[:planes] for cell in cells]
    return [reduce(operator.add, plane) for plane in zip(*values, strict=True)]


def _add(a: Cell, b: Cell) -> Cell:
    return list(map(operator.add, a, b))
