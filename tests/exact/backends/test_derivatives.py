"""Every activation's traced derivatives, on arrays, against differences of the reference's."""

import numpy as np
import pytest
from scipy.special import erf

import convkernels as ck
from convkernels.exact.backends.arrays import ArrayArithmetic
from convkernels.exact.backends.derivatives import Summaries, undo_cell
from convkernels.exact.backends.formulas import FORMULAS
from convkernels.exact.plan import Pass, make_plan
from convkernels.exact.reference import expectations

LAYERS = [
    *(ck.ReLU(), ck.LeakyReLU(0.2), ck.Abs(), ck.Exponential(1.5), ck.Erf(), ck.GELU()),
    *(ck.Sign(), ck.Sin(1.2, 0.9, 0.4), ck.LayerNorm(), ck.Elementwise(erf, max_variance=4)),
]


class Arrays(ArrayArithmetic):
    def where_greater(self, a, b, yes, no):
        return np.where(np.greater(a, b), yes, no)

    def table_spread(self, values, indices, numbers, terms):
        sums = [0.0] * len(values)
        for picks, row in zip(indices.tolist(), numbers.tolist(), strict=True):
            for pick, part in zip(picks, terms([values[k] for k in picks], row), strict=True):
                sums[pick] = sums[pick] + part
        return sums


def recipe_of(layer):
    plan = make_plan((ck.Sequential(layer, ck.Dense()),), (1, 1, 1))
    return next(step.recipe for step in plan.kernels.steps if isinstance(step, Pass))


def test_every_formula_is_listed():
    assert {recipe_of(layer).activation for layer in LAYERS} == set(FORMULAS)


def derivatives(layer, s, p, q):
    """Of value + slope, in s and in p."""
    m, recipe, one = Arrays(np, "float64"), recipe_of(layer), np.ones_like(s)
    x, z = (FORMULAS[recipe.activation].summarize(m, variance) for variance in (p, q))
    added = []

    def undo(cell, adjoint, summaries):
        return undo_cell(m, recipe, adjoint, cell, [], (1.0, 0.0, 0.0), summaries).sums[0]

    pair = Summaries(lambda: (x, z), lambda of_x, _: added.extend(of_x), None)
    of_s = undo([s, one], [one, one], pair)
    own = Summaries(lambda: (x, x), lambda *_: None, lambda: (added[0], added[-1]))
    return of_s, undo([p], [0 * one], own)


def value_and_slope(layer, s, p, q):
    if isinstance(layer, ck.LayerNorm):
        return (s + 1) / np.sqrt(p * q)
    return sum(expectations(ck.Erf() if isinstance(layer, ck.Elementwise) else layer, s, p, q))


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_derivatives(layer):
    p, q = np.linspace(0.3, 2.5, 7), np.linspace(1.7, 0.6, 7)
    s = np.array([-0.99, -0.6, -0.1, 0, 0.2, 0.7, 0.99]) * np.sqrt(p * q)  # abs has a corner at 0
    homogeneous = isinstance(layer, ck.ReLU | ck.LeakyReLU | ck.Abs)
    steps = [(1e-6, 0), (0, 1e-6)]
    for found, (ds, dp) in zip(derivatives(layer, s, p, q), steps, strict=True):
        ahead, behind = (value_and_slope(layer, s + k * ds, p + k * dp, q) for k in (1, -1))
        expected = (ahead - behind) / 2e-6 * (2 if homogeneous else 1)  # their formulas give twice
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
