"""``convkernels reproduce``"""

import time
from pathlib import Path
from typing import Annotated

import typer

from .._progress import duration
from .options import Compute, DryRun, Json, Test, Train, option
from .output import may_start, say, say_json, say_table, tell
from .source import first


def reproduce(
    compute: Compute,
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
    from difflib import get_close_matches

    from ..data import load
    from ..experiments.published import all_results

    if name is None:
        _list(compute, every_cell, as_json)
        return
    if (result := all_results().get(name)) is None:
        hint = "".join(
            f" Did you mean {close}?" for close in get_close_matches(name, all_results(), 1)
        )
        raise ValueError(f"no result is named {name}; `convkernels reproduce` lists them.{hint}")
    training, testing = result.splits(load(data or result.data))
    if testing is None or testing.labels is None or training.labels is None:
        raise ValueError(f"{data} lacks the labelled training and test splits of {result.data}")
    training, testing = first(training, train, "--train"), first(testing, test, "--test")
    comparable = (len(training), len(testing)) == (result.shape.train, result.shape.test)
    size = "" if len(training) == result.shape.train else f"-{len(training)}"
    store = store or Path(f"{name.removesuffix('-validation')}{size}.zarr")

    with compute.connected() as runtime:
        if not may_start(result.job(training, testing, store, **runtime), dry_run, as_json):
            return
        tell(f"The kernel is kept in {store}; running this again resumes.")
        start = time.perf_counter()
        figures = result.run(training, testing, store, **runtime)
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
            f"The figures aren't comparable: the paper has {result.shape.train:,} training and "
            f"{result.shape.test:,} test images.",
            "yellow",
        )


def _list(compute: Compute, every_cell: bool, as_json: bool) -> None:
    from ..experiments.forecast import Forecast
    from ..experiments.published import all_results, main_results
    from ..gram import Runtime

    forecast = Forecast(Runtime(compute.backend, compute.jobs))
    results = all_results() if every_cell else main_results()
    rows = [(name, r.summary, forecast.seconds(r.shape)) for name, r in results.items()]
    if as_json:
        say_json({name: {"published": text, "seconds": seconds} for name, text, seconds in rows})
        return
    say_table(("Name", "Published", "Time here"), [(*row[:2], duration(row[2])) for row in rows])
    say(
        "\nPairs of accuracies are the CNN-GP's and the CNTK's, from Li et al.'s tables.\n"
        "One cell is named like fashion-mnist-d5-c0 or cifar10-patches-d8-c12-flip.\n"
        "The papers' figures have their own commands: convergence and bblur."
    )
