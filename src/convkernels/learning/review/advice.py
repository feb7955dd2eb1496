"""What a model can tell its user to check, and to label next."""

import numpy as np

from ..._support.runtime import Runtime
from ..._support.warnings import warn
from ...features import Pictures
from ...features.novelty import USUAL
from ..model import Model
from ..model.groups import joined

_STRANGE = 1.25  # a novelty score that many of the pictures must pass, for a warning
_MANY = 0.25
_ALIEN = 3  # a score that is worth a warning for a single picture
_CANDIDATES = 4  # doubtful pictures considered, for each that is suggested


def suspects(model: Model, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
    """The training pictures or these ``rows``, the most doubtful label first."""
    examples = model.examples
    scores = model.leave_one_out(runtime, rows := examples.present if rows is None else rows)
    targets = examples.targets[rows]
    if model.classes is None:
        misses = np.square(scores - targets)
        doubt = np.sum(misses / np.maximum(misses.mean(axis=0), 1e-300), axis=1)
    else:
        own = scores[np.arange(len(rows)), examples.indices[rows]]
        doubt = np.where(targets > 0, -np.inf, scores).max(axis=1) - own
    return rows[np.argsort(-doubt, kind="stable")]


def unfamiliar(model: Model, pictures: Pictures) -> np.ndarray:
    """Each picture's novelty score, with a warning if the predictions should not be trusted."""
    scores = model.novelty(pictures.runtime)(pictures)[:, 0, 0].astype(float)
    strange, alien = int(np.sum(scores > _STRANGE)), int(np.sum(scores > _ALIEN))
    if (many := strange >= max(_MANY * len(scores), 3)) or alien > (1 - USUAL) * len(scores) / 5:
        count = strange if many else alien
        warn(
            f"{count:,} of {len(scores):,} pictures {'is' if count == 1 else 'are'} unlike the "
            "training pictures; don't trust the predictions or probabilities for those"
        )
    return scores


def to_label(model: Model, pictures: Pictures, scores: np.ndarray, count: int) -> np.ndarray:
    """Pictures that the model is in doubt about, and that are unlike one another."""
    from ..copies import copy_groups  # slow to import, and predicting has no need of it

    watch = model.novelty(pictures.runtime)
    if model.classes is None or len(model.classes) < 2:
        sureness = -watch(pictures)[:, 0, 0]
    else:
        second, first = np.sort(model.probabilities(scores), axis=1)[:, -2:].T
        sureness = first - second
    order = np.argsort(sureness, kind="stable")
    firsts = joined(copy_groups(pictures.images)[order]) == np.arange(len(order))
    doubtful = order[firsts][: _CANDIDATES * count]
    points = pictures[doubtful].on_cpu().map(watch.points)[:, 0, 0]
    # Each in turn is the furthest from those before it, counting the more doubtful for more.
    chosen, apart = [0], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        apart = np.minimum(apart, np.linalg.norm(points - points[chosen[-1]], axis=1))
        merit = apart * np.linspace(1, 0.5, len(points))
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
    return np.r_[doubtful[chosen], order[~firsts]][:count]


def nearest(model: Model, pictures: Pictures, count: int) -> np.ndarray | None:
    """For each picture, the training pictures with the largest kernel, if the model has a basis."""
    if model.basis is None:
        return None
    order = np.argsort(-model.cross(pictures), axis=1, kind="stable")[:, :count]
    return order if model.landmarks is None else model.landmarks[order]
