import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from convkernels.gp import (
    expected_calibration_error,
    fit_temperature,
    probabilities,
    reliability,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("temperature", [1e-9, 0.1, 1e6])
def test_recovers_the_temperature_that_drew_the_labels(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((10_000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # a draw from the softmax
    fitted = fit_temperature(temperature * logits, labels)
    assert fitted == pytest.approx(temperature, rel=0.03)
    chances = probabilities(temperature * logits, fitted)
    assert expected_calibration_error(chances.max(axis=1), chances.argmax(axis=1) == labels) < 0.02


@pytest.mark.parametrize("labels", [[0], [0, 1, 2], [1] * 8, [0, 1] * 500])
def test_perfect_scores_follow_the_rule_of_succession(labels):
    scores, n = np.eye(3)[labels], len(labels)
    chances = probabilities(scores, fit_temperature(scores, labels))
    assert_allclose(chances.max(axis=1), (n + 1) / (n + 2))


def test_useless_scores_give_even_chances():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((2000, 4))
    for labels in (rng.integers(4, size=2000), scores.argmin(axis=1)):
        assert_allclose(probabilities(scores, fit_temperature(scores, labels)), 0.25, atol=0.05)


@pytest.mark.parametrize("shape", [(5, 1), (5, 3), (0, 3)])
def test_scores_without_a_preference(shape):
    assert fit_temperature(np.ones(shape), np.zeros(shape[0], dtype=int)) == 1


def test_probabilities_are_the_softmax():
    assert_allclose(probabilities([[0, 2 * np.log(3)]], 2), [[0.25, 0.75]])
    assert probabilities([[0, 1e-20]], 1).argmax() == 1


@given(arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e16, 1e16)))
def test_any_scores_give_probabilities_with_the_same_argmax(scores):
    labels = np.arange(len(scores)) % scores.shape[1]
    chances = probabilities(scores, fit_temperature(scores, labels))
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), scores.argmax(axis=1))


def test_reliability_of_a_worked_example():
    confidence, correct = [0.0, 0.2, 0.8, 0.9, 1.0], [False, True, True, False, True]
    counts, mean_confidence, accuracy = reliability(confidence, correct, bins=3)
    assert_array_equal(counts, [2, 0, 3])
    assert_allclose(mean_confidence, [0.1, np.nan, 0.9])
    assert_allclose(accuracy, [1 / 2, np.nan, 2 / 3])
    assert expected_calibration_error(confidence, correct, bins=3) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (fit_temperature, (np.eye(2), [0, 2]), "from 0 to 1"),
        (fit_temperature, ([[np.nan, 0]], [0]), "NaN"),
        (probabilities, ([1, 2], 1), "must have shape"),
        (probabilities, (np.eye(2), 0), "must be positive"),
        (reliability, ([1.5], [True]), "between 0 and 1"),
        (reliability, ([0.5], [True, False]), "of one length"),
    ],
)
def test_mistakes(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
