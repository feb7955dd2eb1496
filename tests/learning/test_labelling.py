"""Active learning and its figures, on points that stand for pictures."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

from convkernels.learning.labelling import NO_LABEL, Checks, Figure, How, Learner, Trend, embed
from convkernels.learning.labelling.ridge import Ridge


def blobs(count, noise, seed=0, classes=3):
    """Rows whose mean squared distance is 1, and their classes."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=count)
    rows = np.eye(8)[truth] + noise * rng.normal(size=(count, 8))
    return (rows / np.sqrt(2 * rows.var(axis=0).sum())).astype(np.float32), truth


def points_of(rows, memory=2**30):
    return embed(rows.__getitem__, *rows.shape, memory)


def kernel_of(rows):
    return 1 + np.exp(-0.375 * cdist(rows, rows, "sqeuclidean"))


def dense_scores(ridge, labels, classes):
    """Kernel ridge regression from scratch, in float64."""
    points, known = ridge.points.astype(float), labels != NO_LABEL
    kernel = points @ points[known].T
    targets = np.eye(classes)[labels[known]]
    return kernel @ np.linalg.solve(kernel[known] + np.diag(ridge.noise[known]), targets)


def answer(learner, truth, count):
    screen = []
    for step in range(1, count + 1):
        screen += learner.ask(12 - len(screen), screen)
        row = screen.pop(0).row
        learner.record([row], truth[row], How.UNAIDED, step)
    return learner


def test_points_give_the_gaussian_kernel():
    rows, _ = blobs(150, 1.0)
    points = points_of(rows)
    np.testing.assert_allclose(points @ points.T, kernel_of(rows), atol=1e-3)


def test_a_small_budget_takes_fewer_landmarks_and_a_tiny_one_is_refused():
    rows, _ = blobs(400, 1.0)
    points = points_of(rows, 1_000_000)
    assert points.nbytes < 1_000_000 / 8
    np.testing.assert_allclose(points @ points[-60:].T, kernel_of(rows)[:, -60:], atol=2e-3)
    with pytest.raises(ValueError, match=r"400 pictures needs .* of memory"):
        points_of(rows, 100_000)


POINTS = points_of(blobs(30, 1.0)[0])


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(-1, 2), min_size=27, max_size=27), min_size=1, max_size=4))
def test_any_history_of_changes_gives_the_dense_solution(history):
    ridge = Ridge(POINTS)
    for labels in history:
        ridge.learn(labels := np.array([0, 1, 2, *labels]))
    np.testing.assert_allclose(ridge.scores(), dense_scores(ridge, labels, 3), atol=1e-4)
    others = [np.where(np.arange(30) == row, NO_LABEL, labels) for row in range(30)]
    expected = [dense_scores(ridge, each, 3)[row] for row, each in enumerate(others)]
    np.testing.assert_allclose(ridge.left_out(np.arange(30)), expected, atol=1e-6)


@pytest.mark.parametrize("size", [3, 20])  # fewer points than weights, and more
def test_leaving_a_group_out_is_fitting_without_it(size):
    ridge, labels = Ridge(POINTS[:, -9:]), np.arange(30) % 3
    ridge.learn(labels)
    expected = dense_scores(ridge, np.where(np.arange(30) < size, NO_LABEL, labels), 3)
    np.testing.assert_allclose(ridge.without(np.arange(size), np.arange(30)), expected, atol=1e-6)


def test_a_class_without_labels_is_never_guessed():
    learner = Learner(POINTS, np.arange(30))
    learner.record(np.arange(3), [0, 1, 2], How.UNAIDED, 1)
    learner.record([0], NO_LABEL, How.GIVEN, 0)
    assert set(learner.guesses) == {1, 2}


def test_the_first_questions_span_the_pool():
    rows, truth = blobs(200, 0.1, classes=8)
    questions = Learner(points_of(rows), np.arange(200)).ask(8, [])
    assert sorted(truth[each.row] for each in questions) == list(range(8))


def test_chosen_labels_beat_random_ones():
    gains = []
    for seed in range(4):
        rows, truth = blobs(300, 0.35, seed, classes=6)
        points = points_of(rows)
        chosen = answer(Learner(points, np.arange(300)), truth, 32)
        drawn = Learner(points, np.arange(300))
        drawn.record(np.arange(32), truth[:32], How.UNAIDED, 1)
        gains.append(np.mean(chosen.guesses == truth) - np.mean(drawn.guesses == truth))
    assert np.mean(gains) > 0.02


def test_look_alikes_wait_but_every_one_is_reached():
    rows, truth = blobs(20, 0.3)
    learner = Learner(points_of(np.tile(rows, (3, 1))), np.tile(np.arange(20), 3))
    first = [each.row for each in learner.ask(20, [])]
    assert len({row % 20 for row in first}) == 20
    learner.record([0], truth[0], How.UNAIDED, 1)
    assert learner.labels[[20, 40]].tolist() == [NO_LABEL] * 2
    answer(learner, np.tile(truth, 3), 59)
    assert not learner.is_open.any()
    assert learner.ask(12, []) == []


