"""A card with little memory, and CuPy's switch for TensorFloat-32."""

import sys
from types import ModuleType

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.backends.cuda import Device, full_precision, is_out_of_memory
from convkernels.exact.gram import Gram, KernelSpec
from tests.exact.backends.oracles import draw
from tests.peers import relative_error

from .test_layouts import IMAGES, POOLED, kernel
from .test_pipeline import UNPOOLED

MANY = draw(70, 6, 6, 1)
SPEC = KernelSpec((UNPOOLED,), ("ntk",), normalize=True)


@pytest.fixture(scope="module")
def expected():
    return kernel(MANY, None, UNPOOLED, "cpu", normalize=True)


@pytest.mark.filterwarnings("error")
def test_tiles_are_sized_by_the_card(gpu, expected):
    gpu.memory = 200_000  # which the 70 × 70 matrix and its temporaries would overflow
    assert relative_error(kernel(MANY, None, UNPOOLED, "auto", normalize=True), expected) < 5e-4
    assert not gpu.counts["refusals"]


@pytest.mark.parametrize("memory", [100, 30_000], ids=["for the trial", "for a tile"])
def test_auto_leaves_a_card_that_is_too_small(gpu, expected, memory):
    gpu.memory = memory
    with pytest.warns(RuntimeWarning, match="the CPU is used"):
        assert relative_error(kernel(MANY, None, UNPOOLED, "auto", normalize=True), expected) < 5e-4
    with pytest.raises(MemoryError, match="backend='cpu'"):
        kernel(MANY, None, UNPOOLED, "cuda")


def test_auto_finishes_on_the_cpu_if_the_memory_is_taken_midway(gpu, expected):
    gram, actual = Gram(SPEC, gpu.asarray(MANY[:12]), None, Runtime("auto"), 4), np.zeros((12, 12))
    stream = gram.stream()
    tiles = [next(stream)]
    gpu.taken = gpu.memory
    with pytest.warns(RuntimeWarning, match="ran out of memory"):
        tiles += stream
    for tile, values in tiles:
        actual[gram.region(tile)] = values[0]
    np.testing.assert_allclose(np.tril(actual), np.tril(expected[:12, :12]), atol=5e-4)


def test_making_room_lets_the_libraries_start(gpu):
    gpu.memory, gpu.library_bytes = 10_000, 3000
    gpu.zeros(1200)  # which the pool goes on holding
    matrix = gpu.asarray(4 * np.eye(2))
    with pytest.raises(RuntimeError, match="CUSOLVER") as caught:
        gpu.linalg.cholesky(matrix)
    assert is_out_of_memory(caught.value)
    assert not is_out_of_memory(RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS"))
    gpu.taken = 5000
    with pytest.raises(MemoryError, match="no room for cuBLAS"):
        Device().make_room()
    gpu.taken = 0
    Device().make_room()
    assert Device().free_bytes() == 10_000 - 2 * 3000 - 32
    np.testing.assert_array_equal(gpu.linalg.cholesky(matrix).get(), 2 * np.eye(2))


@pytest.fixture(scope="module", params=[4, 40], ids=["whole", "in chunks"])
def patches(request):
    features = ck.PatchFeatures(request.param, size=3).fit(IMAGES, channel_axis=-1)
    options = {"network": POOLED, "features": features}
    return options, kernel(**options, backend="reference")


def test_cached_blocks_do_not_starve_cublas(gpu, patches):
    options, expected = patches
    gpu.memory, gpu.library_bytes = 6_000_000, 1_000_000
    gpu.zeros(700_000)
    assert relative_error(kernel(**options), expected) < 5e-4


def test_tf32_changes_no_bit_and_stays_on_for_others(gpu, patches, monkeypatch):
    plain, third = kernel(**patches[0]), gpu.asarray(np.full((1, 1), 1 / 3, "float32"))
    monkeypatch.setenv("CUPY_TF32", "1")
    gpu._core = type(gpu._core)()  # as in a new process
    np.testing.assert_array_equal(kernel(**patches[0]), plain)
    with full_precision(gpu), full_precision(gpu):
        assert (third @ third).get() == pytest.approx(1 / 9, rel=1e-6)
    assert (third @ third).get() != pytest.approx(1 / 9, rel=1e-4)


def test_auto_notices_tf32_that_cannot_be_turned_off(gpu, monkeypatch):
    features = ck.PatchFeatures(4, size=3).fit(IMAGES, channel_axis=-1)
    monkeypatch.setenv("CUPY_TF32", "1")
    gpu._core.set_compute_type = lambda dtype, compute_type: None
    with pytest.warns(RuntimeWarning, match="TF32"):
        actual = kernel(backend="auto", features=features)
    np.testing.assert_array_equal(actual, kernel(backend="cpu", features=features))


def test_a_folder_named_cupy_is_no_gpu(gpu, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", ModuleType("cupy"))
    np.testing.assert_array_equal(kernel(MANY, None, UNPOOLED, "auto", normalize=True), expected)
    with pytest.raises(ValueError, match="CuPy is not installed"):
        kernel()
