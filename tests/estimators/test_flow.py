import json
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

import convkernels as ck

PEER = json.loads((Path(__file__).parents[1] / "fixtures/peer_flow.json").read_text())
X, Z, Y = (np.array(PEER[name]) for name in "xzy")
NET = ck.Sequential(
    ck.Conv(2, padding="valid", weight_var=2, bias_var=0.1),
    ck.ReLU(),
    ck.GlobalAvgPool(),
    ck.Dense(1, 0),
)


def flow(*arguments):
    return ck.GradientFlow(NET, *arguments, channel_axis=-1)


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("kind", ["ntk", "nngp"])
def test_the_ensemble_matches_neural_tangents(kind, alpha):
    model, (means, covariances) = flow(kind, alpha).fit(X, Y), PEER[f"{kind} {alpha}"]
    mean, covariance = model.predict(Z, [*PEER["t"], np.inf], return_cov=True)
    np.testing.assert_allclose(mean, means, atol=1e-6)
    np.testing.assert_allclose(covariance, covariances, atol=1e-6)
    mean, deviation = model.predict(Z, return_std=True)
    np.testing.assert_allclose(mean, means[-1], atol=1e-6)
    np.testing.assert_allclose(deviation**2, np.diag(covariances[-1]), atol=1e-6)


@settings(max_examples=15)
@given(st.floats(0, 500), st.lists(st.integers(0, 4), min_size=1, max_size=7))
def test_the_ensemble_solves_the_flow_even_with_duplicates(t, rows):
    # All outputs, less the targets, follow one linear equation. Its solution needs no inverse.
    both, n = np.concatenate([X[rows], Z]), len(rows)
    options = {"dtype": "float64", "backend": "reference", "channel_axis": -1}
    ntk, nngp = (ck.kernel(NET, both, kind=kind, **options) for kind in ("ntk", "nngp"))
    ntk[:, n:] = 0
    moved = scipy.linalg.expm(-ntk * t / n)[n:]
    mean, covariance = flow().fit(X[rows], Y[rows, 0]).predict(Z, t, return_cov=True)
    np.testing.assert_allclose(mean, -moved[:, :n] @ Y[rows, 0], atol=1e-4)
    np.testing.assert_allclose(covariance, moved @ nngp @ moved.T, atol=1e-4)


def test_the_end_of_the_last_layers_flow_is_the_plain_posterior():
    plain = {"normalize": False, "standardize": False, "dtype": "float64", "channel_axis": -1}
    regressor = ck.KernelRegressor(NET, alpha=0.05, **plain).fit(X, Y)
    _, covariance = regressor.predict(Z, return_cov=True, amplitude=1)
    np.testing.assert_allclose(covariance, PEER["nngp 0.05"][1][-1], atol=1e-10)
    assert not np.allclose(regressor.predict(Z, return_cov=True, per_output=False)[1], covariance)


@pytest.mark.parametrize("t", [-1, np.nan, "soon", [1, -2]])
def test_a_time_is_a_number_from_0_on(t):
    with pytest.raises(ValueError, match="t must be"):
        flow().fit(X, Y).predict(Z, t)


def test_too_many_images_are_refused_before_any_work(monkeypatch):
    monkeypatch.setattr("convkernels.estimators.flow.available_memory", lambda: 1000)
    with pytest.raises(ValueError, match="use fewer"):
        flow().fit(X, Y)


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_estimator():
    check_estimator(ck.GradientFlow(ck.presets.lap_net(1), alpha=1e-3))
