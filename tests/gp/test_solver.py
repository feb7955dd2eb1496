import errno
import io
import shutil
import tempfile
import tracemalloc
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from convkernels.gp import JitterWarning, disk_needed, memory_needed, ridge, solve
from tests.gp.problems import SMALL_BUDGET, Recorded, problem

pytestmark = pytest.mark.filterwarnings("error")


def dense_solution(matrix, targets, alpha):
    return scipy.linalg.solve(matrix + alpha * np.eye(len(matrix)), targets)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("n", "memory"),
    [(1, None), (2, None), (1031, None), (35, SMALL_BUDGET), (101, SMALL_BUDGET), (3, 100)],
)
def test_matches_scipy(n, memory, outputs, dtype):
    _, matrix, targets = problem(n, outputs)
    matrix = matrix.astype(dtype)
    posterior = solve(matrix, targets, 0.01, memory=memory)
    assert_allclose(posterior.weights, dense_solution(matrix, targets, 0.01), atol=1e-8)
    assert (posterior.alpha, posterior.jitter) == (0.01, 0)
    assert posterior.residual < 1e-10


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("memory", [None, SMALL_BUDGET])
def test_inputs_are_left_unchanged(order, memory):
    _, matrix, targets = problem(40)
    given_matrix, given_targets = matrix.copy(order), targets.copy(order)
    solve(given_matrix, given_targets, "auto", memory=memory).leave_one_out()
    assert_array_equal(given_matrix, matrix)
    assert_array_equal(given_targets, targets)


def test_only_small_blocks_of_the_lower_triangle_matter():
    _, matrix, targets = problem(101)
    lower = Recorded(np.tril(matrix))
    posterior = solve(lower, targets, "auto", memory=SMALL_BUDGET)
    assert all(cols.stop <= rows.stop <= rows.start + 17 for rows, cols in lower.reads)
    assert posterior.alpha == solve(matrix, targets, "auto", memory=SMALL_BUDGET).alpha
    assert_allclose(posterior.weights, dense_solution(matrix, targets, posterior.alpha), atol=1e-6)


@pytest.mark.parametrize(("memory", "alpha"), [(1_000_000, "auto"), (memory_needed(1201), 0.1)])
def test_memory_budget_is_held(memory, alpha):
    _, matrix, targets = problem(1201, outputs=1)
    cross, store = matrix[:200], Recorded(matrix)
    store.reads = SimpleNamespace(append=lambda index: None)
    tracemalloc.start()
    try:
        posterior = solve(store, targets, alpha, memory=memory)
        posterior.leave_one_out(slice(-600, None))
        posterior.variance(cross, np.ones(200))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert memory / 2 < peak <= memory


def test_a_large_problem_needs_little_more_than_its_triangle():
    assert 14.4e9 < memory_needed(60_000) < 15.6e9
    assert 14.4e9 < disk_needed(60_000) < 15.6e9


def test_scratch_file_goes_away(tmp_path, monkeypatch):
    opened, real = [], tempfile.TemporaryFile

    def recording(**options):
        assert options["dir"] == tmp_path
        opened.append(real(**options))
        return opened[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", recording)
    posterior = solve(*problem(101)[1:], 0.1, memory=SMALL_BUDGET, scratch=tmp_path)
    assert 4 * 101**2 < opened[0].seek(0, 2) <= disk_needed(101)
    del posterior
    assert opened[0].closed
    assert not list(tmp_path.iterdir())


def test_too_little_disk_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    matrix = Recorded(np.eye(101))
    with pytest.raises(OSError, match="Only 1 kB free: the solver needs 48 kB"):
        solve(matrix, np.ones((101, 1)), 0.1, memory=SMALL_BUDGET, scratch=tmp_path)
    assert not matrix.reads


def test_disk_filling_up_midway(tmp_path, monkeypatch):
    class Filling(io.FileIO):
        def write(self, data):
            if self.tell() >= 10_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:1000])  # a nearly full disk takes part of a write

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Filling(tmp_path / "file", "w+"))
    with pytest.raises(OSError, match=r"No space left.*another scratch folder") as caught:
        solve(*problem(101)[1:], 0.1, memory=SMALL_BUDGET)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("memory", [None, SMALL_BUDGET])
@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e16])
def test_duplicates_with_different_targets_get_their_mean(unit, memory):
    _, matrix, targets = problem(30)
    index = np.r_[:30, 4]
    matrix, targets = unit * matrix[np.ix_(index, index)], targets[index]
    targets[30] += 1
    with pytest.warns(JitterWarning, match="jitter of .* was added"):
        posterior = solve(matrix, targets, 0, memory=memory)
    assert 0 < posterior.jitter < 2e-9 * unit
    assert posterior.residual <= 1e-6
    targets[[4, 30]] = targets[4] + 0.5
    assert_allclose(matrix @ posterior.weights, targets, atol=1e-4)


def test_jitter_is_the_least_power_of_ten_that_works():
    matrix = np.array([[1, 1.0003], [1.0003, 1]])  # an eigenvalue of −0.0003
    with pytest.warns(JitterWarning, match="1e-3 of the mean diagonal"):
        assert solve(matrix, [[1.0], [0.0]], 0).jitter == pytest.approx(1e-3)


