"""Held-out predictions, what they add up to, and which training images lie behind the mistakes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._support.runtime import Runtime
from ..._support.symmetry import GROUPS, MIRRORED
from ...features import Pictures
from ...gp import expected_calibration_error
from ...gp.spectrum import left_out_residuals
from ..kernels import Gaussian
from ..model import Model
from ..model.examples import same_labels
from .intervals import interval

_RARE = 0.4  # of an even share of the pictures
_FEW = 20  # independent pictures, below which no figure says much
_CURVE = 1000  # pictures that a learning curve is drawn from


class Mistake(NamedTuple):
    image: int  # among the assessed images
    drivers: np.ndarray  # training images, by what they add to the wrong class's score
    amounts: np.ndarray


@dataclass(frozen=True, eq=False)
class Assessment:
    """A classifier's. Each array has an entry for each assessed image."""

    model: Model
    rows: np.ndarray  # where they are in the split that they came from
    labels: np.ndarray
    scores: np.ndarray
    groups: np.ndarray
    # For left-out images: whether each is right by `HeldOut.rebalanced`. Test images have None.
    at_best: np.ndarray | None
    # For some of the images, the a in scores = a @ one-hot training labels.
    influence: Callable[[np.ndarray], np.ndarray]

    @property
    def left_out(self) -> bool:
        return self.at_best is not None

    @property
    def predicted(self) -> np.ndarray:
        return np.asarray(self.model.classes)[self.scores.argmax(axis=1)]

    @property
    def confidence(self) -> np.ndarray:
        return self.model.probabilities(self.scores).max(axis=1)

    @property
    def correct(self) -> np.ndarray:
        return same_labels(self.labels, self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the accuracy on new pictures."""
        return interval(self.correct, self.groups, self.at_best)

    @property
    def counts(self) -> dict[Any, int]:
        return dict(
            zip(*(x.tolist() for x in np.unique(self.labels, return_counts=True)), strict=True)
        )

    @property
    def commonest(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return max(self.counts.values()) / len(self.labels)

    @property
    def recall(self) -> dict[Any, float]:
        right = np.bincount(np.unique(self.labels, return_inverse=True)[1], self.correct).tolist()
        return {label: k / n for (label, n), k in zip(self.counts.items(), right, strict=True)}

    def recall_interval(self, label: Any) -> tuple[float, float]:
        own = self.labels == label
        at_best = None if self.at_best is None else self.at_best[own]
        return interval(self.correct[own], self.groups[own], at_best)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @property
    def calibration_error(self) -> float:
        return expected_calibration_error(self.confidence, self.correct)

    @property
    def neglected(self) -> Any:
        """The rare class with the worst recall, if the accuracy hides how poor that is."""
        counts, recall = self.counts, self.recall
        rare = [c for c, n in counts.items() if n * len(counts) <= _RARE * len(self.labels)]
        worst = min(rare, key=recall.__getitem__, default=None)
        return worst if rare and recall[worst] < self.accuracy - 0.1 else None

    @property
    def beats_guessing(self) -> bool:
        """Whether the accuracy, or else the balanced accuracy, is clearly above a guess's."""
        index = np.unique(self.labels, return_inverse=True)[1]
        weights = 1 / np.bincount(index)[index]
        balanced = interval(self.correct, self.groups, self.at_best, weights)
        return self.interval[0] > self.commonest or balanced[0] > 1 / max(index.max() + 1, 2)

    def doubts(self) -> list[str]:
        """Plain sentences on why the figures may mislead."""
        found, examples = _too_few(self.groups), self.model.examples
        unjudged = ~examples.judged()[examples.present]
        lone = np.unique(examples.labels[examples.present][unjudged])
        if self.left_out and len(lone):
            names = ", ".join(map(examples.name_of, lone[:5].tolist())) + ", …" * (len(lone) > 5)
            found.append(
                f"There are too few pictures to judge {names}: each has only one picture, or one "
                "group or set of copies. They count as mistakes, and their probabilities are rough."
            )
        if not self.beats_guessing and not (self.left_out and unjudged.mean() >= 0.5):
            found.append(f"So far as these pictures show, {_NO_BETTER}")
        return found

    def summary(self) -> dict[str, object]:
        names = "accuracy", "interval", "commonest", "balanced_accuracy", "recall"
        own = {name: getattr(self, name) for name in (*names, "calibration_error")}
        return own | {"doubts": self.doubts()} | _settings(self.model)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})"

    def learning_curve(self, runtime: Runtime) -> list[tuple[int, float]]:
        """Numbers of training images and their accuracies, where they are cheap to find."""
        found = [
            (count, float(np.mean(scores.argmax(axis=1) == targets.argmax(axis=1))))
            for count, targets, scores in _smaller_fits(self.model, runtime)
        ]
        return [*found, (len(self.model.examples), self.accuracy)] if found else []

    def confident_mistakes(self, count: int = 12, drivers: int = 4) -> list[Mistake]:
        wrong, mistakes = np.flatnonzero(~self.correct), []
        worst = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:count]]
        for image, added in zip(worst, self.influence(worst) if len(worst) else [], strict=True):
            alike = self.model.examples.indices == self.scores[image].argmax()
            pushing = np.flatnonzero(alike & (added > 0))
            strongest = pushing[np.argsort(-added[pushing])[:drivers]]
            mistakes.append(Mistake(int(image), strongest, added[strongest]))
        return mistakes


