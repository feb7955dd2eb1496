"""Classification, as regression on one-hot targets."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...data.labels import as_known
from ...gp import Solution, fit_temperature
from ..model import Calibration, Examples, HeldOut, Model, Predicted, Task
from ..model.examples import checked_weights
from ..review.assessment import Assessment
from ..review.prediction import numbered

_UNCALIBRATED = 0.15  # a temperature typical of calibrated models


@dataclass(frozen=True, eq=False)
class Classes(Task):
    """Each picture has one of some classes. The targets are Booleans, since they can be many."""

    classes: np.ndarray
    names: tuple[str, ...] | None = None  # for display, where the labels are only numbers
    class_weight: str | dict[Any, float] | None = None

    estimator = "KernelClassifier"

    @classmethod
    def encode(
        cls,
        y: Any,
        weights: Any = None,
        groups: Any = None,
        class_weight: Any = None,
        names: dict[Any, str] | None = None,
    ) -> Examples:
        """Return the examples. A class whose pictures all have the weight 0 is no class."""
        y = _checked(y)
        weights = checked_weights(weights, len(y))
        classes, index = np.unique(y, return_inverse=True)
        if isinstance(class_weight, dict):
            class_weight = _by_class(class_weight, classes)
            checked_weights([*class_weight.values(), 1], len(class_weight) + 1)
            # A fold may lack a class, so a spare key is a mistake only beside a class without one.
            spare = [key for key in class_weight if key not in classes.tolist()]
            if spare and len(class_weight) - len(spare) < len(classes):
                raise ValueError(f"class_weight has the key {spare[0]!r}, which is no class")
        elif class_weight not in (None, "balanced"):
            raise ValueError(f"class_weight must be 'balanced' or a dict, got {class_weight!r}")
        kept = np.flatnonzero(np.bincount(index, weights))
        task = cls(classes[kept], _named(classes[kept], names), class_weight)
        return Examples.of(task, index[:, None] == kept, weights, groups)

    def __str__(self) -> str:
        return f"of {len(self.classes)} classes"

    def labels(self, targets: np.ndarray) -> np.ndarray:
        return self.classes[targets.argmax(axis=1)]

    def name_of(self, label: Any) -> str:
        known = dict(zip(self.classes.tolist(), self.names or (), strict=False))
        return str(known.get(label, label))

    def spelt(self, labels: np.ndarray) -> np.ndarray:
        return as_known(labels, self.classes, self.names)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets.argmax(axis=1)

    def weights(self, targets: np.ndarray, given: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return given
        if isinstance(self.class_weight, dict):
            by_class = np.array([self.class_weight.get(each, 1) for each in self.classes.tolist()])
        else:
            totals = np.bincount(
                self.strata(targets), given * targets.any(axis=1), len(self.classes)
            )
            by_class = totals.mean() / np.maximum(totals, 1e-300)
        weights = given * by_class[self.strata(targets)]
        if len(weights) and not weights.any():
            raise ValueError("every weight is zero")
        return weights

    def contrasts(self, count: int) -> np.ndarray:
        """A class's score is taken over the mean of all the classes' scores."""
        return np.eye(count) - 1 / count

    def merged(self, own: np.ndarray, other: Self, theirs: np.ndarray) -> tuple[Self, Any, Any]:
        spelt = self.spelt(other.classes)
        known = self.classes.astype(spelt.dtype if spelt.dtype.kind != "U" else str)
        classes = np.unique(np.concatenate([known, spelt]))
        names = _named(classes, dict(zip(known.tolist(), self.names or (), strict=False)))
        weights = self.class_weight
        if isinstance(weights, dict):  # a new class may have turned numbers into text
            weights = _by_class(weights, classes)
        task = replace(self, classes=classes, names=names, class_weight=weights)
        return task, classes.searchsorted(known), classes.searchsorted(spelt)

    def pruned(self, targets: np.ndarray) -> tuple[Self, np.ndarray]:
        kept = np.flatnonzero(targets.any(axis=0))
        names = self.names and tuple(self.names[each] for each in kept)
        return replace(self, classes=self.classes[kept], names=names), kept

    def calibrate(self, held: HeldOut, solution: Solution, model: Model) -> Calibration:
        """See `fit_temperature`."""
        if not (use := held.judged).any():
            return Calibration(held, _UNCALIBRATED)
        labels, count = self.strata(held.targets[use]), len(np.unique(held.groups[use]))
        return Calibration(
            held, fit_temperature(held.scores[use], labels, held.weights[use], count)
        )

    def assess(self, model: Model, held: HeldOut) -> Assessment:
        return Assessment.of_left_out(model, held)

    def doubt(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """How far the best other class is ahead of the label."""
        return np.where(targets > 0, -np.inf, scores).max(axis=1) - np.sum(scores * targets, axis=1)

    def sureness(self, model: Model, predicted: Predicted) -> np.ndarray | None:
        if len(self.classes) < 2:
            return None
        second, first = np.sort(model.probabilities(*predicted[:2]), axis=1)[:, -2:].T
        return np.asarray(first - second)

    def decode(self, model: Model, predicted: Predicted, top: int) -> dict[str, list]:
        chances, columns = model.probabilities(*predicted[:2]), {}
        for rank, best in enumerate(np.argsort(-chances, axis=1, kind="stable")[:, :top].T):
            own = chances[np.arange(len(best)), best]
            columns[numbered("label", rank)] = self.classes[best].tolist()
            columns[numbered("probability", rank)] = own.round(4).tolist()
            if self.names:
                columns[numbered("name", rank)] = [self.names[index] for index in best]
        return columns


def _by_class(weights: dict[Any, float], classes: np.ndarray) -> dict[Any, float]:
    """The weights with each key spelt as its class is, as "1" for 1. Other keys stay."""
    known, found = classes.tolist(), dict[Any, float]()
    for key, weight in weights.items():
        spelt = key if key in known else as_known(np.array([key]), classes).item()
        if spelt not in known or spelt in weights or spelt in found:
            spelt = key
        found[spelt] = weight
    return found


def _named(classes: np.ndarray, names: dict[Any, str] | None) -> tuple[str, ...] | None:
    return tuple(names.get(each, str(each)) for each in classes.tolist()) if names else None


def _checked(y: Any) -> np.ndarray:
    # scikit-learn takes a second to import, which the commands have no need to spend.
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "Uiub"
    if is_plain and 0 < 2 * len(np.unique(y)) <= len(y):
        return y
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import assert_all_finite, column_or_1d

    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return y
