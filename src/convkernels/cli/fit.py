"""``convkernels fit``"""

import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._progress import duration
from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Json, Report, RuntimeOptions, Store
from .output import may_start, say, say_json, tell, write_text
from .source import Source

if TYPE_CHECKING:
    from ..method import Method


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
    from ..method.options import read_network

    check_writable(out, report, inputs=[source.data, source.labels, options.network], store=store)
    given, open_ended = options.parsed(), read_network(options.network) is None
    side_for = partial(choosing.picture_side, most=source.train, **given)
    dataset = source.load(side_for=side_for if open_ended else None)
    train = splits.training(dataset.train, source.train)
    start = time.perf_counter()
    with running.connected(store) as runtime:
        if open_ended:
            pixels, keep_size = splits.pixels(dataset), source.size is not None
            method, chosen = choosing.choose(
                train, pixels, runtime, keep_size, not dry_run, **given
            )
            _tell_choice("Costing" if dry_run else "Using", method, chosen)
        else:
            method = replace(options.method(dataset), size=train.images.shape[1:3])
        job = prepare(method, train.images, runtime)
        if not may_start(job, dry_run, as_json):
            return
        fitted = job.classify(train.labels, dataset.class_names)
        model_file.write(out, fitted)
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

        with warnings.catch_warnings(action="ignore"):  # they were shown the first time
            shown = source.load().train[: len(train)] if dataset.resizable else train  # unshrunk
        write_text(report, render_page(source.data, result, shown, shown, dataset.class_names))


def _tell_choice(verb: str, method: "Method", chosen: dict[str, Any]) -> None:
    assert isinstance(method.size, tuple)
    size = "x".join(map(str, dict.fromkeys(method.size)))
    flags = " ".join(f"--{name} {value:g}" for name, value in chosen.items())
    tell(
        f"{verb} --size {size} {flags} --{'' if method.flips[0] else 'no-'}flip\n"
        "Pass any of these to override it. A larger --size keeps more detail, and takes longer.",
        style=None,
    )
