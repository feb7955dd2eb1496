"""``convkernels demo``"""

import time

from .._progress import duration
from .output import say, say_table

_TRAIN, _DEPTH, _RADIUS, _STEP = 320, 5, 4, 2


def demo() -> None:
    """See what local average pooling gains, on a bundled sample of Fashion-MNIST."""
    from .. import data
    from ..experiments.sweep import sweep

    fashion = data.sample()
    train, test = fashion.train[:_TRAIN], fashion.test
    assert test is not None
    say(f"Classifying {len(test):,} Fashion-MNIST pictures from {_TRAIN} examples, by the")
    say(f"exact kernel of an infinitely wide {_DEPTH}-layer network, with no training.\n")
    start = time.perf_counter()
    splits = train.images, train.labels, test.images, test.labels
    plain, pooled = sweep(
        *splits, depths=[_DEPTH], radii=[0, _RADIUS], step=_STEP, kinds=["nngp"], flips=[False]
    ).cells
    rows = [
        ("No pooling", f"{plain.accuracy:.1%}"),
        (f"Local average pooling, radius {_RADIUS}, step {_STEP}", f"{pooled.accuracy:.1%}"),
    ]
    say_table(("Readout", "Accuracy"), rows)
    gain = 100 * (pooled.accuracy - plain.accuracy)
    say(f"\nPooling gains {gain:.1f} points. Both took {duration(time.perf_counter() - start)}.")
    say("Next, with a folder for each class: convkernels fit FOLDER --out my.model")
    say("Pictures: Xiao, Rasul and Vollgraf 2017, MIT licence.", "dim")
