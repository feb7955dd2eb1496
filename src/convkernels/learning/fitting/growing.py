"""Taking more labelled pictures into a model, which keeps all that was chosen."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._support.progress import showing
from ..._support.runtime import Runtime
from ..._support.warnings import warn
from ...data.labels import as_known
from ...features import Pictures
from ...gp.matrix import spans
from ..copies import digests, fingerprints, originals
from ..kernels.gaussian import CONSTANT
from ..model import Examples, Model
from ..model.groups import found_copies, joined
from .job import thumbnails

_NEAR = 0.2  # of the squared distance to the next nearest group


def add(model: Model, images: np.ndarray, more: Examples, runtime: Runtime) -> Model:
    """Return a model of the old pictures and these. A classifier may gain classes.

    A picture that the model has already is not added again, and takes its new label and weight.
    """
    more.check_count(images)
    kernel, points, runtime = model.kernel, model.training_points(), replace(runtime, store=None)
    kernel.require_pictures("take more; fit the larger matrix")
    prints = None if model.examples.prints is None else fingerprints(images)
    more = replace(more, digests=digests(images), prints=prints)
    old, more, columns = _aligned(model.examples, more)
    if old.digests is None:  # from an older file
        known = digests(points) if model.pictures is not None else -1 - np.arange(len(old))
        old = replace(old, digests=known)
    if old.named is not None and more.named is None:
        warn(
            "the model was fitted with groups, and these pictures have none, so each counts as a "
            "group of its own unless it is a copy; give their groups too"
        )
    old, fresh = _corrected(old, more)
    pictures, small, watch = Pictures(images[fresh], runtime), model.thumbnails, model.memory_bank
    with showing(runtime.progress):
        examples = old
        if len(pictures):
            new = kernel.embed(pictures)
            labels = None if old.classes is None else np.r_[old.indices, more[fresh].indices]
            copies = _copies(model, pictures.images, new, labels, runtime)
            examples, points = _joined(old, more[fresh], copies), np.concatenate([points, new])
            if small is not None:
                small = np.concatenate([small, thumbnails(pictures.images, small.shape[1:3])])
            watch = None if model.pictures is not None or not watch else watch.extended(pictures)
        selection_bias = model.method.selection_bias
        if selection_bias is not None:
            selection_bias = np.zeros(examples.targets.shape, np.float32)
            selection_bias[: len(old), columns] = model.method.selection_bias
        if examples.classes is not None:  # a class may have lost its last picture
            kept = examples.targets[examples.present].any(axis=0)
            examples = examples.of_classes(kept)
            selection_bias = None if selection_bias is None else selection_bias[:, kept]
        method = replace(model.method, selection_bias=selection_bias)
        grown = Model.solve(method, model.intake, examples, points, runtime)
    return grown.having(memory_bank=watch, thumbnails=small, parameters=model.parameters)


def _aligned(old: Examples, more: Examples) -> tuple[Examples, Examples, np.ndarray]:
    """Both with the same outputs, and the columns that the old ones have among those."""
    if old.classes is None or more.classes is None:
        if (count := more.targets.shape[1]) != old.targets.shape[1]:
            raise ValueError(f"y has {count} outputs, and the model {old.targets.shape[1]}")
        return old, more, np.arange(count)
    spelt = as_known(more.classes, old.classes, old.class_names)
    own = old.classes.astype(spelt.dtype if spelt.dtype.kind != "U" else str)
    classes = np.unique(np.concatenate([own, spelt]))
    names = None
    if old.class_names:
        known = dict(zip(own.tolist(), old.class_names, strict=True))
        names = tuple(known.get(each, str(each)) for each in classes.tolist())

    def widened(examples: Examples, labels: np.ndarray) -> Examples:
        targets = examples.targets @ (labels[:, None] == classes)
        return replace(examples, targets=targets, classes=classes, class_names=names)

    return widened(old, own), widened(more, spelt), np.searchsorted(classes, own)


def _corrected(old: Examples, more: Examples) -> tuple[Examples, np.ndarray]:
    """The old examples with their new labels, and which of the new pictures are not known."""
    assert old.digests is not None
    assert more.digests is not None
    counts = np.ones(len(more), bool) if more.weights is None else more.weights > 0
    latest = dict(zip(more.digests[counts].tolist(), np.flatnonzero(counts), strict=True))
    rows = np.flatnonzero(np.isin(old.digests, more.digests[counts]))
    if not len(rows):
        return old, np.arange(len(more))
    sources = np.array([latest[each] for each in old.digests[rows].tolist()])
    targets, changes = old.targets.copy(), dict[str, Any]()
    changed = np.any(targets[rows] != more.targets[sources], axis=1).sum()
    targets[rows] = more.targets[sources]
    weights = _filled(old.weights, np.ones(len(old)))
    if more.weights is not None or not weights[rows].all():
        weights[rows] = _filled(more.weights, np.ones(len(more)))[sources]
        changes["weights"] = weights
    if more.named is not None:
        changes["named"] = _filled(old.named, -1 - np.arange(len(old)))
        changes["named"][rows] = more.named[sources]
    known = np.isin(more.digests, old.digests) & counts
    verb = "is" if known.sum() == 1 else "are"
    warn(
        f"{known.sum():,} of these pictures {verb} already in the model, and {verb} not added again"
        + f"; the new label replaces the old one for {changed:,}" * bool(changed)
    )
    return replace(old, targets=targets, **changes), np.flatnonzero(~known)


def _joined(old: Examples, more: Examples, copies: np.ndarray) -> Examples:
    count = len(old) + len(more)
    usual = {"weights": np.ones(count), "named": -1 - np.arange(count)}
    usual["names"] = np.arange(count).astype(str)
    both: dict[str, Any] = {}
    for name in ("targets", "digests", "prints", *usual):
        a, b, blank = getattr(old, name), getattr(more, name), usual.get(name, copies)
        if a is not None or (b is not None and name != "names"):
            both[name] = np.concatenate(
                [_filled(a, blank[: len(old)]), _filled(b, blank[len(old) :])]
            )
    return replace(old, copies=copies, **both)


def _filled(values: np.ndarray | None, usual: np.ndarray) -> np.ndarray:
    return usual if values is None else values.copy()


def _copies(
    model: Model, images: np.ndarray, new: np.ndarray, labels: np.ndarray | None, runtime: Runtime
) -> np.ndarray:
    """`Examples.copies` for the old pictures and then the new ones."""
    old, points = len(model.examples), model.training_points()
    before = _filled(model.examples.copies, np.arange(old))
    if model.pictures is not None:
        found = found_copies(np.concatenate([points, images]), labels)
        # What was settled among the old pictures stays.
        return joined(np.r_[before, old + np.arange(len(new))], _through_new(found, old))
    links, groups = np.arange(old + len(new)), model.examples.sampling.numbers(old)
    if groups.max() > 1 and min(images.shape[1:3]) >= 8:
        nearest, distances, next_nearest = np.concatenate(
            [_nearest(model, new[at], groups, runtime) for at in spans(len(new), 256)], axis=1
        )
        near = distances < _NEAR * np.minimum(next_nearest, np.median(next_nearest))
        links[old:][near] = nearest[near]
    if model.examples.prints is not None:
        found = originals(images, model.examples.prints, groups)
        links[old:] = np.where(found < 0, links[old:], found)
    own = found_copies(images, None if labels is None else labels[old:])
    return joined(np.r_[before, old + own], links)


def _through_new(copies: np.ndarray, old: int) -> np.ndarray:
    """Only the sets that hold a new picture."""
    return np.where(np.isin(copies, copies[old:]), copies, -1 - np.arange(len(copies)))


def _nearest(model: Model, new: np.ndarray, groups: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Each point's nearest old point, the distance to it, and that to the nearest other group.

    Without the old pictures, their features must show the near copies.
    """
    distances = 1 + CONSTANT - model.kernel.cross(new, model.training_points(), runtime)
    nearest = distances.argmin(axis=1)
    others = np.where(groups == groups[nearest][:, None], np.inf, distances)
    return np.array([nearest, distances.min(axis=1), others.min(axis=1)], float)
