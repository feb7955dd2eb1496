"""``convkernels bblur``."""

import json
from typing import Annotated

from typer import Argument, Option

from ._finite import Device, Plot, check_plot, numbers, save_plot


def bblur(
    data: Annotated[str, Argument(help="A data set's name, a file or a folder.")],
    train: Annotated[int | None, Option(min=1, help="Use the first N training images.")] = None,
    test: Annotated[int | None, Option(min=1, help="Use the first M test images.")] = None,
    radii: Annotated[str, Option(help="Of the blur; half the side is global.")] = "0,4,8,12,16",
    width: Annotated[int, Option(min=1, help="The channels of each convolution.")] = 128,
    epochs: Annotated[int, Option(min=1, help="The schedule is scaled to this length.")] = 80,
    repeats: Annotated[int, Option(min=1, help="Networks trained at each radius.")] = 3,
    batch_size: Annotated[int, Option(min=1, help="Images in each step.")] = 128,
    flip: Annotated[bool, Option("--flip", help="Mirror training images at random.")] = False,
    seed: Annotated[int, Option(min=0, help="Of the random numbers.")] = 0,
    device: Device = "cpu",
    plot: Plot = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Train a 10-layer CNN with a box blur of each radius before its fixed last layer."""
    from ..data import load
    from ..experiments import bblur as experiment

    check_plot(plot)
    sizes = numbers("--radii", radii)
    dataset = load(data)
    if dataset.train.labels is None or dataset.test is None or dataset.test.labels is None:
        raise ValueError(f"{data} needs labelled training and test splits, as cifar10 has")
    training, testing = dataset.train[:train], dataset.test[:test]
    result = experiment.bblur(
        training.images,
        training.labels,
        testing.images,
        testing.labels,
        radii=sizes,
        width=width,
        epochs=epochs,
        repeats=repeats,
        flip=flip,
        batch_size=batch_size,
        seed=seed,
        device=device,
    )

    average, best = result.average.mean(1).tolist(), result.best.mean(1).tolist()
    if as_json:
        summary = {"radii": result.radii, "accuracy": average, "best_accuracy": best}
        print(json.dumps({**summary, "by_epoch": result.accuracy.tolist()}))
    else:
        print("  radius  last epochs  best epoch")
        for name, last, top in zip(result.names, average, best, strict=True):
            print(f"{name:>8}  {last:11.1%}  {top:10.1%}")
    if plot:
        save_plot(result.plot(), plot)
