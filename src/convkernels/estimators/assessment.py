"""A classifier's held-out predictions, and which training images lie behind its mistakes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..solve import expected_calibration_error, probabilities
from .classifier import KernelClassifier
from .fitting import rows_to_leave_out


def same_labels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise. A folder named "7" is the class 7 of a CSV or an array."""
    numeric = a.dtype.kind in "biuf" and b.dtype.kind in "biuf"
    return a == b if numeric else a.astype(str) == b.astype(str)


def check_shared_labels(classes: np.ndarray, labels: np.ndarray) -> None:
    if not same_labels(classes[:, None], np.unique(labels)).any():
        raise ValueError(
            f"no test label, such as {labels.tolist()[0]!r}, is a training class, such as "
            f"{classes.tolist()[0]!r}; name the classes alike in both"
        )


class Mistake(NamedTuple):
    image: int  # among the assessed images
    drivers: np.ndarray  # training images, by their share of the wrong class's score
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each array has an entry for each assessed image."""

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
        n, p, z = len(self.labels), self.accuracy, 1.959964
        half = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        low, high = ((p + z * z / (2 * n) + sign * half) / (1 + z * z / n) for sign in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    @property
    def calibration_error(self) -> float:
        return expected_calibration_error(self.confidence, self.correct)

    def confident_mistakes(
        self, training_labels: np.ndarray, count: int = 12, drivers: int = 4
    ) -> list[Mistake]:
        wrong = np.flatnonzero(~self.correct)
        worst = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:count]]
        mistakes = []
        for image, shares in zip(worst, self.influence(worst) if len(worst) else [], strict=True):
            pushing = np.flatnonzero((training_labels == self.predicted[image]) & (shares > 0))
            strongest = pushing[np.argsort(-shares[pushing])[:drivers]]
            mistakes.append(Mistake(int(image), strongest, shares[strongest]))
        return mistakes


def on_test_images(model: KernelClassifier, images: np.ndarray, labels: np.ndarray) -> Assessment:
    """With a store, the test kernel is kept there too."""

    def influence(chosen: np.ndarray) -> np.ndarray:
        cross = model._cross(model._test_inputs(images[chosen])).to_array()[0]
        return model._solved().solve(cross.T).T

    check_shared_labels(model.classes_, labels)
    scores = model._mean(images, model.store)
    return Assessment(np.arange(len(images)), labels, *_decide(model, scores), influence)


def by_leave_one_out(model: KernelClassifier, labels: np.ndarray) -> Assessment:
    posterior, rows = model._solved(), rows_to_leave_out(len(labels))

    def influence(chosen: np.ndarray) -> np.ndarray:
        units = rows[chosen, None] == np.arange(len(labels))
        inverse = posterior.solve(units.T).T
        return np.where(units, 0, -inverse / inverse[units][:, None])

    scores = posterior.leave_one_out(rows)
    return Assessment(rows, labels[rows], *_decide(model, scores), influence)


def _decide(model: KernelClassifier, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chances = probabilities(scores, model._fitted.temperature)
    return model.classes_[chances.argmax(axis=1)], chances.max(axis=1)
