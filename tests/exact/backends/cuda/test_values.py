"""The shipped source and launch code, run on the emulator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.gram.spec import KernelSpec
from convkernels.exact.gram.tiles import Gram
from convkernels.exact.preprocessing import PatchFeatures
from tests.exact.backends.oracles import (
    UNUSUAL,
    assert_both_kinds_match_peers,
    assert_matches_peers,
    assert_matches_reference,
    draw,
)
from tests.peers import CASES, DTYPES, TOLERANCE, relative_error
from tests.strategies import problems

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_peer_values(name, dtype):
    assert_matches_peers("cuda", name, dtype)


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_peer_values_of_more_layers_and_shapes(name, dtype):
    assert_both_kinds_match_peers("cuda", name, dtype)


@settings(max_examples=25)
@given(problems(), st.sampled_from(list(TOLERANCE)), st.booleans(), st.booleans())
def test_random_networks_match_the_reference(gpu, problem, precision, flip, backwards):
    gpu.backwards = backwards
    assert_matches_reference("cuda", *problem, *precision, flip=flip)


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_networks(name):
    assert_matches_reference("cuda", UNUSUAL[name], draw(3, 6, 6, 2), "float64", "ntk")


@pytest.mark.parametrize(
    "network", [ck.presets.lap_net(40), ck.presets.myrtle(10)], ids=["deep", "pooled"]
)
def test_an_image_is_perfectly_correlated_with_itself(network):
    """A correlation of 1 − 1e-7 would put the NTK out by 1e-4 in every layer."""
    images = draw(3, 8, 8, 1)
    expected = ck.kernel_diag(network, images, kind="ntk", dtype="float64", backend="reference")
    actual = ck.kernel_diag(network, images, kind="ntk", backend="cuda")
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_black_images_without_bias():
    images = draw(3, 6, 6, 1)
    images[0], images[1, :4] = 0, 0
    assert_matches_reference(
        "cuda", ck.presets.lap_net(2, 1), images, "float32", "ntk", normalize=True
    )


def test_slabs_with_more_strips_than_a_block_has_threads(gpu):
    actual, expected = (
        ck.kernel(ck.presets.lap_net(2), draw(2, 37, 35, 1), backend=backend, kind="ntk")
        for backend in ("cuda", "cpu")  # the reference would take a minute
    )
    assert relative_error(actual, expected) < 1e-5
    assert max(launch.threads for launch in gpu.launches) == 256
    assert max(launch.shared for launch in gpu.launches) == (1 + 2 * 37 * 35) * 32


def test_a_sweep_gives_every_output(gpu):
    networks = [ck.presets.lap_net(depth, radius) for depth in (1, 2) for radius in (0, 1, 2)]
    spec = KernelSpec((*networks, networks[0]), ("nngp", "ntk"), ("none", "mirror"))
    actual, expected = (
        Gram(spec, draw(2, 11, 12, 1), None, Runtime(backend)).to_array()
        for backend in ("cuda", "reference")
    )
    for output, *values in zip(spec.outputs, actual, expected, strict=True):
        assert relative_error(*values) < TOLERANCE["float32", output.kind]
    assert "run_sheets" in {launch.name for launch in gpu.launches}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_patch_features(dtype):
    images = draw(5, 6, 7, 3)
    features = PatchFeatures(130, size=3).fit(images, channel_axis=-1)
    assert features.chunk_count == 2
    options = {"features": features, "flip": True, "normalize": True}
    assert_matches_reference("cuda", ck.presets.lap_net(2, 1), images, dtype, "nngp", **options)


def test_an_overflow_is_reported():
    network = ck.Sequential(ck.Conv(3), ck.Erf(), ck.Dense())
    with pytest.raises(ValueError, match="overflowed"):
        ck.kernel(network, draw(2, 5, 5, 1) * 1e11, backend="cuda")
