"""``convkernels evaluate``"""

import time
from dataclasses import replace

from .._support.progress import duration
from . import inspect
from .destinations import check_writable
from .figures import say_figures, tell_of_scenes
from .fit import examples_of
from .method import MethodOptions
from .options import DryRun, Groups, Json, Report, RuntimeOptions, Store, Test
from .output import may_start, say, say_json, tell, write_text
from .source import Source


def evaluate(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    inspecting: inspect.InspectOptions,
    test: Test = None,
    groups: Groups = None,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit on the training images, and print the accuracy on the test images.

    The network is as for `fit`. Without a test split, a random fifth of each class is held out.
    A test image gets no help from training images that copy it, look like it or share its group.
    With `--inspect`, the data is laid out as MVTec AD's is.
    """
    import numpy as np

    from ..learning.fitting import Job, splits
    from ..learning.fitting.job import frame_for
    from ..learning.review.testing import checked_test_labels, on_test_images

    inputs = [source.data, source.labels, options.network, groups]
    check_writable(report, inputs=inputs, store=store)
    if inspecting.is_wanted({"store": store}):
        inspect.evaluate(
            source, options, inspecting, running, test, groups, dry_run, report, as_json
        )
        return
    frame = frame_for(options.request(source.shape), source.train)
    dataset = source.load(frame=frame, groups=groups)
    train, held = source.split(dataset, test, options.seed, groups)
    examples, start = examples_of(train, dataset, source, groups), time.perf_counter()
    labels = checked_test_labels(np.asarray(examples.task.classes), held.labels, len(held))
    examples.check_groups()
    request = options.request(source.shape, dataset.train.images, held.images)
    with running.connected(store) as runtime:
        job = Job(request, train.images, examples, runtime, held.images)
        if not may_start(job, dry_run, as_json):
            return
        assert job.test is not None
        train, held = replace(train, images=job.train.images), replace(held, images=job.test.images)
        named = source.groups_of_both(dataset, train, held, groups)
        apart = splits.apart(examples, train, held, named, runtime, source.find_copies)
        if withheld := len(train) - len(apart.examples.present):
            tell(
                f"{withheld:,} training images are exact copies of test images or share a group "
                "with one, so they are not learned from."
            )
        if related := int(np.sum(apart.relatives >= 0)):
            tell(
                f"{related:,} test images look like training images, so each is scored as if the "
                "model had not learned from its look-alikes."
            )
        job.examples = apart.examples
        result = on_test_images(job.fit(), job.test, labels, apart.groups, apart.relatives)
        seconds = time.perf_counter() - start

        if as_json:
            sizes = {
                "train": len(train),
                "test": len(held),
                "withheld": withheld,
                "related": related,
            }
            say_json(result.summary() | sizes | {"seconds": seconds})
            tell_of_scenes(result)
        else:
            say(str(result.model))
            say(f"{len(train):,} training and {len(held):,} test images, {duration(seconds)}")
            say_figures("", result, runtime)
        if report is not None:
            from ..report import evaluation_page

            write_text(report, evaluation_page(source.data, result, held, train, runtime))
