"""Activations given as functions, against the closed forms of those that have one."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from scipy.special import erf

import convkernels as ck
from convkernels.exact.backends.arrays import ArrayArithmetic
from convkernels.exact.backends.formulas import FORMULAS
from convkernels.exact.plan.quadrature import fit
from convkernels.exact.reference import expectations
from tests.exact.backends.oracles import draw
from tests.peers import TOLERANCE, relative_error
from tests.strategies import ACTIVATIONS, problems, rebuilt

GIVEN = {
    ck.Erf(): ck.Elementwise(erf),
    ck.LeakyReLU(0.2): ck.Elementwise(lambda u: np.maximum(u, 0.2 * u), max_variance=1e4),
    ck.Cos(1.3, 0.8, 0.4): ck.Elementwise(lambda u: 1.3 * np.cos(0.8 * u + 0.4), max_variance=9),
}
ERF = ck.Sequential(ck.Dense(), GIVEN[ck.Erf()], ck.Dense())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("closed", GIVEN, ids=repr)
def test_the_series_holds_between_its_nodes(closed, dtype):
    rng, layer = np.random.default_rng(0), GIVEN[closed]
    p, q = layer.max_variance * np.c_[[1, 1e-12], rng.random((2, 300)) ** 4]
    s = np.sqrt(p * q) * np.cos(rng.uniform(0.1, np.pi - 0.1, 301))
    m, formula = ArrayArithmetic(np, dtype), FORMULAS["fitted"]
    x, z = (formula.summarize(m, each.astype(dtype)) for each in (p, q))
    both = formula.apply(m, SimpleNamespace(fit=fit(layer)), s.astype(dtype), x, z)
    for k, kind in enumerate(("nngp", "ntk")):
        size = np.sqrt(expectations(closed, p, p, p)[k] * expectations(closed, q, q, q)[k])
        errors = np.abs(both[k] - expectations(closed, s, p, q)[k]) / size
        assert errors.max() < TOLERANCE[dtype, kind] / 3


@settings(max_examples=3)
@given(problems())
def test_random_networks_match_the_closed_form(problem):
    network, images = problem
    closed, fitted = (
        rebuilt(network, lambda layer, new=new: new if layer in ACTIVATIONS else layer)
        for new in (ck.Erf(), GIVEN[ck.Erf()])
    )
    assume(closed != fitted)
    options = {"kind": ("nngp", "ntk"), "channel_axis": -1}
    expected = ck.kernel(closed, images / 2, dtype="float64", backend="reference", **options)
    actual = ck.kernel(fitted, images / 2, backend="cpu", **options)
    for kind, *both in zip(options["kind"], actual, expected, strict=True):
        assert relative_error(*both) < TOLERANCE["float32", kind]


def test_a_black_input_stays_black():
    K = ck.kernel(ERF, np.r_[np.zeros((1, 4)), draw(2, 4)], normalize=True)
    np.testing.assert_array_equal(K[0], 0)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_variance_beyond_the_fit_is_refused(backend):
    network = ck.Sequential(*ERF, ck.ReLU(), ck.LayerNorm())
    assert np.isfinite(ck.kernel(network, [[6.0]], backend=backend))
    with pytest.raises(ValueError, match="max_variance, which is 36 for erf"):
        ck.kernel(network, [[6.1]], backend=backend)


def test_the_layer_is_a_value_with_no_code_in_it():
    layer = GIVEN[ck.LeakyReLU(0.2)]  # a lambda, which pickle would refuse
    assert layer == pickle.loads(pickle.dumps(layer)) == ck.from_json(ck.to_json(layer))
    assert layer != ck.Elementwise(lambda u: np.maximum(u, 0.21 * u), max_variance=1e4)


def test_a_poor_fit_says_how_poor_and_a_useless_one_is_refused():
    with pytest.warns(UserWarning, match="fitted only to"):
        fit(ck.Elementwise(np.sin, max_variance=100))
    with pytest.raises(ValueError, match="cannot be fitted"):
        fit(ck.Elementwise(np.exp))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u: np.clip(u, -1, 1), "a corner.* near -?(1|0.99)"),
        (np.sign, "a jump"),
        (np.log, "not finite at 0"),
        (lambda u: max(u, 0), "must map a NumPy array"),
        (ck.ReLU, "takes a function"),
    ],
)
def test_unfit_functions_are_refused(function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ck.Elementwise(function)
