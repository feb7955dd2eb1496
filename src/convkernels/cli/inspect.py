"""What `fit`, `add` and `evaluate` do with an inspector."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .._support.progress import duration
from .inspector_text import (
    say_choices,
    say_known_defects,
    say_threshold,
    summary,
    tell_of_relatives,
)
from .method import MethodOptions
from .options import RuntimeOptions, option
from .output import say, say_cost, say_json, tell, write_text
from .source import Source, first
from .verdicts import figure_lines

if TYPE_CHECKING:
    import numpy as np

    from .._support.runtime import Runtime
    from ..data import Split
    from ..data.inspection import Parts
    from ..data.pictures import Frame
    from ..learning.inspection import Batch, Inspector, Settings

_STRANGEST = 3
_LISTED = 50  # in JSON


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
        return Settings(rate, size=source.shape, find_copies=source.find_copies, **used)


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
    from ..features import Pictures
    from ..learning.files import model_file
    from ..learning.inspection import Inspection

    settings = inspecting.settings(source, options)
    good, defects = _for_fitting(source, _load(source, settings.frame, groups).train)
    start = time.perf_counter()
    with running.connected() as runtime:
        if dry_run:
            _say_cost(settings, good, len(defects), runtime, as_json)
            return
        inspector = _learn(settings, source, good, defects, groups, runtime)
        with model_file.locked(out):
            model_file.write(out, inspector, runtime)
        seconds, strangest = time.perf_counter() - start, good.names[inspector.good.strangest]
        doubts = inspector.doubts(good.images, good.names)
        tell_of_relatives(inspector, good.names)
        if as_json:
            own = {"suspects": strangest[:_LISTED].tolist(), "model": str(out), "seconds": seconds}
            odd = {"standing_out": good.names[inspector.good.standing_out].tolist()}
            say_json(summary(inspector, doubts) | odd | own)
        else:
            say(f"Learned from {len(good):,} good pictures in {duration(seconds)}.")
            say_threshold(inspector, doubts)
            say_known_defects(inspector)
            say(f"Check that these are really good: {', '.join(strangest[:_STRANGEST])}")
            say(f"Saved. Use it with: convkernels predict {out} PICTURES --maps maps")
        if report is not None:
            from ..report import inspection_page

            found = Inspection(inspector, Pictures(good.images, runtime))
            write_text(report, inspection_page(source.data, found, good.names, training=True))


def add(
    old: "Inspector", source: Source, groups: str | None, runtime: "Runtime"
) -> tuple["Inspector", "Split"]:
    """Return the grown inspector, and the good pictures that were given."""
    from ..data.layout import sole_class
    from ..learning import inspection

    split = _load(source, old.intake.frame, groups).train
    if not any(split.known_labels) and (sole := sole_class(split.names.tolist())) is not None:
        raise ValueError(
            f"the pictures of {source.data} are in a folder called {sole[0]}, which could be a "
            "kind of defect; call it good or defect, or if they are good, name that folder itself"
        )
    split = replace(split, images=old.intake.admit(split.images, split.sizes))
    (good, defects), grown = _sorted_out(source, split), old
    if len(good):
        grown = inspection.add(grown, _batch(source, good, groups), runtime)
    if len(defects):
        grown = inspection.with_defects(grown, _batch(source, defects, groups), runtime)
    return grown, good


def say_added(
    old: "Inspector", grown: "Inspector", good: "Split", out: Path, as_json: bool
) -> None:
    added, defects = len(grown.good) - len(old.good), len(grown.defects) - len(old.defects)
    doubts = grown.doubts(good.images, good.names)
    if as_json:
        counts = {"added": added, "added_defects": defects, "old_threshold": old.threshold}
        say_json(summary(grown, doubts) | counts | {"model": str(out)})
        return
    say(f"Added {added:,} new, and the inspector now has {len(grown.good):,} good pictures.")
    if f"{grown.threshold:.2f}" != f"{old.threshold:.2f}":
        how = "rose" if grown.threshold > old.threshold else "fell"
        say(f"The threshold {how}; it was {old.threshold:.2f}.")
    say_threshold(grown, doubts)
    if defects:  # earlier defects were scored before these good pictures came
        say_known_defects(grown)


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
    from ..data.inspection import GOOD
    from ..features import Pictures
    from ..learning.inspection import Inspection

    settings = inspecting.settings(source, options)
    parts = _load(source, settings.frame, groups, testing=True)
    train, tested, masks = parts if parts.test else _held_out(source, parts, groups, settings.seed)
    assert tested is not None
    (good, defects), tested = _for_fitting(source, train), first(tested, test, "--test")
    if not all(tested.known_labels):
        raise ValueError(f"{source.data} has test pictures that are neither good nor defective")
    masks, start = None if masks is None else masks[: len(tested)], time.perf_counter()
    with running.connected() as runtime:
        if dry_run:
            _say_cost(settings, good, len(defects) + len(tested), runtime, as_json)
            return
        inspector = _learn(settings, source, good, defects, groups, runtime)
        pictures = Pictures(inspector.intake.admit(tested.images, tested.sizes), runtime)
        found = Inspection(inspector, pictures, tested.known_labels != GOOD, masks)
        cautious = found.among_strangers(_test_groups(source, tested, groups), tested.names)
        figures, shown = (cautious or found).summary(), cautious or found
        known = None if cautious is None else found.summary()
        seconds, doubts = time.perf_counter() - start, inspector.doubts(good.images, good.names)
        if as_json:
            own: dict[str, Any] = {"known_scenes": known, "test": len(tested), "seconds": seconds}
            own["choices"] = [each._asdict() for each in shown.choices()]
            say_json(summary(inspector, doubts) | figures | own)
        else:
            say(f"{len(good):,} good and {len(tested):,} test pictures, {duration(seconds)}")
            say_threshold(inspector, doubts)
            for index, line in enumerate(figure_lines(figures)):
                say(line, None if index else "bold")
            say_choices(shown.choices(), "At other rates")
        if known is not None:
            tell(
                "Some test pictures are copies or look-alikes of training ones, or share a group "
                "with them. They were scored without those, as a new scene would be; --groups and "
                f"--no-find-copies decide that. With them: {'; '.join(figure_lines(known))}",
                None,
            )
        if report is not None:
            from ..report import inspection_page

            write_text(report, inspection_page(source.data, shown, tested.names))


def _load(source: Source, frame: "Frame", groups: str | None, testing: bool = False) -> "Parts":
    from ..data.inspection import load_parts
    from ..data.labelling import Labelling

    if source.draw is not None and source.train is None:
        raise ValueError("--draw needs --train N, the number of images to draw")
    labelling = Labelling(source.labels, source.label_column, groups)
    axis = "auto" if source.channel_axis is None else source.channel_axis
    return load_parts(source.data, frame, labelling, axis, testing)


def _sorted_out(source: Source, split: "Split") -> tuple["Split", "Split"]:
    """The good pictures and the defective ones. If nothing says what any is, all are good."""
    from ..data.errors import listing
    from ..data.inspection import GOOD, UNKNOWN

    labels = split.known_labels
    if not any(labels):
        return split, split[:0]
    if (labels == UNKNOWN).any():
        raise ValueError(
            f"in {source.data}, nothing says whether {listing(split.names[labels == UNKNOWN])} are "
            "good; put them in a folder called good or defect, or label them"
        )
    if len(defects := split[labels != GOOD]):
        kinds = listing(sorted(set(defects.known_labels.tolist())))
        tell(f"The {len(defects):,} pictures of {kinds} are taken as known defects.", None)
    return split[labels == GOOD], defects


def _for_fitting(source: Source, split: "Split") -> tuple["Split", "Split"]:
    from ..data import subset

    good, defects = _sorted_out(source, split)
    if not len(good):
        raise ValueError(
            f"{source.data} has no good pictures to learn from; put them in a folder called good"
        )
    good = good if source.draw is None else subset(good, len(good), source.draw)
    return first(good, source.train, "--train"), defects


def _held_out(source: Source, parts: "Parts", groups: str | None, seed: int) -> "Parts":
    """Test on a fifth of the good pictures, and on all the defective ones."""
    import numpy as np

    from ..data.inspection import GOOD, Parts
    from ..learning.fitting.splits import held_out

    whole = parts.train
    if len(good := whole[whole.known_labels == GOOD]) in (0, len(whole)):
        raise ValueError(
            f"{source.data} should have a folder called good and another for each kind of defect, "
            "or train/good and test/KIND"
        )
    train, _ = held_out(good, seed, source.groups(good, groups), source.find_copies)
    tell(f"There is no test split, so {len(good) - len(train):,} good pictures are held out.")
    rows = ~np.isin(whole.names, train.names)
    return Parts(train, whole[rows], None if parts.masks is None else parts.masks[rows])


def _test_groups(source: Source, tested: "Split", groups: str | None) -> "np.ndarray | None":
    from ..data import DataError

    try:  # the rows of two arrays have the same numbers, so a rule can't tell them apart
        return source.groups(tested, groups) if Path(source.data).expanduser().is_dir() else None
    except DataError:
        tell("--groups gives the test images no groups, so each counts as its own.")
        return None


def _batch(source: Source, split: "Split", groups: str | None) -> "Batch":
    from ..learning.inspection import Batch

    return Batch(split.images, source.groups(split, groups), split.names)


def _learn(
    settings: "Settings",
    source: Source,
    good: "Split",
    defects: "Split",
    groups: str | None,
    runtime: "Runtime",
) -> "Inspector":
    from ..learning.inspection import learn, with_defects

    inspector = learn(settings, _batch(source, good, groups), runtime, good.sizes)
    if not len(defects):
        return inspector
    return with_defects(inspector, _batch(source, defects, groups), runtime)


def _say_cost(
    settings: "Settings", good: "Split", others: int, runtime: "Runtime", as_json: bool
) -> None:
    from ..features import Pictures
    from ..learning.inspection.cost import cost

    tell("This is an estimate, from a trial on a few pictures.")
    say_cost(cost(settings, Pictures(good.images, runtime), others), as_json)
