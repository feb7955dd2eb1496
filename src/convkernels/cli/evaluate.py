"""``convkernels evaluate``"""

import time
from dataclasses import replace

from .._progress import duration
from .destinations import check_writable
from .method import MethodOptions
from .options import DryRun, Groups, Json, Report, RuntimeOptions, Store, Test
from .output import may_start, say, say_figures, say_json, tell, write_text
from .source import Source


def evaluate(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    test: Test = None,
    groups: Groups = None,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit on the training images, and print the accuracy on the test images.

    The default network is Li et al.'s at depth 5, with no pooling and no flips. Data with no test
    split gives up a seeded, stratified fifth. `--network auto` is far more accurate.
    """
    from ..method import choosing
    from ..method.assessment import on_test_images
    from ..method.labels import sampling_of, targets_of

    check_writable(
        report, inputs=[source.data, source.labels, options.network, groups], store=store
    )
    given = replace(options.parsed(), size=source.shape)
    dataset = source.load(frame=choosing.frame(given, False, source.train))
    train, held = source.split(dataset, test, options.seed, groups)
    sampling = sampling_of(train.labels, source.groups(train, groups))
    targets = None if dry_run else targets_of(train.known_labels, False)
    start = time.perf_counter()
    with running.connected(store) as runtime:
        pixels = dataset.train.images, held.images
        job = choosing.job_for(given, train.images, targets, sampling, runtime, *pixels)
        if not may_start(job, dry_run, as_json):
            return
        result = on_test_images(job, train.labels, held.labels, sampling)
        seconds = time.perf_counter() - start

        if as_json:
            say_json(
                result.summary() | {"train": len(train), "test": len(held), "seconds": seconds}
            )
        else:
            say(str(result.fitted))
            say(f"{len(train):,} training and {len(held):,} test images, {duration(seconds)}")
            say_figures("", result, dataset.class_names)
            if choosing.for_fit(given) is not given:
                tell(
                    "This default has no pooling. --network auto, as in fit, is far more accurate."
                )
        if report is not None:
            from ..report import evaluation_page

            write_text(
                report, evaluation_page(source.data, result, held, train, dataset.class_names)
            )
