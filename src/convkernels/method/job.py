"""A method applied to images: prepared once, and then costed, checked and solved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._progress import showing
from ..features import Preprocessing
from ..runtime import Runtime
from ..solve import Solution, fit_temperature
from .cost import Cost, rows_to_leave_out
from .fitted import Fitted
from .labels import one_hot
from .method import Method


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """The preprocessing is fitted and the work is planned, but none of it is done."""

    method: Method
    runtime: Runtime
    images: np.ndarray  # for training, at the method's size
    test_images: np.ndarray | None
    preprocessing: Preprocessing

    @abstractmethod
    def cost(self) -> Cost:
        """Takes a few seconds."""

    @abstractmethod
    def check(self) -> float:
        """Refuse a job that cannot end well. Otherwise return a lower bound on its seconds."""

    @abstractmethod
    def test_scores(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        """(kernels, test images, outputs). With a store, the test images' work is kept there."""

    @abstractmethod
    def _solutions(self, targets: np.ndarray) -> Iterator[Solution]: ...

    @abstractmethod
    def _fitted(self, targets: np.ndarray, **common: Any) -> Fitted: ...

    def solutions(self, targets: np.ndarray) -> Iterator[Solution]:
        """Solve for each of the method's kernels in turn."""
        if len(targets) != len(self.images):
            raise ValueError(f"X has {len(self.images)} images, but y has {len(targets)} entries")
        return self._solutions(targets)

    def regress(self, y: np.ndarray) -> Fitted:
        """Solve the method's one kernel for real ``y``, of shape (N,) or (N, outputs)."""
        assert len(self.method.outputs) == 1
        targets = y.reshape(len(y), -1)
        with showing(self.runtime.progress):
            (solution,) = self.solutions(targets)
        return self._fitted(
            targets,
            method=self.method,
            preprocessing=self.preprocessing,
            image_shape=self.images.shape[1:],
            peak=float(self.images.max()),
            weights=solution.weights,
            alpha=solution.alpha,
            jitter=solution.jitter,
            residual=solution.residual,
            flat_targets=y.ndim == 1,
            solved=solution,
        )

    def classify(self, y: Any, class_names: dict[int, str] | None = None) -> Fitted:
        """Solve for one-hot labels, and calibrate the probabilities by leave-one-out."""
        classes, targets = one_hot(y)
        fitted = self.regress(targets)
        rows = rows_to_leave_out(len(targets))
        held_out = fitted.leave_one_out(self.runtime, rows)
        fitted.classes = classes
        fitted.temperature = fit_temperature(held_out, targets[rows].argmax(axis=1))
        if class_names:
            fitted.class_names = [class_names.get(each, str(each)) for each in classes.tolist()]
        return fitted
