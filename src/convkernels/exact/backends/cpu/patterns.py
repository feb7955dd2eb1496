"""Regularities in a program's steps that let a quicker loop, or less memory, run them."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ...plan import Axis, Load, Pass, Pool, Program, Stage, Step

MOST_REGULAR_TAPS = 7


def bare_values(stage: Stage) -> set[int]:
    """The images' covariance, if only passes' taps read it.

    Its Θ of 0 is then neither written nor summed, which saves 5% of a 5-layer NTK.
    """
    loaded = {step.target for step in stage.steps if isinstance(step, Load) and step.tensor is None}
    pooled = {step.source for step in stage.steps if isinstance(step, Pool)}
    return loaded - pooled - {step.skip for step in stage.steps if isinstance(step, Pass)}


def in_place(step: Pass) -> bool:
    """Whether no row is read after it is written. Sums over taps are formed one row ahead."""
    sources, ahead = step.rows.sources, step.recipe.taps > 1
    return bool(np.all((sources < 0) | (sources >= _positions(step.rows)[:, None] - ahead)))


def regular_lead(step: Pass) -> int | None:
    """How many taps lie before the output's column, if that says all about the columns.

    It does for "same" padding with stride 1, where not looking columns up saves about 5%.
    """
    cols, taps = step.cols, step.recipe.taps
    position, lead = _positions(cols), (taps - 1) // 2
    first_pixels = cols.pixels[np.arange(len(cols)) - position]
    regular = (
        taps <= MOST_REGULAR_TAPS
        and _reads_neighbours(cols, lead)
        and np.array_equal(cols.pixels, first_pixels + position[:, None])
        and (step.skip is None or np.array_equal(cols.skips, position))
    )
    return lead if regular else None


def slides(step: Pass) -> bool:
    """Whether `passes.slide_pass` can run the step."""
    return step.recipe.taps == 3 and regular_lead(step) == 1 and _reads_neighbours(step.rows, 1)


@lru_cache(maxsize=32)
def window_cells(program: Program) -> float:
    """The cells in the rows under a filter and the two rows of sums, on average over the work.

    A sliding pass keeps fewer rows, but measures no quicker on the full grid once these overflow.
    """
    cells = weighted = 0
    for step in program.steps:
        if isinstance(step, Pass):
            cells += len(step.rows) * len(step.cols)
            weighted += len(step.rows) * int(np.sum(step.cols.lengths**2)) * (step.recipe.taps + 2)
    return weighted / max(cells, 1)


def with_riders(stage: Stage, buffers: dict[int, int]) -> Iterator[tuple[Step, Pass | None]]:
    """The steps that need a loop, each with the next step if that can ride in the same loop.

    A pre-activation ResNet needs each block's sum both as it is and activated, so the planner makes
    two passes. One loop can write the sum, and its activation over the skip that it has just read.
    That saves 10% of the ResNet GP.
    """
    steps = list(reversed(stage.steps))
    while steps:
        step, following = steps.pop(), steps[-1] if steps else None
        if (
            isinstance(step, Pass)
            and isinstance(following, Pass)
            and _can_ride(step, following, buffers)
        ):
            steps.pop()
            yield step, following
        else:
            yield step, None


def _can_ride(step: Pass, rider: Pass, buffers: dict[int, int]) -> bool:
    if step.skip is None or step.skip == step.source or step.recipe.activation:
        return False
    return (
        rider.source == step.target
        and not (rider.recipe.weighted or rider.recipe.affine or rider.recipe.skip)
        and buffers[rider.target] == buffers[step.skip]
        and all(
            np.array_equal(own.pixels, other.pixels) and np.array_equal(own.skips, _positions(own))
            for own, other in ((step.rows, rider.rows), (step.cols, rider.cols))
        )
    )


def _reads_neighbours(axis: Axis, lead: int) -> bool:
    """Whether the taps are consecutive, from ``lead`` before the link, with padding at the ends."""
    sources = _positions(axis)[:, None] + np.arange(axis.sources.shape[1]) - lead
    inside = (sources >= 0) & (sources < np.repeat(axis.lengths, axis.lengths)[:, None])
    return np.array_equal(axis.sources, np.where(inside, sources, -1))


def _positions(axis: Axis) -> np.ndarray:
    return np.arange(len(axis)) - np.repeat(axis.starts[:-1], axis.lengths)
