"""The inner loops of the steps in `plan.reverse`. Its passes share the forward sums over taps.

An image's adjoints are laid out like its block, at a fixed distance from it.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from llvmlite import ir

from ...plan import Recipe
from ..derivatives import Summaries, undo_cell
from .emitter import WORD, Int, Variable, Vector
from .layout import Frame, Link, Word
from .passes import Cell, Finisher, Place, Variant
from .slab import Slab

Sides = tuple[bool, bool]  # whether x's adjoints are wanted, and z's
_PassWriter = Callable[[Slab, Recipe, Variant], None]


class BackFrame(IntEnum):
    """The words that follow those of a `Frame`. Its GIVEN is the address of the task's seeds."""

    X_SHIFT = len(Frame)  # the bytes from a slot to its adjoint
    Z_SHIFT = len(Frame) + 1
    WEIGHTS = len(Frame) + 2  # the address of float64 sums: (passes, gain and bias, lanes)


class Extra(IntEnum):
    """More words of a pass, at the address in its COUNT. Buffers are relative to its target."""

    TAPE = 0
    SKIP_TAPE = 1
    SKIP_TARGET = 2
    WEIGHTS = 3  # in bytes, from the first pass's


class Undoing(NamedTuple):
    """What an `Undo`'s loop is specialised for, beyond its sum over taps."""

    recipe: Recipe  # of the pass that is undone
    weighs: bool  # whether the gain and bias get adjoints
    of_variances: bool  # whether the slab is the one where the summaries were made
    sides: Sides


