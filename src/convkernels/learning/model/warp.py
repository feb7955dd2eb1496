"""The scale on which measurements are fitted, and the way back from it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...features.plain import Plain


@dataclass(frozen=True, eq=False)
class Warp(Plain):
    """Whether each output is fitted as its square root, and the least value that it can take.

    The errors of counts and areas grow with their size, and those of their roots much less.
    """

    roots: np.ndarray  # Booleans
    floors: np.ndarray  # 0 or −inf

    @classmethod
    def of(cls, targets: np.ndarray) -> Self:
        """Return the warp that takes no root, and keeps these (N, outputs) targets' sign."""
        return cls(np.zeros(targets.shape[1], bool), np.where(targets.min(0) >= 0, 0, -np.inf))

    def admitting(self, targets: np.ndarray) -> Self:
        """Return the warp with the floors that these targets have."""
        return replace(self, floors=self.of(targets).floors)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.roots, np.sign(values) * np.sqrt(np.abs(values)), values)

    def decode(self, fitted: Any) -> Any:
        """This is array code, which can be traced for export."""
        fitted = np.maximum(fitted, self.floors)
        return np.where(self.roots, fitted * np.abs(fitted), fitted)

    def slopes(self, values: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """Return how fast `decode` grows, on average, over two deviations outward of the values."""
        return np.where(self.roots, 2 * (np.sqrt(np.abs(values)) + deviations), 1.0)


def encoded(warp: Warp | None, values: np.ndarray) -> np.ndarray:
    return values if warp is None else warp.encode(values)


def decoded(warp: Warp | None, fitted: Any) -> Any:
    return fitted if warp is None else warp.decode(fitted)
