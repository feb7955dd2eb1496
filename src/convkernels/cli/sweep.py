"""``convkernels sweep``"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .destinations import check_picture, check_writable
from .method import FixedOptions
from .options import DryRun, Json, Plot, RuntimeOptions, Store, Test, option, whole_numbers
from .output import (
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
    options: FixedOptions,
    running: RuntimeOptions,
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
    from ..exact.preprocessing.patches import network_input
    from ..experiments import sweep as experiment
    from ..experiments.protocols import read_network
    from ..learning.fitting import Job, Request
    from ..learning.tasks import Classes

    check_writable(out, plot, inputs=[source.data, source.labels, options.network], store=store)
    check_picture(plot)
    layers = None if depths is None else whole_numbers("--depths", depths)
    pools = None if radii is None else whole_numbers("--radii", radii)
    if (network := read_network(options.network)) is not None and options.gamma is not None:
        raise ValueError("--gamma does not apply with --network")
    train, held = source.split(source.load(), test, options.seed)
    common = options.common()
    shape = network_input(train.images.shape[1:], common["features"])
    grid = experiment.networks(shape, layers, pools, options.step or 1, options.bias, network)
    which = kinds.replace("both", "nngp,ntk").replace(",", " ").split(), (False, True)[: 1 + flip]
    request = experiment.swept(Request(grid, **common), *which, options.symmetry)
    with running.connected(store) as runtime:
        job = Job(request, train.images, Classes.encode(train.labels), runtime, held.images)
        if not may_start(job, dry_run, as_json):
            return
        result = experiment.run(job, held.labels)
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
