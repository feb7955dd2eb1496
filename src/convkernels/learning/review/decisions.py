"""Sets, intervals and thresholds at a stated risk, by the training pictures' left-out scores."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._support.checks import real
from ..._support.runtime import Runtime
from ..._support.warnings import warn
from ...features import Pictures
from ...gp.matrix import spans
from ..model import Calibration, HeldOut, Model, Predicted, conformal
from ..model.examples import same_labels
from ..model.spread import Spread
from ..model.warp import decoded, encoded

_ENOUGH = 200  # left-out pictures of a class, for its threshold
_STEADY = 500  # training pictures, beyond which no one of them is taken to sway a model
_BATCH = 512


class Catch(NamedTuple):
    """A rule that flags the pictures of one class."""

    column: int  # of the class
    threshold: float  # a picture is flagged if its probability of the class is at least this
    false_alarms: float  # the share of the other classes' left-out pictures that are flagged


def prediction_sets(model: Model, pictures: Pictures, coverage: float) -> np.ndarray:
    """Return (M, classes) Booleans: sets that hold the true class that often. None is empty.

    If the pictures show too few scenes, the set for a new one holds every class.
    """
    risk, held = 1 - share("coverage", coverage), model.held_out(pictures.runtime)
    _check_enough(f"a coverage of {coverage:g}", "in training", held.certain, risk)
    if model.points is not None and len(model.examples) <= _STEADY:
        parts = [_jackknife_plus(model, pictures[at], risk) for at in spans(len(pictures), _BATCH)]
        scores, familiar, sets = map(np.concatenate, zip(*parts, strict=True))
    else:
        scores, familiar, _ = model.predict(pictures)
        sets = model.probabilities(scores) >= _least(model, held, False, risk)
    if model.familiar and model.familiar.held and familiar.any():
        chances = model.probabilities(scores[familiar], True)
        sets[familiar] = chances >= _least(model, model.familiar.held, True, risk)
    return sets | (scores == scores.max(axis=1, keepdims=True))


def _jackknife_plus(model: Model, pictures: Pictures, risk: float) -> tuple[np.ndarray, ...]:
    """The pictures' scores, whether each is familiar, and their sets.

    Each training picture is compared with the new one under the same model: that which lacks its
    group (Barber, Candès, Ramdas and Tibshirani 2021, arXiv 1905.02928). A plain quantile covers
    too little where one picture can sway the model.
    """
    rows, runtime, cross = model.examples.present, pictures.runtime, model.cross(pictures)
    targets, groups = model.examples.targets[rows], model.examples.groups[rows]
    scores, left_out = model.as_scores(cross @ model.weights), model.leave_one_out(runtime, rows)
    bias = 0 if model.method.selection_bias is None else model.method.selection_bias[rows]
    own = model.probabilities(left_out + bias)[targets > 0]
    together, residuals, sets = (groups[:, None] == groups) * 1.0, targets - left_out, []
    for score, influence in zip(scores, model.solution(runtime).influence(cross), strict=True):
        without = score - together @ (influence[rows, None] * residuals)
        sets.append(~conformal.is_beyond(own > model.probabilities(without).T, groups, risk))
    return scores, model.is_familiar(cross), np.array(sets)


def prediction_intervals(
    model: Model, predicted: Predicted, coverage: float, runtime: Runtime
) -> np.ndarray:
    """Return (M, outputs, 2) lows and highs, between which each true value lies that often.

    If the pictures show too few scenes, the interval for a new one has no bounds.
    """
    risk, held, warp = 1 - share("coverage", coverage), model.held_out(runtime), model.method.warp
    _check_enough(f"a coverage of {coverage:g}", "in training", held.certain, risk)
    reach = _reach(model, replace(model.calibration, held=held), predicted, risk)
    if model.familiar and predicted.familiar.any():
        near = _reach(model, model.familiar, predicted, risk)
        reach = np.where(predicted.familiar[:, None] & np.isfinite(near), near, reach)
    if np.isinf(reach).any():
        warn(
            f"the training pictures show only {len(np.unique(held.groups))} scenes or sets of "
            "copies, so the interval for a new one has no bounds; ask for less coverage"
        )
    centres = encoded(warp, predicted.scores)
    return np.stack([decoded(warp, centres - reach), decoded(warp, centres + reach)], axis=2)


def _reach(model: Model, calibration: Calibration, predicted: Predicted, risk: float) -> np.ndarray:
    """Half of each interval's width, on the scale that was fitted."""
    assert calibration.held
    variances, deviations = None, np.ones(1)
    if calibration.variances is not None and predicted.variances is not None:
        variances, deviations = calibration.variances, np.sqrt(predicted.variances + model.noise)
    spread = Spread.of(calibration.held, variances, model.method.warp)
    multiples = [conformal.threshold(x, calibration.held.groups, risk) for x in spread.ratios.T]
    return np.asarray(multiples * spread.at(predicted.scores) * deviations[:, None])


