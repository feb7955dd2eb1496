"""A classifier's figures on test pictures, with and without their relatives' help."""

from typing import Any

import numpy as np

from ..._support.runtime import Runtime
from ...features import Pictures
from ...gp.matrix import spans
from ..model import Model
from ..model.examples import same_labels
from .assessment import Assessment

_BATCH = 256


def on_test_images(
    model: Model,
    test: Pictures,
    labels: np.ndarray,
    groups: np.ndarray | None = None,
    relatives: np.ndarray | None = None,
) -> Assessment:
    """``relatives`` has for each test picture a training picture of its family, or −1."""

    def influence(chosen: np.ndarray, runtime: Runtime) -> np.ndarray:
        return model.solution(runtime).influence(model.cross(test[chosen].unstored()))

    def assessed(scores: np.ndarray) -> Assessment:
        own = rows if groups is None else groups
        return Assessment(model, rows, own, None, labels, scores, None, influence)

    rows, scores = np.arange(len(labels)), model.scores(test)
    if relatives is None or not (relatives >= 0).any():
        return assessed(scores)
    return assessed(scores - _help_of(relatives, model, test)).beside(assessed(scores))


def _help_of(relatives: np.ndarray, model: Model, test: Pictures) -> np.ndarray:
    """What each test picture's scores would lose if its relative's group were not learned from.

    That is exactly the sum, over the group, of each member's influence times its left-out residual.
    """
    examples, solution = model.examples, model.solution(test.runtime)
    result, related = np.zeros((len(test), len(model.offset))), np.flatnonzero(relatives >= 0)
    members = examples.sampling.with_companions(relatives[related])
    residuals = examples.targets[members] - model.leave_one_out(test.runtime, members)
    for rows in (related[each] for each in spans(len(related), _BATCH)):
        is_own = examples.groups[relatives[rows], None] == examples.groups[members]
        needed = members[is_own.any(axis=0)]
        influence = solution.influence(model.cross(test[rows].unstored()), needed)
        result[rows] = (influence[:, members] * is_own) @ residuals
    return result


def checked_test_labels(classes: np.ndarray, y_test: Any, count: int) -> np.ndarray:
    if len(labels := np.ravel(y_test)) != count:
        raise ValueError(f"y_test has {len(labels)} labels for {count} images")
    if not same_labels(classes[:, None], np.unique(labels)).any():
        raise ValueError(
            f"no test label, such as {labels.tolist()[0]!r}, is a training class, such as "
            f"{classes.tolist()[0]!r}; name the classes alike in both"
        )
    return labels
