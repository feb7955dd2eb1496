"""From probabilities to decisions at a stated risk, by the training pictures' left-out scores."""

from typing import Any, NamedTuple

import numpy as np

from ..._support.checks import real
from ..._support.runtime import Runtime
from ...data.labels import as_known
from ..model import Model, conformal
from ..model.examples import same_labels

_ENOUGH = 200  # left-out pictures of a class, for its threshold


class Catch(NamedTuple):
    column: int  # of the class
    threshold: float  # a picture is flagged if its probability of the class is at least this
    false_alarms: float  # the share of the other classes' left-out pictures that are flagged


def prediction_sets(
    model: Model, chances: np.ndarray, coverage: float, runtime: Runtime
) -> np.ndarray:
    """Return (M, classes) Booleans: sets that hold the true class that often. None is empty."""
    risk, held = 1 - share("coverage", coverage), model.held_out(runtime)
    own = np.sum(model.probabilities(held.scores) * held.targets, axis=1)
    least = -conformal.threshold(-own, held.groups, risk)
    _check_enough(least, f"a coverage of {coverage:g}", "in training", held.groups, risk)
    return (chances >= least) | (chances == chances.max(axis=1, keepdims=True))


def catching(model: Model, label: Any, recall: float, runtime: Runtime) -> Catch:
    """Return the threshold that flags at least that share of new pictures of the class."""
    risk, held, classes = 1 - share("recall", recall), model.held_out(runtime), model.classes
    assert classes is not None
    spelt = as_known(np.array([label]), classes, model.examples.class_names)
    if not len(found := np.flatnonzero(same_labels(classes, spelt))):
        known = ", ".join(map(model.examples.name_of, classes[:12].tolist()))
        raise ValueError(f"{label!r} is not one of the model's classes: {known}")
    column = int(found[0])
    chances, groups = _of_class(model, column, runtime)
    least = -conformal.threshold(-chances, groups, risk)
    _check_enough(least, f"a recall of {recall:g}", f"of the class {label!r}", groups, risk)
    least = float(np.nextafter(least, -1))  # just below, so that "above" and "at least" agree
    others = model.probabilities(held.scores)[held.targets[:, column] == 0, column]
    return Catch(column, least, float(np.mean(others > least)) if len(others) else 0.0)


def _of_class(model: Model, column: int, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """The left-out probabilities that the class's own pictures get, and their groups."""
    held, examples = model.held_out(runtime), model.examples
    rows = examples.present[examples.indices[examples.present] == column]
    if held.targets[:, column].sum() < min(len(rows), _ENOUGH):
        held = model.held_out(runtime, rows)  # a sample of many pictures has few of a rare class
    own = held.targets[:, column] > 0
    return model.probabilities(held.scores)[own, column], held.groups[own]


def best_recall(model: Model, label: Any, runtime: Runtime) -> float:
    """The highest recall in steps of 5%, and at most 95%, that can be promised for the class."""
    column = np.asarray(model.classes).tolist().index(label)
    count = len(np.unique(_of_class(model, column, runtime)[1]))
    return min(20 * count // (count + 1), 19) / 20


def share(name: str, value: float) -> float:
    if not 0 < real(name, value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, got {value:g}")
    return float(value)


def _check_enough(least: float, what: str, whose: str, groups: np.ndarray, risk: float) -> None:
    if np.isinf(least):
        count = len(np.unique(groups))
        unit = "pictures" if count == len(groups) else "groups"
        raise ValueError(
            f"{what} needs at least {conformal.groups_needed(risk)} {unit} {whose}, and the model "
            f"has {count}; add some, or ask for at most {1000 * count // (count + 1) / 1000:g}"
        )
