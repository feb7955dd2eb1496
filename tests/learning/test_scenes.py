"""Figures, probabilities and sets hold both for more pictures of known scenes and for a new one."""

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.review.figures import by_leave_one_out
from convkernels.learning.review.testing import on_test_images
from tests.learning import dense
from tests.learning.pictures import NET, QUICK, blobs, noisy

POSES = np.arange(72) % 12  # of parts on a rig. Nothing but the pose shows the class.
SCENES = blobs(212, 16)
X, Y, AGAIN, NEW = noisy(SCENES[POSES], 6), POSES % 2, noisy(SCENES[POSES], 6, 1), SCENES[12:]
KINDS = {"exact": {"network": NET, "alpha": 0.01}, "auto": QUICK}
RANK = {"network": NET, "rank": 16, "alpha": 0.01}


@pytest.fixture(scope="module", params=KINDS.values(), ids=KINDS)
def model(request, tmp_path_factory):
    """It has been saved and loaded, and given half its pictures later."""
    path = tmp_path_factory.mktemp("scenes") / "a.model"
    ck.KernelClassifier(**request.param).fit(X[:36], Y[:36]).add(X[36:], Y[36:]).save(path)
    return ck.KernelClassifier.load(path)


def test_both_figures_are_given_and_the_cautious_one_leads(model):
    result = by_leave_one_out(model._model, Runtime())
    assert result.interval[0] < 0.5 < result.interval[1]
    assert result.summary()["same_scenes"]["accuracy"] == model.score(AGAIN, Y) == 1
    assert "--no-find-copies" in result.scenes()
    assert "no better than guessing" not in " ".join(result.doubts())


def test_a_new_picture_takes_the_calibration_of_its_own_case(model):
    assert model.predict_proba(AGAIN).max(axis=1).mean() > 0.95
    assert model.predict_proba(NEW).max(axis=1).mean() < 0.7
    assert model.predict_sets(AGAIN, 0.9).sum(axis=1).mean() < 1.1
    assert model.predict_sets(NEW, 0.9)[np.arange(200), np.arange(200) % 2].mean() > 0.85


def test_too_few_scenes_stop_nothing(model):
    assert model.predict_sets(NEW, 0.95).mean() > 0.95
    with pytest.warns(UserWarning, match="has 6 scenes"):
        threshold = model.threshold_for(1, 0.95)
    np.testing.assert_array_equal(model.predict_proba(AGAIN)[:, 1] > threshold, Y == 1)


@pytest.mark.parametrize("options", [KINDS["exact"], RANK], ids=["exact", "rank"])
def test_the_figure_for_known_scenes_is_that_without_finding(options):
    found, plain = (
        ck.KernelClassifier(find_copies=x, **options).fit(X, Y)._model for x in (True, False)
    )
    assert plain.examples.sampling.groups is plain.familiar is None
    np.testing.assert_allclose(found.familiar.held.scores, plain.calibration.held.scores, atol=1e-6)


def test_a_few_copies_need_no_second_calibration():
    images = np.r_[SCENES[:60], noisy(SCENES[:1])]
    assert ck.KernelClassifier(NET).fit(images, np.arange(61) % 2)._model.familiar is None


def test_a_wrong_label_shows_among_look_alikes_and_when_copies_share_it():
    assert ck.KernelClassifier(NET, alpha=0.1).fit(X, np.r_[1, Y[1:]]).suspects()[0] == 0
    labels = np.arange(90) // 3 % 2
    images = noisy(SCENES[np.arange(90) // 3] // 2 + 100 * labels[:, None, None])
    labels[:3] = 1
    assert set(ck.KernelClassifier(NET, alpha=0.1).fit(images, labels).suspects()[:3]) == {0, 1, 2}


def test_error_bars_are_narrow_for_a_known_scene_and_wide_for_a_new_one():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 10, 212)
    model = ck.KernelRegressor(**QUICK).fit(X, values[POSES] + rng.normal(0, 0.5, 72))
    for images, truth in (AGAIN, values[POSES] + rng.normal(0, 0.5, 72)), (NEW, values[12:]):
        mean, std = model.predict(images, return_std=True)
        assert 0.6 < np.sqrt(np.mean(((mean - truth) / std) ** 2)) < 1.4


@pytest.mark.parametrize(
    "options", [KINDS["exact"], RANK, RANK | {"rank": 2}], ids=["exact", "dual", "primal"]
)
def test_a_test_picture_is_scored_as_by_a_fit_without_its_relatives(options):
    weights = 1 + np.arange(72) % 5
    model = ck.KernelClassifier(dtype="float64", **options).fit(X, Y, weights)
    test = Pictures(np.r_[AGAIN[:12], NEW[:1]][..., None], Runtime())
    result = on_test_images(model._model, test, np.r_[Y[:12], 0], None, np.r_[:12, -1])
    kernel = dense.kernel_of(model, np.r_[X, test.images[..., 0]])
    for pose in range(13):
        others = np.flatnonzero(pose != POSES)
        expected = dense.posterior(
            kernel, others, np.array([72 + pose]), np.eye(2)[Y], 0.01 / weights
        )
        np.testing.assert_allclose(result.scores[pose], expected[0][0], atol=1e-5)
