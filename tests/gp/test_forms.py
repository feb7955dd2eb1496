"""The solves for many points, and points of weight 0, against dense float64 algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import convkernels as ck
from convkernels import data
from convkernels.gp import PLAIN, JitterWarning, Sampling, memory_needed, solve, solver, triangle
from convkernels.gp.linear import Dual, NormalEquations, Primal
from convkernels.gp.nystrom import Nystrom, Projection
from tests.gp.problems import SMALL_BUDGET, Recorded, problem
from tests.samples import X_TEST, Y_TEST

pytestmark = pytest.mark.filterwarnings("error")

N, RIDGE = 150, 0.05
_, FULL, ALL_TARGETS = problem(N + 6)
MATRIX, CROSS, PRIOR, TARGETS = FULL[:N, :N], FULL[N:, :N], FULL[N:, N:], ALL_TARGETS[:N]


def weights_of(matrix, targets):
    return np.linalg.solve(matrix + RIDGE * np.eye(len(matrix)), targets)


def refitted(matrix, row):
    rest = np.arange(N) != row
    return matrix[row, rest] @ weights_of(matrix[np.ix_(rest, rest)], TARGETS[rest])


def primal(rows, alpha=RIDGE, sampling=PLAIN, targets=TARGETS):
    equations = NormalEquations(rows.shape[1], targets.shape[1], rows.dtype.name)
    equations.add(rows.copy(), targets, sampling.noise(len(rows)))
    everyone = np.arange(len(rows))
    return Primal(equations, rows.__getitem__, everyone, targets, alpha, sampling, 10**9, None)


@pytest.fixture
def _as_if_many(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_IN_DOUBLE", 100)
    monkeypatch.setattr(triangle, "_MEMORY_BLOCK", 32)


@pytest.mark.usefixtures("_as_if_many")
@pytest.mark.parametrize("memory", [None, SMALL_BUDGET], ids=["float32", "on disk"])
def test_a_costly_matrix_is_read_about_once(memory):
    matrix = Recorded(MATRIX.astype(np.float32))
    posterior = solve(matrix, TARGETS, RIDGE, memory=memory, costly=True)
    assert posterior._factor.dtype == ("float64" if memory else "float32")
    reads = np.zeros((N, N), int)
    for block in matrix.reads:
        reads[block] += 1
    assert reads[:-64].max() == 1  # the last rows are read again, for the residual
    assert posterior.residual < 1e-4
    assert_allclose(CROSS @ posterior.weights, CROSS @ weights_of(MATRIX, TARGETS), atol=1e-4)
    assert_allclose(posterior.leave_one_out([7])[0], refitted(MATRIX, 7), atol=1e-4)
    variance = np.diag(PRIOR - CROSS @ weights_of(MATRIX, CROSS.T))
    assert_allclose(posterior.variance(CROSS, np.diag(PRIOR)), posterior.scale * variance, 1e-3)
    covariance = posterior.covariance(CROSS, PRIOR)
    assert_allclose(np.diag(covariance), posterior.scale * variance, 1e-3)


@pytest.mark.usefixtures("_as_if_many")
def test_a_ridge_near_the_rounding_keeps_the_factor_in_float64():
    heavy = Sampling(weights=np.r_[1e4, np.ones(N - 1)])  # its own ridge is 1e4 times smaller
    for alpha, sampling in ((1e-6, PLAIN), ("auto", PLAIN), (RIDGE, heavy)):
        assert solve(MATRIX, TARGETS, alpha, sampling, costly=True)._factor.dtype == "float64"
    assert memory_needed(50_000, "float32") < 0.55 * memory_needed(50_000)


@pytest.mark.usefixtures("_as_if_many")
def test_a_costly_matrix_that_is_indefinite_gets_jitter():
    with pytest.warns(JitterWarning):
        posterior = solve(MATRIX - 0.1 * np.eye(N), TARGETS, RIDGE, costly=True)
    matrix = MATRIX + (posterior.jitter - 0.1) * np.eye(N)
    assert_allclose(posterior.weights, weights_of(matrix, TARGETS), atol=1e-3)


def test_landmarks_give_the_projected_process():
    """Rasmussen and Williams, (8.26) and (8.27)."""
    m = 30
    projection = Projection(MATRIX[:m, :m].astype(np.float32))
    ours = Nystrom(primal(projection(MATRIX[:, :m])), projection, 1.0)
    own = MATRIX[:m, :m] + 1e-5 * m**0.5 * np.eye(m)
    projected = FULL[:, :m] @ np.linalg.solve(own, FULL[:m])
    train, cross = projected[:N, :N], projected[N:, :N]

    assert_allclose(CROSS[:, :m] @ ours.weights, cross @ weights_of(train, TARGETS), atol=1e-3)
    assert_allclose(ours.influence(CROSS[:, :m]), weights_of(train, cross.T).T, atol=1e-3)
    covariance = ours.scale * (PRIOR - cross @ weights_of(train, cross.T))
    assert_allclose(ours.covariance(CROSS[:, :m], PRIOR), covariance, atol=1e-3)
    assert_allclose(ours.variance(CROSS[:, :m], np.diag(PRIOR)), np.diag(covariance), atol=1e-3)
    rows, noisy = np.array([3, 90]), train + RIDGE * np.eye(N)
    assert_allclose(ours.leave_one_out(rows), [refitted(train, k) for k in rows], atol=1e-3)
    variances = 1 / np.diag(np.linalg.inv(noisy)) + 1 - np.diag(train)
    # Point 3 is a landmark, and counts as missed by as much as the other point is.
    variances[3] += train[3, 3] - train[90, 90]
    assert_allclose(ours.left_out_variances(rows), variances[rows], atol=1e-3)
    likelihood = multivariate_normal(cov=noisy).logpdf(TARGETS.T).sum()
    assert ours.log_marginal_likelihood() == pytest.approx(likelihood, abs=0.05)


FEATURES = np.linalg.cholesky(FULL + 1e-6 * np.eye(N + 6))[:N, :25]
FORMS = {
    "matrix": lambda rows, y, *rest: solve(rows @ rows.T, y, *rest),
    "dual": lambda rows, y, *rest: Dual(rows, y, *rest, 10**9, None),
    "primal": lambda rows, y, *rest: primal(rows, *rest, y),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_point_of_weight_0_has_no_say_but_is_predicted(form):
    present = np.arange(N) % 4 > 0
    targets = np.where(present[:, None], TARGETS, 100.0)
    ours = FORMS[form](FEATURES, targets, RIDGE, Sampling(weights=1.0 * present))
    kernel, y = FEATURES[present] @ FEATURES[present].T, TARGETS[present]
    weights = weights_of(kernel, y)
    on_features = FEATURES.T @ ours.weights if form == "matrix" else ours.weights
    assert_allclose(on_features, FEATURES[present].T @ weights, atol=1e-8)
    assert_allclose(ours.leave_one_out()[~present], FEATURES[~present] @ on_features, atol=1e-8)
    assert_allclose(ours.scales, np.mean(y * weights, axis=0))
    likelihood = multivariate_normal(cov=kernel + RIDGE * np.eye(len(y))).logpdf(y.T).sum()
    assert ours.log_marginal_likelihood() == pytest.approx(likelihood)


@pytest.mark.parametrize("form", FORMS)
def test_a_point_of_weight_0_has_no_say_in_the_ridge(form):
    present = np.arange(N) % 4 > 0
    targets = np.where(present[:, None], TARGETS, 100.0)
    rows = FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)
    ours = FORMS[form](rows, targets, "auto", Sampling(weights=1.0 * present))
    without = FORMS[form](rows[present], TARGETS[present], "auto", PLAIN)
    assert ours.alpha == pytest.approx(without.alpha)


def test_error_bars_on_landmarks_stay_near_the_errors_with_a_tiny_ridge():
    options = {"effort": "low", "symmetry": "none", "alpha": 1e-5, "memory": 400_000}
    train = data.sample().train[:400]
    model = ck.KernelRegressor(**options).fit(data.resize(train.images, 10), train.labels)
    mean, std = model.predict(X_TEST, return_std=True)
    assert len(model.dual_coef_) < 100
    assert 0.5 < std.mean() / np.std(mean - Y_TEST) < 2
