"""The solver on the device, against dense NumPy."""

import pickle
from unittest import mock

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.gp import JitterWarning, device, solve
from convkernels.learning import cost
from tests.exact.backends.oracles import draw

N, RIDGE = 50, 0.3
ROWS = draw(N + 4, 60)
FULL, TARGETS = ROWS @ ROWS.T, draw(N, 2)
MATRIX, CROSS = FULL[:N, :N], FULL[N:, :N]
INVERSE = np.linalg.inv(MATRIX + RIDGE * np.eye(N))


@pytest.fixture(autouse=True)
def small_tiles(gpu, monkeypatch):
    monkeypatch.setattr(device, "_BLOCK", 16)
    monkeypatch.setattr(device, "LEAST_FOR_AUTO", N)


def assert_is_right(posterior):
    weights = INVERSE @ TARGETS
    np.testing.assert_allclose(posterior.weights, weights, atol=1e-10)
    left_out = TARGETS - weights / np.diag(INVERSE)[:, None]
    np.testing.assert_allclose(posterior.leave_one_out(), left_out, atol=1e-8)
    variance = np.diag(FULL[N:, N:] - CROSS @ INVERSE @ CROSS.T) * posterior.scale
    np.testing.assert_allclose(posterior.variance(CROSS, np.diag(FULL)[N:]), variance)
    assert posterior.log_determinant == pytest.approx(-np.linalg.slogdet(INVERSE)[1])


def solved(backend="cuda"):
    return solve(np.tril(MATRIX), TARGETS, RIDGE, backend=backend)


@pytest.mark.parametrize("backend", ["cuda", "auto"])
def test_the_factor_is_on_the_device(gpu, backend):
    posterior = solved(backend)
    assert gpu.used >= 4 * N * N
    assert_is_right(posterior)


def test_a_pickle_needs_no_gpu(gpu):
    copy = pickle.loads(pickle.dumps(solved()))
    gpu.counts.clear()
    assert_is_right(copy)
    assert not gpu.counts


@pytest.mark.parametrize("known", [True, False], ids=["beforehand", "midway"])
def test_the_host_solves_what_does_not_fit(gpu, known):
    gpu.memory, gpu.taken = (9000, 0) if known else (10**9, 10**9 - 9000)
    assert_is_right(solved())
    assert (gpu.counts["factorisations"] == 0) == known == (gpu.counts["refusals"] == 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["cuda", "auto"])
def test_cached_blocks_are_freed_for_the_libraries(gpu, backend):
    gpu.memory, gpu.library_bytes = 1_000_000, 300_000
    gpu.zeros(120_000)  # which the pool goes on holding
    posterior = solved(backend)
    assert gpu.used >= 4 * N * N
    assert_is_right(posterior)


@pytest.mark.parametrize("midway", [False, True])
def test_the_host_solves_if_the_libraries_find_no_room(gpu, midway):
    if midway:
        gpu.linalg.cholesky = mock.Mock(side_effect=RuntimeError("CUSOLVER_STATUS_ALLOC_FAILED"))
    else:
        gpu.library_bytes = gpu.memory
    assert_is_right(solved())


def test_the_host_takes_vectors_that_do_not_fit(gpu):
    posterior = solved()
    gpu.taken = gpu.memory - gpu.used - 100
    assert_is_right(posterior)
    assert gpu.counts["refusals"]


def test_jitter_and_bad_entries_are_as_on_the_host():
    singular = ROWS[:N, :5] @ ROWS[:N, :5].T
    with pytest.warns(JitterWarning):
        jitters = [solve(singular, TARGETS, 0, backend=name).jitter for name in ("cuda", "cpu")]
    assert jitters[0] == jitters[1] > 0
    with pytest.raises(ValueError, match="not a kernel matrix"):
        solve(MATRIX - 100 * np.eye(N), TARGETS, 0, backend="cuda")
    singular[40, 20] = np.inf
    with pytest.raises(ValueError, match="inf at row 40, column 20"):
        solve(singular, TARGETS, 1, backend="cuda")


def test_auto_does_not_trust_a_wrong_solver(gpu):
    gpu.linalg.cholesky = gpu.tril
    with pytest.warns(RuntimeWarning, match="failed a trial of the solver"):
        assert_is_right(solved("auto"))


@pytest.mark.parametrize("rank", [None, 4, 64], ids=["exact", "primal", "dual"])
def test_estimators_solve_there(gpu, rank):
    images, y = draw(N, 6, 6, 1), TARGETS[:, 0]
    network = (
        ck.presets.lap_net(2) if rank != 4 else ck.Sequential(ck.Conv(3, 2), ck.ReLU(), ck.Dense())
    )
    options = {"kind": "nngp", "rank": rank, "alpha": 0.1}
    actual, expected = (
        ck.KernelRegressor(network, backend=name, **options).fit(images, y).predict(images[:5] + 1)
        for name in ("cuda", "cpu")
    )
    assert gpu.counts["factorisations"]
    np.testing.assert_allclose(actual, expected, atol=0.02 if rank else 1e-4)


def test_a_dry_run_times_the_card(gpu, monkeypatch):
    monkeypatch.setattr(cost, "_DEVICE_SIDE", 10)
    monkeypatch.setattr(cost, "timed", lambda work: work() is None or 2.0)
    # A product of 2,000 operations, and a copy of 100 entries, take 2 seconds each.
    assert cost.solve_seconds(600, N, Runtime("cuda")) == pytest.approx(1 + 2 * N * N / 100)
    assert gpu.counts["products"] == 3
