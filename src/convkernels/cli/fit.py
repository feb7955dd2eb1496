"""``convkernels fit`` and ``convkernels add``"""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._progress import duration
from .destinations import check_writable
from .method import MethodOptions
from .options import (
    ChannelAxis,
    Data,
    DryRun,
    Groups,
    Json,
    Labels,
    Model,
    Report,
    RuntimeOptions,
    Store,
    option,
)
from .output import may_start, say, say_figures, say_json, tell, write_text
from .source import Source

if TYPE_CHECKING:
    from ..method import Fitted
    from ..method.options import Options

Out = Annotated[Path, typer.Option(help="Where to save the model.", metavar="MODEL")]

_LEAST_SUSPECTS = 50


def fit(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    out: Out,
    groups: Groups = None,
    regress: Annotated[
        bool | None,
        option(
            "Data",
            "Whether the labels are measurements. By default they are if they are over ten "
            "different numbers, with fractions.",
            "--regress/--classify",
        ),
    ] = None,
    balanced: Annotated[
        bool, option("Data", "Weigh each class alike, however rare.", "--balanced")
    ] = False,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a model to labelled images, and save it for `predict`.

    Unless you name a network or shape one, it is `--network auto`, which is approximate and chooses
    all that you leave open from the data.
    """
    from ..method import advice, choosing, model_file, splits
    from ..method.assessment import by_leave_one_out
    from ..method.labels import sampling_of, targets_of

    inputs = [source.data, source.labels, options.network, groups]
    check_writable(out, report, inputs=inputs, store=store)
    given = choosing.for_fit(replace(options.parsed(), size=source.shape))
    dataset = source.load(frame=choosing.frame(given, True, source.train), regress=regress)
    train = splits.training(dataset.train, source.train, dataset.measured)
    if dataset.measured and balanced:
        raise ValueError("--balanced weighs classes, and these labels are measurements")
    named = source.groups(train, groups)
    sampling = sampling_of(train.labels, named, None, "balanced" if balanced else None)
    targets = None if dry_run else targets_of(train.known_labels, dataset.measured)
    start = time.perf_counter()
    with running.connected(store) as runtime:
        chosen = choosing.choose(given, train.images, targets, sampling, runtime)
        if chosen.radius is not None:
            _tell_choice("Costing" if dry_run else "Using", chosen)
        elif dry_run and chosen.is_auto:
            tell("Auto chooses the pooling and the symmetry as it fits, so this is an estimate.")
        job = choosing.job_for(
            chosen, train.images, targets, sampling, runtime, dataset.train.images
        )
        if not may_start(job, dry_run, as_json):
            return
        if dataset.measured:
            fitted = job.regress(train.known_labels, sampling, centred=True)
        else:
            fitted = job.classify(train.labels, dataset.class_names, sampling)
        fitted.names = train.names
        fitted.method = replace(fitted.method, size=fitted.frame.size)
        copies = [] if groups else advice.near_copies(fitted, job.images, runtime)
        model_file.write(out, fitted, None, runtime)
        result, suspects = by_leave_one_out(fitted, runtime), advice.suspects(fitted, runtime)
        seconds = time.perf_counter() - start

        if given.is_auto:
            tell(f"Using {fitted}", None)
        advice.warn_of_copies(copies, train.names, "--groups leaves them out together")
        if as_json:
            most = max(_LEAST_SUSPECTS, len(train) // 10)
            checks = {"suspects": train.names[suspects[:most]].tolist()}
            checks["near_copies"] = [train.names[each].tolist() for each in copies]
            sizes = {"train": len(train), "model": str(out), "seconds": seconds}
            checks["learning_curve"] = result.learning_curve()
            say_json(result.summary() | checks | sizes)
        else:
            say(f"Fitted {_described(fitted)} in {duration(seconds)}.")
            title = "Leave-one-group-out" if groups else "Leave-one-out"
            say_figures(title, result, dataset.class_names)
            say(f"Check the labels of: {', '.join(train.names[suspects[:3]])}")
            say(f"Saved. Use it with: convkernels predict {out} PICTURES --out predictions.csv")
        if report is not None:
            from ..report import fit_page

            shown = source.sharper(train, dataset) if given.is_lap and not given.size else train
            page = fit_page(source.data, result, shown, job.images, suspects, copies, runtime)
            write_text(report, page)


def add(
    model: Model,
    data: Data,
    running: RuntimeOptions,
    out: Out,
    labels: Labels = None,
    groups: Groups = None,
    channel_axis: ChannelAxis = None,
    as_json: Json = False,
) -> None:
    """Add labelled images to a saved model, keeping what it chose. They may be of new classes."""
    from ..method import advice, model_file
    from ..method.assessment import by_leave_one_out
    from ..method.labels import sampling_of

    check_writable(out, inputs=[data, labels, groups])  # it may well replace the model
    fitted, given = model_file.read(model)
    source = Source(data, labels=labels, channel_axis=channel_axis)
    known = _class_names(fitted)
    more = source.load(frame=fitted.frame, regress=not known, known=known).train
    fitted.check(more.images)
    named = source.groups(more, groups)
    with running.connected() as runtime:
        sampling = sampling_of(more.labels, named)
        grown = advice.add(fitted, more.images, more.known_labels, sampling, runtime, more.names)
        model_file.write(out, grown, None, runtime, **given)
        result = by_leave_one_out(grown, runtime)
    if new := [name for name in _class_names(grown) if name not in known]:
        tell(f"New classes: {', '.join(new)}", None)
    if as_json:
        sizes = {"train": len(grown.targets), "added": len(more), "model": str(out)}
        say_json(result.summary() | sizes)
    else:
        say(f"Added {len(more):,}, to make {_described(grown)}.")
        say_figures("Leave-one-out", result, None)


def _class_names(fitted: "Fitted") -> list[str]:
    return [] if fitted.classes is None else fitted.classes.astype(str).tolist()


def _described(fitted: "Fitted") -> str:
    kind = "with measurements" if fitted.classes is None else f"of {len(fitted.classes)} classes"
    return f"{len(fitted.targets):,} images {kind}"


def _tell_choice(verb: str, chosen: "Options") -> None:
    size = "x".join(map(str, dict.fromkeys(chosen.size or ())))
    names = "depth", "patches", "step", "gamma", "radius"
    flags = " ".join(f"--{name} {getattr(chosen, name):g}" for name in names)
    flip = "flip" if chosen.flip else "no-flip"
    views = f"symmetry {chosen.symmetry}" if chosen.symmetry else flip
    tell(f"{verb} --size {size} {flags} --{views}", None)
    tell("Pass any of these to override it. A larger --size keeps more detail, and takes longer.")
