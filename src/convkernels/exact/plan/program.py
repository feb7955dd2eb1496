"""What the planner gives to a back end.

A *cell* is the covariance (and NTK) between pixel (i, j) of x and pixel (i′, j′) of z. Every layer
treats rows and columns separately, so every table here describes one axis. A *link* is a pixel of x
with a pixel of z along one axis, and a cell is a row link (i, i′) times a column link (j, j′).

A convolution mixes only links with the same displacement i′ − i. The links that depend on one
another form a *line*, and a row line times a column line is a *slab*: a small 2-D image that goes
through all the steps of a *stage* on its own. A pool mixes displacements, so it ends a stage: each
slab adds its part to a *tensor*, from which a later stage loads.

To run a program on one pair of images::

    set every tensor to zero
    for stage in program.stages:
        for row_line, col_line in product(*map(range, stage.lines)):
            for step in stage.steps:
                run step on the links step.rows[row_line] × step.cols[col_line], if there are any
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .quadrature import Fit


@dataclass(frozen=True, eq=False)
class Axis:
    """The links that a step covers along one axis, line after line.

    A *position* is the place of a link within its line.
    """

    starts: np.ndarray  # (lines + 1,) where each line begins in the arrays below
    pixels: np.ndarray  # (links, 2): i and i′
    sources: np.ndarray  # (links, taps): what each link reads; see the steps
    skips: np.ndarray  # (links,): the position in a pass's ``skip`` value

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)


@dataclass(frozen=True, eq=False)
class Load:
    """Start a slab from a tensor, at the indices in ``sources``, or from the images.

    From the images, K is the *sum* over channels of x[i, j]·z[i′, j′] and Θ is 0. ``sources`` then
    indexes `Program.input_links`.
    """

    target: int  # values are numbered within a stage
    tensor: int | None
    rows: Axis
    cols: Axis


@dataclass(frozen=True)
class Recipe:
    """Which parts a pass has. Passes with equal recipes can run the same machine code."""

    taps: int  # along each axis; an oblong filter is filled out to a square with padding
    weighted: bool  # the layer has weights, so that Θ gains the new K
    affine: bool  # False if the gain is 1 and the bias 0
    skip: Literal["before", "after"] | None  # where a residual joins, relative to the activation
    activation: str | None  # a key of `backends.formulas.FORMULAS`
    parameter: float  # the activation's slope, gamma or squared frequency
    signed: bool  # whether K can be negative on reaching the activation
    coefficients: tuple[float, ...] = ()  # a wave's two squared amplitudes, odd and even
    fit: Fit | None = None  # the series of an activation that was given as a function
    oblong: tuple[int, int] | None = None  # such a filter's own taps, which come first
    # In the standard parameterisation, what Θ gains for each unit of K's two terms. See `Pass`.
    rates: tuple[float, float] | None = None

    @property
    def window(self) -> tuple[int, int]:
        """The taps that can read anything, down the rows and across the columns."""
        return self.oblong or (self.taps, self.taps)


@dataclass(frozen=True, eq=False)
class Pass:
    """A convolution, a residual sum and an activation, fused; any of them may be absent.

    With Σ the sum over taps × taps cells of ``source``, at the positions in ``sources`` (−1 is
    padding, and reads as zero)::

        K = gain·ΣK + bias
        Θ = gain·ΣΘ + (K if weighted else 0)
        Θ = gain·ΣΘ + rates[0]·gain·ΣK + rates[1]·bias      instead, if the recipe has rates
        K, Θ += skip_gain·skip          if recipe.skip == "before"
        K, Θ = value, slope·Θ           from the activation's formula
        K, Θ += skip_gain·skip          if recipe.skip == "after"

    The formula needs each image's summary of its own variance at the cell's pixel. That of pixel
    (i, j) is number ``summary + i·width + j`` of the image's summaries.
    """

    recipe: Recipe
    source: int
    skip: int | None
    target: int
    gain: float
    bias: float
    skip_gain: float
    summary: int
    width: int
    rows: Axis
    cols: Axis
    weight_var: float = 0.0  # the layer's, to which the gain is proportional
    scale: float = 1.0  # the layer's bias_var is the bias times this


@dataclass(frozen=True, eq=False)
class Terms:
    """A pool along one axis, as a sparse matrix from a value's links to a tensor's.

    Term k adds ``weights[k]`` times ``links[k]`` to ``indices[k]``. They are sorted by ``links``.
    """

    links: np.ndarray  # indices into the arrays of the value's `Axis`
    indices: np.ndarray  # into the tensor
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Pool:
    """tensor[R, C] += row weight × column weight × slab[r, c], for each of some tensors.

    The tensors of one step are all 1×1, or there is only one.
    """

    source: int
    tensors: tuple[int, ...]
    row_terms: tuple[Terms, ...]
    col_terms: tuple[Terms, ...]
    rows: Axis  # the source's
    cols: Axis


Step = Load | Pass | Pool


@dataclass(frozen=True, eq=False)
class Stage:
    """Steps that each slab takes alone. Where it is needed, displacement 0 is line 0."""

    steps: tuple[Step, ...]

    @property
    def lines(self) -> tuple[int, int]:
        first = self.steps[0]
        return len(first.rows.lengths), len(first.cols.lengths)

    @property
    def largest_slab(self) -> tuple[int, int]:
        return (
            max(int(step.rows.lengths.max()) for step in self.steps),
            max(int(step.cols.lengths.max()) for step in self.steps),
        )

    def buffers(self, in_place: Callable[[Pass], bool]) -> dict[int, int]:
        """Give each value a slab buffer, reusing those whose values are no longer needed.

        ``in_place`` says whether the back end can write a pass's result over its source.
        """
        last_use = {value: step for step in self.steps for value in _reads(step)}
        assigned: dict[int, int] = {}
        busy: set[int] = set()
        for step in self.steps:
            ending = {assigned[value] for value in _reads(step) if last_use[value] is step}
            if isinstance(step, Pool):
                busy -= ending
                continue
            buffer = min(set(range(len(busy) + 1)) - busy)
            if (
                isinstance(step, Pass)
                and last_use[step.source] is step
                and step.skip != step.source
                and in_place(step)
            ):
                buffer = assigned[step.source]
            assigned[step.target] = buffer
            busy = busy - ending | ({buffer} if step.target in last_use else set())
        return assigned


def _reads(step: Step) -> list[int]:
    if isinstance(step, Load):
        return []
    return [step.source] + ([step.skip] if isinstance(step, Pass) and step.skip is not None else [])


@dataclass(frozen=True, eq=False)
class Program:
    """The stages that an engine runs for each pair of images, and their tensors."""

    stages: tuple[Stage, ...]
    tensors: tuple[tuple[int, int], ...]  # the shape of each: row links, column links
    outputs: tuple[int, ...]  # the 1×1 tensor that ends each network
    input_links: tuple[np.ndarray, np.ndarray]  # the (i, i′) and (j, j′) read from the images

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    @property
    def cells(self) -> int:
        """How many cells go through an activation, for one pair of images."""
        return sum(
            len(step.rows) * len(step.cols)
            for step in self.steps
            if isinstance(step, Pass) and step.recipe.activation
        )

    def work(self, channels: int) -> float:
        """The rough cost for one pair of images, in units of one cell through a 3×3 layer."""
        total = 0.0
        for step in self.steps:
            cells = len(step.rows) * len(step.cols)
            if isinstance(step, Pass):
                total += cells * (0.7 + 0.05 * sum(step.recipe.window))
                if step.recipe.fit:  # by far the most costly formula
                    total += cells * 0.7 * len(step.recipe.fit.value.tables["float32"].degrees)
            elif isinstance(step, Load):
                total += cells * (0.2 + (0.1 * channels if step.tensor is None else 0))
            else:
                terms = zip(step.row_terms, step.col_terms, strict=True)
                total += sum(0.2 * len(rows.links) * len(cols.links) for rows, cols in terms)
        return total


@dataclass(frozen=True, eq=False)
class Plan:
    """Run ``variances`` once on each image against itself, then ``kernels`` on each pair.

    In ``variances`` the first slab of a stage holds the variances themselves. There, each pass
    with an activation works out the image's summaries from K, stores them, and then uses them.
    Both programs do the same arithmetic, so an image's correlation with itself is exactly 1.
    """

    image_shape: tuple[int, int, int]
    kernels: Program
    variances: Program
    scales: tuple[float, ...]  # each network's kernel is its output times this
    summary_size: int  # the number of summaries of one image
    flip_equivariant: bool
    upside_down_equivariant: bool
    fits_float32: bool  # whether the values held along the way stay well within its range

    @property
    def work(self) -> float:
        """The rough cost of one entry. See `Program.work`."""
        return self.kernels.work(self.image_shape[2])
