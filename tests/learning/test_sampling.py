"""Groups and weights on every form of the solve, against refitting and scikit-learn."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.gp import Sampling
from convkernels.gp.spectrum import Spectrum, left_out_residuals
from tests.samples import X_TEST, X, Y

NET = ck.Sequential(ck.Conv(3), ck.Exponential(2), ck.GaussianPool(5), ck.Dense())
OPTIONS = {"standardize": False, "dtype": "float64", "alpha": 1e-2}
RNG = np.random.default_rng(0)
GROUPS, WEIGHTS, TARGETS = RNG.integers(30, size=90), RNG.uniform(0.2, 5, 90), np.sin(Y)

every_form = pytest.mark.parametrize("rank", [None, 10, 64], ids=["exact", "primal", "dual"])


def rows_of(rank):
    """Features of the training and the test images, whose products are the model's kernel."""
    if rank is not None:
        features = ck.KernelFeatures(NET, rank, normalize=True, dtype="float64").fit(X)
        return features.transform(X), features.transform(X_TEST)
    kernel = ck.kernel(NET, np.r_[X, X_TEST], normalize=True, dtype="float64")
    return np.split(np.linalg.cholesky(kernel), [90])


def refitted(kernel, alpha=1e-2):
    result = np.empty(90)
    for group in np.unique(GROUPS):
        rest = group != GROUPS
        matrix = kernel[rest][:, rest] + np.diag(alpha / WEIGHTS[rest])
        result[~rest] = kernel[~rest][:, rest] @ np.linalg.solve(matrix, TARGETS[rest])
    return result


@every_form
def test_a_weight_divides_the_ridge_and_a_group_is_left_out_whole(rank):
    rows, test_rows = rows_of(rank)
    model = ck.KernelRegressor(NET, rank=rank, **OPTIONS)
    model.fit(X, TARGETS, groups=[f"patient {g}" for g in GROUPS], sample_weight=WEIGHTS)
    peer = GaussianProcessRegressor(DotProduct(0, "fixed"), alpha=1e-2 / WEIGHTS).fit(rows, TARGETS)
    mean, std = peer.predict(test_rows, return_std=True)
    expected = mean, np.sqrt(std**2 + (rank is not None) * 1e-2 / np.quantile(WEIGHTS, 0.8))
    np.testing.assert_allclose(model.predict(X_TEST, True, amplitude=1), expected, atol=1e-7)
    assert model.log_marginal_likelihood() == pytest.approx(peer.log_marginal_likelihood())
    np.testing.assert_allclose(model.leave_one_out(), refitted(rows @ rows.T), atol=1e-7)
    influence = model._model.solution(Runtime()).left_out_influence(np.r_[40, 3])
    np.testing.assert_allclose(influence @ TARGETS, model.leave_one_out()[[40, 3]], atol=1e-7)


def test_the_dense_forms_are_refitting_too():
    rows, sampling, targets = rows_of(64)[0], Sampling(GROUPS, WEIGHTS), TARGETS[:, None]
    expected = targets - refitted(rows @ rows.T)[:, None]
    np.testing.assert_allclose(Spectrum(rows @ rows.T, targets, sampling).residuals(1e-2), expected)
    np.testing.assert_allclose(left_out_residuals(rows @ rows.T, targets, 1e-2, sampling), expected)


@every_form
def test_copies_do_not_mislead_the_choice_of_ridge(rank):
    images, noise = np.r_[X[:40], X[:40]], np.tile(np.random.default_rng(1).normal(size=40), 2)
    assert ck.KernelRegressor(NET, rank=rank, alpha="auto").fit(images, noise).alpha_ > 0.1


def test_a_saved_model_keeps_its_groups_and_weights_but_no_names(tmp_path):
    model = ck.KernelRegressor(NET, **OPTIONS).fit(X, TARGETS, WEIGHTS, groups=GROUPS)
    model.save(tmp_path / "a.model")
    loaded = ck.KernelRegressor.load(tmp_path / "a.model")
    np.testing.assert_allclose(loaded.leave_one_out(), model.leave_one_out())
    assert not np.isin(np.load(tmp_path / "a.model")["named"], GROUPS).any()


def test_balancing_is_weighing_each_class_by_its_rarity():
    rare = Y == 0
    weights = np.where(rare, 45 / rare.sum(), 45 / (~rare).sum())
    options = {"alpha": 1, "standardize": False}
    balanced = ck.KernelClassifier(NET, class_weight="balanced", **options).fit(X, rare)
    weighed = ck.KernelClassifier(NET, **options).fit(X, rare, sample_weight=weights)
    np.testing.assert_allclose(balanced.predict_proba(X_TEST), weighed.predict_proba(X_TEST))
    plain = ck.KernelClassifier(NET, **options).fit(X, rare)
    assert balanced.predict(X_TEST).sum() > plain.predict(X_TEST).sum()


def test_outputs_of_different_scales_get_their_own_error_bars():
    model = ck.KernelRegressor(NET, **OPTIONS)
    alone = model.fit(X, TARGETS).predict(X_TEST, return_std=True)[1]
    assert model.fit(X, np.c_[TARGETS, -TARGETS]).predict(X_TEST, True)[1] == pytest.approx(alone)
    with pytest.warns(UserWarning, match="differ in scale"):
        both = model.fit(X, np.c_[1000 * TARGETS, TARGETS]).predict(X_TEST, return_std=True)[1]
    np.testing.assert_allclose(both, np.c_[1000 * alone, alone])
    covariance = model.predict(X_TEST, return_cov=True, per_output=True)[1]
    np.testing.assert_allclose(np.einsum("iik->ik", covariance), both**2, rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": [1] * 90}, "one group"),
        ({"groups": [1, 2]}, "each of the 90"),
        ({"groups": [np.nan] + [1] * 89}, "each of the 90"),
        ({"sample_weight": -WEIGHTS}, "negative"),
        ({"sample_weight": 0 * WEIGHTS}, "zero"),
        ({"weight": WEIGHTS}, "unexpected"),
    ],
)
def test_mistakes_name_their_cause(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ck.KernelClassifier(NET).fit(X, Y, **given)
