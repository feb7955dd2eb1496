"""Where things are in memory: the agreement between the tables, the walker and the loops.

Images are held in *blocks*: an array (slots, images) whose slots are the pixels, as (H, W, C), and
then two numbers for each summary. A *task* is the pairs of images that go through a program
together: one in each lane of a few registers, the *strands*. A slab's cell holds K, and then Θ, for
them all.
"""

from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

from .target import Target

_NEAREST_CACHE = 40 << 10  # the bytes that are left of 48 kB, beside the images


class Side(NamedTuple):
    """Whether x, or z, is a different image in each lane, and in each strand."""

    per_lane: bool
    per_strand: bool


class Arrangement(Enum):
    """Which pairs make up a task. A pair's value is the same to the last bit in all of them.

    More strands spread a loop's overhead, but need more of the cache for their images.
    """

    # x, z, the strands, and the measured cost of a pair
    GRID = Side(False, True), Side(True, False), 4, 1.0  # reads the fewest bytes of images
    NARROW_GRID = Side(False, True), Side(True, False), 2, 1.0  # needs half the cache
    ROW = Side(False, False), Side(True, True), 2, 1.25  # wastes nothing on a single x
    COLUMN = Side(True, True), Side(False, False), 2, 1.25
    PAIRED = Side(True, True), Side(True, True), 1, 1.8  # x[k] with z[k]

    def __init__(self, x: Side, z: Side, strands: int, cost: float) -> None:
        self.sides, self.strands, self.cost = (x, z), strands, cost


class Layout(NamedTuple):
    """How cells lie in memory and in a processor's registers."""

    target: Target
    dtype: str
    planes: int  # 1 for K alone, 2 with Θ
    arrangement: Arrangement

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def lanes(self) -> int:
        return self.target.vector_bytes // self.itemsize

    @property
    def task_size(self) -> int:
        return self.arrangement.strands * self.lanes

    @property
    def task_shape(self) -> tuple[int, int]:
        lanes, strands = self.lanes, self.arrangement.strands
        x, z = (lanes**side.per_lane * strands**side.per_strand for side in self.arrangement.sides)
        return x, z

    @property
    def block_sizes(self) -> tuple[int, int]:
        """The images in a block of x, and of z. A task uses them all, so it wastes no cache."""
        x, z = (min(count, self.lanes) for count in self.task_shape)
        return x, z

    @property
    def slot_bytes(self) -> tuple[int, int]:
        x, z = self.block_sizes
        return x * self.itemsize, z * self.itemsize

    def arranged_for(self, m: int, n: int, window: float) -> "Layout":
        """This layout, in the arrangement that covers an m × n matrix soonest.

        ``window`` is how many cells a pass works on at a time.
        """

        def cost(layout: Layout) -> float:
            height, width = layout.task_shape
            return -(-m // height) * -(-n // width) * layout.task_size * layout.arrangement.cost

        # With AVX-512, two x in place of four save about 10% once the nearest cache is crowded.
        crowded = self.planes > 1 or window * self.cell_bytes() > _NEAREST_CACHE
        grid = Arrangement.NARROW_GRID if crowded and self.target.is_wide else Arrangement.GRID
        choices = grid, Arrangement.ROW, Arrangement.COLUMN
        return min((self._replace(arrangement=each) for each in choices), key=cost)

    def plane_bytes(self, dtype: str = "") -> int:
        return self.task_size * np.dtype(dtype or self.dtype).itemsize

    def cell_bytes(self, dtype: str = "") -> int:
        return self.planes * self.plane_bytes(dtype)

    def tensor_dtype(self, shape: tuple[int, int]) -> str:
        """A 1×1 tensor may sum millions of cells, which float32 cannot do accurately."""
        return "float64" if shape == (1, 1) else self.dtype


class Task(IntEnum):
    """The words of a task, all addresses."""

    X = 0  # of the first x's first slot
    Z = 1
    GIVEN = 2  # of the first pair's covariance, where BLAS has computed it
    RESULTS = 3


class Frame(IntEnum):
    """The words that describe the current task and slab. The first three come from the task."""

    X = 0
    Z = 1
    GIVEN = 2
    GIVEN_CELL = 3  # the bytes from one of the given cells to the next
    GIVEN_STRAND = 4
    SCRATCH = 5  # the thread's own memory; the offsets below, and those in steps, are from here
    ZERO_ROW = 6
    SUMS = 7  # two rows of vertical sums, each with zero cells before it
    OTHER_SUMS = 8
    PITCH = 9  # the bytes from one row of the slab to the next
    BLOCK_BYTES = 10  # of a block with an image in each lane


class Head(IntEnum):
    """The words of a program."""

    STAGES = 0  # the address of the first stage
    STAGES_END = 1
    TENSOR_BYTES = 2  # at the start of the scratch
    OUTPUTS = 3  # the address of the outputs' offsets
    OUTPUT_COUNT = 4
    OUTPUT_WORDS = 5  # in each output


class StageWord(IntEnum):
    """The words of a stage."""

    STEPS = 0  # the address of the first step
    STEPS_END = 1
    ROW_LINES = 2
    COL_LINES = 3
    PITCHES = 4  # the address of a pitch for each column line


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

    FIRST = 0  # where its links are, from the head of the table
    COUNT = 1
    REACH = 2  # how many of the source's links it reads


class Link(IntEnum):
    """The words for each link. Along the columns, positions are already in bytes."""

    X = 0  # this axis's part of the slot's offset within a block
    Z = 1
    SKIP = 2
    SOURCES = 3  # and one more for each further tap
