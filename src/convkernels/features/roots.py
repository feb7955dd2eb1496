"""Second moments over windows of places, and their matrix square roots.

Trained networks take such roots in the same way (Li, Xie, Wang and Gao 2018, arXiv 1712.01034).
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from .renderer import Renderer, overridable

# The steps give the root of every eigenvalue above FLOOR² of the norm, and damp the fainter ones.
# Saved models depend on these numbers.
STEPS, FLOOR = 4, 0.07
_LEAST_WEIGHT = 0.1  # the places below it add next to nothing


@dataclass(frozen=True, eq=False)
class Windows:
    """A grid of overlapping Gaussian windows. Each lists its places, and their weights."""

    shape: tuple[int, int]
    places: np.ndarray  # (windows, terms), in the flattened grid
    weights: np.ndarray

    @classmethod
    def of(cls, grid: tuple[int, ...], shape: tuple[int, int], width: float) -> Self:
        """A weight falls to 1/e at ``width`` times the distance between two windows."""

        def along(side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
            gaps = (2 * np.arange(count)[:, None] + 1) * side - (2 * np.arange(side) + 1) * count
            weights = np.exp(-((gaps / (2 * side * width)) ** 2))  # whole gaps keep it symmetric
            return _nonzero(np.broadcast_to(np.arange(side), weights.shape), weights)

        (rows, down), (cols, across) = map(along, grid, shape)
        places = (grid[1] * rows[:, None, :, None] + cols[:, None, :]).reshape(math.prod(shape), -1)
        places, weights = _nonzero(places, np.kron(down, across))
        return cls(shape, places, weights / weights.sum(axis=1).max())


@overridable
def window_moments(renderer: Renderer, windows: Windows, vectors: Any) -> Any:
    """Σ w·q qᵀ for each window: (N, windows, D, D), from (N, places, D) vectors."""
    inside = vectors.take(renderer.put(windows.places), axis=1)
    weighted = inside * renderer.put(windows.weights, vectors.dtype)[..., None]
    return weighted.swapaxes(2, 3) @ inside


def _nonzero(places: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's entries that count, and then as few weights of 0 as make the rows equal."""
    faint = weights < _LEAST_WEIGHT
    order = np.argsort(faint, axis=1, kind="stable")[:, : (~faint).sum(axis=1).max()]
    return np.take_along_axis(places, order, 1), np.take_along_axis(weights * ~faint, order, 1)


def roots(moments: Any, renderer: Renderer) -> Any:
    """The square root of each of the (..., D, D) matrices. Its faintest directions are damped."""
    norms = _norms(moments)
    result = newton_schulz(renderer, moments * (1 / norms))
    result *= np.sqrt(norms)
    return result


@overridable
def newton_schulz(renderer: Renderer, matrices: Any) -> Any:
    """`roots`, of matrices with a norm of 1."""
    identity = renderer.put(np.eye(matrices.shape[-1]), matrices.dtype)
    return _iterated(matrices, matrices, identity)


def inverse_roots(moments: np.ndarray) -> np.ndarray:
    """The Z for which `roots` gives Z @ moments."""
    norms, identity = _norms(moments), np.eye(moments.shape[-1], dtype=moments.dtype)
    return _iterated(identity, moments / norms, identity) / np.sqrt(norms)


def _norms(moments: Any) -> Any:
    squares = np.einsum("...ij,...ij->...", moments, moments)
    return np.sqrt(np.maximum(squares, 1e-30))[..., None, None]


def _iterated(y: Any, w: Any, identity: Any) -> Any:
    for step, (a, b) in enumerate(schedule(), 1):
        factor = a * identity - b * w
        y = factor @ y
        if step < STEPS:
            w = factor @ (factor @ w)
    return y


@cache
def schedule() -> tuple[tuple[float, float], ...]:
    """Newton–Schulz steps x ← a·x − b·x³ that take all of [FLOOR, 1] towards 1 soonest.

    The scaling is Chen and Chow's (2014). It needs half as many steps as a = 1.5 and b = 0.5.
    """
    low, steps = FLOOR, []
    for _ in range(STEPS):
        gain = math.sqrt(3 / (1 + low + low * low))
        steps.append((1.5 * gain, 0.5 * gain**3))
        low = steps[-1][0] * low - steps[-1][1] * low**3
    return tuple(steps)
