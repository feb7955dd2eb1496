"""What a model can tell its user to check or to label next, and taking those labels in."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.errors import listing
from ..runtime import Runtime
from ..solve import Sampling, probabilities
from .cost import rows_to_leave_out
from .fitted import Fitted
from .labels import check_count, one_hot
from .lookout import USUAL
from .scales import squared_distances

_STRANGE = 1.25  # a score that many of the pictures must pass, for a warning
_MANY = 0.25
_CANDIDATES = 4  # doubtful pictures considered, for each that is suggested


def suspects(fitted: Fitted, runtime: Runtime) -> np.ndarray:
    """Training images, those first whose label the others contradict the most."""
    fitted.solution(runtime)
    rows = rows_to_leave_out(len(fitted.targets))
    scores, targets = fitted.leave_one_out(runtime, rows) - fitted.offset, fitted.targets[rows]
    if fitted.classes is None:
        misses = np.square(scores - targets)
        doubt = np.sum(misses / np.maximum(misses.mean(axis=0), 1e-300), axis=1)
    else:
        doubt = np.where(targets > 0, -np.inf, scores).max(axis=1) - scores[targets > 0]
    return rows[np.argsort(-doubt, kind="stable")]


def unfamiliar(fitted: Fitted, images: np.ndarray, runtime: Runtime) -> np.ndarray:
    """`Lookout.unfamiliar`, with a warning if many are."""
    lookout = fitted.lookout(runtime)
    scores = lookout.unfamiliar(lookout.rows(images, runtime))
    if (count := int(np.sum(scores > _STRANGE))) >= max(_MANY * len(scores), 3):
        warnings.warn(
            f"{count:,} of these {len(scores):,} pictures are unlike the training pictures, where "
            f"under {1 - USUAL:.0%} would be usual; don't trust their predictions or probabilities",
            stacklevel=4,
        )
    return scores


def near_copies(fitted: Fitted, images: np.ndarray, runtime: Runtime) -> list[list[int]]:
    """Among the training ``images``, or a sample of them if there are many."""
    from . import copies  # slow to import, and predicting has no need of it

    rows = rows_to_leave_out(len(images))
    lookout, images = fitted.lookout(runtime), images[rows]
    distances = squared_distances(lookout.points(lookout.rows(images, runtime)))
    return [rows[each].tolist() for each in copies.near_copies(images, distances)]


def warn_of_copies(sets: list[list[int]], names: np.ndarray, remedy: str) -> None:
    if sets:
        shown = [" ≈ ".join(map(str, names[each[:4]])) for each in sets]
        warnings.warn(
            f"{sum(map(len, sets)):,} pictures have near-copies, which help to predict each "
            f"other and so flatter the figures; {remedy}: {listing(shown, '; ')}",
            stacklevel=4,
        )


def to_label(
    fitted: Fitted, images: np.ndarray, scores: np.ndarray, count: int, runtime: Runtime
) -> np.ndarray:
    """Images that the model is in doubt about, and that are unlike one another."""
    lookout = fitted.lookout(runtime)
    if fitted.classes is None or len(fitted.classes) < 2:
        sureness = -lookout.unfamiliar(lookout.rows(images, runtime))
    else:
        second, first = np.sort(probabilities(scores, fitted.temperature), axis=1)[:, -2:].T
        sureness = first - second
    doubtful = np.argsort(sureness, kind="stable")[: _CANDIDATES * count]
    points = lookout.points(lookout.rows(images[doubtful], runtime))
    # Each in turn is the furthest from those before it, counting the more doubtful for more.
    chosen, apart = [0], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        apart = np.minimum(apart, np.linalg.norm(points - points[chosen[-1]], axis=1))
        merit = apart * np.linspace(1, 0.5, len(points))
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
    return doubtful[chosen]


def add(
    fitted: Fitted,
    images: np.ndarray,
    y: Any,
    sampling: Sampling,
    runtime: Runtime,
    names: np.ndarray | None = None,
) -> Fitted:
    """A model of the old images and these. A classifier may gain classes."""
    check_count(images, y)
    old, changes = len(fitted.targets), dict[str, Any]()
    if fitted.classes is None:
        if (new := y.reshape(len(y), -1)).shape[1] != len(fitted.offset):
            raise ValueError(f"y has {new.shape[1]} outputs, and the model {len(fitted.offset)}")
        targets = np.concatenate([fitted.targets, new - fitted.offset])
    else:
        labels = fitted.classes[fitted.targets.argmax(axis=1)]
        classes, targets = one_hot(np.concatenate([labels, _spelt_as(fitted, np.ravel(y))]))
        known = dict(zip(fitted.classes.tolist(), fitted.class_names or (), strict=False))
        changes = {"classes": classes, "offset": np.zeros(len(classes))}
        changes["class_names"] = [known.get(c, str(c)) for c in classes.tolist()] if known else None
    if fitted.names is not None:
        more = np.arange(old, len(targets)).astype(str) if names is None else names
        changes["names"] = np.concatenate([fitted.names, more])
    changes |= {"targets": targets, "sampling": fitted.sampling.joined(old, sampling, len(images))}
    grown = fitted.extended(images, runtime, **changes)
    grown = replace(grown, watching=fitted.watching and fitted.watching.extended(images, runtime))
    if grown.classes is not None:
        grown.calibrate(runtime)
    return grown


def _spelt_as(fitted: Fitted, labels: np.ndarray) -> np.ndarray:
    """A folder named "7", or "Sneaker", is the class 7 of an array."""
    assert fitted.classes is not None
    classes = fitted.classes.tolist()
    known = {str(each): each for each in classes}
    known = dict(zip(fitted.class_names or (), classes, strict=False)) | known
    return np.array([known.get(str(label), label) for label in labels.tolist()])
