"""Class probabilities from regression scores, and how far they can be trusted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._support.checks import real, whole

_LOG_RANGE = math.log(1e3)  # the temperature stays within this factor of the scores' spread


class Reliability(NamedTuple):
    """One entry per bin of confidence. An empty bin's confidence and accuracy are NaN."""

    counts: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


def fit_temperature(
    scores: ArrayLike,
    labels: ArrayLike,
    weights: np.ndarray | None = None,
    count: int | None = None,
) -> float:
    """The T for which softmax(scores / T) is, on average, as confident as it is accurate.

    ``scores`` (n, k) must be held-out predictions, and ``labels`` (n,) index their columns.
    They are worth ``count`` independent predictions, by default n.
    Maximum likelihood would be the usual choice, but leaves least-squares scores overconfident.
    """
    scores, labels = _checked_scores(scores), np.asarray(labels)
    n, k = scores.shape
    if labels.shape != (n,) or not np.isin(labels, np.arange(k)).all():
        raise ValueError(f"labels must be {n} whole numbers from 0 to {k - 1}")
    gaps = scores - scores.max(axis=1, keepdims=True)
    spread = -float(np.average(gaps.min(axis=1), weights=weights)) if n else 0.0
    if spread < 1e-300:  # the scores prefer no class, so they say nothing about T
        return 1.0
    gaps /= spread

    # The rule of succession. Without it, scores that make no mistake would send T to 0.
    accuracy, count = np.average(scores.argmax(axis=1) == labels, weights=weights), count or n
    accuracy = (count * accuracy + 1) / (count + 2)

    def excess(log_t: float) -> float:
        """Mean confidence less accuracy, which falls as T rises."""
        return (
            np.average(1 / np.exp(gaps / math.exp(log_t)).sum(axis=1), weights=weights) - accuracy
        )

    if excess(_LOG_RANGE) >= 0:  # no better than chance
        return spread * math.exp(_LOG_RANGE)
    if excess(-_LOG_RANGE) <= 0:
        return spread * math.exp(-_LOG_RANGE)
    from scipy.optimize import brentq  # slow to import, and predicting has no need of it

    return spread * math.exp(brentq(excess, -_LOG_RANGE, _LOG_RANGE))


def probabilities(scores: ArrayLike, temperature: float) -> np.ndarray:
    """softmax(scores / temperature) of each row, with the same argmax as the scores."""
    if real("temperature", temperature) <= 0:
        raise ValueError(f"temperature must be positive, got {temperature:g}")
    scores = _checked_scores(scores)
    with np.errstate(over="ignore"):
        result = np.exp((scores - scores.max(axis=1, keepdims=True)) / temperature)
    result /= result.sum(axis=1, keepdims=True)
    # Rounding can tie the best class with an earlier one.
    best = scores.argmax(axis=1)
    tied = np.flatnonzero(result.argmax(axis=1) != best)
    result[tied, best[tied]] = np.nextafter(result[tied].max(axis=1), 1)
    return result


def reliability(confidence: ArrayLike, correct: ArrayLike, bins: int = 15) -> Reliability:
    """The count, mean confidence and accuracy of predictions, in equal bins from 0 to 1."""
    bins = whole("bins", bins, 1)
    confidence, correct = np.asarray(confidence, dtype=float), np.asarray(correct, dtype=bool)
    if confidence.ndim != 1 or confidence.size == 0 or confidence.shape != correct.shape:
        raise ValueError(
            "confidence and correct must be non-empty vectors of one length, got shapes "
            f"{confidence.shape} and {correct.shape}"
        )
    if not np.all((confidence >= 0) & (confidence <= 1)):
        raise ValueError("confidence must lie between 0 and 1")
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    counts = np.bincount(index, minlength=bins)
    divisor = np.where(counts > 0, counts, np.nan)
    means = (np.bincount(index, values, bins) / divisor for values in (confidence, correct))
    return Reliability(counts, *means)


def expected_calibration_error(confidence: ArrayLike, correct: ArrayLike, bins: int = 15) -> float:
    """The gap between a bin's confidence and its accuracy, averaged over the predictions."""
    counts, mean_confidence, accuracy = reliability(confidence, correct, bins)
    return float(np.nansum(counts * np.abs(mean_confidence - accuracy)) / counts.sum())


def _checked_scores(scores: ArrayLike) -> np.ndarray:
    array = np.asarray(scores, dtype=np.float64)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"scores must have shape (points, classes), got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("scores contain NaN or infinity")
    return array
