import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels.backends.cpu import emitter, engine, loops
from convkernels.backends.cpu.layout import Arrangement, Layout
from convkernels.backends.cpu.target import Target, optimized
from convkernels.plan import Recipe
from tests.peers import CASES, TOLERANCE, relative_error
from tests.strategies import ACTIVATIONS, problems

RNG = np.random.default_rng(0)


def assert_matches_reference(network, images, dtype, kind, **options):
    options = {"kind": kind, "channel_axis": -1, **options}
    expected = ck.kernel(network, images, dtype="float64", backend="reference", **options)
    actual = ck.kernel(network, images, dtype=dtype, backend="cpu", **options)
    assert relative_error(actual, expected) < TOLERANCE[dtype, kind]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_peer_values(name, dtype):
    network, images, expected = CASES[name]
    for kind, values in expected.items():
        actual = ck.kernel(network, images, kind=kind, dtype=dtype, backend="cpu")
        assert actual.dtype == dtype
        assert relative_error(actual, values) < TOLERANCE[dtype, kind]


@settings(max_examples=120)
@given(problems(), st.sampled_from(list(TOLERANCE)), st.booleans())
def test_random_networks_match_the_reference(problem, precision, flip):
    assert_matches_reference(*problem, *precision, flip=flip)


@pytest.mark.parametrize(
    "layers",
    [
        [ck.Residual([ck.Conv(2, stride=2), ck.ReLU()], ck.AvgPool(2))],
        [ck.Residual([ck.Conv(2, stride=2), ck.ReLU()], ck.Conv(4, padding="valid"))],
        [ck.Conv(3, stride=4, padding="circular"), ck.ReLU(), ck.Conv(5, padding="circular")],
        [ck.Conv(1, stride=9, padding=1, bias_var=0.3), ck.ReLU()],
        [ck.Conv(3, weight_var=0.0, bias_var=0.5), ck.ReLU(), ck.Conv(3)],
        [ck.Conv(3), ck.Dense(), ck.Erf(), ck.Conv(2, padding=2), ck.ReLU(), ck.LocalAvgPool(1)],
        [ck.Conv(3), ck.Residual([ck.ReLU(), ck.Residual([]), ck.Residual(ck.Conv(3))])],
    ],
    ids=[
        "pooled skip",
        "unequal strides",
        "wraps",
        "only padding",
        "only bias",
        "regrows",
        "nested",
    ],
)
def test_unusual_networks(layers):
    network = ck.Sequential(*layers, ck.GlobalAvgPool(), ck.Dense())
    assert_matches_reference(network, RNG.normal(size=(3, 6, 6, 2)), "float64", "ntk")


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
@pytest.mark.parametrize("activation", dict.fromkeys(ACTIVATIONS), ids=repr)
def test_a_hundred_layers(activation, kind):
    network = ck.Sequential(*[ck.Conv(3), activation] * 100, ck.Dense())
    images = RNG.normal(size=(3, 4, 5, 1))
    assert_matches_reference(network, images, "float32", kind, normalize=True)


def test_a_deep_ntk_is_accurate_on_the_diagonal():
    network, images = ck.presets.lap_net(100), RNG.normal(size=(2, 5, 5))
    expected = ck.kernel_diag(network, images, kind="ntk", dtype="float64", backend="reference")
    np.testing.assert_allclose(ck.kernel_diag(network, images, kind="ntk"), expected, rtol=1e-5)


@pytest.mark.parametrize("activation", dict.fromkeys(ACTIVATIONS), ids=repr)
def test_black_images_without_bias(activation):
    network = ck.Sequential(*[ck.Conv(3), activation] * 2, ck.LocalAvgPool(1), ck.Dense())
    images = RNG.normal(size=(3, 6, 6, 1))
    images[0], images[1, :4] = 0, 0
    for normalize in (False, True):
        assert_matches_reference(network, images, "float32", "ntk", normalize=normalize)
        assert not ck.kernel(network, images, kind="ntk", normalize=normalize)[0].any()


def test_values_do_not_depend_on_threads_or_neighbours():
    network, images = ck.presets.lap_net(2, 1), RNG.normal(size=(71, 5, 6))
    full = ck.kernel(network, images, images.copy(), kind="ntk", backend="cpu")
    for rows, cols in [(slice(1), slice(71)), (slice(71), slice(3, 4)), (slice(7, 20), slice(37))]:
        part = ck.kernel(network, images[rows], images[cols], kind="ntk", backend="cpu", n_jobs=1)
        np.testing.assert_array_equal(part, full[rows, cols])
    diagonal = ck.kernel_diag(network, images, kind="ntk", backend="cpu")
    np.testing.assert_array_equal(diagonal, np.diag(full))


PORTABLE = """
from convkernels.backends.cpu.target import host
from tests.backends.test_cpu import CASES, ck, test_black_images_without_bias, test_peer_values
assert host().name == "generic" and not host().features
for name in CASES:
    test_peer_values(name, "float32")
test_peer_values("inner_pools", "float64")
test_black_images_without_bias(ck.Exponential())
"""


def test_portable_path(tmp_path):
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    root = Path(__file__).parents[2]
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
    module = loops.module_of(
        loops.run_pass, Layout(target, "float32", 2), Arrangement.GRID, recipe, False
    )
    parsed, machine = optimized(module, target)
    assert instruction in machine.emit_assembly(parsed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_512_bit_layout_with_a_stand_in_for_its_one_special_instruction(dtype, monkeypatch):
    call = emitter.Emitter.call

    def with_estimate(self, name, kind, *arguments):
        if "rsqrt14" not in name:
            return call(self, name, kind, *arguments)
        root = call(self, "llvm.sqrt.v16f32", kind, arguments[0])
        return self.builder.fdiv(kind([1 + 2.0**-14] * 16), root)

    monkeypatch.setattr(emitter.Emitter, "call", with_estimate)
    monkeypatch.setattr(engine, "host", lambda: Target("", "512 bits", "+avx512f"))
    for name in ("flatten", "circular", "inner_pools"):
        test_peer_values(name, dtype)
    test_values_do_not_depend_on_threads_or_neighbours()
    features = ck.PatchFeatures(40, 2).fit(images := RNG.normal(size=(3, 5, 5, 1)))
    assert_matches_reference(ck.presets.lap_net(2, 1), images, dtype, "nngp", features=features)


def test_one_newton_step_refines_a_14_bit_estimate():
    class Plain:
        fma = staticmethod(lambda a, b, c: a * b + c)

    a = np.geomspace(1e-37, 1, 50)
    for error in (2.0**-14, -(2.0**-14)):
        refined = emitter.refined_sqrt(Plain, a, (1 + error) / np.sqrt(a))
        np.testing.assert_allclose(refined, np.sqrt(a), rtol=1e-8)
