"""Where things are in memory: the agreement between the tables, the walker and the loops.

Images are held in *blocks* of one SIMD register's lanes: an array (slots, lanes) whose slots are
the pixels, as (H, W, C), and then two numbers for each summary. A *job* is the `CHAINS` × lanes
pairs of images that go through a program together. A slab's cell holds K, and then Θ, for them all.
"""

from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from .emitter import CHAINS
from .target import Target


class Side(NamedTuple):
    """Whether x, or z, is a different image in each lane, and in each chain."""

    per_lane: bool
    per_chain: bool

    def count(self, lanes: int) -> int:
        return (lanes if self.per_lane else 1) * (CHAINS if self.per_chain else 1)


class Arrangement(Enum):
    """Which pairs share a job. A pair's value is the same to the last bit in all of them."""

    GRID = Side(False, True), Side(True, False)  # reads the fewest bytes of images for each pair
    ROW = Side(False, False), Side(True, True)  # wastes no lanes on a single x
    COLUMN = Side(True, True), Side(False, False)
    PAIRED = Side(True, True), Side(True, True)  # x[k] with z[k]


class Layout(NamedTuple):
    target: Target
    dtype: str
    planes: int  # 1 for K alone, 2 with Θ

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def lanes(self) -> int:
        return self.target.vector_bytes // self.itemsize

    @property
    def job_size(self) -> int:
        return CHAINS * self.lanes

    def job_shape(self, arrangement: Arrangement) -> tuple[int, int]:
        x, z = arrangement.value
        return x.count(self.lanes), z.count(self.lanes)

    def best_arrangement(self, m: int, n: int) -> Arrangement:
        """The grid, unless another covers an m × n matrix with clearly fewer jobs."""

        def jobs(arrangement: Arrangement) -> int:
            height, width = self.job_shape(arrangement)
            return -(-m // height) * -(-n // width)

        other = min(Arrangement.ROW, Arrangement.COLUMN, key=jobs)
        return other if jobs(other) < 0.8 * jobs(Arrangement.GRID) else Arrangement.GRID

    def plane_bytes(self, dtype: str = "") -> int:
        return self.job_size * np.dtype(dtype or self.dtype).itemsize

    def cell_bytes(self, dtype: str = "") -> int:
        return self.planes * self.plane_bytes(dtype)

    def tensor_dtype(self, shape: tuple[int, int]) -> str:
        """A 1×1 tensor may sum millions of cells, which float32 cannot do accurately."""
        return "float64" if shape == (1, 1) else self.dtype


class Frame(IntEnum):
    """The words that describe the current job and slab. The first three come from the job."""

    X = 0  # the address of the first x's first slot
    Z = 1
    GIVEN = 2  # the address of the first pair's covariance, where BLAS has computed it
    GIVEN_CELL = 3  # the bytes from one of its cells to the next
    GIVEN_CHAIN = 4
    BLOCK_BYTES = 5
    SCRATCH = 6  # the thread's own memory; the offsets below, and those in steps, are from here
    ZERO_ROW = 7
    SUMS = 8  # two rows of vertical sums, each with zero cells before it
    OTHER_SUMS = 9
    PITCH = 10  # the bytes from one row of the slab to the next


class Word(IntEnum):
    """The words of a step."""

    LOOP = 0  # the address of run(step, frame, row line, column line)
    FIRST_LOOP = 1  # the same for a stage's first slab
    ROWS = 2  # the address of the rows' table
    COLS = 3
    SOURCE = 4
    TARGET = 5
    SKIP = 6
    COUNT = 7  # of channels, or of a pool's tensors
    GAIN = 8
    BIAS = 9
    SKIP_GAIN = 10


class Line(IntEnum):
    """The words for each line, at the head of an axis's table."""

    FIRST = 0  # where its pairs are, from the head of the table
    COUNT = 1
    REACH = 2  # how many of the source's pairs it reads


class Pair(IntEnum):
    """The words for each pair. Along the columns, positions are already in bytes."""

    X = 0  # this axis's part of the slot's offset within a block
    Z = 1
    SKIP = 2
    SOURCES = 3  # and one more for each further tap
