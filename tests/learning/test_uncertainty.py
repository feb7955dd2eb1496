"""Intervals, error bars, sets and thresholds. benchmarks/honesty.py has the full simulations."""

import numpy as np
import pytest
from scipy.stats import binomtest, t

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.gp import sampling
from convkernels.learning.model import conformal
from convkernels.learning.review import decisions
from convkernels.learning.review.figures import by_leave_one_out
from convkernels.learning.review.intervals import interval
from convkernels.learning.review.testing import checked_test_labels
from tests.learning import dense
from tests.learning.pictures import NET, QUICK, blobs, measured, noisy, stripes


def assessed(images, labels, groups=None, **options):
    model = ck.KernelClassifier(NET, alpha=0.1, **options).fit(images, labels, groups=groups)
    return by_leave_one_out(model._model, Runtime())


def clouds(count, rng, each=1, share=0.5):
    """The RBF kernel of points in two classes, in groups of ``each``; the labels; the groups."""
    groups = np.arange(count) // each
    labels = (rng.random(count) < share)[groups] * 1
    points = rng.normal(size=(count, 3))[groups] + rng.normal(0, 0.2, (count, 3)) + labels[:, None]
    return np.exp(-np.square(points[:, None] - points).sum(axis=2) / 8), labels, groups


@pytest.mark.parametrize(("right", "count"), [(0, 5), (17, 20), (20, 20), (901, 1000)])
def test_independent_test_pictures_get_wilsons_interval(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")
    assert interval(np.arange(count) < right, np.arange(count)) == pytest.approx(expected)


def test_test_labels_that_name_no_class_are_refused():
    assert checked_test_labels(np.arange(3), ["2", "7"], 2).tolist() == ["2", "7"]
    with pytest.raises(ValueError, match="no test label, such as 'cat'"):
        checked_test_labels(np.arange(3), ["cat", "dog"], 2)


def test_pictures_that_fail_together_count_once():
    groups = np.arange(200) // 10
    expected = binomtest(15, 20).proportion_ci(method="wilson")
    assert interval(groups < 15, groups) == pytest.approx(expected)


def test_intervals_on_random_labels_hold_a_half():
    found = [assessed(blobs(20, seed=seed), np.arange(20) % 2).interval for seed in range(40)]
    assert sum(low < 0.5 < high for low, high in found) >= 36


@pytest.mark.parametrize(
    ("images", "labels", "doubts"),
    [
        (*stripes(40), []),
        (*stripes(12), ["12 pictures are too few"]),
        (blobs(60), np.arange(60) % 3 // 2, ["no better than guessing"]),
        (stripes(41)[0], np.r_[2, stripes(41)[1][1:]], ["too few pictures to judge 2"]),
        (blobs(25), np.arange(25), ["too few pictures to judge 0, 1"]),
    ],
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_doubts_are_said_when_they_apply(images, labels, doubts):
    said = assessed(images, labels).doubts()
    assert len(said) == len(doubts)
    assert all(words in sentence for words, sentence in zip(doubts, said, strict=True))


def test_a_rare_class_that_the_accuracy_hides_is_named():
    labels = np.where(np.arange(150) < 15, "defect", "good")
    result = assessed(blobs(150), labels)
    assert result.accuracy > 0.85
    assert result.neglected == "defect"
    assert assessed(*stripes(40)).neglected is None


@pytest.mark.parametrize(
    "options", [QUICK, {"network": NET, "rank": 16, "alpha": "auto"}], ids=["auto", "rank"]
)
@pytest.mark.parametrize("case", ["groups", "uneven weights", "large weights", "faint weights"])
def test_error_bars_cover_new_measurements(options, case):
    groups, covered = np.arange(90) // 3, []
    weights = {
        "uneven weights": 5 ** np.random.default_rng(0).uniform(-1, 1, 90),
        "large weights": np.full(90, 1000),
        "faint weights": np.where(np.arange(90) < 50, 1e-6, 1),
    }.get(case)
    for seed in range(3):
        (images, y), (new, truth) = measured(90, seed), measured(100, 9 + seed)
        model = ck.KernelRegressor(**options)
        if case == "groups":
            model.fit(noisy(images[groups], 10), y[groups], groups=groups)
            new = noisy(new, 10, seed=1)
        else:
            model.fit(images, y, weights)
        mean, std = model.predict(new, return_std=True)
        covered.append(np.abs(mean - truth) < 1.96 * std)
    assert 0.88 < np.mean(covered) < 0.995


def test_a_left_out_measurement_has_no_part_in_the_prior_mean():
    (images, y), groups, weights = measured(12), np.arange(12) // 3, 1 + np.arange(12) % 2
    model = ck.KernelRegressor(alpha=10, **QUICK).fit(images, y, weights, groups=groups)
    kernel, expected = dense.kernel_of(model, images), []
    for own in np.arange(12).reshape(4, 3):
        rest = np.setdiff1d(range(12), own)
        mean = np.average(y[rest], weights=weights[rest])
        expected += [*mean + dense.posterior(kernel, rest, own, y - mean, 10 / weights)[0]]
    found = model._model.calibration.held.scores - model._model.method.selection_bias
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)


def test_a_threshold_is_the_order_statistic_that_conformal_prediction_names():
    scores = np.random.default_rng(0).permutation(39) + 1.0
    assert conformal.threshold(scores, np.arange(39), 0.1) == 36  # ⌈0.9 · 40⌉
    assert conformal.threshold(scores.repeat(3), np.arange(117) // 3, 0.1) == 36
    assert conformal.threshold(scores[:8], np.arange(8), 0.1) == np.inf
    assert conformal.groups_needed(0.1) == 9


@pytest.mark.parametrize("each", [1, 3])
def test_sets_and_thresholds_keep_their_promises(each):
    rng, covered, caught = np.random.default_rng(0), [], []
    for _ in range(40):
        kernel, labels, groups = clouds(100 * each + 99, rng, each)
        old, new = slice(-99), slice(-99, None)
        model = ck.KernelClassifier("precomputed", alpha=0.1)
        model.fit(kernel[old, old], labels[old], groups=groups[old])
        covered += model.predict_sets(kernel[new, old], 0.9)[np.arange(99), labels[new]].tolist()
        chances = model.predict_proba(kernel[new, old])[labels[new] == 1, 1]
        caught += (chances > model.threshold_for(1, 0.8)).tolist()
    assert 0.88 < np.mean(covered) < 0.93
    assert 0.775 < np.mean(caught) < 0.85


def test_sets_cover_where_one_picture_sways_the_model():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        rows, labels = rng.normal(size=(79, 19)), rng.integers(0, 2, 79)
        model = ck.KernelClassifier("precomputed", alpha=1e-6).fit(
            rows[:19] @ rows[:19].T, labels[:19]
        )
        covered.append(model.predict_sets(rows[19:] @ rows[:19].T, 0.8)[np.arange(60), labels[19:]])
    assert 0.78 < np.mean(covered) < 0.9


def test_a_threshold_holds_for_all_pictures_when_the_hard_groups_are_the_large_ones():
    groups = np.r_[:95, np.repeat(range(95, 100), 20)]
    scores = np.arange(195.0)
    assert conformal.threshold(scores, groups, 0.1) == 193  # ⌈0.9 · (195 + 20)⌉, and not 90
    assert conformal.threshold(-scores, groups, 0.1) == -1


def test_labels_that_mean_nothing_get_a_half_however_large_the_ridge():
    rng, labels, found = np.random.default_rng(0), np.arange(20) % 2, []
    for _ in range(40):
        model = ck.KernelClassifier("precomputed", alpha=10).fit(
            1 + clouds(20, rng, share=0)[0], labels
        )
        found.append(by_leave_one_out(model._model, Runtime()).accuracy)
    assert 0.44 < np.mean(found) < 0.56


def test_classes_whose_sizes_fell_by_chance_are_left_out_one_picture_at_a_time():
    kernel, labels, _ = clouds(40, np.random.default_rng(0), share=0.3)
    model = ck.KernelClassifier("precomputed", alpha=1).fit(kernel, labels)._model
    expected = dense.refitted(kernel, np.eye(2)[labels], np.ones(40), np.arange(40))
    np.testing.assert_allclose(by_leave_one_out(model, Runtime()).scores, expected, atol=1e-8)


def test_left_out_pictures_count_for_less_than_test_pictures():
    correct, groups = np.arange(100) < 80, np.arange(100)
    expected = binomtest(48, 60).proportion_ci(method="wilson")
    assert interval(correct, groups, np.zeros(100)) == pytest.approx(expected)


def test_with_two_pictures_a_class_the_interval_reaches_the_whole_models_accuracy():
    rng, labels = np.random.default_rng(0), np.arange(800) % 200
    rows = rng.normal(size=(200, 30))[labels] + rng.normal(0, 0.9, (800, 30))
    kernel = np.exp(-np.square(rows[:, None] - rows[:400]).sum(axis=2) / 100)
    model = ck.KernelClassifier("precomputed", alpha=0.1).fit(kernel[:400], labels[:400])
    result, truth = (
        by_leave_one_out(model._model, Runtime()),
        model.score(kernel[400:], labels[400:]),
    )
    assert result.accuracy + 0.1 < truth < result.interval[1]
    assert "probably better" in result.doubts()[0]


def test_error_bars_from_few_pictures_are_widened():
    y = np.random.default_rng(0).normal(size=12)
    kernel = 1e-6 * (1 + np.eye(12))  # it predicts 0, so the errors are y
    model = ck.KernelRegressor("precomputed", alpha=1).fit(kernel, y, groups=np.arange(12) // 3)
    std = model.predict(kernel[:1], return_std=True, prior=[1])[1]
    student = max(t.ppf(0.975, 3) * np.sqrt(np.mean(y**2)), np.abs(y).max())
    assert 1.96 * std == pytest.approx(student * (1 + 0.5 / 4**0.5), rel=1e-3)


def test_a_rare_class_among_many_pictures_has_all_its_pictures_counted(monkeypatch):
    kernel, labels, _ = clouds(300, np.random.default_rng(0), share=0.1)
    monkeypatch.setattr(sampling, "MOST_LEFT_OUT", 50)
    model = ck.KernelClassifier("precomputed", alpha=0.1).fit(kernel, labels)
    least = model.leave_one_out(probabilities=True)[labels == 1, 1].min()
    assert model.threshold_for(1, 0.95) == pytest.approx(least, abs=0.01)


def test_what_a_threshold_costs_is_counted_on_the_other_classes():
    kernel, labels, _ = clouds(200, np.random.default_rng(0))
    model = ck.KernelClassifier("precomputed", alpha=0.1).fit(kernel, np.array(["a", "b"])[labels])
    catch = decisions.catching(model._model, "B", 0.9, Runtime())
    flagged = model.leave_one_out(probabilities=True)[:, 1] > catch.threshold
    assert catch.false_alarms == pytest.approx(flagged[labels == 0].mean(), abs=0.021)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: m.predict_sets(x, 0.99), "99 pictures in training.* has 20"),
        (lambda m, x: m.predict_sets(x, 90), "between 0 and 1"),
        (lambda m, x: m.threshold_for(1, 0.95), "19 pictures of the class 1.* has 10.* 0.909"),
        (lambda m, x: m.threshold_for(7, 0.5), "not one of the model's classes: 0, 1"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused(call, message):
    images, labels = stripes(20)
    with pytest.raises(ValueError, match=message):
        call(ck.KernelClassifier(NET).fit(images, labels), images)
