"""``convkernels sweep``"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .method import Method, read_network
from .options import Compute, DryRun, Json, Plot, Store, Test, option, whole_numbers
from .output import (
    check_picture,
    check_writable,
    may_start,
    say,
    say_json,
    say_table,
    write_figure,
    write_text,
)
from .source import Source

if TYPE_CHECKING:
    from ..experiments.sweep import SweepResult


def sweep(
    source: Source,
    method: Method,
    compute: Compute,
    test: Test = None,
    depths: Annotated[
        str | None, option("Settings to sweep", "By default 5,8,11,14.", metavar="LIST")
    ] = None,
    radii: Annotated[
        str | None, option("Settings to sweep", "By default 0,4,8,… to the side.", metavar="LIST")
    ] = None,
    kinds: Annotated[
        str, option("Settings to sweep", "nngp, ntk or both.", metavar="LIST")
    ] = "nngp,ntk",
    flip: Annotated[
        bool, option("Settings to sweep", "Also with flips, for twice the time.")
    ] = True,
    store: Store = None,
    dry_run: DryRun = False,
    out: Annotated[Path | None, typer.Option(help="Save the results.", metavar="FILE.json")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Accuracy for every depth, radius and kind, with and without flips, from one pass.

    These are Tables 1 to 6 of Li et al. With `--network`, its own readout is replaced by local
    average pooling, and a depth counts its activations. The protocol is always the standard one.
    """
    from ..estimators.cost import Job
    from ..experiments.sweep import Grid, Sweep
    from ..features import Preprocessing
    from ..gram import Runtime

    check_writable(out, plot, inputs=[source.data, source.labels, method.network])
    check_picture(plot)
    if (network := read_network(method.network)) is not None and method.gamma is not None:
        raise ValueError("--gamma does not apply with --network")
    grid = Grid(
        None if depths is None else whole_numbers("--depths", depths),
        None if radii is None else whole_numbers("--radii", radii),
        kinds.replace("both", "nngp,ntk").replace(",", " ").split(),
        (False, True) if flip else (False,),
        method.step or 1,
        method.bias(),
        network,
    )
    train, held = source.split(source.load(), test, method.seed)
    steps = Preprocessing.fit(train.images, standardize=True, **method.steps())
    with compute.connected() as runtime:
        work = Sweep(grid, steps, (train.images, held.images), method.dtype, Runtime(**runtime))
        if not may_start(Job(work.train, work.test, store), dry_run, as_json):
            return
        result = work.run(train.labels, held.labels, method.ridge(), store)
    if as_json:
        say_json(result.to_dict() | {"accuracy": result.best.accuracy})
    else:
        say_sweep(result)
    if out is not None:
        write_text(out, json.dumps(result.to_dict(), indent=1) + "\n")
    if plot is not None:
        write_figure(plot, result.plot())


def say_sweep(result: "SweepResult") -> None:
    cells = {(c.kind, c.radius, c.depth, c.flip): f"{100 * c.accuracy:.2f}" for c in result.cells}
    kinds, radii, depths, flips = (list(dict.fromkeys(axis)) for axis in zip(*cells, strict=True))
    pattern, note = ("{} ({})", ", with flips in brackets") if len(flips) == 2 else ("{}", "")
    for kind in kinds:
        rows = [
            [str(c), *(pattern.format(*(cells[kind, c, d, f] for f in flips)) for d in depths)]
            for c in radii
        ]
        header = ["Radius", *(f"Depth {depth}" for depth in depths)]
        say_table(header, rows, f"{kind.upper()} test accuracy in %{note}")
        say()
    best = result.best
    say(
        f"Best by leave-one-out on the training images ({best.validation_accuracy:.2%}): "
        f"{best.setting}.\nIts test accuracy is {best.accuracy:.2%}."
    )
