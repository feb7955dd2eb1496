"""``convkernels fit``"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from .._support.progress import duration
from . import inspect
from .destinations import check_writable
from .figures import say_figures, suggest_backbone, tell_of_copies, tell_of_scenes
from .method import MethodOptions
from .options import (
    DryRun,
    Groups,
    Json,
    Out,
    Report,
    RuntimeOptions,
    Store,
    option,
)
from .output import may_start, say, say_json, tell, write_text
from .source import Source

if TYPE_CHECKING:
    from ..data import Dataset, Split
    from ..learning.model import Examples, Model

_LEAST_SUSPECTS = 50


def fit(
    source: Source,
    options: MethodOptions,
    running: RuntimeOptions,
    out: Out,
    inspecting: inspect.InspectOptions,
    groups: Groups = None,
    regress: Annotated[
        bool | None,
        option(
            "Data",
            "Take the labels as measurements, or as classes. By default fit decides from the "
            "labels, and stops if they are ambiguous.",
            "--regress/--classify",
        ),
    ] = None,
    balanced: Annotated[
        bool, option("Data", "Weigh each class alike, however rare.", "--balanced")
    ] = False,
    keep_pictures: Annotated[
        bool,
        typer.Option(
            "--keep-pictures",
            help="Keep small copies of the training pictures, and their names, in the model.",
        ),
    ] = False,
    store: Store = None,
    dry_run: DryRun = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Learn from labelled pictures, say how far to trust the model, and save it for `predict`.

    The default network is `auto`, which is approximate and chooses its settings from the data.
    Naming a network, or shaping one with an option such as `--depth`, gives an exact kernel.
    """
    import numpy as np

    from ..learning.files import model_file
    from ..learning.fitting import Job
    from ..learning.fitting.job import frame_for
    from ..learning.relatives import sets_of
    from ..learning.review import advice
    from ..learning.review.figures import by_leave_one_out

    inputs = [source.data, source.labels, options.network, groups]
    check_writable(out, report, inputs=inputs, store=store)
    others = {"regress": regress, "balanced": balanced, "keep-pictures": keep_pictures}
    if inspecting.is_wanted(others | {"store": store}):
        inspect.fit(source, options, inspecting, running, out, groups, dry_run, report, as_json)
        return
    frame = frame_for(options.request(source.shape), source.train)
    dataset = source.load(frame=frame, regress=regress, groups=groups, classify=regress is False)
    train = source.training(dataset.train, dataset.measured)
    examples = examples_of(train, dataset, source, groups, balanced)
    request, start = options.request(source.shape, dataset.train.images), time.perf_counter()
    request = replace(request, measured=True, find_copies=source.find_copies)
    with running.connected(store) as runtime:
        job = Job(request, train.images, examples, runtime, sizes=train.sizes)
        if not may_start(job, dry_run, as_json):
            return
        model, runtime = job.fit(train.names), replace(runtime, store=None)
        model = model.having(memory_bank=model.novelty(runtime))
        with model_file.locked(out):
            model_file.write(out, model, runtime, keep_pictures)
        result = by_leave_one_out(model, runtime)
        # On many pictures, ranking them all costs as much as the solve, so it must be asked for.
        suspects = advice.suspects(model, runtime, None if as_json or report else result.rows)
        copies, seconds = sets_of(np.asarray(model.examples.copies)), time.perf_counter() - start

        tell(f"Using: {model.kernel.brief}, with the ridge {model.alpha:.2g}", None)
        tell_of_copies(copies, train.names)
        if model.needs_pictures:
            tell("An exact model holds its training pictures, so share it only as you would them.")
        if as_json:
            most = max(_LEAST_SUSPECTS, len(train) // 10)
            checks = {"suspects": train.names[suspects[:most]].tolist()}
            checks["near_copies"] = [train.names[each].tolist() for each in copies]
            checks["learning_curve"] = result.learning_curve(runtime)
            sizes = {"train": len(train), "model": str(out), "seconds": seconds}
            say_json(result.summary() | checks | sizes)
            tell_of_scenes(result)
        else:
            say(f"Fitted {described(model)} in {duration(seconds)}.")
            say_figures("Leave-one-group-out" if groups else "Leave-one-out", result, runtime)
            among = f" (of a sample of {len(suspects):,})" * (len(suspects) < len(train))
            say(f"Check the labels of{among}: {', '.join(train.names[suspects[:3]])}")
            say(f"Saved. Use it with: convkernels predict {out} PICTURES --out predictions.csv")
        suggest_backbone(result)
        if report is not None:
            from ..report import fit_page

            shown = replace(train, images=job.train.images)
            write_text(report, fit_page(source.data, result, shown, suspects, copies, runtime))


def examples_of(
    split: "Split", dataset: "Dataset", source: Source, groups: str | None, balanced: bool = False
) -> "Examples":
    from ..learning.tasks import Classes, Values

    named = source.groups(split, groups)
    if dataset.measured:
        if balanced:
            raise ValueError("--balanced weighs classes, and these labels are measurements")
        examples = Values.encode(split.known_labels, None, named, dataset.unit)
        return replace(examples, names=split.names)
    class_weight = "balanced" if balanced else None
    examples = Classes.encode(split.labels, None, named, class_weight, dataset.class_names)
    return replace(examples, names=split.names)


def described(model: "Model") -> str:
    return f"{len(model.examples):,} images {model.task}"
