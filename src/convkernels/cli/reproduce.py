"""``convkernels reproduce``"""

import time
from pathlib import Path
from typing import Annotated

import typer

from .._support.progress import duration
from .._support.runtime import Runtime
from .options import DryRun, Json, RuntimeOptions, Test, Train, option
from .output import may_start, say, say_json, say_table, tell
from .source import first


def reproduce(
    running: RuntimeOptions,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Leave it out to list the results.")
    ] = None,
    every_cell: Annotated[
        bool, typer.Option("--all", help="List each cell of the tables too.")
    ] = False,
    data: Annotated[
        str | None, option("Data", "A copy of the data set to read.", metavar="PATH")
    ] = None,
    train: Train = None,
    test: Test = None,
    store: Annotated[
        Path | None,
        option("Running", "Keep the kernel here; by default NAME.zarr.", metavar="DIR"),
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """List the papers' results, or run one with its protocol and print ours beside it.

    Running it again resumes.
    """
    from ..data import load
    from ..experiments.published import TEST_IMAGES, find

    if name is None:
        _list(Runtime(running.backend, running.jobs), every_cell, as_json)
        return
    result = find(name)
    training, testing = result.splits(load(data or result.data))
    training, testing = first(training, train, "--train"), first(testing, test, "--test")
    comparable = (len(training), len(testing)) == (result.shape[0], TEST_IMAGES)
    size = "" if len(training) == result.shape[0] else f"-{len(training)}"
    store = store or Path(f"{name.removesuffix('-validation')}{size}.zarr")

    with running.connected(store) as runtime:
        job = result.job(training, testing, runtime)
        if not may_start(job, dry_run, as_json):
            return
        tell(f"The kernel is kept in {store}; running this again resumes.")
        start = time.perf_counter()
        figures = result.run(job, testing)
        seconds = time.perf_counter() - start
    if as_json:
        sizes = {"train": len(training), "test": len(testing), "seconds": seconds}
        results = {"accuracy": figures[0].accuracy, "results": [f._asdict() for f in figures]}
        say_json({"name": name, "comparable": comparable} | results | sizes)
        return
    rows = [(what, f"{ours:.2f}%", f"{published:.2f}%") for what, ours, published, _ in figures]
    say_table(("Result", "Ours", "Published"), rows)
    say(f"\n{len(training):,} training and {len(testing):,} test images, {duration(seconds)}")
    if not comparable:
        say(
            f"The figures aren't comparable: the paper has {result.shape[0]:,} training and "
            f"{TEST_IMAGES:,} test images.",
            "yellow",
        )


def _list(runtime: Runtime, every_cell: bool, as_json: bool) -> None:
    from ..experiments.forecast import Forecast
    from ..experiments.published import TEST_IMAGES, all_results, main_results

    forecast = Forecast(runtime)
    rows = [
        (name, result.summary, forecast.seconds(result.request, result.shape, TEST_IMAGES))
        for name, result in (all_results() if every_cell else main_results()).items()
    ]
    if as_json:
        say_json({name: {"published": text, "seconds": seconds} for name, text, seconds in rows})
        return
    say_table(("Name", "Published", "Time here"), [(*row[:2], duration(row[2])) for row in rows])
    say(
        "\nPairs of accuracies are the CNN-GP's and the CNTK's, from Li et al.'s tables.\n"
        "Names that begin with ours- are this package's own network auto, at each effort.\n"
        "One cell is named like fashion-mnist-d5-c0 or cifar10-patches-d8-c12-flip.\n"
        "The papers' figures have their own commands: convergence and bblur."
    )
