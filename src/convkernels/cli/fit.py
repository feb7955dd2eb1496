"""``convkernels fit``"""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._progress import duration
from .evaluate import accuracy_text, describe, summary
from .method import Model, read_network
from .options import Compute, DryRun, Json, Report, Store
from .output import check_writable, may_start, say, say_json, tell, write_text
from .source import Source

if TYPE_CHECKING:
    from ..data import Dataset, Split


def fit(
    source: Source,
    options: Model,
    compute: Compute,
    out: Annotated[Path, typer.Option(help="Where to save the model.", metavar="MODEL")],
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a classifier to labelled images, and save it for `predict`.

    The size, depth, patches, step, radius and flips that you leave out are chosen to suit the data.
    """
    from ..estimators.assessment import by_leave_one_out
    from ..estimators.classifier import name_classes
    from ..estimators.cost import Job

    check_writable(out, report, inputs=[source.data, source.labels, options.network])
    dataset = source.load()
    train = source.training(dataset.train)
    start = time.perf_counter()
    with compute.connected() as runtime:
        if read_network(options.network) is None:
            train, options = _with_defaults(source, dataset, options, runtime, dry_run)
        model = options.classifier(train.images, store=store, **runtime)
        if not may_start(Job.of(model, train.images), dry_run, as_json):
            return
        model.fit(train.images, train.labels)
        if names := dataset.class_names:
            name_classes(model, names)
        model.set_params(size=model.image_shape_[:2], channel_axis="auto").save(out)
        result = by_leave_one_out(model, train.known_labels)
    seconds = time.perf_counter() - start

    if as_json:
        say_json(
            summary(model, result) | {"train": len(train), "model": str(out), "seconds": seconds}
        )
    else:
        say(
            f"Fitted {len(train):,} images of {len(model.classes_)} classes in {duration(seconds)}."
        )
        say(f"Leave-one-out accuracy {accuracy_text(result)}", "bold")
        say(f"Saved. Use it with: convkernels predict {out} PICTURES --out predictions.csv")
    if report is not None:
        from ..report import render_page

        shown = dataset.train[: len(train)]  # as they were before the last shrinking
        write_text(report, render_page(source.data, describe(model), result, shown, shown, names))


def _with_defaults(
    source: Source, dataset: "Dataset", options: Model, runtime: dict[str, Any], dry_run: bool
) -> tuple["Split", Model]:
    """The training images at the chosen size, and the options with nothing left open."""
    from ..data import resize
    from ..experiments.defaults import affordable_setting, choose_by_trial, trial_sample

    train = dataset.train[: source.train]
    given = options.depth, options.patches, options.step, options.radius
    setting = affordable_setting(len(train), train.images.shape[1:], bool(source.size), *given)
    if setting.size != train.images.shape[1:3]:
        if dataset.resizable:  # from the files again, as `predict` will
            with warnings.catch_warnings(action="ignore"):  # they were shown the first time
                train = source.load(size=setting.size).train[: source.train]
        else:
            train = replace(train, images=resize(train.images, setting.size))
    chosen: dict[str, Any] = {
        "depth": setting.depth,
        "patches": setting.patches,
        "step": setting.step,
        "gamma": options.bias(),
    }
    options = replace(options, **chosen)
    flips = (False, True) if options.flip is None else (options.flip,)
    if dry_run:  # the dearest that the trial could choose
        radius, flip = setting.radii[-1], flips[-1]
    else:
        sample = trial_sample(train, options.seed)
        models = {
            radius: replace(options, radius=radius).classifier(sample.images, **runtime)
            for radius in setting.radii
        }
        radius, flip = choose_by_trial(sample, models, flips)
    flags = " ".join(f"--{name} {value:g}" for name, value in (chosen | {"radius": radius}).items())
    size = "x".join(map(str, dict.fromkeys(setting.size)))
    lines = [
        f"{'Costing' if dry_run else 'Using'} --size {size} {flags} --{'' if flip else 'no-'}flip",
        "Pass any of these to override it. A larger --size keeps more detail, and takes longer.",
    ]
    tell("\n".join(lines), style=None)
    return train, replace(options, radius=radius, flip=flip)
