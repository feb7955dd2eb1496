"""A job with an exact kernel: what it costs, and what lies behind its scores."""

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.backends import products
from convkernels.learning.cost import check_disk
from convkernels.learning.fitting import Job, Request
from convkernels.learning.recipes import exact as exact_cost
from convkernels.learning.review import figures, testing
from convkernels.learning.tasks import Classes
from convkernels.presets import lap_net
from tests.samples import X_TEST, Y_TEST, X, Y

NET = lap_net(2, 1)


def job_of(images=X, test=None, size=None, **runtime):
    examples = Classes.encode(Y)
    return Job(Request(NET, size=size), images, examples, Runtime("cpu", **runtime), test)


def test_influences_add_up_to_the_scores():
    job, chosen, one_hot = job_of(test=X_TEST), np.array([3, 8]), np.eye(10)[Y]
    result = testing.on_test_images(model := job.fit(), job.test, Y_TEST)
    scores = ck.KernelClassifier(NET).fit(X, Y).decision_function(X_TEST[chosen])
    np.testing.assert_allclose(result.influence(chosen, Runtime()) @ one_hot, scores, atol=1e-8)
    influence = figures.by_leave_one_out(model, job.runtime).influence(chosen, Runtime())
    held_out = ck.KernelRegressor(NET).fit(X, one_hot).leave_one_out()
    np.testing.assert_allclose(influence @ one_hot, held_out[chosen], atol=1e-8)


def test_what_an_estimator_stored_is_not_counted_again(tmp_path):
    ck.KernelClassifier(NET, store=tmp_path / "store").fit(X, Y)
    assert job_of(test=X_TEST, store=tmp_path / "store").recipe.cost().entries == 90 * 70


def test_work_that_would_fill_the_disk_is_refused(tmp_path):
    with pytest.raises(ValueError, match="of disk"):
        check_disk(10**18, tmp_path / "store")


def test_the_cost_follows_the_size():
    shrunk = job_of(size=5).recipe.check()
    assert shrunk == job_of(X[:, :5, :5]).recipe.check()
    assert shrunk < job_of().recipe.check() / 3


def test_the_cost_follows_the_memory():
    assert job_of().recipe.cost().disk_bytes == 0
    assert job_of(memory=20_000).recipe.cost().disk_bytes >= 4 * 90 * 90 / 2


def test_the_cost_of_many_patches_is_found_without_a_tile_of_them(monkeypatch):
    monkeypatch.setattr(products, "cross", None)
    monkeypatch.setattr(exact_cost, "timed", lambda work: 0.0)
    monkeypatch.setattr(exact_cost, "_CALIBRATION", -1.0)
    monkeypatch.setattr(exact_cost, "product_rate", lambda dtype: 1 / exact_cost._PATCH_EFFICIENCY)
    job = Job(Request(lap_net(2), features=ck.PatchFeatures(300)), X, None, Runtime("cpu"))
    cost = job.recipe.cost(solved=False)
    # With no pooling, each of 6×6 places meets one other, in 4 × 300 channels.
    assert cost.kernel_seconds == pytest.approx(90 * 91 / 2 * 36 * 2 * 1200)
