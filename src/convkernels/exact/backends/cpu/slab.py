"""What every inner loop begins with: the step, the frame, and the links of the current slab."""

from collections.abc import Iterator
from contextlib import contextmanager

from .emitter import WORD, Emitter, Int, Vector
from .layout import Frame, Layout, Line, Link, Word

# How far ahead in a block, which comes from the last level of cache: a row of 32 pixels' summaries.
# A slab may take only a few of each row's, so what lies just ahead is often not wanted.
# With AVX-512, prefetching saves 7% of a 21-layer NTK.
_PREFETCH_BYTES = 4096


class Slab:
    """An inner loop that is being written, with its arguments."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.m = Emitter(layout.target, layout.dtype, layout.arrangement.strands, arguments=4)
        self.step, self.frame, *self.line_numbers = self.m.arguments
        self.cell = layout.cell_bytes()
        self.pitch, self.block_bytes = self.frame[Frame.PITCH], self.frame[Frame.BLOCK_BYTES]

    def scratch(self, offset: Int) -> Int:
        return self.frame[Frame.SCRATCH] + offset

    def line(self, axis: int, words: int = len(Line)) -> tuple[Int, Int]:
        """The axis's table, and the current line's entry in it."""
        table = self.step[Word.ROWS + axis]
        return table, table + self.line_numbers[axis] * (words * WORD)

    @contextmanager
    def links(self, axis: int, taps: int = 1) -> Iterator[tuple[Int, Int]]:
        """Loop over the positions and entries of the line's links."""
        table, line = self.line(axis)
        first = table + line[Line.FIRST]
        with self.m.loop(0, line[Line.COUNT]) as position:
            yield position, first + position * ((Link.SOURCES + taps) * WORD)

    def read(self, address: Int, dtype: str = "") -> list[Vector]:
        size = self.layout.plane_bytes(dtype)
        return [self.m.load(address + p * size, dtype=dtype) for p in range(self.layout.planes)]

    def write(self, cell: list[Vector], address: Int) -> None:
        for plane, vector in enumerate(cell):
            self.m.store(vector, address + plane * self.layout.plane_bytes())

    def slot(self, which: int, address: Int) -> Vector:
        """One slot of each pair's x (``which`` is 0) or z."""
        side = self.layout.arrangement.sides[which]
        if not side.per_lane:
            return self.m.broadcast(address, self.layout.itemsize if side.per_strand else 0)
        if self.layout.target.is_wide:
            self.m.prefetch(address + _PREFETCH_BYTES)
        return self.m.load(address, self.block_bytes if side.per_strand else 0)
