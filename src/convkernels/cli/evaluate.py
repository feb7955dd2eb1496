"""``convkernels evaluate``"""

import time
from typing import TYPE_CHECKING

from .._progress import duration
from .method import Model
from .options import Compute, DryRun, Json, Report, Store, Test
from .output import check_writable, may_start, say, say_json, write_text
from .source import Source

if TYPE_CHECKING:
    from ..estimators import KernelClassifier
    from ..estimators.assessment import Assessment


def evaluate(
    source: Source,
    options: Model,
    compute: Compute,
    test: Test = None,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit on the training images, and print the accuracy on the test images.

    The default network is Li et al.'s at depth 5, with no pooling and no flips. Data with no test
    split gives up a seeded, stratified fifth.
    """
    from ..estimators.assessment import on_test_images
    from ..estimators.cost import Job

    check_writable(report, inputs=[source.data, source.labels, options.network])
    dataset = source.load()
    train, held = source.split(dataset, test, options.seed)
    with compute.connected() as runtime:
        model = options.classifier(train.images, store=store, **runtime)
        if not may_start(Job.of(model, train.images, held.images), dry_run, as_json):
            return
        start = time.perf_counter()
        result = on_test_images(
            model.fit(train.images, train.labels), held.images, held.known_labels
        )
        seconds = time.perf_counter() - start

        if as_json:
            say_json(
                summary(model, result)
                | {"train": len(train), "test": len(held), "seconds": seconds}
            )
        else:
            say(describe(model))
            say(f"{len(train):,} training and {len(held):,} test images, {duration(seconds)}")
            say(f"Accuracy {accuracy_text(result)}", "bold")
        if report is not None:
            from ..report import render_page

            page = render_page(
                source.data, describe(model), result, held, train, dataset.class_names
            )
            write_text(report, page)


def describe(model: "KernelClassifier") -> str:
    steps = [step for step in (model.whitening, model.features, model.network_) if step is not None]
    return f"{model.kind.upper()}{' with flips' * model.flip}: {' → '.join(map(repr, steps))}"


def accuracy_text(result: "Assessment") -> str:
    low, high = result.interval
    return f"{result.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})"


def summary(model: "KernelClassifier", result: "Assessment") -> dict[str, object]:
    return {
        "accuracy": result.accuracy,
        "interval": result.interval,
        "calibration_error": result.calibration_error,
        "network": repr(model.network_),
        "kind": model.kind,
        "flip": model.flip,
        "alpha": model.alpha_,
        "jitter": model.jitter_,
    }
