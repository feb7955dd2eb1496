import numpy as np
import pytest

import convkernels as ck
from convkernels.exact.reference import expectations, pair_kernel
from tests.exact.backends.oracles import assert_both_kinds_match_peers
from tests.peers import CASES, LAYER_CASES, TOLERANCE, relative_error


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith("_gp")])
def test_reference_matches_neural_tangents(name):
    network, images, expected = CASES[name]
    values = np.array([[pair_kernel(network, x, z) for z in images] for x in images])
    for index, kind in enumerate(("nngp", "ntk")):
        assert relative_error(values[..., index], expected[kind]) < TOLERANCE["float64", kind]


@pytest.mark.parametrize("name", [name for name in LAYER_CASES if name != "tanh"])
def test_reference_matches_neural_tangents_on_more_layers_and_shapes(name):
    assert_both_kinds_match_peers("reference", name, "float64")


@pytest.mark.parametrize(
    "layer",
    [
        *(ck.ReLU(), ck.LeakyReLU(-0.3), ck.Erf(), ck.GELU(), ck.Exponential(1.7)),
        *(ck.Sin(1.3, 0.8, 0.4), ck.Cos(c=0.2), ck.Elementwise(np.arctan)),
    ],
    ids=repr,
)
def test_slope_is_the_derivative_in_the_covariance(layer):  # Price's theorem
    s, p, q, h = np.linspace(-1.5, 1.5, 7), np.array(1.3), np.array(2.1), 1e-6
    above, below = expectations(layer, s + h, p, q)[0], expectations(layer, s - h, p, q)[0]
    np.testing.assert_allclose((above - below) / (2 * h), expectations(layer, s, p, q)[1], 1e-6)
