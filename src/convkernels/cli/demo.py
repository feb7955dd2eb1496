"""``convkernels demo``"""

import time

from .._support.progress import duration
from .output import say, say_table

_TRAIN, _DEPTH, _RADIUS, _STEP = 320, 5, 4, 2


def demo() -> None:
    """Compare two exact kernels with the default, on a bundled sample of Fashion-MNIST."""
    from .. import data
    from .._support.runtime import Runtime
    from ..experiments.scoring import accuracies
    from ..learning.fitting import Job, Request
    from ..learning.tasks import Classes
    from ..presets import lap_net

    fashion = data.sample()
    train, test = fashion.train[:_TRAIN], fashion.test
    assert test is not None
    say(f"Classifying {len(test):,} Fashion-MNIST pictures from {_TRAIN} examples,")
    say("with no gradient training.\n")
    requests = {
        f"Exact, {_DEPTH} infinitely wide layers": Request(lap_net(_DEPTH)),
        "The same, with local average pooling": Request(lap_net(_DEPTH, _RADIUS, _STEP)),
        "auto: approximate, and the default": Request("auto"),
    }
    rows, examples = [], Classes.encode(train.labels)
    for name, request in requests.items():
        start = time.perf_counter()
        job = Job(request, train.images, examples, Runtime(), test.images)
        ((accuracy, _),) = accuracies(job, test.labels)
        rows.append((name, f"{accuracy:.1%}", duration(time.perf_counter() - start)))
    say_table(("Kernel", "Accuracy", "Time"), rows)
    say("\nNext, with a folder of pictures for each class: convkernels fit FOLDER --out my.model")
    say("Pictures: Xiao, Rasul and Vollgraf 2017, MIT licence.", "dim")
