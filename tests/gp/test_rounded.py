"""A factor with tiles in 8 bits, against dense float64 algebra."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from convkernels.exact.backends.cpu import eight_bit
from convkernels.gp import Sampling, rounded, solve, solver, triangle

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.skipif(not eight_bit.is_quick(), reason="the 8-bit loops need AVX2"),
]

N, RIDGE = 700, 0.03
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(N + 5, 300)) / np.arange(1, 301) ** 0.7
POINTS[[300, 650]] = POINTS[200]  # copies, in other blocks
FULL = 1 + np.exp(-cdist(POINTS, POINTS, "sqeuclidean") / 15)
MATRIX, CROSS = FULL[:N, :N], FULL[N:, :N]
TARGETS = np.sign(POINTS[:N, :2])


@pytest.fixture(autouse=True)
def _as_if_many(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_IN_DOUBLE", 100)
    monkeypatch.setattr(triangle, "_MEMORY_BLOCK", 128)
    monkeypatch.setattr(rounded, "_BAND", 48)


def rounded_columns(posterior):
    tiles = posterior._factor._tiles
    return {j for (_, j), tile in tiles.items() if isinstance(tile, rounded.Levels)}


@pytest.mark.parametrize(("least", "columns"), [(1, {1, 2, 3, 4}), (0.1, {1, 2, 3, 4}), (0, set())])
def test_it_gives_the_dense_solves_results(least, columns):
    weights = np.where(np.arange(N) % 3, 1.0, least)
    sampling = Sampling(np.arange(N) % 350, weights)
    posterior = solve(MATRIX.astype("f"), TARGETS, RIDGE, sampling, costly=True, threads=2)
    assert rounded_columns(posterior) == columns  # the first column holds too much

    def dense(cross, rows):
        ridged = MATRIX[np.ix_(rows, rows)] + np.diag(RIDGE / weights[rows])
        solved = np.linalg.solve(ridged, cross[:, rows].T).T
        return solved @ TARGETS[rows], 2 - np.sum(solved * cross[:, rows], axis=1), ridged

    means, variances, ridged = dense(CROSS, present := np.flatnonzero(weights))
    posterior = pickle.loads(pickle.dumps(posterior))
    assert_allclose(CROSS @ posterior.weights, means, atol=0.03)
    assert_allclose(posterior.variance(CROSS, np.full(5, 2)), posterior.scale * variances, 0.01)
    assert posterior.log_determinant == pytest.approx(np.linalg.slogdet(ridged)[1], abs=0.2)
    for row in (200, 201, 698):
        left_out = dense(MATRIX[[row]], present[present % 350 != row % 350])[0]
        assert_allclose(posterior.leave_one_out([row]), left_out, atol=0.03)


def test_a_small_ridge_keeps_the_tiles_whole():
    posterior = solve(MATRIX.astype("f"), TARGETS, 3e-4, costly=True)
    assert posterior._factor.dtype == "float32"
    assert rounded_columns(posterior) <= {4}


def test_if_rounding_spoils_the_solve_it_is_done_without(monkeypatch):
    monkeypatch.setattr(eight_bit, "_RUN_NORM", 3)
    monkeypatch.setattr(rounded, "_HARMLESS", np.inf)
    posterior = solve(MATRIX.astype("f"), TARGETS, RIDGE, costly=True)
    assert not rounded_columns(posterior)
    assert posterior.jitter == 0
    assert posterior.residual < 1e-3
