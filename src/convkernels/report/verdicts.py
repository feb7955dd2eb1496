"""How far to trust a classifier or a regressor, and what to do next, in plain words."""

import shlex
from collections.abc import Sequence

from .._support.runtime import Runtime
from ..learning.review import decisions
from ..learning.review.assessment import Assessment
from ..learning.review.errors import Errors
from . import markup
from .markup import code

_CLEAR_GAIN = 0.04  # over the learning curve's last two steps, since one alone is noisy


def of_fit(
    result: Assessment | Errors, curve: Sequence[tuple[int, float]], runtime: Runtime
) -> str:
    unit = "picture" if result.model.examples.named is None else "group"
    how = f"on {len(result.rows):,} training pictures, leaving out one {unit} at a time"
    steps = ["Look through the labels to check, below. Correct any that are wrong, and fit again."]
    if result.doubts() or (curve and curve[-1][1] - curve[-3:][0][1] > _CLEAR_GAIN):
        steps.append("Label more pictures. The model is likely to gain from them.")
    if isinstance(result, Assessment):
        steps = _remedies(result) + _catching(result, runtime) + steps
    if not result.doubts():
        steps.append(f"Use the model with {code('convkernels predict MODEL PICTURES')}.")
    return _verdict(result, how, steps)


def of_test(result: Assessment) -> str:
    steps = _remedies(result)
    if not result.correct.all():
        steps.append("Look at the most confident mistakes, below. Some may be wrong labels.")
    if result.doubts():
        steps.append("Label more pictures, and test again.")
    else:
        steps.append(f"If that is good enough, save a model with {code('convkernels fit')}.")
    return _verdict(result, f"on {len(result.rows):,} test pictures", steps)


def _verdict(result: Assessment | Errors, how: str, steps: list[str]) -> str:
    doubts = [*filter(None, [result.scenes()]), *result.doubts()]
    low, high = result.interval
    if isinstance(result, Errors):
        headline = f"The model is typically off by {result.rmse:.3g}."
        detail = (
            f"That is the root mean square error, measured {how}. On new pictures, expect "
            f"{low:.3g} to {high:.3g} (95% interval). Always guessing the mean would be off by "
            f"{result.values.std():.3g}. R² is {result.r2:.3f}, where 1 is perfect."
        )
        return markup.verdict(headline, detail, doubts, steps)
    headline = f"The model labels {result.accuracy:.1%} of pictures correctly."
    detail = (
        f"The accuracy is {result.accuracy:.1%}, measured {how}. On new pictures, expect "
        f"{low:.0%} to {high:.0%} (95% interval). Always guessing the commonest class would get "
        f"{result.commonest:.1%}. With each class counting alike, the accuracy is "
        f"{result.balanced_accuracy:.1%}."
    )
    if (rare := result.neglected) is not None:
        name = markup.namer(result.model)(rare)
        headline = f"The model misses {1 - result.recall[rare]:.0%} of the rare class {name}."
    elif result.familiar:
        headline = (
            f"The model labels {result.familiar.accuracy:.0%} of pictures of these scenes "
            f"correctly, and {result.accuracy:.0%} of a new scene's."
        )
    elif not result.beats_guessing:
        headline = "Don't rely on this model yet."
    return markup.verdict(headline, detail, doubts, steps)


def _remedies(result: Assessment) -> list[str]:
    model, steps = result.model, []
    if (rare := result.neglected) is not None and model.parameters["class_weight"] is None:
        name = markup.namer(model)(rare)
        steps.append(f"To weigh {name} like the other classes, fit with {code('--balanced')}.")
    if result.wants_backbone:
        steps.append(
            f"If these are everyday photographs, try {code('--backbone dinov2')}. It adds a "
            "pretrained network, and often does far better."
        )
    return steps


def _catching(result: Assessment, runtime: Runtime) -> list[str]:
    """What it costs to catch a neglected class, or the rarer of two."""
    model, label = result.model, result.worth_catching
    if label is None or (recall := decisions.best_recall(model, label, runtime)) < 0.5:
        return []
    cost = decisions.catching(model, label, recall, runtime).false_alarms
    option = f"--catch {shlex.quote(f'{model.task.name_of(label)}={recall:g}')}"
    return [
        f"To catch {recall:.0%} of {markup.namer(model)(label)}, predict with {code(option)}. That "
        f"raises false alarms on {cost:.0%} of the other pictures."
    ]