def test_low_rank_matrix_rounded_to_float32():
    features = np.random.default_rng(0).standard_normal((200, 5))
    matrix, targets = (features @ features.T).astype(np.float32), features[:, :2]
    with pytest.warns(JitterWarning):
        posterior = solve(matrix, targets, 0)
    assert posterior.jitter < 1e-4
    assert_allclose(matrix @ posterior.weights, targets, atol=1e-4)


def test_a_factorisation_with_a_poor_residual_is_a_failure():
    matrix = scipy.linalg.hilbert(11)
    scipy.linalg.cholesky(matrix)  # raises nothing
    targets = (-1.0) ** np.arange(11)[:, None]
    with pytest.warns(JitterWarning):
        posterior = solve(matrix, targets, 0)
    rest = targets - matrix @ posterior.weights - posterior.jitter * posterior.weights
    assert np.linalg.norm(rest) < 1e-5


def test_zeros():
    with pytest.warns(JitterWarning):
        posterior = solve(np.zeros((3, 3)), np.ones((3, 1)), 0)
    assert_allclose(posterior.leave_one_out(), 0, atol=1e-12)
    assert solve(np.zeros((3, 3)), np.ones((3, 1)), "auto").jitter == 0

    posterior = solve(np.eye(3), np.zeros((3, 1)), 0)
    assert posterior.residual == 0
    assert np.isfinite(posterior.log_marginal_likelihood(posterior.scale))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("alpha", [0.1, "auto"])
def test_entry_that_is_not_finite_is_located(value, alpha):
    _, matrix, targets = problem(60)
    matrix[41, 20] = value
    with pytest.raises(ValueError, match=f"{value} at row 41, column 20"):
        solve(matrix, targets, alpha, memory=SMALL_BUDGET)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"matrix": np.ones((2, 3))}, ValueError, "must be square"),
        ({"matrix": np.ones((0, 0))}, ValueError, "not empty"),
        ({"matrix": np.array([[1.0, 9], [9, 1]])}, ValueError, "not a kernel matrix"),
        ({"targets": np.ones(2)}, ValueError, r"shape \(2, outputs\)"),
        ({"targets": [[1], [np.nan]]}, ValueError, "NaN"),
        ({"alpha": -1}, ValueError, "at least 0"),
        ({"alpha": "best"}, ValueError, "'auto'"),
        ({"alpha": None}, TypeError, "must be a number"),
        ({"memory": 16}, ValueError, "at least 64 bytes"),
        ({"memory": 64, "scratch": Path("no-such-folder")}, FileNotFoundError, "no-such-folder"),
    ],
)
def test_mistakes(changes, error, message):
    with pytest.raises(error, match=message):
        solve(**{"matrix": np.eye(2), "targets": np.ones((2, 1)), "alpha": 0.1} | changes)


def held_out_error(matrix, targets, alpha):
    return np.mean((solve(matrix, targets, alpha).leave_one_out() - targets) ** 2)


@pytest.mark.parametrize("noise", [0.03, 1.0])
def test_auto_alpha_has_the_least_error_on_the_grid(noise):
    _, matrix, targets = problem(80, noise=noise)
    best = min(ridge.GRID, key=lambda alpha: held_out_error(matrix, targets, alpha))
    assert solve(matrix, targets, "auto").alpha == pytest.approx(best)
    assert solve(1e16 * matrix, targets, "auto").alpha == pytest.approx(1e16 * best)


def test_auto_alpha_from_a_sample_is_nearly_as_good(monkeypatch):
    _, matrix, targets = problem(500, noise=0.3)
    best = held_out_error(matrix, targets, solve(matrix, targets, "auto").alpha)
    monkeypatch.setattr(ridge, "SAMPLE", 150)
    assert held_out_error(matrix, targets, solve(matrix, targets, "auto").alpha) < 1.03 * best


@settings(max_examples=60)
@given(
    n=st.integers(1, 40),
    rank=st.integers(0, 50),
    power=st.integers(-16, 16),
    dtype=st.sampled_from([np.float32, np.float64]),
    alpha=st.sampled_from([0, 1e-3, "auto"]),
    memory=st.none() | st.integers(2000, 30_000),
)
def test_any_gram_matrix_is_solved(n, rank, power, dtype, alpha, memory):
    rng = np.random.default_rng([n, rank])
    features, targets = rng.standard_normal((n, rank)), rng.standard_normal((n, 2))
    matrix = (10.0**power * features @ features.T).astype(dtype)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        posterior = solve(matrix, targets, alpha, memory=memory)
    assert [w.category for w in caught] == [JitterWarning] * (posterior.jitter > 0)
    fitted = matrix @ posterior.weights + (posterior.alpha + posterior.jitter) * posterior.weights
    assert np.linalg.norm(fitted - targets) < 1e-5 * np.linalg.norm(targets)
    assert np.isfinite(posterior.leave_one_out()).all()
    assert (posterior.variance(matrix, matrix.diagonal()) >= 0).all()
