from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

import convkernels as ck
from convkernels.method import Method, assessment, cost, prepare
from convkernels.presets import lap_net
from convkernels.runtime import Runtime
from tests.samples import X_TEST, Y_TEST, X, Y

NET = lap_net(2, 1)
METHOD = Method((NET,))


def test_influences_add_up_to_the_scores():
    job, chosen, one_hot = prepare(METHOD, X, Runtime(), X_TEST), np.array([3, 8]), np.eye(10)[Y]
    result = assessment.on_test_images(job, Y, Y_TEST)
    scores = ck.KernelClassifier(NET).fit(X, Y).decision_function(X_TEST[chosen])
    np.testing.assert_allclose(result.influence(chosen) @ one_hot, scores, atol=1e-8)
    influence = assessment.by_leave_one_out(result.fitted, Runtime()).influence(chosen)
    held_out = ck.KernelRegressor(NET).fit(X, one_hot).leave_one_out()
    np.testing.assert_allclose(influence @ one_hot, held_out[chosen], atol=1e-8)


def test_the_interval_is_wilsons():
    result = assessment.on_test_images(prepare(METHOD, X, Runtime(), X_TEST), Y, Y_TEST)
    expected = binomtest(int(result.correct.sum()), 70).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(expected)


def test_test_labels_must_name_a_class():
    with pytest.raises(ValueError, match="no test label"):
        assessment.on_test_images(prepare(METHOD, X, Runtime(), X), Y, Y + 10)


def test_what_an_estimator_stored_is_not_counted_again(tmp_path):
    ck.KernelClassifier(NET, store=tmp_path / "store").fit(X, Y)
    job = prepare(METHOD, X, Runtime(store=tmp_path / "store"), X_TEST)
    assert cost.entries(job.train, job.test) == 90 * 70


def test_jobs_that_cannot_fit_are_refused_with_what_would(tmp_path):
    many = np.zeros((40_000, 24, 24, 1), np.uint8)
    with pytest.raises(ValueError, match=r"--step.*--radius.*--size.*--store"):
        prepare(Method((lap_net(99, 24),)), many, Runtime("cpu")).check()
    with pytest.raises(ValueError, match="of disk"):
        cost.check_disk(10**18, tmp_path / "store")


def test_the_cost_follows_the_size():
    shrunk = prepare(replace(METHOD, size=5), X, Runtime("cpu")).check()
    assert shrunk == prepare(METHOD, X[:, :5, :5], Runtime("cpu")).check()
    assert shrunk < prepare(METHOD, X, Runtime("cpu")).check() / 3


def test_the_cost_follows_the_memory():
    assert prepare(METHOD, X, Runtime()).cost().disk_bytes == 0
    assert prepare(METHOD, X, Runtime(memory=20_000)).cost().disk_bytes >= 4 * 90 * 90 / 2
