"""A classifier's held-out predictions, and which training images lie behind its mistakes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._progress import showing
from ..solve import expected_calibration_error
from ..symmetry import GROUPS, MIRRORED
from .cost import rows_to_leave_out
from .fitted import Fitted
from .job import Job
from .labels import check_shared_labels, one_hot, same_labels


class Mistake(NamedTuple):
    image: int  # among the assessed images
    drivers: np.ndarray  # training images, by what they add to the wrong class's score
    amounts: np.ndarray


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each array has an entry for each assessed image."""

    fitted: Fitted
    rows: np.ndarray  # where they are in the split that they came from
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    # For some of the images, the a in scores = a @ one-hot training labels.
    influence: Callable[[np.ndarray], np.ndarray]

    @property
    def correct(self) -> np.ndarray:
        return same_labels(self.labels, self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy."""
        from scipy.stats import binomtest

        low, high = binomtest(int(self.correct.sum()), len(self.labels)).proportion_ci(
            0.95, "wilson"
        )
        return float(low), float(high)

    @property
    def calibration_error(self) -> float:
        return expected_calibration_error(self.confidence, self.correct)

    def summary(self) -> dict[str, object]:
        network, kind, symmetry = self.fitted.method.outputs[0]
        return {
            "accuracy": self.accuracy,
            "interval": self.interval,
            "calibration_error": self.calibration_error,
            "network": repr(network),
            "kind": kind,
            "flip": MIRRORED in GROUPS[symmetry],
            "symmetry": symmetry,
            "rank": self.fitted.method.rank,
            "alpha": self.fitted.alpha,
            "jitter": self.fitted.jitter,
        }

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})"

    def confident_mistakes(
        self, training_labels: np.ndarray, count: int = 12, drivers: int = 4
    ) -> list[Mistake]:
        wrong = np.flatnonzero(~self.correct)
        worst = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:count]]
        mistakes = []
        for image, added in zip(worst, self.influence(worst) if len(worst) else [], strict=True):
            pushing = np.flatnonzero((training_labels == self.predicted[image]) & (added > 0))
            strongest = pushing[np.argsort(-added[pushing])[:drivers]]
            mistakes.append(Mistake(int(image), strongest, added[strongest]))
        return mistakes


def on_test_images(job: Job, y: Any, y_test: Any) -> Assessment:
    """Fit the job's one kernel, and assess it on the job's test images."""

    def influence(chosen: np.ndarray) -> np.ndarray:
        assert job.test_images is not None
        cross, _ = fitted.cross(job.test_images[chosen], job.runtime)
        return fitted.solution(job.runtime).influence(cross)

    labels = _test_labels(job, one_hot(y)[0], y_test)
    fitted = job.classify(y)
    (scores,) = job.test_scores([fitted.weights])
    return Assessment(fitted, np.arange(len(labels)), labels, *_decide(fitted, scores), influence)


def by_leave_one_out(job: Job, fitted: Fitted, labels: np.ndarray) -> Assessment:
    rows = rows_to_leave_out(len(labels))

    def influence(chosen: np.ndarray) -> np.ndarray:
        return fitted.solution(job.runtime).left_out_influence(rows[chosen])

    scores = fitted.leave_one_out(job.runtime, rows)
    return Assessment(fitted, rows, labels[rows], *_decide(fitted, scores), influence)


def accuracies(job: Job, y: Any, y_test: Any) -> list[tuple[float, float]]:
    """For each of the job's kernels, the accuracy on the test images and by leave-one-out."""
    classes, targets = one_hot(y)
    labels, rows = _test_labels(job, classes, y_test), rows_to_leave_out(len(targets))
    weights, left_out = [], []
    with showing(job.runtime.progress):
        for solution in job.solutions(targets):
            guesses = solution.leave_one_out(rows).argmax(axis=1)
            left_out.append(float(np.mean(guesses == targets[rows].argmax(axis=1))))
            weights.append(solution.weights)
            del solution  # so that two factors are never held at once
    guesses = classes[job.test_scores(weights).argmax(axis=2)]
    return list(zip(same_labels(guesses, labels).mean(axis=1).tolist(), left_out, strict=True))


def _test_labels(job: Job, classes: np.ndarray, y_test: Any) -> np.ndarray:
    assert job.test_images is not None
    if len(y_test) != len(job.test_images):
        raise ValueError(f"y_test has {len(y_test)} labels for {len(job.test_images)} images")
    check_shared_labels(classes, np.ravel(y_test))
    return np.ravel(y_test)


def _decide(fitted: Fitted, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best, confidence = fitted.decide(scores)
    return np.asarray(fitted.classes)[best], confidence
