"""What the assessments of every task share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._support.runtime import Runtime
from ..._support.symmetry import GROUPS, MIRRORED
from ...gp.spectrum import left_out_residuals
from ..model import Model

_FEW = 20  # independent pictures, below which no figure says much
_CURVE = 1000  # pictures that a learning curve is drawn from
_CLEAR_LEAD = 0.02  # in accuracy or R², from which both figures are worth giving


@dataclass(frozen=True, eq=False)
class Figures(ABC):
    """Predictions for pictures that a model had no labels of, nor of their relatives."""

    model: Model
    rows: np.ndarray  # where they are in the split that they came from
    groups: np.ndarray
    familiar: Self | None  # the same with their relatives' labels, if that is clearly better

    measure: ClassVar[str]  # the name of `figure`
    form: ClassVar[str]  # its format

    @property
    @abstractmethod
    def figure(self) -> float:
        """One number, which is 1 for a perfect model."""

    @property
    @abstractmethod
    def beats_guessing(self) -> bool: ...

    @abstractmethod
    def _figure_of(self, targets: np.ndarray, scores: np.ndarray) -> float: ...

    @abstractmethod
    def _numbers(self) -> dict[str, Any]: ...

    @abstractmethod
    def lines(self) -> list[str]:
        """Return the figures in words, beyond the one that ``str`` gives."""

    def alarm(self) -> str | None:
        """Return what must be said before the figure, which would hide it."""
        return None

    @property
    def wants_backbone(self) -> bool:
        """Whether a pretrained network is worth naming."""
        return False

    def beside(self, familiar: Self) -> Self:
        """Return these figures, with those that relatives help if they are clearly higher."""
        return (
            replace(self, familiar=familiar)
            if familiar.figure > self.figure + _CLEAR_LEAD
            else self
        )

    def scenes(self) -> str | None:
        """Return both figures in plain words, if it matters whether a picture has relatives."""
        if self.familiar is None:
            return None
        return (
            f"Many of these pictures look alike. For more pictures of the same scenes, the "
            f"{self.measure} is {self.familiar.figure:{self.form}}; for a new scene or subject, "
            f"{self.figure:{self.form}}. If the look-alikes are separate things, as on a fixed "
            "rig, pass --no-find-copies. If you know which belong together, name them with "
            "--groups."
        )

    def doubts(self) -> list[str]:
        """Return plain sentences on why the figures may mislead."""
        count, examples = len(np.unique(self.groups)), self.model.examples
        unit = "pictures" if count == len(self.groups) else "separate groups"
        found = [f"{count} {unit} are too few to judge a model by."] if count < _FEW else []
        if examples.one_scene is not None and examples.one_scene.any():
            found.append(
                f"{examples.one_scene.sum():,} pictures look like one scene, which is most of "
                "their class. For them the figures hold only for more pictures of that scene."
            )
        if not self.beats_guessing and self._is_judged:
            if self.familiar and self.familiar.beats_guessing:
                found.append("These pictures don't show that the model can judge a new scene.")
            else:
                found.append(
                    "So far as these pictures show, the model is no better than guessing. Check "
                    "the labels, or add more pictures."
                )
        return found

    @property
    def _is_judged(self) -> bool:
        return True

    def summary(self) -> dict[str, object]:
        familiar = self.familiar and self.familiar._numbers()
        return (
            self._numbers()
            | {"same_scenes": familiar, "doubts": self.doubts()}
            | _settings(self.model)
        )

    def learning_curve(self, runtime: Runtime) -> list[tuple[int, float]]:
        """Return numbers of training images and their figures, where they are cheap to find."""
        found = [
            (count, self._figure_of(*fit)) for count, *fit in _smaller_fits(self.model, runtime)
        ]
        return [*found, (len(self.model.examples), self.figure)] if found else []


def by_leave_one_out(model: Model, runtime: Runtime) -> Any:
    """Return the `Figures` of the model's task, from its training pictures."""
    held = model.held_out(runtime)
    result = model.task.assess(model, held)
    if model.familiar and model.familiar.held:
        return result.beside(model.task.assess(model, held.updated(model.familiar.held)))
    return result


def _smaller_fits(model: Model, runtime: Runtime) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Numbers of pictures, with some targets and the left-out scores that so many give them."""
    if model.points is None or not model.kernel.forgets_pictures:  # it would cost another fit
        return []
    rows = np.sort(np.random.default_rng(0).permutation(model.examples.present)[:_CURVE])
    kernel = model.kernel.prior(model.points[rows], runtime, True).astype(float)
    examples, sampling = model.examples[rows], model.examples.sampling[rows]
    targets = model.method.as_fitted(examples).targets - model.offset
    ridge, found = max(model.alpha + model.jitter, 1e-4), []
    for pieces in (8, 4, 2):  # each piece is a set of its own, so that every picture is scored
        if sampling.numbers(len(rows)).max() + 1 >= 3 * pieces:
            folds, scores = sampling.folds(len(rows), pieces), targets.copy()
            for own in (np.flatnonzero(folds == k) for k in range(pieces)):
                block = kernel[np.ix_(own, own)]
                scores[own] -= left_out_residuals(block, targets[own], ridge, sampling[own])
            found.append((len(rows) // pieces, examples.targets, model.as_scores(scores)))
    return found


def _settings(model: Model) -> dict[str, object]:
    kernel = model.kernel
    return {
        "method": str(model),
        "network": kernel.network if isinstance(kernel.network, str) else repr(kernel.network),
        "kind": model.parameters["kind"],
        "flip": MIRRORED in GROUPS[kernel.symmetry],
        "symmetry": kernel.symmetry,
        "rank": model.rank,
        "alpha": model.alpha,
        "jitter": model.jitter,
    }
