"""The kernel on a network's explicit features, against dense float64 algebra on the same rows."""

import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.features import stream
from convkernels.features.maps import FeatureMap, NetworkFeatures
from convkernels.gp import products
from convkernels.learning.fitting import Job, Request
from convkernels.learning.review import figures, testing
from convkernels.learning.solvers import linear as linear_cost
from convkernels.learning.tasks import Classes
from tests.samples import X_TEST, Y_TEST, X, Y

NET = ck.Sequential(ck.Conv(3), ck.Exponential(2), ck.GaussianPool(5), ck.Dense())
RANKS = {"primal": 10, "dual": 64}  # 40 or 256 features, for 90 images
OPTIONS = {"standardize": False, "dtype": "float64", "alpha": 1e-2}

either_form = pytest.mark.parametrize("rank", RANKS.values(), ids=RANKS)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_IMAGES", 16)
    monkeypatch.setattr(linear_cost, "_DEPTH", 40)
    monkeypatch.setattr(products, "_height", lambda side: 7)


def job_of(rank, store=None, **options):
    examples = Classes.encode(Y)
    return Job(Request(NET, rank=rank, **options), X, examples, Runtime(store=store), X_TEST)


def budget_of(rank, count):
    return linear_cost.divide(job_of(rank).recipe.planned.features.map, count, Runtime())


def test_the_cheaper_form_is_taken():
    assert [budget_of(rank, len(X)).dual for rank in RANKS.values()] == [False, True]


@either_form
def test_the_regressor_is_scikit_learns_gaussian_process_on_the_rows(rank):
    y = np.sin(Y)
    features = ck.KernelFeatures(NET, rank, normalize=True, dtype="float64").fit(X)
    rows, test_rows = features.transform(X), features.transform(X_TEST)
    peer = GaussianProcessRegressor(DotProduct(0, "fixed"), alpha=1e-2).fit(rows, y)
    model = ck.KernelRegressor(NET, rank=rank, **OPTIONS).fit(X, y)
    scale = y @ peer.alpha_ / len(y)
    mean, covariance = peer.predict(test_rows, return_cov=True)
    covariance += 1e-2 * np.eye(len(covariance))  # a new measurement's
    std = np.sqrt(scale * np.diag(covariance))
    ours = model.predict(X_TEST, return_std=True, amplitude=scale)
    np.testing.assert_allclose(ours, [mean, std], atol=1e-7)
    ours = model.predict(X_TEST, return_cov=True, amplitude=scale)[1]
    np.testing.assert_allclose(ours, scale * covariance, atol=1e-7)
    assert model.log_marginal_likelihood() == pytest.approx(peer.log_marginal_likelihood())
    refitted = [
        peer.fit(np.delete(rows, k, 0), np.delete(y, k)).predict(rows[[k]])[0] for k in (0, 50, 89)
    ]
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.leave_one_out()[[0, 50, 89]], refitted, atol=1e-7)


@either_form
def test_influences_add_up_to_the_scores(rank):
    job, chosen, one_hot = job_of(rank, **OPTIONS), np.r_[3, 8], np.eye(10)[Y]
    result = testing.on_test_images(model := job.fit(), job.test, Y_TEST)
    np.testing.assert_allclose(
        result.influence(chosen, Runtime()) @ one_hot, result.scores[chosen], atol=1e-8
    )
    influence = figures.by_leave_one_out(model, job.runtime).influence(chosen, Runtime())
    left_out = model.leave_one_out(job.runtime, chosen)
    np.testing.assert_allclose(influence @ one_hot, left_out, atol=1e-8)


@either_form
def test_the_ridge_follows_the_noise(rank):
    clean = X[:, 2:8, 2:8].mean((1, 2, 3)) / X.mean((1, 2, 3))
    noisy = clean + np.random.default_rng(0).normal(size=90)
    low, high = (ck.KernelRegressor(NET, rank=rank, alpha="auto").fit(X, y) for y in (clean, noisy))
    assert high.alpha_ > 10 * low.alpha_


