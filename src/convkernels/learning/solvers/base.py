"""What every solver takes, and what it can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..._support.runtime import Runtime
from ...gp import PLAIN, Sampling, Solution
from ..cost import Cost
from ..kernels import Kernel

K = TypeVar("K", bound=Kernel)


class Problem(NamedTuple):
    """The equations (K + alpha·I) w = targets, for the kernel K of these points."""

    points: np.ndarray
    targets: np.ndarray
    alpha: float | str
    sampling: Sampling
    runtime: Runtime

    @classmethod
    def to_cost(cls, images: np.ndarray, runtime: Runtime) -> Self:
        """Return a problem of the size that these pictures will pose."""
        return cls(images, np.zeros((len(images), 0)), 1.0, PLAIN, runtime)

    @property
    def scratch(self) -> Path | None:
        """Where a factor that is too large for memory goes: beside the store."""
        return None if self.runtime.store is None else Path(self.runtime.store).absolute().parent

    @property
    def limits(self) -> dict[str, Any]:
        """The arguments that tell `gp.solve` where it may work."""
        return {
            "memory": self.runtime.memory,
            "scratch": self.scratch,
            "backend": self.runtime.backend,
        }


@dataclass(frozen=True, eq=False)
class Solver(ABC, Generic[K]):
    """One way to solve one problem."""

    kernel: K
    problem: Problem
    landmarks: np.ndarray | None = None  # the rows of the basis, if it is not all the points

    @abstractmethod
    def solve(self) -> Solution: ...

    @abstractmethod
    def cost(self) -> Cost:
        """Estimate the solve's time, memory and disk, and count the entries that it reads."""
