import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels.exact.backends.cpu import emitter, engine, loops
from convkernels.exact.backends.cpu.layout import Arrangement, Layout
from convkernels.exact.backends.cpu.passes import Variant, run_pass
from convkernels.exact.backends.cpu.target import Target, optimized
from convkernels.exact.plan import Recipe
from tests.exact.backends.oracles import (
    UNUSUAL,
    assert_both_kinds_match_peers,
    assert_matches_peers,
    assert_matches_reference,
    draw,
)
from tests.peers import CASES, DTYPES, TOLERANCE
from tests.strategies import ACTIVATIONS, MORE_LAYERS, problems


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_peer_values(name, dtype):
    assert_matches_peers("cpu", name, dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*DTYPES.items(), *((n, "float64") for n in ("layer_norm", "sin_cos", "sign"))],
)
def test_peer_values_of_more_layers_and_shapes(name, dtype):
    assert_both_kinds_match_peers("cpu", name, dtype)


@settings(max_examples=120)
@given(problems(), st.sampled_from(list(TOLERANCE)), st.booleans())
def test_random_networks_match_the_reference(problem, precision, flip):
    assert_matches_reference("cpu", *problem, *precision, flip=flip)


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_networks(name):
    assert_matches_reference("cpu", UNUSUAL[name], draw(3, 6, 6, 2), "float64", "ntk")


@pytest.mark.parametrize("width", [1, 2, 7, 8])
@pytest.mark.parametrize("size", [3, 4, 7])
def test_columns_that_reuse_their_sums(size, width):
    block = [ck.Conv(size, bias_var=0.1), ck.ReLU()]
    network = ck.Sequential(*block, ck.Residual(block), ck.LocalAvgPool(1), ck.Dense())
    assert_matches_reference("cpu", network, draw(3, 4, width, 1), "float64", "nngp")


@pytest.mark.parametrize("size", [3, 7])
def test_a_saturated_erf_is_accurate_on_the_diagonal(size):
    """It is as steep at ρ = 1 as an NTK, so its sums must be those that gave the variances."""
    network = ck.Sequential(ck.Conv(size), ck.Erf(), ck.Dense())
    assert_matches_reference("cpu", network, 1e4 * draw(8, 6, 8, 1), "float32", "nngp")


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
@pytest.mark.parametrize("activation", dict.fromkeys(ACTIVATIONS), ids=repr)
def test_a_hundred_layers(activation, kind):
    network = ck.Sequential(*[ck.Conv(3), activation] * 100, ck.Dense())
    images = draw(3, 4, 5, 1)
    assert_matches_reference("cpu", network, images, "float32", kind, normalize=True)


def test_a_deep_ntk_is_accurate_on_the_diagonal():
    network, images = ck.presets.lap_net(100), draw(2, 5, 5)
    expected = ck.kernel_diag(network, images, kind="ntk", dtype="float64", backend="reference")
    np.testing.assert_allclose(ck.kernel_diag(network, images, kind="ntk"), expected, rtol=1e-5)


@pytest.mark.parametrize("activation", dict.fromkeys(ACTIVATIONS), ids=repr)
def test_black_images_without_bias(activation):
    network = ck.Sequential(*[ck.Conv(3), activation] * 2, ck.LocalAvgPool(1), ck.Dense())
    images = draw(3, 6, 6, 1)
    images[0], images[1, :4] = 0, 0
    for normalize in (False, True):
        assert_matches_reference("cpu", network, images, "float32", "ntk", normalize=normalize)
        assert not ck.kernel(network, images, kind="ntk", normalize=normalize)[0].any()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_sign_of_parallel_inputs_is_exact(backend):
    lengths = draw(9, 1)
    K = ck.kernel(ck.Sign(), lengths * draw(1, 7), dtype="float64", backend=backend)
    np.testing.assert_allclose(K, np.sign(lengths @ lengths.T), rtol=1e-14)