def test_with_every_patch_the_classifier_is_the_exact_one():
    options = {"whitening": ck.LocalZCA(3), "flip": True, "alpha": 0.01}
    exact, linear = (
        ck.KernelClassifier(NET, rank=r, **options).fit(X[:9], Y[:9]) for r in (None, 10**4)
    )
    np.testing.assert_allclose(
        linear.decision_function(X[:9]), exact.decision_function(X[:9]), atol=2e-3
    )


def test_a_small_budget_gives_the_same_model_and_a_smaller_one_says_what_would_fit():
    options = {"network": NET, "rank": 10, **OPTIONS}
    expected = ck.KernelClassifier(**options).fit(X, Y).predict_proba(X_TEST)
    tight = ck.KernelClassifier(**options, memory=25_000).fit(X, Y)
    np.testing.assert_allclose(tight.predict_proba(X_TEST), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"images would fit, or any number with \d+ features"):
        ck.KernelClassifier(**options, memory=5000).fit(X, Y)


def test_the_primals_memory_does_not_grow_with_the_images():
    assert budget_of(10, 10**4).held == budget_of(10, 10**6).held


@either_form
def test_the_file_holds_no_images_and_predicts_identically(rank, tmp_path):
    options = {"whitening": ck.LocalZCA(3), "symmetry": "all", "features": ck.PatchFeatures(2, 3)}
    model = ck.KernelClassifier(NET, rank=(rank,), seed=3, **options).fit(X, Y % 2)
    model.save(tmp_path / "a.model")
    with zipfile.ZipFile(tmp_path / "a.model") as file:
        assert not any(X[0].tobytes() in file.read(name) for name in file.namelist())
    loaded = ck.KernelClassifier.load(tmp_path / "a.model")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))
    with pytest.raises(ValueError, match="without its training pictures"):
        loaded.predict_std(X_TEST)


@either_form
def test_an_interrupted_job_resumes_from_its_store(rank, tmp_path, monkeypatch):
    made, rows = [], NetworkFeatures.transform

    def counted(self, pictures):
        made.append(len(pictures))
        if len(made) == 4:
            raise KeyboardInterrupt
        return rows(self, pictures)

    expected = ck.KernelRegressor(NET, rank=rank, **OPTIONS).fit(X, Y).coef_
    monkeypatch.setattr(NetworkFeatures, "transform", counted)
    model = ck.KernelRegressor(NET, rank=rank, store=tmp_path / "store", **OPTIONS)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    damaged = next((tmp_path / "store").glob("*-16-32.zip"))
    damaged.write_bytes(damaged.read_bytes()[:-999] + bytes(999))
    np.testing.assert_allclose(model.fit(X, Y).coef_, expected, atol=1e-9)
    assert sum(made[4:]) == 90 - 2 * 16
    with pytest.raises(ValueError, match="other seed"):
        model.set_params(seed=1).fit(X, Y)
    with pytest.raises(ValueError, match="not a store of features"):
        model.set_params(store=tmp_path).fit(X, Y)


def test_a_dry_run_counts_what_a_store_lacks(tmp_path):
    store = tmp_path / "store"
    assert job_of(10, store).recipe.cost().entries == 160 * 40
    assert not store.exists()
    job_of(10, store, alpha=1).fit()
    assert job_of(10, store).recipe.cost().entries == 70 * 40


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_store_of_each_format_opens(version, tmp_path, monkeypatch):
    fixture = Path(__file__).parents[1] / f"fixtures/features-v{version}"
    store = shutil.copytree(fixture, tmp_path / "store")
    images = np.arange(20 * 36).reshape(20, 6, 6) ** 2 % 251
    expected = ck.KernelRegressor(NET, rank=4, **OPTIONS).fit(images, Y[:20]).leave_one_out()
    monkeypatch.setattr(FeatureMap, "__call__", None)
    model = ck.KernelRegressor(NET, rank=4, store=store, **OPTIONS).fit(images, Y[:20])
    np.testing.assert_allclose(model.leave_one_out(), expected, atol=1e-6)