_NO_BETTER = "the model is no better than guessing. Check the labels, or add more pictures."


@dataclass(frozen=True, eq=False)
class Errors:
    """A regressor's assessment, for one measurement."""

    model: Model
    rows: np.ndarray
    values: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.values - self.predicted) ** 2)))

    @property
    def r2(self) -> float:
        return _r2(self.values, self.predicted)

    def doubts(self) -> list[str]:
        gains = np.square(self.values - self.values.mean()) - np.square(
            self.values - self.predicted
        )
        gains = np.bincount(np.unique(self.groups, return_inverse=True)[1], gains)
        beats_guessing = gains.mean() > 2 * gains.std() / np.sqrt(len(gains))
        doubt = [f"So far as these pictures show, {_NO_BETTER}"] * (not beats_guessing)
        return _too_few(self.groups) + doubt

    def summary(self) -> dict[str, object]:
        own = {"r2": self.r2, "rmse": self.rmse, "spread": float(self.values.std())}
        return own | {"doubts": self.doubts()} | _settings(self.model)

    def __str__(self) -> str:
        return f"error {self.rmse:.3g} (root mean square), R² {self.r2:.3f}"

    def learning_curve(self, runtime: Runtime) -> list[tuple[int, float]]:
        fits = _smaller_fits(self.model, runtime)
        found = [(count, _r2(targets[:, 0], scores[:, 0])) for count, targets, scores in fits]
        return [*found, (len(self.model.examples), self.r2)] if found else []


def on_test_images(
    model: Model, test: Pictures, labels: np.ndarray, groups: np.ndarray | None = None
) -> Assessment:
    def influence(chosen: np.ndarray) -> np.ndarray:
        return model.solution(test.runtime).influence(model.cross(test[chosen].unstored()))

    rows = np.arange(len(labels))
    groups = rows if groups is None else groups
    return Assessment(model, rows, labels, model.scores(test), groups, None, influence)


def by_leave_one_out(model: Model, runtime: Runtime) -> Assessment | Errors:
    def influence(chosen: np.ndarray) -> np.ndarray:
        return model.solution(runtime).left_out_influence(held.rows[chosen])

    held = model.held_out(runtime)
    if model.classes is None:
        return Errors(model, held.rows, held.targets[:, 0], held.scores[:, 0], held.groups)
    labels = model.classes[held.targets.argmax(axis=1)]
    at_best = held.rebalanced().argmax(axis=1) == held.targets.argmax(axis=1)
    return Assessment(model, held.rows, labels, held.scores, held.groups, at_best, influence)


def checked_test_labels(classes: np.ndarray, y_test: Any, count: int) -> np.ndarray:
    if len(labels := np.ravel(y_test)) != count:
        raise ValueError(f"y_test has {len(labels)} labels for {count} images")
    if not same_labels(classes[:, None], np.unique(labels)).any():
        raise ValueError(
            f"no test label, such as {labels.tolist()[0]!r}, is a training class, such as "
            f"{classes.tolist()[0]!r}; name the classes alike in both"
        )
    return labels


def _too_few(groups: np.ndarray) -> list[str]:
    count = len(np.unique(groups))
    unit = "pictures" if count == len(groups) else "separate groups"
    return [f"{count} {unit} are too few to judge a model by."] * (count < _FEW)


def _smaller_fits(model: Model, runtime: Runtime) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Numbers of pictures, with some targets and the left-out scores that so many give them."""
    if not isinstance(model.kernel, Gaussian):  # the other kernels would cost another fit
        return []
    rows = np.sort(np.random.default_rng(0).permutation(model.examples.present)[:_CURVE])
    kernel = model.kernel.prior(model.training_points()[rows], runtime, True).astype(float)
    targets, sampling = model.examples.targets[rows] - model.offset, model.examples.sampling[rows]
    ridge, found = max(model.alpha + model.jitter, 1e-4), []
    for pieces in (8, 4, 2):  # each piece is a set of its own, so that every picture is scored
        if sampling.numbers(len(rows)).max() + 1 >= 3 * pieces:
            folds, scores = sampling.folds(len(rows), pieces), targets.copy()
            for own in (np.flatnonzero(folds == k) for k in range(pieces)):
                block = kernel[np.ix_(own, own)]
                scores[own] -= left_out_residuals(block, targets[own], ridge, sampling[own])
            found.append((len(rows) // pieces, targets, scores))
    return found


def _r2(values: np.ndarray, predicted: np.ndarray) -> float:
    total = np.sum(np.square(values - values.mean()))
    return float(1 - np.sum(np.square(values - predicted)) / total) if total else 0.0


def _settings(model: Model) -> dict[str, object]:
    kernel = model.kernel
    return {
        "method": str(model),
        "network": kernel.network if isinstance(kernel.network, str) else repr(kernel.network),
        "kind": model.parameters["kind"],
        "flip": MIRRORED in GROUPS[kernel.symmetry],
        "symmetry": kernel.symmetry,
        "rank": model.rank,
        "alpha": model.alpha,
        "jitter": model.jitter,
    }
