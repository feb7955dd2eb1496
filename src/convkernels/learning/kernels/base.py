"""What every kernel can do."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from ..._support.runtime import Runtime
from ...features import Pictures
from ...gp import Sampling, Solution
from ...layers import Layer
from .cost import Cost


class Problem(NamedTuple):
    """The equations (K + alpha·I) w = targets, for the kernel K of these points."""

    points: np.ndarray
    targets: np.ndarray
    alpha: float | str
    sampling: Sampling
    runtime: Runtime

    @property
    def scratch(self) -> Path | None:
        """Where a factor that is too large for memory goes: beside the store."""
        return None if self.runtime.store is None else Path(self.runtime.store).absolute().parent


class Kernel(ABC):
    """Turns pictures into *points*, which are what a model keeps of them, and compares points.

    A model's *basis* is the training points that carry its weights.
    """

    holds_pictures: ClassVar[bool] = False  # whether a point is the picture itself
    grows: ClassVar[bool] = True  # whether it can compare new training points with each other
    needs_basis: ClassVar[bool] = True  # or else the weights multiply features

    @property
    @abstractmethod
    def network(self) -> Layer | str: ...

    @property
    @abstractmethod
    def symmetry(self) -> str: ...

    @property
    def brief(self) -> str:
        """What ``str`` gives, in about a line."""
        return str(self)

    def embed(self, pictures: Pictures) -> np.ndarray:
        """Return the points, with one entry for each picture."""
        return pictures.images.copy()

    def landmarks(self, problem: Problem) -> np.ndarray | None:
        """Return the indices of the basis, if it cannot be all the points."""
        return None

    @abstractmethod
    def solve(self, problem: Problem, landmarks: np.ndarray | None) -> Solution: ...

    @abstractmethod
    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Return the matrix that multiplies a solution's weights."""

    @abstractmethod
    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        """Return the kernel among the points, or unless ``joint``, its diagonal."""

    @abstractmethod
    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return ``cross @ weights``, in memory that doesn't grow with the number of pictures."""

    def evidence(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each pixel's part, (M, H, W), in the scores that have (M, basis) ``weights``."""
        raise ValueError(
            "evidence needs the network 'auto': other kernels have no features for each place"
        )

    def cost(self, train: Pictures, test: Pictures | None, solved: bool = True) -> Cost:
        """Estimate the work from a few seconds of it."""
        raise NotImplementedError

    def check(self, train: Pictures, test: Pictures | None, solved: bool = True) -> float:
        """Refuse work that would fill the disk. Return a lower bound on its seconds."""
        return 0.0
