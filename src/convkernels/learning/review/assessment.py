"""A classifier's held-out predictions, what they add up to, and what lies behind its mistakes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._support.runtime import Runtime
from ...gp import expected_calibration_error
from ..model import HeldOut, Model
from ..model.examples import same_labels
from .figures import Figures
from .intervals import interval

_RARE = 0.4  # of an even share of the pictures
_POOR = 0.85  # a balanced accuracy on colour pictures below which a backbone is worth naming
_RECALLS = 12  # that are named
_MUCH_LOST = 0.22  # of its class with each picture, as in classes of four or fewer


class Mistake(NamedTuple):
    """A wrong prediction, and the training images that caused it."""

    image: int  # among the assessed images
    drivers: np.ndarray  # training images, by what they add to the wrong class's score
    amounts: np.ndarray


@dataclass(frozen=True, eq=False)
class Assessment(Figures):
    """A classifier's figures. Each array has an entry for each assessed image."""

    labels: np.ndarray
    scores: np.ndarray
    lost: np.ndarray | None  # the share of its class that was left out with it; None for a test
    # For some of the images, the a in scores = a @ one-hot training labels.
    influence: Callable[[np.ndarray, Runtime], np.ndarray]

    measure, form = "accuracy", ".0%"

    @classmethod
    def of_left_out(cls, model: Model, held: HeldOut) -> Self:
        """Return the figures of these left-out training pictures."""

        def influence(chosen: np.ndarray, runtime: Runtime) -> np.ndarray:
            return model.solution(runtime).left_out_influence(held.rows[chosen])

        _, kinds = np.unique(
            [held.groups, strata := held.targets.argmax(axis=1)], axis=1, return_inverse=True
        )
        own, whole = (np.bincount(each, held.weights)[each] for each in (kinds.ravel(), strata))
        sampled = len(held.rows) / max(len(model.examples.present), len(held.rows))
        lost = np.minimum(own / whole * sampled, 0.5) * held.judged
        labels = model.task.labels(held.targets)
        return cls(model, held.rows, held.groups, None, labels, held.scores, lost, influence)

    @property
    def left_out(self) -> bool:
        return self.lost is not None

    @property
    def predicted(self) -> np.ndarray:
        return self.model.task.labels(self.scores)

    @property
    def confidence(self) -> np.ndarray:
        return self.model.probabilities(self.scores).max(axis=1)

    @property
    def correct(self) -> np.ndarray:
        return same_labels(self.labels, self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    figure = accuracy

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the accuracy on new pictures."""
        return interval(self.correct, self.groups, self.lost)

    @property
    def counts(self) -> dict[Any, int]:
        return dict(
            zip(*(x.tolist() for x in np.unique(self.labels, return_counts=True)), strict=True)
        )

    @property
    def commonest(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return max(self.counts.values()) / len(self.labels)

    @property
    def recall(self) -> dict[Any, float]:
        right = np.bincount(np.unique(self.labels, return_inverse=True)[1], self.correct).tolist()
        return {label: k / n for (label, n), k in zip(self.counts.items(), right, strict=True)}

    def recall_interval(self, label: Any) -> tuple[float, float]:
        own = self.labels == label
        lost = None if self.lost is None else self.lost[own]
        return interval(self.correct[own], self.groups[own], lost)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @property
    def calibration_error(self) -> float:
        return expected_calibration_error(self.confidence, self.correct)

    @property
    def neglected(self) -> Any:
        """The rare class with the worst recall, if the accuracy hides how poor that is."""
        counts, recall = self.counts, self.recall
        rare = [c for c, n in counts.items() if n * len(counts) <= _RARE * len(self.labels)]
        worst = min(rare, key=recall.__getitem__, default=None)
        return worst if rare and recall[worst] < self.accuracy - 0.1 else None

    @property
    def worth_catching(self) -> Any:
        """A neglected class, or the rarer of two."""
        if (label := self.neglected) is None and len(counts := self.counts) == 2:
            return min(counts, key=counts.__getitem__)
        return label

    def alarm(self) -> str | None:
        if (rare := self.neglected) is None:
            return None
        low, high = self.recall_interval(rare)
        return (
            f"Only {self.recall[rare]:.0%} of the {self.counts[rare]:,} pictures of the rare class "
            f"{self.model.task.name_of(rare)} are caught (95% interval {low:.0%} to {high:.0%})."
        )

    @property
    def wants_backbone(self) -> bool:
        model = self.model
        could = model.kernel.forgets_pictures and model.parameters.get("backbone") is None
        return could and model.intake.shape[2] == 3 and self.balanced_accuracy < _POOR

    @property
    def beats_guessing(self) -> bool:
        """Whether the accuracy, or else the balanced accuracy, is clearly above a guess's."""
        index = np.unique(self.labels, return_inverse=True)[1]
        weights = 1 / np.bincount(index)[index]
        balanced = interval(self.correct, self.groups, self.lost, weights)
        return self.interval[0] > self.commonest or balanced[0] > 1 / max(index.max() + 1, 2)

    def doubts(self) -> list[str]:
        found, examples = super().doubts(), self.model.examples
        lone = np.unique(examples.labels[examples.present][~examples.judged()[examples.present]])
        if self.left_out and len(lone):
            names = ", ".join(map(self.model.task.name_of, lone[:5].tolist()))
            found.append(
                f"There are too few pictures to judge {names}{', …' * (len(lone) > 5)}: each has "
                "only one picture, or one group or set of copies. They count as mistakes, and "
                "their probabilities are rough."
            )
        if self.lost is not None and self.lost.mean() > _MUCH_LOST and not self.familiar:
            found.append(
                "The classes have so few pictures or groups that leaving one out takes much of its "
                "class away. The model is probably better than this accuracy."
            )
        return found

    @property
    def _is_judged(self) -> bool:
        examples = self.model.examples
        return not self.left_out or bool(examples.judged()[examples.present].mean() > 0.5)

    def lines(self) -> list[str]:
        worst, name = sorted(self.recall.items(), key=lambda each: each[1]), self.model.task.name_of
        said = [f"{name(label)} {recall:.0%}" for label, recall in worst[:_RECALLS]]
        return [
            f"Always guessing the commonest class gets {self.commonest:.1%}. Balanced accuracy "
            f"{self.balanced_accuracy:.1%}.",
            f"Recall: {', '.join(said)}{', and the rest no lower' * (len(worst) > _RECALLS)}",
        ]

    def _figure_of(self, targets: np.ndarray, scores: np.ndarray) -> float:
        return float(np.mean(scores.argmax(axis=1) == targets.argmax(axis=1)))

    def _numbers(self) -> dict[str, Any]:
        names = "accuracy", "interval", "commonest", "balanced_accuracy", "recall"
        return {name: getattr(self, name) for name in (*names, "calibration_error")}

    def __str__(self) -> str:
        low, high = self.interval
        return f"accuracy {self.accuracy:.2%} (95% interval {low:.1%} to {high:.1%})"

    def confident_mistakes(
        self, runtime: Runtime, count: int = 12, drivers: int = 4
    ) -> list[Mistake]:
        wrong, mistakes = np.flatnonzero(~self.correct), []
        worst = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:count]]
        for image, added in zip(
            worst, self.influence(worst, runtime) if len(worst) else [], strict=True
        ):
            alike = self.model.examples.strata == self.scores[image].argmax()
            pushing = np.flatnonzero(alike & (added > 0))
            strongest = pushing[np.argsort(-added[pushing])[:drivers]]
            mistakes.append(Mistake(int(image), strongest, added[strongest]))
        return mistakes
