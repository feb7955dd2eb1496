"""Telling a person how far to trust a model."""

from typing import TYPE_CHECKING, Any

from .output import say, tell

if TYPE_CHECKING:
    import numpy as np

    from .._support.runtime import Runtime
    from ..learning.model import Model
    from ..learning.review.assessment import Assessment
    from ..learning.review.figures import Figures

_SHOWN_SETS = 3


def say_figures(title: str, result: "Figures", runtime: "Runtime") -> None:
    from ..learning.review.assessment import Assessment

    headline = f"{title} {result}".strip() + (", for a new scene" if result.familiar else "")
    if alarm := result.alarm():
        say(alarm, "bold")
    say(headline[0].upper() + headline[1:], None if alarm else "bold")
    for line in result.lines():
        say(line)
    if isinstance(result, Assessment):
        _say_remedies(result, runtime)
    for doubt in filter(None, [result.scenes(), *result.doubts()]):
        say(doubt, "yellow")


def _say_remedies(result: "Assessment", runtime: "Runtime") -> None:
    model, rare = result.model, result.neglected
    if rare is not None and model.parameters["class_weight"] is None:
        say(f"To weigh {model.task.name_of(rare)} like the other classes, fit with --balanced.")
    if result.left_out and (label := result.worth_catching) is not None:
        _say_catch(model, label, runtime)


def _say_catch(model: "Model", label: Any, runtime: "Runtime") -> None:
    import shlex

    from ..learning.review import decisions

    if (recall := decisions.best_recall(model, label, runtime)) >= 0.5:
        name, cost = (
            model.task.name_of(label),
            decisions.catching(model, label, recall, runtime),
        )
        catch = shlex.quote(f"{name}={recall:g}")
        say(
            f"To catch {recall:.0%} of {name}, predict with --catch {catch}. "
            f"That raises false alarms on {cost.false_alarms:.0%} of the other pictures."
        )


def suggest_backbone(result: "Figures") -> None:
    if result.model.parameters.get("backbone") and not result.model.kernel.has_backbone:
        tell("The backbone did not help on these pictures, so it is not used.", None)
    if result.wants_backbone:
        tell(
            "On everyday photographs, --backbone dinov2 adds a pretrained network, and often "
            "does far better.",
            None,
        )


def tell_of_scenes(result: "Figures") -> None:
    """For output in JSON, whose reader may take only the cautious figure."""
    if scenes := result.scenes():
        tell(scenes, None)


def tell_of_copies(sets: list[list[int]], names: "np.ndarray") -> None:
    if sets:
        shown = "; ".join(" ≈ ".join(map(str, names[each[:3]])) for each in sets[:_SHOWN_SETS])
        tell(
            f"{sum(map(len, sets)):,} pictures are copies or look-alikes, in {len(sets):,} sets. "
            f"Each set is left out together: {shown}{'; …' * (len(sets) > _SHOWN_SETS)}",
            None,
        )
