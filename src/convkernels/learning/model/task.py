"""What a model needs to know of its task. The tasks themselves are in `learning.tasks`."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

if TYPE_CHECKING:
    from ...gp import Solution
    from .examples import Examples
    from .held_out import Calibration, HeldOut
    from .model import Model, Predicted


class Task(ABC):
    """What is learned. It encodes labels as *targets*, which have a column for each output, and it
    calibrates, assesses and decodes the *scores* that a model predicts for those columns.
    """

    estimator: ClassVar[str]  # the name of the class that loads its models
    has_deviations: ClassVar[bool] = False  # whether `decode` needs the scores' variances
    classes: np.ndarray | None = None  # one for each output, if the outputs are rivals

    @abstractmethod
    def __str__(self) -> str:
        """What completes "40 images", such as "of 3 classes"."""

    @abstractmethod
    def labels(self, targets: np.ndarray) -> np.ndarray:
        """Return the label that each row of targets or scores stands for."""

    @abstractmethod
    def name_of(self, label: Any) -> str: ...

    def spelt(self, labels: np.ndarray) -> np.ndarray:
        """Return labels from elsewhere as this task spells them."""
        return labels

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's class, as an index. Without classes, all rows are of one."""
        return np.zeros(len(targets), np.int64)

    def weights(self, targets: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Return each row's weight in the fit."""
        return given

    def centre(self, examples: "Examples") -> np.ndarray:
        """Return each output's prior mean, for a method that has one."""
        return np.zeros(examples.targets.shape[1])

    def units(self, targets: np.ndarray) -> np.ndarray:
        """Return what to divide the outputs by, so that they count alike."""
        return np.ones(1)

    def contrasts(self, count: int) -> np.ndarray:
        """Return for each of so many outputs the mix of scores that its evidence is for."""
        return np.eye(count)

    def merged(self, own: np.ndarray, other: Self, theirs: np.ndarray) -> tuple[Self, Any, Any]:
        """Return a task for its ``own`` targets and another task's, and the columns of both."""
        if theirs.shape[1] != own.shape[1]:
            raise ValueError(f"y has {theirs.shape[1]} outputs, and the model {own.shape[1]}")
        return self, np.arange(own.shape[1]), np.arange(own.shape[1])

    def pruned(self, targets: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the task without any output that these targets lack, and the columns it keeps."""
        return self, np.arange(targets.shape[1])

    @abstractmethod
    def calibrate(self, held: "HeldOut", solution: "Solution", model: "Model") -> "Calibration":
        """Learn from the left-out scores how far to trust the model's."""

    @abstractmethod
    def assess(self, model: "Model", held: "HeldOut") -> Any:
        """Return what the left-out scores add up to: see `learning.review.assessment`."""

    @abstractmethod
    def doubt(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return for each row a number that is larger the more its scores belie its label."""

    def sureness(self, model: "Model", predicted: "Predicted") -> np.ndarray | None:
        """Return how sure each prediction is, if the scores alone can tell."""
        return None

    @abstractmethod
    def decode(self, model: "Model", predicted: "Predicted", top: int) -> dict[str, list]:
        """Return the predictions as the columns of a table, with ``top`` answers for each."""
