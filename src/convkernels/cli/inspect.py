"""What the commands do with an inspector."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .._support.progress import duration
from .figures import tell_of_copies
from .method import MethodOptions
from .options import RuntimeOptions, option
from .output import say, say_json, tell, write_text
from .source import Source, first

if TYPE_CHECKING:
    from .._support.runtime import Runtime
    from ..data import Split
    from ..data.pictures import Frame
    from ..features import Pictures
    from ..learning.inspection import Inspection, Inspector, Settings

_STRANGEST = 3
_GOOD = "good", "ok", "normal"


@dataclass(frozen=True)
class InspectOptions:
    """The options of `fit` and `evaluate` that make an inspector."""

    inspect: Annotated[
        bool, option("Inspection", "Learn from good pictures, to find defects.", "--inspect")
    ] = False
    false_alarms: Annotated[
        float | None,
        option(
            "Inspection",
            "The share of good pictures that may be suspect; 0.05 by default.",
            metavar="RATE",
        ),
    ] = None

    def is_wanted(self, others: dict[str, Any]) -> bool:
        """``others`` are the command's options that an inspector has no use for."""
        if not self.inspect and self.false_alarms is not None:
            raise ValueError("--false-alarms applies only with --inspect")
        if self.inspect and (given := [name for name, value in others.items() if value]):
            raise ValueError(f"--{given[0]} does not apply with --inspect")
        return self.inspect

    def settings(self, source: Source, options: MethodOptions) -> "Settings":
        """An inspector's settings. It has no use for most of a kernel's options."""
        from ..learning.inspection import Settings

        used = {name: getattr(options, name) for name in ("effort", "backbone", "seed")}
        usual = vars(MethodOptions(**used))
        given = vars(replace(options, network=None) if options.network == "auto" else options)
        for name in (name for name, value in given.items() if value != usual[name]):
            raise ValueError(f"--{name} does not apply with --inspect")
        rate = Settings().false_alarms if self.false_alarms is None else self.false_alarms
        return Settings(rate, size=source.shape, **used)


@dataclass(frozen=True)
class VerdictOptions:
    """The options of `predict` that only an inspector takes."""

    false_alarms: Annotated[
        float | None,
        option("Inspection", "Another share of false alarms, for this run.", metavar="RATE"),
    ] = None

    def check(self, model: object, data: str, maps: Path | None) -> None:
        from ..learning.inspection import Inspector

        given = [name for name, value in vars(self).items() if value is not None]
        if given and not isinstance(model, Inspector):
            raise ValueError(f"--{given[0].replace('_', '-')} applies only to an inspector")

    def inspection(
        self, inspector: "Inspector", pictures: "Pictures", chosen: "Split"
    ) -> "Inspection":
        from ..learning.inspection import Inspection

        if self.false_alarms is not None:
            inspector = replace(inspector, false_alarms=self.false_alarms)
        return Inspection(inspector, pictures)


def predicted(
    found: "Inspection", chosen: "Split", options: VerdictOptions, details: bool
) -> tuple[dict[str, list], dict[str, Any], list[str]]:
    """The table's columns, the other entries for JSON, and remarks."""
    count = int(found.suspect.sum())
    remark = f"{count:,} of {len(chosen):,} pictures are suspect."
    return found.columns(), {"suspect": count}, [remark]


def fit(
    source: Source,
    options: MethodOptions,
    inspecting: InspectOptions,
    running: RuntimeOptions,
    out: Path,
    groups: str | None,
    dry_run: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    import numpy as np

    from ..features import Pictures
    from ..learning.files import model_file
    from ..learning.inspection import Inspection, learn
    from ..learning.model.groups import sets_of

    inspecting.is_wanted({"dry-run": dry_run})
    settings = inspecting.settings(source, options)
    good, start = _good(source, settings.frame), time.perf_counter()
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
    from ..learning import inspection

    good = _good(source, old.intake.frame)
    images = old.intake.admit(good.images, good.sizes)
    return inspection.add(old, images, source.groups(good, groups), runtime)


def say_added(old: "Inspector", grown: "Inspector", out: Path, as_json: bool) -> None:
    added = len(grown.digests) - len(old.digests)
    if as_json:
        say_json(threshold_summary(grown) | {"added": added, "model": str(out)})
    else:
        say(f"Added {added:,} new, and the inspector now has {len(grown.digests):,} good pictures.")
        say_threshold(grown)


def evaluate(
    source: Source,
    options: MethodOptions,
    inspecting: InspectOptions,
    running: RuntimeOptions,
    test: int | None,
    groups: str | None,
    dry_run: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    from ..data import subset
    from ..data.inspection import GOOD, load_inspection
    from ..features import Pictures
    from ..learning.inspection import Inspection, learn

    inspecting.is_wanted({"dry-run": dry_run})
    settings = inspecting.settings(source, options)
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


def _good(source: Source, frame: "Frame") -> "Split":
    """The pictures for an inspector: all, or those of the class good, or MVTec's train/good."""
    import numpy as np

    folder = Path(source.data).expanduser() / "train" / "good"
    own = replace(source, data=str(folder)) if folder.is_dir() else source
    split = own.load(False, frame).train
    if own is not source:
        split = replace(split, names=np.char.add("train/good/", split.names))
    if split.labels is not None and len(classes := np.unique(split.labels)) > 1:
        good = np.isin(np.char.lower(split.labels.astype(str)), _GOOD)
        if not good.any():
            raise ValueError(
                f"{source.data} has {len(classes)} classes, and none is named good; an inspector "
                "learns from good pictures alone, so name the folder that holds only those"
            )
        tell(f"Only the {good.sum():,} pictures labelled {split.labels[good][0]} are used.")
        split = split[good]
    return first(split, source.train, "--train")


def threshold_summary(inspector: "Inspector") -> dict[str, object]:
    doubts = [each for each in [inspector.shortfall()] if each]
    own = {"threshold": inspector.threshold, "false_alarms": inspector.false_alarms}
    return own | {"doubts": doubts, "method": str(inspector), "train": len(inspector.digests)}


def say_threshold(inspector: "Inspector") -> None:
    text = f"A picture is suspect if its score is over {inspector.threshold:.2f}."
    if shortfall := inspector.shortfall():
        say(text, "bold")
        say(f"{shortfall[0].upper()}{shortfall[1:]}.", "yellow")
    else:
        rate = f"{100 * inspector.false_alarms:g}%"
        say(f"{text} Expect false alarms on up to about {rate} of good pictures.", "bold")
