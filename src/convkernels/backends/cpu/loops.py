"""The inner loops: one for each kind of step, specialised and compiled when first needed.

A loop takes one slab through one step. It depends on the step's recipe and on nothing else about
the network, so a few of them serve most networks, and each compiles in well under 0.1 s.
"""

import ctypes
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from itertools import product
from typing import Any

from llvmlite import ir

from ...plan import Recipe
from ..formulas import FORMULAS, Two, finish_cell
from .emitter import WORD, Emitter, Int, Vector
from .layout import Arrangement, Frame, Layout, Line, Pair, Word
from .target import host, load


@cache
def address_of(write: Callable[..., None], layout: Layout, *options: Any) -> int:
    """The address of the loop that ``write`` writes with these options."""
    return load(module_of(write, layout, *options))


def module_of(write: Callable[..., None], layout: Layout, *options: Any) -> ir.Module:
    slab = Slab(layout)
    write(slab, *options)
    return slab.m.finish()


class Slab:
    """What every loop begins with: the step, the frame, and the pairs of the current slab."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.m = Emitter(layout.target, layout.dtype, arguments=4)
        self.step, self.frame, *self.line_numbers = self.m.arguments
        self.cell = layout.cell_bytes()
        self.pitch = self.frame[Frame.PITCH]
        self.block_bytes = self.frame[Frame.BLOCK_BYTES]

    def scratch(self, offset: Int) -> Int:
        return self.frame[Frame.SCRATCH] + offset

    def line(self, axis: int, words: int = len(Line)) -> tuple[Int, Int]:
        """The axis's table, and the current line's entry in it."""
        table = self.step[Word.ROWS + axis]
        return table, table + self.line_numbers[axis] * (words * WORD)

    @contextmanager
    def pairs(self, axis: int, taps: int = 1) -> Iterator[tuple[Int, Int]]:
        """Loop over the positions and entries of the line's pairs."""
        table, line = self.line(axis)
        first = table + line[Line.FIRST]
        with self.m.loop(0, line[Line.COUNT]) as position:
            yield position, first + position * ((Pair.SOURCES + taps) * WORD)

    def read(self, address: Int, dtype: str = "") -> list[Vector]:
        size = self.layout.plane_bytes(dtype)
        return [self.m.load(address + p * size, dtype=dtype) for p in range(self.layout.planes)]

    def write(self, cell: list[Vector], address: Int, dtype: str = "") -> None:
        for plane, vector in enumerate(cell):
            self.m.store(vector, address + plane * self.layout.plane_bytes(dtype))

    def write_first_covariance(self, cov: Vector, address: Int) -> None:
        self.write([cov, self.m.constant(0.0)][: self.layout.planes], address)

    def slot(self, arrangement: Arrangement, which: int, address: Int) -> Vector:
        """One slot of each pair's x (``which`` is 0) or z."""
        side = arrangement.value[which]
        if side.per_lane:
            return self.m.load(address, self.block_bytes if side.per_chain else 0)
        return self.m.broadcast(address, self.layout.itemsize if side.per_chain else 0)


def total(cells: list[list[Vector]]) -> list[Vector]:
    return [reduce(operator.add, plane) for plane in zip(*cells, strict=True)]


def load_images(slab: Slab, arrangement: Arrangement, unrolled: int | None) -> None:
    """Σ x·z over the channels, whose number is ``unrolled`` or else in the step."""
    m, slot_bytes = slab.m, slab.layout.target.vector_bytes
    target, channel_bytes = slab.scratch(slab.step[Word.TARGET]), slab.step[Word.COUNT] * slot_bytes
    with slab.pairs(0) as (r, row):
        x, z = slab.frame[Frame.X] + row[Pair.X], slab.frame[Frame.Z] + row[Pair.Z]
        out = target + r * slab.pitch
        with slab.pairs(1) as (c, col):
            cov, pixels = m.variable(), (x + col[Pair.X], z + col[Pair.Z])

            def add_channel(offset: Int | int) -> None:
                a, b = (slab.slot(arrangement, k, pixels[k] + offset) for k in (0, 1))
                cov(m.fma(a, b, cov()))

            if unrolled:
                for channel in range(unrolled):
                    add_channel(channel * slot_bytes)
            else:
                with m.loop(0, channel_bytes, slot_bytes) as offset:
                    add_channel(offset)
            slab.write_first_covariance(cov(), out + c * slab.cell)


def load_given(slab: Slab) -> None:
    """The images' covariance, as BLAS computed it."""
    target, given = slab.scratch(slab.step[Word.TARGET]), slab.frame[Frame.GIVEN]
    cell_bytes, chain_bytes = slab.frame[Frame.GIVEN_CELL], slab.frame[Frame.GIVEN_CHAIN]
    with slab.pairs(0) as (r, row), slab.pairs(1) as (c, col):
        cov = slab.m.load(given + (row[Pair.SOURCES] + col[Pair.SOURCES]) * cell_bytes, chain_bytes)
        slab.write_first_covariance(cov, target + r * slab.pitch + c * slab.cell)


def load_tensor(slab: Slab, dtype: str) -> None:
    source, target = (slab.scratch(slab.step[word]) for word in (Word.SOURCE, Word.TARGET))
    with slab.pairs(0) as (r, row), slab.pairs(1) as (c, col):
        index = row[Pair.SOURCES] + col[Pair.SOURCES]
        cell = slab.read(source + index * slab.layout.cell_bytes(dtype), dtype)
        cell = [slab.m.cast(vector, slab.layout.dtype) for vector in cell]
        slab.write(cell, target + r * slab.pitch + c * slab.cell)


