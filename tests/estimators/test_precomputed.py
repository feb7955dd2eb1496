import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import convkernels as ck
from tests.samples import X_TEST, X, Y

RNG = np.random.default_rng(0)
POINTS, NEW, TARGETS = RNG.normal(size=(30, 3)), RNG.normal(size=(4, 3)), RNG.normal(size=30)
KERNEL = RBF(2.0)


@pytest.mark.parametrize("targets", [TARGETS, 0 * TARGETS])
def test_a_matrix_gives_scikit_learns_gaussian_process(targets):
    peer = GaussianProcessRegressor(KERNEL, alpha=0.1, optimizer=None).fit(POINTS, targets)
    model = ck.KernelRegressor("precomputed", alpha=0.1).fit(KERNEL(POINTS), targets)
    cross, prior = KERNEL(NEW, POINTS), KERNEL(NEW)
    mean, covariance = peer.predict(NEW, return_cov=True)
    np.testing.assert_allclose(model.predict(cross), mean)
    ours = model.predict(cross, return_cov=True, prior=prior, amplitude=1)
    np.testing.assert_allclose(ours[1], covariance)
    for each in (prior, prior.diagonal()):
        _, deviation = model.predict(cross, return_std=True, prior=each, amplitude=9)
        np.testing.assert_allclose(deviation, 3 * np.sqrt(covariance.diagonal()))
    assert model.log_marginal_likelihood() == pytest.approx(peer.log_marginal_likelihood())


def test_cross_validation_cuts_the_matrix_both_ways():
    model = ck.KernelRegressor("precomputed", alpha=0.1)
    refitted = cross_val_predict(model, KERNEL(POINTS), TARGETS, cv=LeaveOneOut())
    np.testing.assert_allclose(model.fit(KERNEL(POINTS), TARGETS).leave_one_out(), refitted)


def test_a_networks_own_matrix_gives_the_networks_classifier():
    net, groups = ck.presets.lap_net(2), np.arange(90) // 3
    direct = ck.KernelClassifier(net, standardize=False, alpha="auto").fit(X, Y, groups=groups)
    train, cross = (ck.kernel(net, *each, normalize=True) for each in ([X], [X_TEST, X]))
    model = ck.KernelClassifier("precomputed", alpha="auto").fit(train, Y, groups=groups)
    assert model.network_ == "precomputed"
    np.testing.assert_allclose(model.predict_proba(cross), direct.predict_proba(X_TEST), atol=1e-3)
    deviation = model.predict_std(cross, prior=np.ones(70))
    np.testing.assert_allclose(deviation, direct.predict_std(X_TEST), rtol=1e-3)
    np.testing.assert_array_equal(model.suspects()[:5], direct.suspects()[:5])


def test_mistakes_are_named(tmp_path):
    matrix, model = KERNEL(POINTS), ck.KernelRegressor("precomputed", alpha=0.1)
    fitted = ck.KernelRegressor("precomputed", alpha=0.1).fit(matrix, TARGETS)
    of_images = ck.KernelRegressor().fit(X[:5], Y[:5])
    for message, call in {
        "must be square": lambda: model.fit(matrix[:, :9], TARGETS),
        "not symmetric": lambda: model.fit(matrix[::-1], TARGETS),
        "NaN": lambda: model.fit(matrix * np.nan, TARGETS),
        "30 features": lambda: fitted.predict(matrix[:, :9]),
        "needs prior=": lambda: fitted.predict(matrix, return_std=True),
        r"shape \(30, 30\)$": lambda: fitted.predict(matrix, return_cov=True, prior=np.ones(30)),
        "for a precomputed": lambda: of_images.predict(X[:1], return_std=True, prior=[1]),
        "use pickle": lambda: fitted.save(tmp_path / "a.model"),
        "cannot take more": lambda: fitted.add(matrix, TARGETS),
        "cannot find unfamiliar": lambda: fitted.unfamiliar(matrix),
        "cannot look for copies": lambda: fitted.near_copies(matrix),
        "flip does not": lambda: ck.KernelRegressor("precomputed", flip=True).fit(matrix, TARGETS),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
