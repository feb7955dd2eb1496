"""``convkernels search``"""

import shlex
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ..exact.network_file import to_json
from ..layers import Layer
from ..presets import lap_net
from .destinations import check_writable
from .options import Json, Network, RuntimeOptions, Seed, option
from .output import say, say_json, say_table, write_text
from .source import Source, first


def search(
    source: Source,
    running: RuntimeOptions,
    out: Annotated[
        Path, typer.Option(help="For the log of trials, and the winner.", metavar="DIR")
    ] = Path("search"),
    trials: Annotated[int, typer.Option(help="Networks to draw.", min=1, metavar="N")] = 27,
    skips: Annotated[bool, typer.Option("--skips", help="Draw residual networks.")] = False,
    validation: Annotated[
        int | None, option("Data", "Use the first V validation images.", min=1, metavar="V")
    ] = None,
    network: Network = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Draw random networks as Garriga-Alonso et al. did, and rank them on validation images.

    Running it again resumes. The test images are never used. `--network` adds a rival.
    """
    from ..experiments import search as experiment
    from ..experiments.protocols import read_network
    from ..learning.fitting.splits import train_and_validation

    untested, _ = replace(source, train=None).split(source.load(), None, 0)  # as `evaluate` will
    train, held = train_and_validation(untested)
    train = source.training(train)
    held = first(held, validation, "--validation")
    shape = train.images.shape[1:]
    networks: list[Layer] = [experiment.draw_network(seed, k, shape, skips) for k in range(trials)]
    if network is not None:
        rival = read_network(network)
        networks.append(lap_net(5) if rival is None else rival)
    out.mkdir(parents=True, exist_ok=True)
    log, winner = out / "trials.json", out / "best.json"
    check_writable(log, winner, inputs=[source.data, source.labels, network])
    with running.connected() as runtime:
        ranked = experiment.search(train, held, networks, log, runtime)
    if ranked[0].accuracy is None:
        raise ValueError(f"every trial failed, the first because {ranked[0].failure}")

    write_text(winner, to_json(ranked[0].network))
    if as_json:
        entries = [vars(trial) | {"network": repr(trial.network)} for trial in ranked]
        say_json({"accuracy": ranked[0].accuracy, "best": str(winner), "trials": entries})
        return
    names = {each: experiment.outline(each) for each in networks[:trials]}
    scores = ["overflow" if t.accuracy is None else f"{t.accuracy:.2%}" for t in ranked]
    labels = [names.get(trial.network, str(network)) for trial in ranked]
    rows = zip(map(str, count(1)), scores, labels, strict=False)
    title = f"Trained on {len(train):,} images and validated on {len(held):,}"
    say_table(("Rank", "Accuracy", "Network"), rows, title)
    words = ["convkernels", "evaluate", source.data, "--network", winner, "--protocol", "poster"]
    for name, value in vars(source).items():
        if name != "data" and value is not None:
            words += [f"--{name.replace('_', '-')}", value]
    say(f"\nTest the winner with:\n  {shlex.join(map(str, words))}")
