"""Regression: each picture has one or more measurements."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._support.warnings import warn
from ...data.measurements import check_unit
from ...gp import Solution
from ..model import Calibration, Examples, HeldOut, Model, Predicted, Task
from ..model.held_out import typical_weight
from ..model.spread import Spread
from ..review.errors import Errors
from ..review.prediction import numbered, rounded

_FAR = 10  # a gap between two sets of values as wide as that between two metric units


@dataclass(frozen=True, eq=False)
class Values(Task):
    """The targets are the measurements, and a picture's label is the first of them."""

    flat: bool = False  # whether y was a vector
    unit: str = ""  # as the labels named it, if they did

    estimator, has_deviations = "KernelRegressor", True

    @classmethod
    def encode(
        cls, y: np.ndarray, weights: Any = None, groups: Any = None, unit: str = ""
    ) -> Examples:
        return Examples.of(cls(y.ndim == 1, unit), y.reshape(len(y), -1), weights, groups)

    def __str__(self) -> str:
        return "with measurements"

    def labels(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 0]

    def name_of(self, label: Any) -> str:
        return f"{label:.4g}"

    def centre(self, examples: Examples) -> np.ndarray:
        return np.average(examples.targets, axis=0, weights=examples.sampling.weights)

    def units(self, targets: np.ndarray) -> np.ndarray:
        deviations = targets.std(axis=0)
        return np.where(deviations > 0, deviations, 1)

    def merged(self, own: np.ndarray, other: Self, theirs: np.ndarray) -> tuple[Self, Any, Any]:
        check_unit(other.unit, self.unit)
        merged = super().merged(own, other, theirs)
        old, new = np.abs(own[:, 0]), np.abs(theirs[:, 0])
        if len(old) and (new.min() > _FAR * old.max() or 0 < _FAR * new.max() < old.min()):
            warn(
                f"the added values are near {np.median(new):.3g}, and the model's near "
                f"{np.median(old):.3g}; check that they are in the same unit"
            )
        return merged

    def calibrate(self, held: HeldOut, solution: Solution, model: Model) -> Calibration:
        sampling, ridge = model.examples.sampling, solution.alpha + solution.jitter
        # A new picture has no weight, so the errors are measured against one noise for all.
        variances = np.maximum(solution.left_out_variances(held.rows) - ridge / held.weights, 0)
        variances = np.maximum(variances + ridge / typical_weight(sampling.weights), 1e-300)
        # The likelihood takes a group's pictures for independent, and can't know of the choosing.
        if (sampling.groups is None and not model.method.noisy) or len(set(held.groups)) < 2:
            return Calibration(held, variances=variances)
        if model.method.warp is None:
            squares = np.square(held.scores - held.targets) / variances[:, None]
        else:
            squares = np.square(Spread.of(held, variances, model.method.warp).ratios)
        return Calibration(held, scales=_scales(held, squares), variances=variances)

    def assess(self, model: Model, held: HeldOut) -> Errors:
        return Errors(model, held.rows, held.groups, None, held.targets[:, 0], held.scores[:, 0])

    def doubt(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        misses = np.square(scores - targets)
        return np.sum(misses / np.maximum(misses.mean(axis=0), 1e-300), axis=1)

    def decode(self, model: Model, predicted: Predicted, top: int) -> dict[str, list]:
        both, columns = (predicted.scores.T, model.deviations(predicted).T), {}
        for output, (values, stds) in enumerate(zip(*both, strict=True)):
            columns[numbered("value", output)] = list(map(rounded, values, stds))
            columns[numbered("std", output)] = [float(f"{each:.9g}") for each in stds]
        return columns


def _scales(held: HeldOut, squares: np.ndarray) -> np.ndarray:
    """Each output's factor for its variances, from the squared errors over those variances.

    It allows for being estimated from few groups, as Student's t does, and for heavy tails.
    """
    from scipy.special import stdtrit  # slow to import, and predicting has no need of it

    count = len(np.unique(held.groups))
    weights, order = held.loss_weights(), np.argsort(squares, axis=0)
    beyond = np.cumsum(weights[order], axis=0) >= 0.95 * weights.sum()
    tail = np.where(beyond, np.sort(squares, axis=0), np.inf).min(axis=0)
    bulk = stdtrit(count - 1, 0.975) ** 2 * np.average(squares, axis=0, weights=weights)
    # Errors on few groups flatter the ridge that they chose; see benchmarks/honesty.py.
    return np.maximum(bulk, tail) * ((1 + 0.5 / count**0.5) / 1.96) ** 2
