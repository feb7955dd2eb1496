"""``convkernels evaluate``"""

import time

from .._progress import duration
from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Json, Report, RuntimeOptions, Store, Test
from .output import may_start, say, say_json, write_text
from .source import Source


def evaluate(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    test: Test = None,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit on the training images, and print the accuracy on the test images.

    The default network is Li et al.'s at depth 5, with no pooling and no flips. Data with no test
    split gives up a seeded, stratified fifth. `--network auto` is far more accurate.
    """
    from ..method import choosing, prepare
    from ..method.assessment import on_test_images

    check_writable(report, inputs=[source.data, source.labels, options.network], store=store)
    dataset = source.load()
    train, held = source.split(dataset, test, options.seed)
    pixels = dataset.train.images, held.images
    start = time.perf_counter()
    with running.connected(store) as runtime:
        method = choosing.method_for(options.parsed(), train, runtime, not dry_run, *pixels)
        job = prepare(method, train.images, runtime, held.images)
        if not may_start(job, dry_run, as_json):
            return
        result = on_test_images(job, train.labels, held.labels)
        seconds = time.perf_counter() - start

        if as_json:
            say_json(
                result.summary() | {"train": len(train), "test": len(held), "seconds": seconds}
            )
        else:
            say(str(job.method))
            say(f"{len(train):,} training and {len(held):,} test images, {duration(seconds)}")
            say(f"Accuracy {result}", "bold")
        if report is not None:
            from ..report import render_page

            write_text(report, render_page(source.data, result, held, train, dataset.class_names))
