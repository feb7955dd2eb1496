"""A method applied to images: prepared once, and then costed, checked and solved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._progress import showing
from ..features import Preprocessing
from ..runtime import Runtime
from ..solve import PLAIN, Sampling, Solution
from .cost import Cost
from .fitted import Fitted, of_solution
from .labels import check_count, one_hot
from .method import Method


@dataclass(frozen=True, eq=False)
class Problem(ABC):
    """Training points that wait for their targets."""

    method: Method
    runtime: Runtime
    images: np.ndarray  # for training, at the method's size

    @abstractmethod
    def _solve(self, targets: np.ndarray, **known: Any) -> Fitted:
        """``known`` are those of the result's fields that need no solving."""

    def regress(self, y: np.ndarray, sampling: Sampling = PLAIN, centred: bool = False) -> Fitted:
        """Solve for real ``y``, of shape (N,) or (N, outputs). Unless centred, the prior is 0."""
        targets = y.reshape(len(y), -1)
        offset = targets.mean(axis=0) * centred
        return self._fit(targets - offset, sampling, offset=offset, flat_targets=y.ndim == 1)

    def classify(
        self, y: Any, class_names: dict[int, str] | None = None, sampling: Sampling = PLAIN
    ) -> Fitted:
        """Solve for one-hot labels, and calibrate the probabilities by leave-one-out."""
        classes, targets = one_hot(y)
        fitted = self._fit(targets, sampling, offset=np.zeros(len(classes)), classes=classes)
        fitted.calibrate(self.runtime)
        if class_names:
            fitted.class_names = [class_names.get(each, str(each)) for each in classes.tolist()]
        return fitted

    def _fit(self, targets: np.ndarray, sampling: Sampling, **known: Any) -> Fitted:
        check_count(self.images, targets)
        if sampling.groups is not None and len(np.unique(sampling.groups)) < 2:
            raise ValueError("all images are in one group, so none can be left out")
        known |= {"image_shape": self.images.shape[1:], "peak": float(self.images.max())}
        known |= {"eight_bits": self.images.dtype == np.uint8, "sampling": sampling}
        with showing(self.runtime.progress):
            return self._solve(targets, **known)


@dataclass(frozen=True, eq=False)
class Job(Problem):
    """The work is planned, but none of it is done."""

    test_images: np.ndarray | None

    @abstractmethod
    def cost(self) -> Cost:
        """Takes a few seconds."""

    @abstractmethod
    def check(self) -> float:
        """Refuse a job that cannot end well. Otherwise return a lower bound on its seconds."""

    @abstractmethod
    def scores_on_test(self, fitted: Fitted) -> np.ndarray:
        """Those of the model that this job gave."""


@dataclass(frozen=True, eq=False)
class KernelJob(Job):
    """Its kernels are settled, and their preprocessing is fitted. There may be several."""

    preprocessing: Preprocessing

    @abstractmethod
    def test_scores(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        """(kernels, test images, outputs). With a store, the test images' work is kept there."""

    @abstractmethod
    def solutions(self, targets: np.ndarray, sampling: Sampling = PLAIN) -> Iterator[Solution]:
        """Solve for each of the method's kernels in turn."""

    @abstractmethod
    def _fitted(self, **common: Any) -> Fitted: ...

    def scores_on_test(self, fitted: Fitted) -> np.ndarray:
        return self.test_scores([fitted.weights])[0] + fitted.offset

    def _solve(self, targets: np.ndarray, **known: Any) -> Fitted:
        (solution,) = self.solutions(targets, known["sampling"])
        return self._fitted(method=self.method, targets=targets, **known, **of_solution(solution))
