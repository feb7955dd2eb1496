"""`auto`'s rows on the GPU's stand-in: what crosses the bus, and what multiplies them."""

from functools import cache

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.backends.cpu import eight_bit
from convkernels.features import Pictures
from convkernels.features import gpu as renderers
from convkernels.learning.solvers.gaussian import _Tiles
from tests.samples import X

CPU, CUDA = Runtime("cpu", 1), Runtime("cuda")


@cache
def kernel_and_points():
    kernel = ck.KernelFeatures("auto", backend="cpu").fit(X[:30])._kernel.in_eight_bits()
    return kernel, kernel.embed(Pictures(X, CPU))


def level_bytes(points):
    return sum(points[name]["values"].nbytes for name in points.dtype.names)


def by_tiles(kernel, points):
    tiles, blocks = _Tiles(kernel, points, CUDA), [slice(k, k + 30) for k in range(0, 90, 30)]
    return np.block([[tiles[rows, columns] for columns in blocks] for rows in blocks])


@pytest.mark.parametrize("in_a_file", [False, True])
def test_rows_are_uploaded_once_and_multiplied_on_tensor_cores(gpu, in_a_file, tmp_path):
    kernel, known = kernel_and_points()
    points = np.memmap(tmp_path / "a", known.dtype, "w+", shape=90) if in_a_file else known.copy()
    points[:] = known
    np.testing.assert_array_equal(by_tiles(kernel, points), kernel.prior(known, CPU, True))
    assert gpu.counts["bytes to the device"] == level_bytes(points)
    assert gpu.counts["operations in products"] == 2 * 90 * level_bytes(points)  # cuBLAS's float16

    gpu.counts.clear()
    kernel.cross(new := known[:2].copy(), points, CUDA)  # as a prediction does
    assert gpu.counts["bytes to the device"] == level_bytes(new)
    del points, new
    assert gpu.used == 0


def test_rows_that_do_not_fit_pass_through_tile_by_tile(gpu):
    kernel, points = kernel_and_points()
    gpu.memory = level_bytes(points) // 2
    np.testing.assert_allclose(by_tiles(kernel, points), kernel.prior(points, CPU, True), 1e-5)
    assert gpu.counts["bytes to the device"] > level_bytes(points)


def test_rows_come_back_in_8_bits_and_constants_go_once(gpu):
    kernel, expected = kernel_and_points()
    points = kernel.embed(Pictures(X, CUDA))
    assert gpu.counts["bytes to the host"] == points.nbytes
    np.testing.assert_allclose(*(kernel.prior(p, CPU, True) for p in (points, expected)), atol=2e-3)
    first = gpu.counts.pop("bytes to the device")
    kernel.embed(Pictures(X, CUDA))
    learned = sum(part.mean.nbytes + part.block.filter.basis.nbytes / 3 for part in kernel.parts)
    assert gpu.counts["bytes to the device"] < first - learned


def test_long_rows_are_summed_in_parts(gpu, monkeypatch):
    monkeypatch.setattr(renderers, "_EXACT_TERMS", 128)
    levels = eight_bit.rounded(np.random.default_rng(0).normal(size=(7, 320)))[0]
    products = renderers.renderer_for(CUDA).multiplier(levels)(levels[:3])
    np.testing.assert_array_equal(products, levels[:3].astype(int) @ levels.T)


def test_tensor_cores_that_are_wrong_are_not_used(gpu):
    gpu.computes = False
    with pytest.warns(RuntimeWarning, match="failed a matrix product"):
        assert renderers.renderer_for(Runtime("auto")).xp is np
