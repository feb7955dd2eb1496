"""``convkernels add``"""

from . import inspect
from .destinations import check_writable
from .figures import say_figures, tell_of_scenes
from .fit import described, examples_of
from .options import (
    ChannelAxis,
    Data,
    Groups,
    Json,
    LabelColumn,
    Labels,
    Model,
    Out,
    RuntimeOptions,
)
from .output import say, say_json, tell
from .source import Source


def add(
    model: Model,
    data: Data,
    running: RuntimeOptions,
    out: Out,
    labels: Labels = None,
    label_column: LabelColumn = None,
    groups: Groups = None,
    channel_axis: ChannelAxis = None,
    as_json: Json = False,
) -> None:
    """Add labelled pictures to a saved model, without choosing its settings again.

    They may be of new classes. If a picture is already in the model, its label is replaced. An
    inspector takes more good pictures, and known defects from the folders beside them.
    """
    from ..learning import fitting
    from ..learning.files import model_file
    from ..learning.inspection import Inspector
    from ..learning.review.figures import by_leave_one_out

    check_writable(out, inputs=[data, labels, groups])  # it may well replace the model
    source = Source(data, labels=labels, label_column=label_column, channel_axis=channel_axis)
    with running.connected() as runtime, model_file.locked(out):
        stamp, old = model_file.stamp(model), model_file.read(model)
        if isinstance(old, Inspector):
            inspector, good = inspect.add(old, source, groups, runtime)
            model_file.write(out, inspector, runtime, replaces=stamp)
            inspect.say_added(old, inspector, good, out, as_json)
            return
        classes = [] if old.classes is None else old.classes.tolist()
        known = [*map(str, classes)]
        spellings = [*known, *map(old.task.name_of, classes)]
        dataset = source.load(
            frame=old.intake.frame, regress=not known, known=spellings, groups=groups
        )
        images = old.intake.admit(dataset.train.images, dataset.train.sizes)
        grown = fitting.add(
            old,
            images,
            examples_of(dataset.train, dataset, source, groups),
            runtime,
            dataset.train.names,
        )
        model_file.write(out, grown, runtime, old.gallery is not None, replaces=stamp)
        result, added = by_leave_one_out(grown, runtime), len(grown.examples) - len(old.examples)
    if grown.classes is not None and (new := set(grown.classes.astype(str).tolist()) - {*known}):
        tell(f"New classes: {', '.join(sorted(new))}", None)
    if as_json:
        say_json(
            result.summary() | {"train": len(grown.examples), "added": added, "model": str(out)}
        )
        tell_of_scenes(result)
    else:
        say(f"Added {added:,} new, and the model now has {described(grown)}.")
        say_figures("Leave-one-out", result, runtime)
