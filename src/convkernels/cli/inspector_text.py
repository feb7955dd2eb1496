"""What the commands say of a fitted inspector: its threshold, its relatives and its defects."""

from typing import TYPE_CHECKING

from .output import say, say_table, tell

if TYPE_CHECKING:
    import numpy as np

    from ..learning.inspection import Choice, Inspector


def tell_of_relatives(inspector: "Inspector", names: "np.ndarray") -> None:
    from ..learning.relatives import sets_of

    if sets := sets_of(inspector.good.relatives.families):
        found = f"{sum(map(len, sets)):,} pictures are copies or look-alikes, in {len(sets):,} sets"
        example = " ≈ ".join(names[sets[0][:3]])
        how = (
            "Each set is left out together, so the threshold holds for a new part too. If they are "
            "separate parts, pass --no-find-copies."
            if inspector.good.by_scenes
            else "They are taken as separate parts on a rig, so a new pose or kind of part may be "
            "suspect. If each set is one part's shots, pass --groups."
        )
        tell(f"{found}, such as {example}. {how}", None)


def summary(inspector: "Inspector", doubts: list[str]) -> dict[str, object]:
    from ..learning.inspection import choices

    known = inspector.defects
    return {
        "threshold": inspector.threshold,
        "false_alarms": inspector.false_alarms,
        "doubts": doubts,
        "method": str(inspector),
        "train": len(inspector.good),
        "known_defects": len(known),
        "choices": [each._asdict() for each in choices(inspector, known.left_out, known.groups)],
    }


def say_threshold(inspector: "Inspector", doubts: list[str]) -> None:
    rate = f"{100 * inspector.false_alarms:g}%"
    promise = f" Expect false alarms on up to about {rate} of good pictures."
    rule = f"A picture is suspect if its score is over {inspector.threshold:.2f}."
    say(rule if inspector.shortfall() else rule + promise, "bold")
    for doubt in doubts:
        say(f"{doubt[0].upper()}{doubt[1:]}.", "yellow")


def say_known_defects(inspector: "Inspector") -> None:
    from ..learning.inspection import choices

    if known := inspector.defects:
        use = "do not improve the score" if inspector.probe is None else "improve the score"
        title = f"The {len(known):,} known defects {use}. Each was left out for these figures"
        say_choices(choices(inspector, known.left_out, known.groups), title)


def say_choices(choices: "list[Choice]", title: str) -> None:
    from ..learning.inspection.findings import CHOICE_HEADER

    if choices:
        say_table(CHOICE_HEADER, [each.cells() for each in choices], title)
        say("Choose a rate with predict --false-alarms.")
