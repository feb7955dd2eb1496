"""``convkernels bblur``"""

from typing import Annotated

from typer import Option

from .destinations import check_picture, check_writable
from .options import Device, Json, Plot, Seed, Test, whole_numbers
from .output import say_json, say_table, write_figure
from .source import Source


def bblur(
    source: Source,
    test: Test = None,
    radii: Annotated[str, Option(metavar="LIST", help="Half the side is global.")] = "0,4,8,12,16",
    width: Annotated[int, Option(min=1, metavar="N", help="Each convolution's channels.")] = 128,
    epochs: Annotated[int, Option(min=1, metavar="N", help="The schedule is scaled to fit.")] = 80,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Networks at each radius.")] = 3,
    batch_size: Annotated[int, Option(min=1, metavar="N", help="Images in each step.")] = 128,
    flip: Annotated[bool, Option("--flip", help="Mirror training images at random.")] = False,
    seed: Seed = 0,
    device: Device = "cpu",
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Train a 10-layer CNN with a box blur before its fixed last layer. Needs PyTorch."""
    from ..experiments import bblur as experiment

    check_writable(plot, inputs=[source.data, source.labels])
    check_picture(plot)
    sizes = whole_numbers("--radii", radii)
    training, testing = source.split(source.load(), test, seed)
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
        say_json(summary | {"by_epoch": result.accuracy.tolist()})
    else:
        rows = zip(result.names, average, best, strict=True)
        header = "Radius", "Last epochs", "Best epoch"
        say_table(header, [(name, f"{last:.1%}", f"{top:.1%}") for name, last, top in rows])
    if plot:
        write_figure(plot, result.plot())