def test_checks_are_the_first_pictures_and_a_confirmed_guess_is_asked_again():
    learner = Learner(POINTS, np.arange(30))
    how = [How.GIVEN, How.UNAIDED, How.SKIPPED, How.CORRECTED, How.CONFIRMED, How.UNAIDED]
    learner.record(np.arange(6), [0, 1, NO_LABEL, 0, 1, 1], how, 1)
    assert (learner.checks.rows.tolist(), learner.checks.skipped) == ([0, 1, 3], 1)
    assert [each.row for each in learner.ask(12, []) if each.is_check] == [4, 6, 7]


def test_confirming_guesses_does_not_raise_the_figure():
    rows, _ = blobs(200, 1.0)
    noise = np.random.default_rng(1).integers(3, size=200)
    learner = answer(Learner(points_of(rows), np.arange(200)), noise, 60)
    before = learner.assessment[0]
    rest = np.flatnonzero(learner.is_open)
    learner.record(rest, learner.guesses[rest], How.CONFIRMED, 61)
    figure, trend = learner.assessment
    assert figure.checks == before.checks
    assert figure.low < 1 / 3 < figure.high
    assert trend.verdict == "unproven"


def test_the_checks_steer_neither_the_questions_nor_the_guesses():
    rows, truth = blobs(200, 0.5)
    learner = answer(Learner(points_of(rows), np.arange(200)), truth, 48)
    before, guesses, checks = learner.ask(12, []), learner.guesses, learner.checks.rows
    learner.record(checks, (truth[checks] + 1) % 3, How.UNAIDED, learner.steps[checks])
    assert learner.ask(12, []) == before
    assert np.array_equal(learner.guesses, guesses)


def test_the_guesses_learn_from_someone_who_labels_only_checks():
    rows, truth = blobs(200, 0.25)
    learner = Learner(points_of(rows), np.arange(200))
    learner.record(np.arange(30), truth[:30], How.UNAIDED, np.arange(1, 31))
    learner.record(np.arange(197, 200), np.arange(3), How.UNAIDED, 31)
    assert np.mean(learner.guesses == truth) > 0.9


@pytest.mark.parametrize("known_by", ["families", "groups"])
def test_relatives_do_not_vouch_for_each_other(known_by):
    """The labels are noise, so only a picture's own copies can predict it."""
    rng = np.random.default_rng(0)
    scenes = rng.permutation(np.repeat(np.arange(60), 3))
    rows = rng.normal(size=(60, 50)).astype(np.float32)[scenes] / 10
    related = (scenes, None) if known_by == "families" else (np.arange(180), scenes)
    learner = Learner(points_of(rows), *related)
    learner.record(np.arange(180), rng.integers(2, size=60)[scenes], How.GIVEN, 0)
    figure = learner.assessment[0]
    assert figure.low < 0.5
    assert figure.accuracy < 0.65
    assert figure.with_relatives == figure.high == 1


def test_look_alikes_with_different_labels_are_separate_parts():
    rows, truth = blobs(90, 0.1)
    learner = Learner(points_of(rows), np.zeros(90, int))
    learner.record(np.arange(90), truth, How.GIVEN, 0)
    figure, trend = learner.assessment
    assert figure.low > 0.9
    assert trend.verdict == "settled"


def test_a_class_whose_pictures_all_look_alike_can_be_judged():
    rows, truth = blobs(90, 0.1)
    learner = Learner(points_of(rows), np.where(truth == 0, -1, np.arange(90)))
    learner.record(np.arange(90), truth, How.GIVEN, 0)
    assert learner.assessment[0].low > 0.9


def test_a_wrong_label_is_the_first_suspect():
    rows, truth = blobs(60, 0.2)
    learner, labels = Learner(points_of(rows), np.arange(60)), truth.copy()
    labels[7] = (truth[7] + 1) % 3
    learner.record(np.arange(60), labels, How.GIVEN, 0)
    suspects, guesses = learner.suspects()
    assert (suspects[0], guesses[0]) == (7, truth[7])


@pytest.mark.parametrize("right", [0, 13, 20])
def test_the_interval_is_clopper_and_pearsons(right):
    guesses, zeros = (np.arange(20) >= right).astype(int), np.zeros(20, int)
    figure = Checks(np.arange(20), zeros, np.arange(20), zeros > 0, 0).figure(guesses, guesses)
    low, high = binomtest(right, 20).proportion_ci()
    assert figure.accuracy == right / 20
    assert low - 0.01 < figure.low <= low
    assert high <= figure.high < high + 0.01


def test_skipped_and_revised_checks_count_against_the_low_end():
    zeros = np.zeros(20, int)
    figure = Checks(np.arange(20), zeros, np.arange(20), np.arange(20) < 2, 5).figure(zeros, zeros)
    assert (figure.accuracy, figure.high) == (0.9, 1)
    assert figure.low == pytest.approx(binomtest(18, 25).proportion_ci().low, abs=0.01)


@pytest.mark.parametrize(
    ("changed", "baseline", "verdict"),
    [(0.3, 0.5, "helping"), (0.1, 0.5, "slowing"), (0.01, 0.5, "settled"), (0.01, 0.8, "unproven")],
)
def test_verdicts(changed, baseline, verdict):
    assert Trend.of(10, changed, Figure(0.8, 0.6, 0.9, 30, 0, 0.8, baseline)).verdict == verdict