@pytest.mark.parametrize("layer", MORE_LAYERS, ids=repr)
def test_black_and_faint_images_through_more_layers(layer):
    network = ck.Sequential(ck.Conv(3), layer, ck.Conv(3), layer, ck.Dense())
    images = draw(4, 6, 6, 1)
    images[0], images[1, :4], images[2] = 0, 0, 1e-6 * images[2]
    for kind in ("nngp", "ntk"):
        assert_matches_reference("cpu", network, images, "float32", kind)


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
def test_values_do_not_depend_on_threads_or_neighbours(kind):
    network, images = ck.presets.lap_net(2, 1), draw(71, 5, 6)
    full = ck.kernel(network, images, images.copy(), kind=kind, backend="cpu")
    for rows, cols in [(slice(1), slice(71)), (slice(71), slice(3, 4)), (slice(7, 20), slice(37))]:
        part = ck.kernel(network, images[rows], images[cols], kind=kind, backend="cpu", n_jobs=1)
        np.testing.assert_array_equal(part, full[rows, cols])
    diagonal = ck.kernel_diag(network, images, kind=kind, backend="cpu")
    np.testing.assert_array_equal(diagonal, np.diag(full))


PORTABLE = """
from convkernels.exact.backends.cpu.target import host
from tests.exact.backends.oracles import assert_both_kinds_match_peers
from tests.exact.backends.test_cpu import CASES, ck, test_black_images_without_bias
from tests.exact.backends.test_cpu import test_peer_values
assert host().name == "generic" and not host().features
for name in CASES:
    test_peer_values(name, "float32")
test_peer_values("inner_pools", "float64")
test_black_images_without_bias(ck.Exponential())
assert_both_kinds_match_peers("cpu", "tanh", "float32")
"""


def test_portable_path():
    environment = {**os.environ, "CONVKERNELS_CPU": "generic"}
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", PORTABLE], env=environment, cwd=root, check=True)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), "vrsqrt14ps"),
        (Target("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"), "vsqrtps"),
        (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), "fmla"),
    ],
    ids=["AVX-512", "AVX2", "NEON"],
)
def test_other_processors_get_vector_code(target, instruction):
    recipe = Recipe(3, True, False, None, "relu", 0.0, False)
    layout = Layout(target, "float32", 2, Arrangement.GRID)
    module = loops.module_of(run_pass, layout, recipe, Variant(planes=2, lead=1))
    parsed, machine = optimized(module, target)
    assert instruction in machine.emit_assembly(parsed)


@pytest.fixture
def wide(monkeypatch):
    """The AVX-512 loops on any processor, with a stand-in for their one special instruction."""
    call = emitter.Emitter.call

    def with_estimate(self, name, kind, *arguments):
        if "rsqrt14" not in name:
            return call(self, name, kind, *arguments)
        root = call(self, "llvm.sqrt.v16f32", kind, arguments[0])
        return self.builder.fdiv(kind([1 + 2.0**-14] * 16), root)

    monkeypatch.setattr(emitter.Emitter, "call", with_estimate)
    monkeypatch.setattr(engine, "host", lambda: Target("", "512 bits", "+avx512f"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_512_bit_layout(wide, dtype):
    for name in ("flatten", "circular", "inner_pools"):
        test_peer_values(name, dtype)
    test_values_do_not_depend_on_threads_or_neighbours("ntk")
    features = ck.PatchFeatures(40, 2).fit(images := draw(3, 5, 5, 1))
    assert_matches_reference(
        "cpu", ck.presets.lap_net(2, 1), images, dtype, "nngp", features=features
    )


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (2, 2), (5, 6)])
def test_sliding_sums_at_every_edge(wide, shape, kind):
    block = [ck.Conv(3, bias_var=0.1), ck.ReLU()]
    rest = ck.Residual(block), ck.Conv(5), ck.ReLU(), *block  # the 5×5 reuses the carried row
    riding = [ck.Residual(block[::-1])] * 2
    network = ck.Sequential(*block, *rest, *riding, ck.GlobalAvgPool(), ck.Dense())
    assert_matches_reference("cpu", network, draw(9, *shape, 1), "float64", kind)


def test_sliding_sums_keep_the_diagonal_exact(wide):
    test_a_deep_ntk_is_accurate_on_the_diagonal()


def test_one_newton_step_refines_a_14_bit_estimate():
    class Plain:
        fma = staticmethod(lambda a, b, c: a * b + c)

    a = np.geomspace(1e-37, 1, 50)
    for error in (2.0**-14, -(2.0**-14)):
        root, factor = emitter.refined_sqrt(Plain, a, (1 + error) / np.sqrt(a))
        np.testing.assert_allclose(root * factor, np.sqrt(a), rtol=1e-8)
