"""What both back ends are held to: the peers' numbers, and the dense recursion."""

import numpy as np

import convkernels as ck
from tests.peers import CASES, LAYER_CASES, TOLERANCE, relative_error

UNUSUAL = {
    name: ck.Sequential(*layers, ck.GlobalAvgPool(), ck.Dense())
    for name, layers in {
        "pooled skip": [ck.Residual([ck.Conv(2, stride=2), ck.ReLU()], ck.AvgPool(2))],
        "unequal strides": [ck.Residual([ck.Conv(2, 2), ck.ReLU()], ck.Conv(4, padding="valid"))],
        "wraps": [ck.Conv(3, 4, "circular"), ck.ReLU(), ck.Conv(5, padding="circular")],
        "only padding": [ck.Conv(1, stride=9, padding=1, bias_var=0.3), ck.ReLU()],
        "only bias": [ck.Conv(3, weight_var=0.0, bias_var=0.5), ck.ReLU(), ck.Conv(3)],
        "regrows": [ck.Conv(3), ck.Dense(), ck.Erf(), ck.Conv(2, padding=2), ck.LocalAvgPool(1)],
        "nested": [ck.Conv(3), ck.Residual([ck.ReLU(), ck.Residual([]), ck.Residual(ck.Conv(3))])],
        "no layers": [],
    }.items()
}


def draw(*shape):
    return np.random.default_rng(0).normal(size=shape)


def assert_matches_peers(backend, name, dtype):
    network, images, expected = CASES[name]
    for kind, values in expected.items():
        actual = ck.kernel(network, images, kind=kind, dtype=dtype, backend=backend)
        assert actual.dtype == dtype
        assert relative_error(actual, values) < TOLERANCE[dtype, kind]


def assert_both_kinds_match_peers(backend, name, dtype):
    network, inputs, expected = LAYER_CASES[name]
    options = {"dtype": dtype, "backend": backend, "channel_axis": -1}
    both = ck.kernel(network, inputs, kind=tuple(expected), **options)
    for actual, (kind, values) in zip(both, expected.items(), strict=True):
        assert relative_error(actual, values) < TOLERANCE[dtype, kind]


def assert_matches_reference(backend, network, images, dtype, kind, **options):
    options = {"kind": kind, "channel_axis": -1, **options}
    expected = ck.kernel(network, images, dtype="float64", backend="reference", **options)
    actual = ck.kernel(network, images, dtype=dtype, backend=backend, **options)
    assert relative_error(actual, expected) < TOLERANCE[dtype, kind]