def run_pass(
    slab: Slab, arrangement: Arrangement, recipe: Recipe, record: bool, lead: int | None = None
) -> None:
    """A `Pass`. With ``record``, the slab holds variances, and their summaries are stored.

    The sum over taps is separable. While one row's vertical sums are summed horizontally and
    activated, the next row's are formed, so that loads and additions overlap the arithmetic.
    With a ``lead`` (see `tables.regular_lead`), columns are counted and not looked up.
    """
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
        slab.write(total([slab.read(row + c * slab.cell) for row in under]), into + c * slab.cell)

    @contextmanager
    def columns() -> Iterator[tuple[Int, list[Int]]]:
        """Each position, with its `Pair`'s words."""
        if lead is None:
            with slab.pairs(1, recipe.taps) as (c, col):
                yield c, [col[word] for word in range(Pair.SOURCES + recipe.taps)]
            return
        with m.loop(0, col_count) as c:
            pixels = [first + c * (2 * slot_bytes) for first in first_pixels]
            offsets = [0, *(tap - lead for tap in taps)]  # the skip's, then the taps'
            yield c, [*pixels, *(c * slab.cell + offset * slab.cell for offset in offsets)]

    def summaries(x: Int, z: Int, cov: Vector) -> tuple[Two, Two]:
        if record and recipe.activation:
            own = FORMULAS[recipe.activation].summarize(m, cov)
            m.store(own[0], x, slab.block_bytes)
            m.store(own[1], x + slot_bytes, slab.block_bytes)
            return own, own
        return (
            (slab.slot(arrangement, 0, x), slab.slot(arrangement, 0, x + slot_bytes)),
            (slab.slot(arrangement, 1, z), slab.slot(arrangement, 1, z + slot_bytes)),
        )

    with m.builder.if_then(m.builder.and_(row_count > 0, col_count > 0)):
        first_pixels = [(cols + col_line[Line.FIRST])[word] for word in (Pair.X, Pair.Z)]
        if lead is not None:  # the padding after the sums; that before them is never written
            zeros = [m.constant(0.0)] * slab.layout.planes
            for into, beyond in product(sums, range(recipe.taps - 1 - lead)):
                slab.write(zeros, into + (col_count + beyond) * slab.cell)
        under = rows_under(rows + row_line[Line.FIRST])
        with m.loop(0, reach) as c:
            sum_vertically(under, sums[0], c)
        with slab.pairs(0, recipe.taps) as (r, row):
            odd = r.is_odd()  # the two rows of sums take turns
            current, following = m.choose(odd, sums[1], sums[0]), m.choose(odd, *sums)
            next_row = m.choose(r + 1 < row_count, row + (Pair.SOURCES + recipe.taps) * WORD, row)
            under = rows_under(next_row)
            x, z = frame[Frame.X] + row[Pair.X], frame[Frame.Z] + row[Pair.Z]
            out, skip_row = target + r * slab.pitch, skip + row[Pair.SKIP] * slab.pitch
            with columns() as (c, col):
                sum_vertically(under, following, c)
                cell = finish_cell(
                    m,
                    recipe,
                    total([slab.read(current + col[Pair.SOURCES + tap]) for tap in taps]),
                    (gain, bias, skip_gain),
                    lambda: slab.read(skip_row + col[Pair.SKIP]),
                    lambda cov: summaries(x + col[Pair.X], z + col[Pair.Z], cov),
                )
                slab.write(cell, out + c * slab.cell)
            if lead is None:
                with m.loop(col_count, reach) as c:
                    sum_vertically(under, following, c)


def run_pool(slab: Slab, dtype: str) -> None:
    """A `Pool` into tensors of ``dtype``. `tables.pool_tables` describes its tables."""
    m, term_bytes = slab.m, 2 * WORD
    source, tensors = slab.scratch(slab.step[Word.SOURCE]), slab.step[Word.COUNT]
    scratch = slab.frame[Frame.SCRATCH]
    (rows, row_line), (cols, _) = slab.line(0, words=2), slab.line(1)
    group_bounds = cols + slab.line_numbers[1] * tensors * WORD
    with m.loop(0, row_line[1]) as r:
        row, share_bounds = source + r * slab.pitch, rows + row_line[0] + r * tensors * WORD
        with m.loop(0, tensors) as k:
            first_share, last_share = rows + share_bounds[k], rows + share_bounds[k + 1]
            last_group = m.choose(first_share < last_share, cols + group_bounds[k + 1], 0)
            with m.loop(cols + group_bounds[k], last_group, 3 * WORD) as group:
                sums = [m.variable() for _ in range(slab.layout.planes)]
                with m.loop(cols + group[1], cols + group[2], term_bytes) as term:
                    weight = m.broadcast(term + WORD)
                    for so_far, value in zip(sums, slab.read(row + term[0]), strict=True):
                        so_far(m.fma(value, weight, so_far()))
                with m.loop(first_share, last_share, term_bytes) as share:
                    weight, cell = m.broadcast(share + WORD, dtype=dtype), scratch + group[0]
                    for plane, so_far in enumerate(sums):
                        at = cell + share[0] + plane * slab.layout.plane_bytes(dtype)
                        m.store(m.fma(m.cast(so_far(), dtype), weight, m.load(at, dtype=dtype)), at)


def flush_denormals() -> None:
    """Make this thread treat denormal numbers as 0. On x86 they can be a hundred times slower."""
    if host().is_x86:
        ctypes.CFUNCTYPE(None)(_flusher())()


@cache
def _flusher() -> int:
    m = Emitter(host(), "float32", arguments=0)
    control = m.builder.alloca(ir.IntType(32))
    m.builder.store(ir.IntType(32)(0x9FC0), control)  # MXCSR's default, with FTZ and DAZ
    m.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), control)
    return load(m.finish())
