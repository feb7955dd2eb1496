"""Taking more labelled pictures into a model, which keeps all that was chosen."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._support.progress import showing
from ..._support.runtime import Runtime
from ..._support.warnings import warn
from ...features import Pictures
from ..model import Examples, Model
from ..recipes import recipe_of
from ..relatives import Relatives, digests
from .job import thumbnails


def add(
    model: Model, images: np.ndarray, more: Examples, runtime: Runtime, names: Any = None
) -> Model:
    """Return a model of the old pictures and these. A classifier may gain classes.

    A picture that the model has already is not added again, and takes its new label and weight.
    ``names`` are the files', which may show copies.
    """
    more.check_count(images)
    kernel, points, runtime = model.kernel, model.training_points(), replace(runtime, store=None)
    kernel.require_pictures("take more; fit the larger matrix")
    if model.examples.named is not None and more.named is None:
        warn(
            "the model was fitted with groups, and these pictures have none, so each counts as a "
            "group of its own unless it is a copy; give their groups too"
        )
    relatives = model.relatives or _relatives_of_older(model, runtime)
    task, own, theirs = model.task.merged(model.examples.targets, more.task, more.targets)
    count = max(own.max(), theirs.max()) + 1
    old = replace(model.examples, task=task, digests=relatives.digests)
    old = replace(old, targets=_widened(old.targets, own, count))
    more = replace(more, targets=_widened(more.targets, theirs, count), digests=digests(images))
    examples, fresh = _corrected(replace(old, withheld=None), more)

    pictures, small, bank = Pictures(images[fresh], runtime), model.thumbnails, model.memory_bank
    with showing(runtime.progress):
        if len(pictures):
            examples = _joined(examples, more[fresh])
            points = np.concatenate([points, kernel.embed(pictures)])
            relatives = relatives.extended(
                pictures, None if names is None else np.array(names)[fresh]
            )
            if small is not None:
                small = np.concatenate([small, thumbnails(pictures.images, small.shape[1:3])])
            bank = bank.extended(pictures) if bank and model.pictures is None else None
        task, kept = task.pruned(examples.targets[examples.present])
        examples = replace(examples, task=task, targets=examples.targets[:, kept])
        if (bias := model.method.selection_bias) is not None:
            bias = np.pad(_widened(bias, own, count)[:, kept], ((0, len(pictures)), (0, 0)))
        method, examples = (
            replace(model.method, selection_bias=bias),
            examples.with_copies_found(relatives),
        )
        examples = (recipe := recipe_of(kernel)).screened(examples, _names(examples, names, fresh))
        method = recipe.readjusted(method, examples, points, runtime)
        grown = Model.solve(method, model.intake, examples, points, runtime)
    return grown.having(
        memory_bank=bank, thumbnails=small, parameters=model.parameters, relatives=relatives
    )


def _names(examples: Examples, names: Any, fresh: np.ndarray) -> Any:
    """Those of all the pictures, from the added files'. A model may have forgotten its own."""
    if examples.names is not None or names is None:
        return examples.names
    old = [f"picture {row}" for row in range(len(examples) - len(fresh))]
    return old + [names[row] for row in fresh]


def _relatives_of_older(model: Model, runtime: Runtime) -> Relatives:
    """A file of format 3 or older has no signatures."""
    if model.pictures is not None:
        return Relatives.among(Pictures(model.pictures, runtime))
    warn(
        "this model was saved by an older release, so only exact copies of its own pictures can be "
        "found among these; fit it again, or name groups, if there may be near copies"
    )
    examples, rows = model.examples, np.arange(len(model.examples))
    return Relatives.unseen(_filled(examples.digests, rows), _filled(examples.copies, rows))


def _widened(values: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """The values in these of so many columns. Two spellings of one class add up."""
    result = np.zeros((len(values), count), values.dtype)
    np.add.at(result.T, columns, values.T)
    return result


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


def _joined(old: Examples, more: Examples) -> Examples:
    rows = np.arange(len(old) + len(more))
    both: dict[str, Any] = {"targets": np.concatenate([old.targets, more.targets])}
    for name, usual in {
        "weights": np.ones(len(rows)),
        "named": -1 - rows,
        "names": rows.astype(str),
    }.items():
        a, b = getattr(old, name), getattr(more, name)
        if a is not None or (b is not None and name != "names"):
            both[name] = np.concatenate(
                [_filled(a, usual[: len(old)]), _filled(b, usual[len(old) :])]
            )
    return Examples(task=old.task, **both)


def _filled(values: np.ndarray | None, usual: np.ndarray) -> np.ndarray:
    return usual if values is None else values.copy()
