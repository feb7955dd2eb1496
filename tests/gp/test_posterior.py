import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.gaussian_process import GaussianProcessRegressor

from convkernels.gp import solve, triangle
from tests.gp.problems import KERNEL, SMALL_BUDGET, problem

pytestmark = pytest.mark.filterwarnings("error")

ALPHA = 0.02
POINTS, MATRIX, TARGETS = problem(67)
QUERIES, PRIOR, _ = problem(23, seed=1)
CROSS = KERNEL(QUERIES, POINTS)


@pytest.fixture(params=[None, SMALL_BUDGET], ids=["memory", "disk"])
def posterior(request):
    return solve(MATRIX, TARGETS, ALPHA, memory=request.param)


def peer(scale=1.0):
    model = GaussianProcessRegressor(scale * KERNEL, alpha=scale * ALPHA, optimizer=None)
    return model.fit(POINTS, TARGETS)


def test_predictions_match_scikit_learn(posterior):
    model = peer(posterior.scale)
    mean, std = model.predict(QUERIES, return_std=True)
    _, covariance = model.predict(QUERIES, return_cov=True)
    assert_allclose(CROSS @ posterior.weights, mean, atol=1e-10)
    assert_allclose(posterior.variance(CROSS, PRIOR.diagonal()), std[:, 0] ** 2, atol=1e-12)
    assert_allclose(posterior.covariance(CROSS, PRIOR), covariance[..., 0], atol=1e-12)


@pytest.mark.parametrize("scale", [1.0, 0.3])
def test_marginal_likelihood_matches_scikit_learn(posterior, scale):
    expected = peer(scale).log_marginal_likelihood()
    assert posterior.log_marginal_likelihood(scale) == pytest.approx(expected, rel=1e-10)


def test_scale_maximises_the_marginal_likelihood(posterior):
    best = minimize_scalar(lambda s: -peer(s).log_marginal_likelihood(), bounds=(0.01, 10))
    assert posterior.scale == pytest.approx(best.x, rel=1e-3)


def test_leave_one_out_matches_refitting(posterior):
    expected = np.empty_like(TARGETS)
    for i in range(67):
        rest = np.arange(67) != i
        system = MATRIX[np.ix_(rest, rest)] + ALPHA * np.eye(66)
        expected[i] = MATRIX[i, rest] @ np.linalg.solve(system, TARGETS[rest])
    for rows in (slice(-5, None), [40, 3, -1, 40], np.arange(30, 50), range(9), slice(0), []):
        assert_allclose(posterior.leave_one_out(rows), expected[rows], atol=1e-10)
    assert_allclose(posterior.leave_one_out(), expected, atol=1e-10)


def test_last_rows_read_only_the_corner_and_only_once(monkeypatch):
    posterior = solve(MATRIX, TARGETS, ALPHA, memory=SMALL_BUDGET)
    reads, real = [], triangle.DiskTriangle.__getitem__
    monkeypatch.setattr(
        triangle.DiskTriangle, "__getitem__", lambda self, at: reads.append(at) or real(self, at)
    )
    posterior.leave_one_out(slice(-20, None))
    assert set(reads) == {(2, 2), (3, 2), (3, 3)}
    reads.clear()
    posterior.leave_one_out(slice(-10, None))
    assert not reads


def test_uncertainty_is_never_negative():
    # At the training points the true variance is zero, so rounding is all that is left.
    posterior, rounded = solve(MATRIX, TARGETS, 0), MATRIX.astype(np.float32)
    variance = posterior.variance(rounded, rounded.diagonal())
    assert variance.min() == 0
    assert variance.max() < 1e-6 * posterior.scale
    covariance = posterior.covariance(rounded, rounded)
    assert_array_equal(covariance, covariance.T)
    assert covariance.diagonal().min() >= 0
    assert np.linalg.eigvalsh(covariance)[0] > -1e-12 * covariance.max()
    assert covariance.max() < 1e-6 * posterior.scale


def test_no_queries(posterior):
    assert posterior.variance(CROSS[:0], np.ones(0)).shape == (0,)
    assert posterior.covariance(CROSS[:0], PRIOR[:0, :0]).shape == (0, 0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_copies(posterior, clone):
    twin = clone(posterior)
    assert_array_equal(twin.leave_one_out(), posterior.leave_one_out())
    assert_array_equal(twin.covariance(CROSS, PRIOR), posterior.covariance(CROSS, PRIOR))


def test_factor_larger_than_memory_is_not_pickled(monkeypatch):
    monkeypatch.setattr(triangle, "available_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="cannot pickle"):
        pickle.dumps(solve(MATRIX, TARGETS, ALPHA, memory=SMALL_BUDGET))


def test_mistakes(posterior):
    with pytest.raises(ValueError, match="cross must have shape"):
        posterior.variance(CROSS.T, PRIOR.diagonal())
    with pytest.raises(ValueError, match="prior contains NaN"):
        posterior.covariance(CROSS, PRIOR * np.nan)
    with pytest.raises(ValueError, match="scale must be positive"):
        posterior.log_marginal_likelihood(0)
