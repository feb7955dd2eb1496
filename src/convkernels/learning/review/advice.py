"""What a model can tell its user to check, and to label next."""

import numpy as np

from ..._support.runtime import Runtime
from ..._support.warnings import warn
from ...features import Pictures
from ...features.novelty import USUAL
from ..model import Model, Predicted
from ..relatives import Relatives, joined

_STRANGE = 1.25  # a novelty score that many of the pictures must pass, for a warning
_MANY = 0.25
_ALIEN = 3  # a score that is worth a warning for a single picture
_CANDIDATES = 4  # doubtful pictures considered, for each that is suggested


def suspects(model: Model, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
    """The training pictures or these ``rows``, the most doubtful label first.

    Copies vouch for a wrong label that they share, so they must be left out with it. But one wrong
    label among look-alikes shows only if they stay. So both ways count.
    """
    examples = model.examples
    scores = model.leave_one_out(runtime, rows := examples.present if rows is None else rows)
    doubt = model.task.doubt(scores, examples.targets[rows])
    if (related := examples.has_relatives[rows]).any():
        scores[related] = model.leave_one_out(runtime, rows[related], guesses=False)
        doubt += model.task.doubt(scores, examples.targets[rows])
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


def to_label(model: Model, pictures: Pictures, predicted: Predicted, count: int) -> np.ndarray:
    """Pictures that the model is in doubt about, and that are unlike one another."""
    bank = model.novelty(pictures.runtime)
    if (sureness := model.task.sureness(model, predicted)) is None:
        sureness = -bank(pictures)[:, 0, 0]
    order = np.argsort(sureness, kind="stable")
    firsts = joined(Relatives.among(pictures).families[order]) == np.arange(len(order))
    doubtful = order[firsts][: _CANDIDATES * count]
    points = pictures[doubtful].on_cpu().map(bank.points)[:, 0, 0]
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
    return model.basis_rows[order]
