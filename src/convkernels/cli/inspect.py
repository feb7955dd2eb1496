"""What `fit`, `add` and `evaluate` do with ``--inspect``."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._support.progress import duration
from .figures import say_threshold, tell_of_copies, threshold_summary
from .options import RuntimeOptions
from .output import say, say_json, write_text
from .source import Source, first

if TYPE_CHECKING:
    from .._support.runtime import Runtime
    from ..learning.fitting.inspecting import Settings
    from ..learning.model import Inspector

_STRANGEST = 3


def check_options(inspecting: bool, false_alarms: float | None, others: dict[str, Any]) -> None:
    """``others`` are the command's options that an inspector has no use for."""
    if not inspecting and false_alarms is not None:
        raise ValueError("--false-alarms applies only with --inspect")
    if inspecting and (given := [name for name, value in others.items() if value]):
        raise ValueError(f"--{given[0]} does not apply with --inspect")


def fit(
    source: Source,
    settings: "Settings",
    running: RuntimeOptions,
    out: Path,
    groups: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    import numpy as np

    from ..features import Pictures
    from ..learning.files import model_file
    from ..learning.fitting.inspecting import learn
    from ..learning.model.groups import sets_of
    from ..learning.review.inspection import Inspection

    good, start = source.good(settings.frame), time.perf_counter()
    with running.connected() as runtime:
        inspector = learn(settings, good.images, source.groups(good, groups), runtime, good.sizes)
        with model_file.locked(out):
            model_file.write(out, inspector, runtime)
        seconds = time.perf_counter() - start
        strangest = good.names[np.argsort(-inspector.left_out)]
        tell_of_copies(sets_of(inspector.copies), good.names)
        if as_json:
            own = {"suspects": strangest[:50].tolist(), "model": str(out), "seconds": seconds}
            say_json(threshold_summary(inspector) | own)
        else:
            say(f"Learned from {len(good):,} good pictures in {duration(seconds)}.")
            say_threshold(inspector)
            say(f"Check that these are really good: {', '.join(strangest[:_STRANGEST])}")
            say(f"Saved. Use it with: convkernels predict {out} PICTURES --maps maps")
        if report is not None:
            from ..report import inspection_page

            found = Inspection(inspector, Pictures(inspector.intake.admit(good.images), runtime))
            write_text(report, inspection_page(source.data, found, good.names, training=True))


def add(old: "Inspector", source: Source, groups: str | None, runtime: "Runtime") -> "Inspector":
    from ..learning.fitting import inspecting

    good = source.good(old.intake.frame)
    images = old.intake.admit(good.images, good.sizes)
    return inspecting.add(old, images, source.groups(good, groups), runtime)


def say_added(old: "Inspector", grown: "Inspector", out: Path, as_json: bool) -> None:
    added = len(grown.digests) - len(old.digests)
    if as_json:
        say_json(threshold_summary(grown) | {"added": added, "model": str(out)})
    else:
        say(f"Added {added:,} new, and the inspector now has {len(grown.digests):,} good pictures.")
        say_threshold(grown)


def evaluate(
    source: Source,
    settings: "Settings",
    running: RuntimeOptions,
    test: int | None,
    groups: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    from ..data import subset
    from ..data.inspection import GOOD, load_inspection
    from ..features import Pictures
    from ..learning.fitting.inspecting import learn
    from ..learning.review.inspection import Inspection

    good, tested, masks = load_inspection(source.data, settings.frame)
    good = good if source.draw is None else subset(good, len(good), source.draw)
    good, tested = first(good, source.train, "--train"), first(tested, test, "--test")
    start = time.perf_counter()
    with running.connected() as runtime:
        inspector = learn(settings, good.images, source.groups(good, groups), runtime, good.sizes)
        pictures = Pictures(inspector.intake.admit(tested.images), runtime)
        masks = None if masks is None else masks[: len(tested)]
        found = Inspection(inspector, pictures, tested.known_labels != GOOD, masks)
        figures: dict[str, Any] = found.summary()
        seconds = time.perf_counter() - start
        if as_json:
            sizes = {"test": len(tested), "seconds": seconds}
            say_json(threshold_summary(inspector) | figures | sizes)
        else:
            say(f"{len(good):,} good and {len(tested):,} test pictures, {duration(seconds)}")
            areas = (("pictures", figures["auroc"]), ("pixels", figures["pixel_auroc"]))
            if known := [f"{name} {100 * area:.1f}" for name, area in areas if area is not None]:
                say(f"AUROC in %: {', '.join(known)}", "bold")
            say_threshold(inspector)
            for name, title, kind in (
                ("caught", "Caught", "defective"),
                ("false_alarms", "False alarms", "good"),
            ):
                if figures[name] is not None:
                    say(
                        f"{title}: {figures[name]:.1%} of {figures[kind]:,} {kind} pictures (95% "
                        "interval {:.0%} to {:.0%})".format(*figures[f"{name}_interval"])
                    )
        if report is not None:
            from ..report import inspection_page

            write_text(report, inspection_page(source.data, found, tested.names))
