"""Values do not depend on how work is cut up or scheduled, and launches stay in bounds."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import convkernels as ck
from convkernels.exact.backends import open_engine
from convkernels.exact.backends.cuda import runner
from convkernels.exact.plan import make_plan
from convkernels.exact.preprocessing import PatchFeatures
from tests.peers import relative_error

from .emulator import EmulatedCuPy
from .test_layouts import POOLED_WITHIN
from .test_values import draw

# Every kind of step, on slabs that take two warps.
NETWORK = ck.Sequential(
    ck.Residual([ck.Conv(3), ck.ReLU()]),
    ck.AvgPool(2),
    ck.Conv(3, stride=2, padding="circular"),
    ck.ReLU(),
    ck.Dense(),
)
IMAGES = draw(5, 10, 12, 2)


def kernel(x=IMAGES, z=None, backend="cuda", **options):
    return ck.kernel(NETWORK, x, z, kind="ntk", backend=backend, channel_axis=-1, **options)


def test_values_do_not_depend_on_the_schedule(gpu):
    forwards = kernel()
    assert relative_error(forwards, kernel(backend="reference")) < 1e-5
    assert {launch.threads for launch in gpu.launches} == {32, 64}
    gpu.backwards = True
    np.testing.assert_array_equal(kernel(), forwards)


def test_values_do_not_depend_on_neighbours(gpu):
    full = kernel(IMAGES, IMAGES.copy())
    np.testing.assert_array_equal(kernel(IMAGES[1:2], IMAGES[1:]), full[1:2, 1:])
    np.testing.assert_array_equal(np.tril(kernel()), np.tril(full))
    diagonal = ck.kernel_diag(NETWORK, IMAGES, kind="ntk", backend="cuda", channel_axis=-1)
    np.testing.assert_array_equal(diagonal, np.diag(full))


def test_slabs_too_large_for_the_chip_give_the_same_values(gpu):
    on_chip = kernel()
    gpu.shared_bytes, gpu.launches = 4000, []
    np.testing.assert_array_equal(kernel(), on_chip)
    assert {launch.shared > 0 for launch in gpu.launches} == {False, True}


def test_batches_fit_the_free_memory(gpu):
    engine = open_engine("cuda", make_plan((NETWORK,), IMAGES.shape[1:]), True, "float32", 1, None)
    batch = engine.prepare(IMAGES)
    at_once = engine.cross(batch, batch, False, lambda pairs: None).get()
    assert gpu.launches[-1].blocks == 9
    gpu.memory, gpu.launches = gpu.used + 15_000, []
    in_parts = engine.cross(batch, batch, False, lambda pairs: None).get()
    np.testing.assert_array_equal(in_parts, at_once)
    assert max(launch.blocks for launch in gpu.launches) < 9
    gpu.memory = gpu.used + 5_000
    with pytest.raises(ValueError, match=r"too much for the GPU.*backend='cpu'"):
        kernel()


def test_products_come_in_blocks(gpu, monkeypatch):
    features = PatchFeatures(40, size=3).fit(IMAGES, channel_axis=-1)
    expected = kernel(backend="reference", features=features)
    monkeypatch.setattr("convkernels.exact.backends.cuda.feeds.LinkProducts._pairs", lambda *_: 4)
    assert relative_error(kernel(features=features), expected) < 5e-4
    assert max(launch.blocks for launch in gpu.launches) == 2


@pytest.mark.parametrize(("lower", "pairs"), [(False, 25), (True, 15)])
def test_short_launches_report_progress(gpu, monkeypatch, lower, pairs):
    engine = open_engine("cuda", make_plan((NETWORK,), IMAGES.shape[1:]), True, "float32", 1, None)
    batch, few, many = engine.prepare(IMAGES), [], []
    expected = engine.cross(batch, batch, lower, few.append).get()
    monkeypatch.setattr(runner, "_LAUNCH_WORK", 1)
    np.testing.assert_array_equal(engine.cross(batch, batch, lower, many.append).get(), expected)
    assert len(many) > 2 * len(few)
    assert sum(few) == pytest.approx(pairs) == sum(many)


def test_a_dask_worker_uses_its_gpu(gpu):
    from distributed import Client

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    # In this process, where the emulator is.
    with Client(processes=False, n_workers=1, threads_per_worker=1, **local) as dask:
        remote = kernel(client=dask)
    assert gpu.launches
    np.testing.assert_array_equal(remote, kernel())


def test_the_emulator_notices_a_missing_barrier(gpu):
    gpu.edit = lambda code: code.replace("if (step[STEP_BARRIER]) __syncthreads();", "")
    with pytest.raises(ValueError, match="overflowed"):  # it read memory that nobody had written
        kernel()


def test_the_emulator_notices_a_barrier_that_some_threads_miss(gpu):
    gpu.edit = lambda code: code.replace("if (step[STEP_BARRIER])", "if (threadIdx.x < 32)")
    with pytest.raises(RuntimeError, match="diverged"):
        kernel()


def run_sanitized():
    """All the paths, and then a planted bug, which must end the process."""
    sys.modules.update((gpu := EmulatedCuPy(sanitize=True)).modules)
    features = PatchFeatures(40, size=3).fit(IMAGES, channel_axis=-1)
    np.testing.assert_allclose(kernel(), kernel(backend="reference"), rtol=1e-4)
    kernel(features=features, normalize=True)
    gpu.shared_bytes = 4000
    kernel(IMAGES[:1], IMAGES[2:])
    gpu.shared_bytes = 48 * 1024
    strided = ck.Conv(4, 3, 2, dilation=2), ck.Erf(), ck.LocalAvgPool(1, padding="circular")
    ck.kernel(ck.Sequential(*strided, ck.Dense()), draw(3, 7, 9), dtype="float64", backend="cuda")
    oblong = draw(3, 5, 10, 3)
    features = PatchFeatures(40, size=3).fit(oblong, channel_axis=-1)
    options = {"backend": "cuda", "channel_axis": -1}
    gpu.launches.clear()
    ck.kernel(POOLED_WITHIN, oblong, kind="ntk", **options)
    ck.kernel(ck.presets.lap_net(1, 1), oblong, features=features, **options)
    ck.kernel(ck.Sequential(ck.Conv(4, 2, 3), ck.ReLU(), ck.Dense()), oblong, **options)
    assert {"run_sheets", "gather", "run_columns"} <= {launch.name for launch in gpu.launches}
    print("clean", flush=True)
    sys.modules.update((gpu := EmulatedCuPy(sanitize=True)).modules)  # with no kernels compiled yet
    gpu.edit = lambda code: code.replace("return 1 + number * area", "return 2 + number * area")
    kernel()


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's libasan")
def test_indices_are_clean_under_address_sanitizer():
    library = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    result = subprocess.run(
        [
            sys.executable,
            "-c",
            "import tests.exact.backends.cuda.test_launches as t; t.run_sanitized()",
        ],
        env={**os.environ, "LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"},
        cwd=Path(__file__).parents[4],
        capture_output=True,
        text=True,
    )
    assert result.stdout == "clean\n", result.stderr
    assert "AddressSanitizer: heap-buffer-overflow" in result.stderr
