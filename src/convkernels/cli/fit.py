"""``convkernels fit``"""

import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._progress import duration
from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Json, Report, RuntimeOptions, Store
from .output import may_start, say, say_json, tell, write_text
from .source import Source

if TYPE_CHECKING:
    from ..method.options import Options


def fit(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    out: Annotated[Path, typer.Option(help="Where to save the model.", metavar="MODEL")],
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a classifier to labelled images, and save it for `predict`.

    The size, depth, patches, step, radius and flips that you leave out are chosen to suit the data.
    """
    from ..method import choosing, model_file, prepare, splits
    from ..method.assessment import by_leave_one_out

    check_writable(out, report, inputs=[source.data, source.labels, options.network], store=store)
    given = replace(options.parsed(), size=source.shape)
    dataset = source.load(side_for=partial(choosing.picture_side, given))
    train = splits.training(dataset.train, source.train)
    start = time.perf_counter()
    with running.connected(store) as runtime:
        chosen = choosing.choose(given, train, runtime, trial=not dry_run)
        if chosen.radius is not None:
            _tell_choice("Costing" if dry_run else "Using", chosen)
        method = choosing.method_for(chosen, train, runtime, not dry_run, dataset.train.images)
        if given.is_auto:
            tell(f"{'Costing' if dry_run else 'Using'} {method}", None)
        method = replace(method, size=method.size or train.images.shape[1:3])
        job = prepare(method, train.images, runtime)
        if not may_start(job, dry_run, as_json):
            return
        fitted = job.classify(train.labels, dataset.class_names)
        model_file.write(out, fitted, "KernelClassifier")
        result = by_leave_one_out(job, fitted, train.known_labels)
    seconds = time.perf_counter() - start

    if as_json:
        say_json(result.summary() | {"train": len(train), "model": str(out), "seconds": seconds})
    else:
        classes = fitted.weights.shape[1]
        say(f"Fitted {len(train):,} images of {classes} classes in {duration(seconds)}.")
        say(f"Leave-one-out accuracy {result}", "bold")
        say(f"Saved. Use it with: convkernels predict {out} PICTURES --out predictions.csv")
    if report is not None:
        from ..report import render_page

        shrunk = dataset.resizable and not (given.size or given.network)
        with warnings.catch_warnings(action="ignore"):  # they were shown the first time
            shown = source.load().train[: len(train)] if shrunk else train
        write_text(report, render_page(source.data, result, shown, shown, dataset.class_names))


def _tell_choice(verb: str, chosen: "Options") -> None:
    size = "x".join(map(str, dict.fromkeys(chosen.size or ())))
    names = "depth", "patches", "step", "gamma", "radius"
    flags = " ".join(f"--{name} {getattr(chosen, name):g}" for name in names)
    views = (
        f"symmetry {chosen.symmetry}" if chosen.symmetry else "flip" if chosen.flip else "no-flip"
    )
    tell(f"{verb} --size {size} {flags} --{views}", None)
    tell("Pass any of these to override it. A larger --size keeps more detail, and takes longer.")