def _fold(slab: Slab, parts: list[ir.Value], length: int) -> ir.Value:
    """The lanes of the ``parts`` in a row, with neighbours added until ``length`` are left."""
    builder = slab.m.builder

    def halved(a: ir.Value, b: ir.Value, count: int) -> ir.Value:
        kind = ir.VectorType(ir.IntType(32), count)
        even, odd = (kind(list(range(first, 2 * count, 2))) for first in (0, 1))
        return builder.fadd(builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))

    while len(parts) > 1:
        parts = [halved(a, b, slab.m.lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    total = parts[0]
    while total.type.count > length:
        total = halved(total, total, total.type.count // 2)
    return total


def _add_to_slot(slab: Slab, which: int, slot: Int, vector: Vector) -> None:
    """The transpose of `Slab.slot`: pairs that share an image add to one adjoint."""
    m, side = slab.m, slab.layout.arrangement.sides[which]
    address = slot + slab.frame[BackFrame.X_SHIFT + which]
    parts = vector.parts if side.per_strand else [reduce(m.builder.fadd, vector.parts)]
    if side.per_lane:
        strands = m.strands if side.per_strand else range(1)
        places = [address + slab.block_bytes * strand for strand in strands]
    else:
        parts = [_fold(slab, parts, len(parts))]
        places = [address + (m.strands[0] * slab.layout.itemsize if side.per_strand else 0)]
    for place, part in zip(places, parts, strict=True):
        pointer = place.pointer(part.type)
        m.builder.store(m.builder.fadd(m.builder.load(pointer, align=4), part), pointer, 4)


def _adjoint_of(slab: Slab, slot: Int) -> Vector:
    return slab.slot(0, slot + slab.frame[BackFrame.X_SHIFT])


class _Taper(Finisher):
    """Keeps a cell's sums on the tape, and then finishes it as usual."""

    def __init__(self, slab: Slab, recipe: Recipe, variant: Variant) -> None:
        super().__init__(slab, recipe, variant)
        self.extra = {word: slab.step[Word.COUNT][word] for word in Extra}

    def finish(self, total: Cell, at: Place) -> None:
        slab = self.slab
        absent = [slab.m.constant(0.0)] * (slab.layout.planes - len(total))
        slab.write(total + absent, at.target + self.extra[Extra.TAPE])
        if self.recipe.skip == "before":
            slab.write(slab.read(at.skip), at.target + self.extra[Extra.SKIP_TAPE])
        super().finish(total, at)


def taped_pass(slab: Slab, write: _PassWriter, recipe: Recipe, variant: Variant) -> None:
    write(slab, recipe, variant._replace(finisher=_Taper(slab, recipe, variant)))


class _Undoer(Finisher):
    """Takes a cell's gradient back through a pass, from the sums on the tape."""

    def __init__(self, slab: Slab, recipe: Recipe, variant: Variant, undoing: Undoing) -> None:
        super().__init__(slab, recipe, variant)
        self.undoing = undoing
        self.extra = {word: slab.step[Word.COUNT][word] for word in Extra}
        # Of the gain and the bias, over this slab. All the strands add to one register.
        self.totals = [Variable(slab.m, slab.m.variable().slots[:1]) for _ in range(2)]

    def finish(self, total: Cell, at: Place) -> None:
        slab, m, (recipe, weighs, *_) = self.slab, self.slab.m, self.undoing
        if self.recipe.skip:
            total = [own + other for own, other in zip(total, slab.read(at.skip), strict=True)]
        # What was not taped is not used either, and LLVM drops its loads.
        sums, skip = (slab.read(at.target + self.extra[w]) for w in (Extra.TAPE, Extra.SKIP_TAPE))
        recipe = replace(recipe, affine=recipe.affine or weighs)
        back = undo_cell(m, recipe, total, sums, skip, self.constants, self._summaries_at(at))
        slab.write(back.sums, at.target)
        slab.write(back.skip, at.target + self.extra[Extra.SKIP_TARGET])
        if weighs:
            for so_far, part in zip(self.totals, (back.gain, back.bias), strict=True):
                so_far.set(Vector(m, [reduce(m.builder.fadd, part.parts + so_far.get().parts)]))

    def _summaries_at(self, at: Place) -> Summaries:
        slab, places, sizes = self.slab, (at.x, at.z), self.slab.layout.slot_bytes

        def read(which: int) -> tuple[Vector, Vector]:
            return slab.slot(which, places[which]), slab.slot(which, places[which] + sizes[which])

        def add(*adjoints: list[Vector]) -> None:
            for which, wanted in enumerate(self.undoing.sides):
                for k, adjoint in enumerate(adjoints[which] if wanted else []):
                    _add_to_slot(slab, which, places[which] + k * sizes[which], adjoint)

        def totals() -> tuple[Vector, Vector]:
            return _adjoint_of(slab, at.x), _adjoint_of(slab, at.x + sizes[0])

        own = totals if self.undoing.of_variances else None
        return Summaries(lambda: (read(0), read(1)), add, own)

    def close(self) -> None:
        """Add the slab's totals to the float64 sums."""
        m = self.slab.m
        first = self.slab.frame[BackFrame.WEIGHTS] + self.extra[Extra.WEIGHTS]
        for k, total in enumerate(self.totals if self.undoing.weighs else []):
            (part,) = m.cast(total.get(), "float64").parts
            pointer = (first + k * m.lanes * WORD).pointer(part.type)
            m.builder.store(m.builder.fadd(m.builder.load(pointer, align=8), part), pointer, 8)


def undo_pass(
    slab: Slab, write: _PassWriter, recipe: Recipe, variant: Variant, undoing: Undoing
) -> None:
    finisher = _Undoer(slab, recipe, variant, undoing)
    write(slab, recipe, variant._replace(finisher=finisher))
    finisher.close()


def nothing(slab: Slab) -> None:
    """For a slab that a stage leaves out."""


def seed(slab: Slab) -> None:
    """Copy the task's seeds into the adjoint of its output."""
    target, seeds = slab.scratch(slab.step[Word.TARGET]), slab.frame[Frame.GIVEN]
    with slab.m.loop(0, slab.layout.planes * slab.layout.task_size) as k:
        target[k] = seeds[k]


def clear(slab: Slab) -> None:
    target, zeros = slab.scratch(slab.step[Word.TARGET]), [slab.m.constant(0.0)]
    with slab.links(0) as (r, _), slab.links(1) as (c, _):
        slab.write(zeros * slab.layout.planes, target + r * slab.pitch + c * slab.cell)


def unload_images(slab: Slab, sides: Sides) -> None:
    m, slot_bytes = slab.m, slab.layout.slot_bytes
    source, channels = slab.scratch(slab.step[Word.TARGET]), slab.step[Word.COUNT]
    with slab.links(0) as (r, row):
        x, z = slab.frame[Frame.X] + row[Link.X], slab.frame[Frame.Z] + row[Link.Z]
        first = source + r * slab.pitch
        with slab.links(1) as (c, col):
            adjoint, pixels = m.load(first + c * slab.cell), (x + col[Link.X], z + col[Link.Z])
            with m.loop(0, channels) as channel:
                slots = [pixels[k] + channel * slot_bytes[k] for k in (0, 1)]
                for k in (k for k in (0, 1) if sides[k]):
                    _add_to_slot(slab, k, slots[k], adjoint * slab.slot(1 - k, slots[1 - k]))


def unload_tensor(slab: Slab, dtype: str) -> None:
    m, layout = slab.m, slab.layout
    tensor, source = (slab.scratch(slab.step[word]) for word in (Word.SOURCE, Word.TARGET))
    with slab.links(0) as (r, row), slab.links(1) as (c, col):
        cell = tensor + (row[Link.SOURCES] + col[Link.SOURCES]) * layout.cell_bytes(dtype)
        for plane, adjoint in enumerate(slab.read(source + r * slab.pitch + c * slab.cell)):
            at = cell + plane * layout.plane_bytes(dtype)
            m.store(m.load(at, dtype=dtype) + m.cast(adjoint, dtype), at)


def unpool(slab: Slab, dtype: str) -> None:
    """The transpose of `loops.run_pool`, from the same tables."""
    m, term_bytes = slab.m, 2 * WORD
    target, tensors = slab.scratch(slab.step[Word.SOURCE]), slab.step[Word.COUNT]
    scratch = slab.frame[Frame.SCRATCH]
    (rows, row_line), (cols, _) = slab.line(0, words=2), slab.line(1)
    group_bounds = cols + slab.line_numbers[1] * tensors * WORD
    with m.loop(0, row_line[1]) as r:
        row, term_bounds = target + r * slab.pitch, rows + row_line[0] + r * tensors * WORD
        with m.loop(0, tensors) as k:
            first_term, last_term = rows + term_bounds[k], rows + term_bounds[k + 1]
            last_group = m.choose(first_term < last_term, cols + group_bounds[k + 1], 0)
            with m.loop(cols + group_bounds[k], last_group, 3 * WORD) as group:
                sums = [m.variable() for _ in range(slab.layout.planes)]
                with m.loop(first_term, last_term, term_bytes) as row_term:
                    weight = m.broadcast(row_term + WORD, dtype=dtype)
                    cell = slab.read(scratch + group[0] + row_term[0], dtype)
                    for so_far, value in zip(sums, cell, strict=True):
                        so_far.set(so_far.get() + m.cast(value * weight, m.dtype))
                with m.loop(cols + group[1], cols + group[2], term_bytes) as col_term:
                    weight, at = m.broadcast(col_term + WORD), row + col_term[0]
                    both = zip(sums, slab.read(at), strict=True)
                    slab.write([m.fma(so_far.get(), weight, old) for so_far, old in both], at)
