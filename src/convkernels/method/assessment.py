"""Held-out predictions, what they add up to, and which training images lie behind the mistakes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._progress import showing
from ..runtime import Runtime
from ..solve import PLAIN, Sampling, expected_calibration_error
from ..symmetry import GROUPS, MIRRORED
from .cost import rows_to_leave_out
from .fitted import Fitted
from .job import Job, KernelJob
from .labels import check_count, check_shared_labels, one_hot, same_labels


class Mistake(NamedTuple):
    image: int  # among the assessed images
    drivers: np.ndarray  # training images, by what they add to the wrong class's score
    amounts: np.ndarray


@dataclass(frozen=True, eq=False)
class Assessment:
    """A classifier's. Each array has an entry for each assessed image."""

    fitted: Fitted
    rows: np.ndarray  # where they are in the split that they came from
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    # For some of the images, the a in scores = a @ one-hot training labels.
    influence: Callable[[np.ndarray], np.ndarray]
    groups: np.ndarray | None = None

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

        count, accuracy = len(self.labels), self.accuracy
        if self.groups is not None:  # as many independent images as would vary as much
            sums = np.bincount(
                np.unique(self.groups, return_inverse=True)[1], self.correct - accuracy
            )
            variance = np.sum(sums**2) / count**2
            worth = accuracy * (1 - accuracy) / variance if variance > 1e-12 else 0
            count = round(np.clip(worth, len(sums), count))
        low, high = binomtest(round(accuracy * count), count).proportion_ci(0.95, "wilson")
        return float(low), float(high)

    @property
    def commonest(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return float(np.unique(self.labels, return_counts=True)[1].max() / len(self.labels))

    @property
    def recall(self) -> dict[Any, float]:
        classes, index, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        return dict(
            zip(classes.tolist(), (np.bincount(index, self.correct) / counts).tolist(), strict=True)
        )

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @property
    def calibration_error(self) -> float:
        return expected_calibration_error(self.confidence, self.correct)

    def summary(self) -> dict[str, object]:
        return {
            "accuracy": self.accuracy,
            "interval": self.interval,
            "commonest": self.commonest,
            "balanced_accuracy": self.balanced_accuracy,
            "recall": self.recall,
            "calibration_error": self.calibration_error,
        } | _settings(self.fitted)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})"

    def learning_curve(self) -> list[tuple[int, float]]:
        """Numbers of training images and their accuracies, where they are cheap to find."""
        truth = self.fitted.targets.argmax(axis=1)
        found = [
            (n, float(np.mean(s.argmax(axis=1) == truth))) for n, s in self.fitted.smaller_fits()
        ]
        return [*found, (len(truth), self.accuracy)] if found else []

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


@dataclass(frozen=True, eq=False)
class Errors:
    """A regressor's assessment, for one measurement."""

    fitted: Fitted
    rows: np.ndarray
    values: np.ndarray
    predicted: np.ndarray

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.values - self.predicted) ** 2)))

    @property
    def r2(self) -> float:
        return _r2(self.values, self.predicted)

    def summary(self) -> dict[str, object]:
        spread = float(self.values.std())
        return {"r2": self.r2, "rmse": self.rmse, "spread": spread} | _settings(self.fitted)

    def __str__(self) -> str:
        return f"error {self.rmse:.3g} (root mean square), R² {self.r2:.3f}"

    def learning_curve(self) -> list[tuple[int, float]]:
        truth = self.fitted.targets[:, 0] + self.fitted.offset
        found = [(n, _r2(truth, scores[:, 0])) for n, scores in self.fitted.smaller_fits()]
        return [*found, (len(truth), self.r2)] if found else []


def on_test_images(job: Job, y: Any, y_test: Any, sampling: Sampling = PLAIN) -> Assessment:
    """Fit the job's one kernel, and assess it on the job's test images."""

    def influence(chosen: np.ndarray) -> np.ndarray:
        assert job.test_images is not None
        cross, _ = fitted.cross(job.test_images[chosen], job.runtime)
        return fitted.solution(job.runtime).influence(cross)

    labels = _test_labels(job, one_hot(y)[0], y_test)
    fitted = job.classify(y, None, sampling)
    scores = job.scores_on_test(fitted)
    return Assessment(fitted, np.arange(len(labels)), labels, *_decide(fitted, scores), influence)


def by_leave_one_out(fitted: Fitted, runtime: Runtime) -> Assessment | Errors:
    def influence(chosen: np.ndarray) -> np.ndarray:
        return fitted.solution(runtime).left_out_influence(rows[chosen])

    rows = rows_to_leave_out(len(fitted.targets))
    scores, targets = fitted.held_out(runtime, rows), fitted.targets[rows]
    if fitted.classes is None:
        return Errors(fitted, rows, (targets + fitted.offset)[:, 0], scores[:, 0])
    labels, groups = fitted.classes[targets.argmax(axis=1)], fitted.sampling[rows].groups
    return Assessment(fitted, rows, labels, *_decide(fitted, scores), influence, groups)


def accuracies(job: KernelJob, y: Any, y_test: Any) -> list[tuple[float, float]]:
    """For each of the job's kernels, the accuracy on the test images and by leave-one-out."""
    classes, targets = one_hot(y)
    check_count(job.images, targets)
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


def _r2(values: np.ndarray, predicted: np.ndarray) -> float:
    from sklearn.metrics import r2_score

    return float(r2_score(values, predicted))


def _settings(fitted: Fitted) -> dict[str, object]:
    network, kind, symmetry = fitted.method.outputs[0]
    return {
        "method": str(fitted),
        "network": repr(network),
        "kind": kind,
        "flip": MIRRORED in GROUPS[symmetry],
        "symmetry": symmetry,
        "rank": fitted.method.rank,
        "alpha": fitted.alpha,
        "jitter": fitted.jitter,
    }
