"""The inner loop of a `Pass`, where nearly all the time goes."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from ...plan import Recipe
from ..formulas import FORMULAS, Two, finish_cell
from .emitter import WORD, Int, Vector
from .layout import Frame, Line, Pair, Word
from .slab import Slab


class Variant(NamedTuple):
    """What a pass's loop is specialised for, beyond its recipe."""

    planes: int  # of the source that it reads; Θ is 0 if it is left out
    lead: int | None = None  # see `tables.regular_lead`; with one, columns are not looked up
    span: int = 1  # such columns at a time, 1 or 2
    record: bool = False  # the slab holds variances, and their summaries are to be stored


def run_pass(slab: Slab, recipe: Recipe, variant: Variant) -> None:
    """A `Pass`, whose sum over taps is separable.

    While one row's vertical sums are summed horizontally and activated, the next row's are formed,
    so that loads and additions overlap the arithmetic.
    """
    planes, lead, span, record = variant
    m, step, frame, taps = slab.m, slab.step, slab.frame, range(recipe.taps)
    source, target, skip = (slab.scratch(step[w]) for w in (Word.SOURCE, Word.TARGET, Word.SKIP))
    zero_row = slab.scratch(frame[Frame.ZERO_ROW])
    sums = slab.scratch(frame[Frame.SUMS]), slab.scratch(frame[Frame.OTHER_SUMS])
    gain, bias, skip_gain = (
        m.broadcast(step + word * WORD) for word in (Word.GAIN, Word.BIAS, Word.SKIP_GAIN)
    )
    (rows, row_line), (cols, col_line) = slab.line(0), slab.line(1)
    row_count, col_count, reach = row_line[Line.COUNT], col_line[Line.COUNT], col_line[Line.REACH]
    slot_bytes = slab.layout.target.vector_bytes

    def rows_under(row: Int) -> list[Int]:
        positions = [row[Pair.SOURCES + tap] for tap in taps]
        return [m.choose(at < 0, zero_row, source + at * slab.pitch) for at in positions]

    def sum_vertically(under: list[Int], into: Int, c: Int) -> None:
        slab.write(_sum(slab, [row + c * slab.cell for row in under], planes), into + c * slab.cell)

    def summaries(x: Int, z: Int, cov: Vector) -> tuple[Two, Two]:
        if record and recipe.activation:
            own = FORMULAS[recipe.activation].summarize(m, cov)
            m.store(own[0], x)
            m.store(own[1], x + slot_bytes)
            return own, own
        return (
            (slab.slot(0, x), slab.slot(0, x + slot_bytes)),
            (slab.slot(1, z), slab.slot(1, z + slot_bytes)),
        )

    def finish(total: list[Vector], x: Int, z: Int, skipped: Int, out: Int) -> None:
        absent = [m.constant(-0.0)] * (slab.layout.planes - planes)  # adding −0 compiles to nothing
        cell = finish_cell(
            m,
            recipe,
            total + absent,
            (gain, bias, skip_gain),
            lambda: slab.read(skipped),
            lambda cov: summaries(x, z, cov),
        )
        slab.write(cell, out)

    def run_row(row: Int, out: Int, current: Int, look_ahead: Callable[[Int], None]) -> None:
        """``current`` holds the row's vertical sums. ``look_ahead`` forms one of the next row's."""
        x, z = frame[Frame.X] + row[Pair.X], frame[Frame.Z] + row[Pair.Z]
        skipped = skip + row[Pair.SKIP] * slab.pitch
        if lead is None:
            with slab.pairs(1, recipe.taps) as (c, col):
                dx, dz, ds, *offsets = (col[word] for word in range(Pair.SOURCES + recipe.taps))
                for _ in m.in_turns():
                    look_ahead(c)
                    total = _sum(slab, [current + offset for offset in offsets], planes)
                    finish(total, x + dx, z + dz, skipped + ds, out + c * slab.cell)
            with m.loop(col_count, reach) as c:
                look_ahead(c)
            return
        first = cols + col_line[Line.FIRST]
        x, z, whole = x + first[Pair.X], z + first[Pair.Z], col_count & -span
        runs: list[tuple[Int | int, Int, int]] = [(0, whole, span), (whole, col_count, 1)]
        for start, stop, width in runs[:span]:
            with m.loop(start, stop, width) as c:
                for _ in m.in_turns():
                    for k in range(width):
                        look_ahead(c + k)
                    window = range(-lead, recipe.taps - lead + width - 1)
                    cells = [current + c * slab.cell + k * slab.cell for k in window]
                    for k, total in enumerate(_window_sums(slab, cells, planes, width)):
                        pixel, cell = (c + k) * (2 * slot_bytes), (c + k) * slab.cell
                        finish(total, x + pixel, z + pixel, skipped + cell, out + cell)

    if recipe.taps == 1 and lead is not None:  # there is nothing to sum
        with m.only_if(col_count > 0), slab.pairs(0) as (r, row):
            run_row(row, target + r * slab.pitch, rows_under(row)[0], lambda c: None)
        return
    with m.only_if(row_count > 0), m.only_if(col_count > 0):
        if lead is not None:  # the padding after the sums; that before them is never written
            zeros = [m.constant(0.0)] * planes
            for into, beyond in product(sums, range(recipe.taps - 1 - lead)):
                slab.write(zeros, into + (col_count + beyond) * slab.cell)
        under = rows_under(rows + row_line[Line.FIRST])
        with m.loop(0, reach) as c:
            sum_vertically(under, sums[0], c)
        with slab.pairs(0, recipe.taps) as (r, row):
            odd = (r & 1) > 0  # the two rows of sums take turns
            current, following = m.choose(odd, sums[1], sums[0]), m.choose(odd, *sums)
            next_row = m.choose(r + 1 < row_count, row + (Pair.SOURCES + recipe.taps) * WORD, row)
            look_ahead = partial(sum_vertically, rows_under(next_row), following)
            run_row(row, target + r * slab.pitch, current, look_ahead)


def _window_sums(slab: Slab, cells: list[Int], planes: int, width: int) -> list[list[Vector]]:
    """The sums over one window of taps, or over two neighbours, which share all taps but one."""
    if width == 1:
        return [_sum(slab, cells, planes)]
    shared = _sum(slab, cells[1:-1], planes)
    return [list(map(operator.add, shared, slab.read(end))) for end in (cells[0], cells[-1])]


def _sum(slab: Slab, cells: list[Int], planes: int) -> list[Vector]:
    values = [slab.read(cell)[:planes] for cell in cells]
    return [reduce(operator.add, plane) for plane in zip(*values, strict=True)]
