"""``convkernels demo``"""

import time

from .._progress import duration
from .output import say, say_table

_TRAIN, _TEST, _DEPTH, _RADIUS = 200, 1000, 5, 1


def demo() -> None:
    """See what local average pooling gains, on a bundled sample of Fashion-MNIST."""
    from .. import data
    from ..experiments.sweep import sweep

    dataset = data.sample()
    train, test = dataset.train[:_TRAIN], (dataset.test or dataset.train)[:_TEST]
    say(f"Classifying {_TEST} Fashion-MNIST pictures from {_TRAIN} examples, with no training.")
    say(f"The kernels are those of an infinitely wide network of {_DEPTH} convolutions.\n")
    start = time.perf_counter()
    settings = {"depths": [_DEPTH], "radii": [0, _RADIUS], "flips": [False]}
    result = sweep(train.images, train.labels, test.images, test.labels, **settings)  # type: ignore[arg-type]
    accuracy = {(cell.kind, cell.radius): 100 * cell.accuracy for cell in result.cells}
    rows = []
    for kind, name in (("nngp", "CNN-GP"), ("ntk", "CNTK")):
        plain, pooled = accuracy[kind, 0], accuracy[kind, _RADIUS]
        rows.append((name, f"{plain:.1f}%", f"{pooled:.1f}%", f"{pooled - plain:+.1f} points"))
    say_table(("Kernel", "No pooling", f"Local average pooling, radius {_RADIUS}", "Gain"), rows)
    say(f"\nThat took {duration(time.perf_counter() - start)}. Now try a folder of your own:")
    say("  convkernels fit FOLDER --out my.model")
    say("Pictures: Xiao, Rasul and Vollgraf 2017, MIT licence.", "dim")
