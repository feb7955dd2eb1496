"""A second calibration, for new pictures that have a relative among the training ones.

Pixels cannot tell poses on a rig from video clips, so either figure may be the true one. But a new
picture shows which case it is in, as in Mondrian conformal prediction.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._support.runtime import Runtime
from .held_out import Calibration

if TYPE_CHECKING:
    from .model import Model

_MATERIAL = 0.9  # of the left-out error; with less when relatives help, they need their own figures
_COMPARED = 200  # left-out pictures that show how close a relative comes, and how close any other


def for_relatives(model: "Model", runtime: Runtime) -> Calibration | None:
    """Calibrate by leaving out pictures while their relatives stay. None if that helps little."""
    held, task = model.held_out(runtime), model.task
    if not len(rows := held.rows[model.examples.has_relatives[held.rows]]):
        return None
    solution = model.solution(runtime, guesses=False)
    # There is no selection bias to allow for, since relatives outweigh the choice.
    own = model.left_out(solution, model.examples.without_guesses, None, rows)
    both = replace(held.updated(own), groups=held.groups), held
    helped, alone = (np.sum(x.squared_errors() / task.units(held.targets) ** 2) for x in both)
    if helped > _MATERIAL * alone:
        return None
    closeness = None if model.basis is None else _closeness(model, held.rows, runtime)
    return replace(task.calibrate(own, solution, model), closeness=closeness)


def _closeness(model: "Model", rows: np.ndarray, runtime: Runtime) -> float:
    """A kernel that relatives mostly reach, and other pictures hardly ever."""
    examples, rows = model.examples, np.random.default_rng(0).permutation(rows)
    related = rows[examples.has_relatives[rows]][:_COMPARED]
    rows = np.union1d(rows[:_COMPARED], related)
    cross = model.kernel.cross(model.training_points()[rows], model.basis, runtime)
    others, relatives = (
        np.where(groups[rows, None] == groups[model.basis_rows], cross.min(), cross).max(axis=1)
        for groups in (examples.groups, examples.without_guesses.groups)
    )
    least = np.quantile(others, 0.98)
    return float(max(least, (least + np.quantile(relatives[np.isin(rows, related)], 0.1)) / 2))
