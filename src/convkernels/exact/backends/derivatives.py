"""The way back through one cell of a pass. No derivative is written out: see `tracing`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..plan import Recipe
from .formulas import FORMULAS, Two, Value, finish_cell
from .tracing import Selecting, Trace

# These are σ_x·σ_z times a function of ρ, with the slope for its derivative, and their summaries
# are σ and 1/σ. They take a short cut, which every other formula does without.
_HOMOGENEOUS = {"relu", "leaky_relu", "exponential"}

Cell = list[Value]  # K, and perhaps Θ


class Summaries(NamedTuple):
    """Where the images' summaries and their adjoints are, for one cell."""

    read: Callable[[], tuple[Two, Two]]  # x's and z's
    add: Callable[[list[Value], list[Value]], None]  # to the first one or two of their adjoints
    totals: Callable[[], Two] | None  # the whole adjoints, if the cell is itself that variance


class Adjoints(NamedTuple):
    """The gradients in one cell's inputs, and in its pass's constants."""

    sums: Cell
    skip: Cell  # empty if the pass has none
    gain: Value
    bias: Value


def undo_cell(
    m: Selecting,
    recipe: Recipe,
    adjoint: Cell,
    sums: Cell,
    skip: Cell,
    constants: tuple[Value, Value, Value],
    summaries: Summaries,
) -> Adjoints:
    """From the ``adjoint`` of the result of `finish_cell` to those of its arguments.

    Where the recipe is linear, ``sums`` matter only to the gain's adjoint. ``skip`` matters only if
    it joins before the activation.
    """
    trace = Trace(m)
    sums, skip = [trace.variable(v) for v in sums], [trace.variable(v) for v in skip]
    gain, bias, skip_gain = map(trace.variable, constants)
    before = recipe.skip == "before"
    linear = replace(recipe, activation=None, skip="before" if before else None)
    cell = finish_cell(trace, linear, sums, (gain, bias, skip_gain), lambda: skip, _no_summaries)
    inner = adjoint
    if recipe.activation:
        inner = _undo_activation(m, recipe, [each.value for each in cell], adjoint, summaries)
    found = trace.adjoints(zip(cell, inner, strict=True))
    if recipe.skip == "after":
        of_skip = [each * skip_gain.value for each in adjoint]
    else:
        of_skip = [found[each] for each in skip if before]
    return Adjoints([found[each] for each in sums], of_skip, found.get(gain), found.get(bias))


def _no_summaries(cov: Value) -> tuple[Two, Two]:
    raise AssertionError("only an activation needs them")


def _undo_activation(
    m: Selecting, recipe: Recipe, cell: Cell, adjoint: Cell, summaries: Summaries
) -> Cell:
    """The adjoint of the activation's input. Those of the summaries are added to the images'."""
    assert recipe.activation
    formula, homogeneous = FORMULAS[recipe.activation], recipe.activation in _HOMOGENEOUS
    trace = Trace(m)
    cov, of_value = trace.variable(cell[0]), adjoint[0]
    wrap = trace.fixed if homogeneous else trace.variable
    x, z = ((wrap(first), wrap(second)) for first, second in summaries.read())
    value, slope = formula.apply(trace, recipe, cov, x, z)
    seeds = [(slope, of_ntk * ntk) for of_ntk, ntk in zip(adjoint[1:], cell[1:], strict=True)]
    if homogeneous:
        # The value's derivative in K is the slope (Price's theorem). Scaling one image scales K, σ
        # and the value alike, and keeps the slope, so both log σ have one adjoint (Euler's).
        of_cov = of_value * slope.value
        if seeds:
            of_cov = of_cov + trace.adjoints(seeds)[cov]
        of_logs = [m.fma(-cell[0], of_cov, of_value * value.value)]
        summaries.add(of_logs, of_logs)
        if summaries.totals:
            of_cov = m.fma(summaries.totals()[0] * x[1].value * 0.5, x[1].value, of_cov)
    else:
        found, zero = trace.adjoints([(value, of_value), *seeds]), of_value * 0.0
        # Where a variance is 0 there is no ρ to differentiate through, but Price's theorem holds.
        least = -m.maximum(-x[0].value, -z[0].value)
        of_cov = m.where_greater(least, 0.0, found.get(cov, zero), of_value * slope.value)
        summaries.add(*([found.get(each, zero) for each in side] for side in (x, z)))
        if summaries.totals:
            own = zip(formula.summarize(trace, cov), summaries.totals(), strict=True)
            of_cov = of_cov + trace.adjoints(own).get(cov, zero)
    return [of_cov, *(each * slope.value for each in adjoint[1:])]
