"""Telling a person how far to trust a model."""

from typing import TYPE_CHECKING, Any

from .output import say, tell

if TYPE_CHECKING:
    import numpy as np

    from .._support.runtime import Runtime
    from ..learning.model import Model
    from ..learning.review.assessment import Assessment, Errors

_RECALLS = 12
_SHOWN_SETS = 3
_POOR = 0.85  # an accuracy on colour pictures below which a pretrained network is worth naming


def say_figures(title: str, result: "Assessment | Errors", runtime: "Runtime") -> None:
    from ..learning.review.assessment import Errors

    if isinstance(result, Errors):
        say(f"{title} {result}", "bold")
        say(f"Always guessing the mean would err by {result.values.std():.3g}.")
    else:
        _say_accuracy(title, result, runtime)
    for doubt in result.doubts():
        say(doubt, "yellow")


def _say_accuracy(title: str, result: "Assessment", runtime: "Runtime") -> None:
    name, rare = result.model.examples.name_of, result.neglected
    if rare is not None:
        low, high = result.recall_interval(rare)
        say(
            f"Only {result.recall[rare]:.0%} of the {result.counts[rare]:,} pictures of the rare "
            f"class {name(rare)} are caught (95% interval {low:.0%} to {high:.0%}).",
            "bold",
        )
    say(f"{title} accuracy {result}".strip().capitalize(), "bold" if rare is None else None)
    say(
        f"Always guessing the commonest class gets {result.commonest:.1%}. Balanced accuracy "
        f"{result.balanced_accuracy:.1%}."
    )
    worst = sorted(result.recall.items(), key=lambda each: each[1])
    said = [f"{name(label)} {recall:.0%}" for label, recall in worst[:_RECALLS]]
    say(f"Recall: {', '.join(said)}{', and the rest no lower' * (len(worst) > _RECALLS)}")
    if rare is not None and result.model.examples.class_weight is None:
        say(f"To weigh {name(rare)} like the other classes, fit with --balanced.")
    if result.left_out and (rare is not None or len(worst) == 2):
        _say_catch(
            result.model,
            min(result.counts, key=result.counts.__getitem__) if rare is None else rare,
            runtime,
        )


def _say_catch(model: "Model", label: Any, runtime: "Runtime") -> None:
    import shlex

    from ..learning.review import decisions

    if (recall := decisions.best_recall(model, label, runtime)) >= 0.5:
        name, cost = (
            model.examples.name_of(label),
            decisions.catching(model, label, recall, runtime),
        )
        catch = shlex.quote(f"{name}={recall:g}")
        say(
            f"To catch {recall:.0%} of {name}, predict with --catch {catch}. "
            f"That raises false alarms on {cost.false_alarms:.0%} of the other pictures."
        )


def suggest_backbone(result: "Assessment | Errors") -> None:
    from ..features.pretrained import Means
    from ..learning.kernels import Gaussian
    from ..learning.review.assessment import Assessment

    if not isinstance(kernel := (model := result.model).kernel, Gaussian):
        return
    is_plain = model.parameters.get("backbone") is None
    if not is_plain and not any(isinstance(part.block, Means) for part in kernel.parts):
        tell("The backbone did not help on these pictures, so it is not used.", None)
    is_poor = isinstance(result, Assessment) and result.balanced_accuracy < _POOR
    if is_plain and is_poor and model.intake.shape[2] == 3:
        tell(
            "On everyday photographs, --backbone dinov2 adds a pretrained network, and often "
            "does far better.",
            None,
        )


def tell_of_copies(sets: list[list[int]], names: "np.ndarray") -> None:
    if sets:
        shown = "; ".join(" ≈ ".join(map(str, names[each[:3]])) for each in sets[:_SHOWN_SETS])
        tell(
            f"{sum(map(len, sets)):,} pictures are copies or near-copies, in {len(sets):,} sets. "
            f"Each set is left out together: {shown}{'; …' * (len(sets) > _SHOWN_SETS)}",
            None,
        )