def catching(model: Model, label: Any, recall: float, runtime: Runtime) -> Catch:
    """Return the threshold that flags at least that share of new pictures of the class."""
    risk, task = 1 - share("recall", recall), model.task
    assert task.classes is not None
    if not len(found := np.flatnonzero(same_labels(task.classes, task.spelt(np.array([label]))))):
        known = ", ".join(map(task.name_of, task.classes[:12].tolist()))
        raise ValueError(f"{label!r} is not one of the model's classes: {known}")
    own = _of_class(model, column := int(found[0]), runtime)
    _check_enough(f"a recall of {recall:g}", f"of the class {label!r}", own.certain, risk)
    if np.isinf(least := _least(model, own, False, risk)):
        scenes = len(np.unique(own.groups))
        warn(
            f"the class {label!r} has {scenes} scenes or sets of copies, so on a new one the "
            f"recall may be only {scenes / (scenes + 1):.0%}"
        )
        least = _own_chances(model, own, False).min()
    if model.familiar and (near := model.familiar.held) and near.targets[:, column].any():
        near = near[near.targets[:, column] > 0]
        is_near = model.familiar.closeness is not None
        lowest = _own_chances(model, near, is_near).min()
        least = min(least, max(_least(model, near, is_near, risk), lowest))
    least = float(np.nextafter(least, -1))  # just below, so that "above" and "at least" agree
    held = model.held_out(runtime)
    others = model.probabilities(held.scores)[held.targets[:, column] == 0, column]
    return Catch(column, least, float(np.mean(others > least)) if len(others) else 0.0)


def best_recall(model: Model, label: Any, runtime: Runtime) -> float:
    """The highest recall in steps of 5%, and at most 95%, that can be promised for the class."""
    column = np.asarray(model.classes).tolist().index(label)
    count = len(np.unique(_of_class(model, column, runtime).groups))
    return min(20 * count // (count + 1), 19) / 20


def _own_chances(model: Model, held: HeldOut, familiar: bool) -> np.ndarray:
    return np.sum(model.probabilities(held.scores, familiar) * held.targets, axis=1)


def _least(model: Model, held: HeldOut, familiar: bool, risk: float) -> float:
    """The probability that a picture's true class falls below with at most this chance."""
    return -conformal.threshold(-_own_chances(model, held, familiar), held.groups, risk)


def _of_class(model: Model, column: int, runtime: Runtime) -> HeldOut:
    held, examples = model.held_out(runtime), model.examples
    rows = examples.present[examples.strata[examples.present] == column]
    if held.targets[:, column].sum() < min(len(rows), _ENOUGH):
        return model.held_out(runtime, rows)  # a sample of many pictures has few of a rare class
    return held[held.targets[:, column] > 0]


def share(name: str, value: float) -> float:
    if not 0 < real(name, value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, got {value:g}")
    return float(value)


def _check_enough(what: str, whose: str, groups: np.ndarray, risk: float) -> None:
    if (count := len(np.unique(groups))) < conformal.groups_needed(risk):
        unit = "pictures" if count == len(groups) else "groups"
        raise ValueError(
            f"{what} needs at least {conformal.groups_needed(risk)} {unit} {whose}, and the model "
            f"has {count}; add some, or ask for at most {1000 * count // (count + 1) / 1000:g}"
        )
