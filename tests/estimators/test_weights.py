"""Weights, and scikit-learn's ways of passing them and the estimators around."""

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convkernels as ck
from tests.learning.pictures import NET, QUICK, blobs, measured, stripes

X, Y = stripes(30)
NEW, NEW_Y = stripes(20, seed=1)
ROWS, NEW_ROWS = X.reshape(30, -1), NEW.reshape(20, -1)
WEIGHTS, GROUPS = 1 + np.arange(30) % 3, np.arange(30) // 5
KINDS = {"exact": {"network": NET}, "rank": {"network": NET, "rank": 8}, "auto": QUICK}

every_kernel = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)


@every_kernel
def test_a_weight_of_zero_is_absence(options):
    (images, y), kept = measured(50), np.arange(50) % 5 > 2
    masked = ck.KernelRegressor(**options).fit(images, np.where(kept, y, -9999), kept)
    alone = ck.KernelRegressor(**options).fit(images[kept], y[kept])
    np.testing.assert_allclose(masked.predict(NEW, True), alone.predict(NEW, True), rtol=2e-3)
    assert masked.log_marginal_likelihood() == pytest.approx(alone.log_marginal_likelihood(), 0.01)
    assert masked.suspects().tolist() == np.flatnonzero(kept)[alone.suspects()].tolist()


@every_kernel
def test_a_class_without_weight_is_no_class(options):
    images, labels = stripes(30, 3)
    masked = ck.KernelClassifier(**options).fit(images, labels, labels > 0)
    alone = ck.KernelClassifier(**options).fit(images[labels > 0], labels[labels > 0])
    assert masked.classes_.tolist() == [1, 2]
    np.testing.assert_allclose(masked.predict_proba(NEW), alone.predict_proba(NEW), atol=2e-3)


def test_a_whole_weight_is_so_many_copies():
    labels, model = np.arange(30) // 15, ck.KernelClassifier(NET, alpha=0.1, dtype="float64")
    copied = clone(model).fit(X.repeat(WEIGHTS, 0), labels.repeat(WEIGHTS))
    weighed = model.fit(X, labels, WEIGHTS)
    np.testing.assert_allclose(weighed.predict_proba(NEW), copied.predict_proba(NEW))


def test_a_balanced_model_stays_balanced_through_a_file_and_an_add(tmp_path):
    labels = np.arange(30) < 5
    options = {"class_weight": "balanced", "alpha": 1, "standardize": False}
    ck.KernelClassifier(NET, **options).fit(X[:10], labels[:10]).save(tmp_path / "a.model")
    grown = ck.KernelClassifier.load(tmp_path / "a.model").add(X[10:], labels[10:])
    weighed = ck.KernelClassifier(NET, alpha=1, standardize=False)
    weighed.fit(X, labels, np.where(labels, 3, 0.6))
    np.testing.assert_allclose(grown.predict_proba(NEW), weighed.predict_proba(NEW), atol=1e-4)


def test_routed_groups_and_weights_reach_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        model = ck.KernelClassifier(NET, alpha=1).set_score_request(sample_weight=True)
        model.set_fit_request(groups=True, sample_weight=True)
        given = {"groups": GROUPS, "sample_weight": WEIGHTS}
        search = GridSearchCV(model, {"alpha": [1]}, cv=GroupKFold(2)).fit(X, Y, **given)
        found = cross_validate(
            make_pipeline(model), X, Y, cv=GroupKFold(2), params=given, return_estimator=True
        )
    direct = ck.KernelClassifier(NET, alpha=1).fit(X, Y, **given)
    np.testing.assert_allclose(
        search.best_estimator_.leave_one_out(True), direct.leave_one_out(True)
    )
    rows = next(GroupKFold(2).split(X, Y, GROUPS))[0]
    direct.fit(X[rows], Y[rows], WEIGHTS[rows], groups=GROUPS[rows])
    np.testing.assert_allclose(
        found["estimator"][0][0].leave_one_out(True), direct.leave_one_out(True)
    )


def test_a_clone_keeps_its_output_and_shares_its_client():
    client = object()
    features = ck.KernelFeatures(NET, 4, image_shape=(8, 8)).set_output(transform="pandas")
    table = make_pipeline(clone(features), StandardScaler()).fit(ROWS)[0].transform(NEW_ROWS)
    assert table.columns.tolist() == [f"kernelfeatures{k}" for k in range(16)]
    assert clone(ck.KernelClassifier(client=client)).client is client


@pytest.mark.parametrize("options", [{"network": NET}, QUICK], ids=["exact", "auto"])
@pytest.mark.parametrize(
    "wrapped",
    [
        lambda model: BaggingClassifier(model, 3, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=2, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
    ids=["bagging", "boosting", "calibration"],
)
def test_meta_estimators_learn_plain_stripes(wrapped, options):
    model = wrapped(ck.KernelClassifier(image_shape=(8, 8), **options))
    assert model.fit(ROWS, Y, sample_weight=WEIGHTS).score(NEW_ROWS, NEW_Y) >= 0.95


@every_kernel
def test_a_model_works_from_a_read_only_memory_map(options, tmp_path):
    joblib.dump(model := ck.KernelRegressor(**options).fit(X, Y, WEIGHTS > 1), tmp_path / "m")
    mapped = joblib.load(tmp_path / "m", mmap_mode="r")
    for call in (
        lambda m: m.leave_one_out(),
        lambda m: m.suspects(),
        lambda m: m.predict(NEW, return_std=True),
        lambda m: m.predict(NEW, return_cov=True)[1],
        lambda m: m.unfamiliar(NEW),
        lambda m: m.add(blobs(3, seed=2), [0, 1, 2]).predict(NEW),
    ):
        np.testing.assert_allclose(call(mapped), call(model), atol=1e-5)


@pytest.mark.parametrize(
    "given",
    [
        QUICK | {"alpha": 5e-5, "class_weight": {0: 2.0, 1: 1}, "size": (6, 7), "seed": 3},
        {"effort": "low", "flip": True, "normalize": False, "memory": 10**9, "n_jobs": 1},
        {"network": NET, "rank": [8], "class_weight": "balanced", "dtype": np.float64},
        {"kind": "ntk", "symmetry": "turns", "whitening": ck.LocalZCA(3), "channel_axis": -1},
    ],
)
def test_a_loaded_model_has_the_parameters_that_it_was_given(given, tmp_path):
    ck.KernelClassifier(**given).fit(X, Y).save(tmp_path / "a.model")
    expected = ck.KernelClassifier(**given).get_params(deep=False)
    expected["dtype"] = np.dtype(expected["dtype"])
    assert ck.KernelClassifier.load(tmp_path / "a.model").get_params(deep=False) == expected
