"""``convkernels fit``"""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._progress import duration
from .evaluate import accuracy_text, describe, summary
from .options import Compute, DryRun, Json, Model, Report, Source, Store, first, read_network
from .output import check_writable, say, say_cost, say_json, tell, write_text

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
    from ..estimators.cost import Job

    check_writable(out, report, inputs=[source.data, source.labels])
    dataset = source.load()
    train = first(dataset.train, source.train, "--train")
    if len(classes := set(train.known_labels.tolist())) < 2:
        raise ValueError(f"every image is of the class {classes.pop()}; a classifier needs two")
    start = time.perf_counter()
    with compute.connected() as runtime:
        if read_network(options.network) is None:
            train, options = _with_defaults(source, dataset, options, runtime, dry_run)
        model = options.classifier(train.images, store=store, **runtime)
        if dry_run:
            say_cost(Job.of(model, train.images).estimate(), as_json)
            return
        Job.of(model, train.images).check()
        model.fit(train.images, train.labels)
        if names := dataset.class_names:
            model._fitted.class_names = [names.get(c, str(c)) for c in model.classes_.tolist()]
        model.set_params(size=model.image_shape_[:2], channel_axis="auto").save(out)
        result = by_leave_one_out(model, train.known_labels)
    seconds = time.perf_counter() - start

    if as_json:
        say_json(
            summary(model, result) | {"train": len(train), "model": str(out), "seconds": seconds}
        )
    else:
        say(f"Fitted {len(train):,} images of {len(classes)} classes in {duration(seconds)}.")
        say(f"Leave-one-out accuracy {accuracy_text(result)}", "bold")
        say(f"Saved. Use it with: convkernels predict {out} PICTURES --out predictions.csv")
    if report is not None:
        from ..report import render_page

        write_text(report, render_page(source.data, describe(model), result, train, train, names))


def _with_defaults(
    source: Source, dataset: "Dataset", options: Model, runtime: dict[str, Any], dry_run: bool
) -> tuple["Split", Model]:
    """The training images at the chosen size, and the options with nothing left open."""
    from ..data import resize
    from ..experiments.defaults import affordable_setting, choose_by_trial
    from ..gram import Runtime

    train = dataset.train[: source.train]
    given = options.depth, options.patches, options.step, options.radius
    setting = affordable_setting(len(train), train.images.shape[1:], bool(source.size), *given)
    if setting.size != train.images.shape[1:3]:
        if dataset.resizable:  # from the files again, as `predict` will
            with warnings.catch_warnings(action="ignore"):  # they were shown the first time
                train = source.load(size=setting.size).train[: source.train]
        else:
            train = replace(train, images=resize(train.images, setting.size))
    if dry_run:  # the dearest that the trial could choose
        radius, flip = setting.radii[-1], options.flip is not False
    else:
        trial = options.kind, options.flip, options.seed, Runtime(**runtime)
        radius, flip = choose_by_trial(train, setting, *trial)
    chosen: dict[str, Any] = {
        "depth": setting.depth,
        "patches": setting.patches,
        "radius": radius,
        "step": setting.step,
        "gamma": options.gamma or 0,
    }
    flags = " ".join(f"--{name} {value:g}" for name, value in chosen.items())
    height, width = setting.size
    size = f"--size {height}" if height == width else f"{height}×{width} images and"
    lines = [
        f"{'Costing' if dry_run else 'Using'} {size} {flags} --{'' if flip else 'no-'}flip",
        "Pass any of these to override it. A larger --size keeps more detail, and takes longer.",
    ]
    tell("\n".join(lines), style=None)
    return train, replace(options, flip=flip, **chosen)
