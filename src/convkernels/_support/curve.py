"""A caller's function as plain numbers, which can be compared, pickled and kept in a file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from .checks import real

DEVIATIONS = 9  # how far out a curve is known; a Gaussian has 2e-19 of its weight beyond
_HALVINGS, _TERMS = 8, 48
_TOLERANCE = 1e-5  # loose enough for a function that computes in float32


@dataclass(frozen=True, repr=False)
class Curve:
    """φ(u) = at_zero + u·ψ(u), with ψ a Chebyshev series between each two of the `edges`.

    So φ may have a corner at 0, and keeps its relative accuracy near a zero there.
    """

    name: str = field(compare=False)
    reach: float
    at_zero: float
    pieces: tuple[tuple[float, ...], ...]

    def __repr__(self) -> str:
        return self.name

    @classmethod
    def of(cls, given: object, max_variance: float) -> "Curve":
        """From a function, from a curve, or from the fields of one as a file holds them."""
        reach = DEVIATIONS * math.sqrt(max_variance)
        if isinstance(given, dict):
            given = cls._read(given)
        if isinstance(given, Curve):
            if given.reach < reach:
                raise ValueError(f"{given} was sampled for a smaller max_variance")
            return given
        if not callable(given) or isinstance(given, type):
            raise TypeError(f"Elementwise takes a function such as numpy.tanh, got {given!r}")
        return cls._sample(given, reach)

    @classmethod
    def _read(cls, fields: dict[str, Any]) -> Self:
        match fields:
            case {"name": str(name), "reach": reach, "at_zero": at_zero, "pieces": [*pieces]} if (
                len(pieces) == len(_edges(1)) - 1
                and all(isinstance(p, list | tuple) and 0 < len(p) <= _TERMS for p in pieces)
            ):
                label = "each number of Elementwise's function"
                series = tuple(tuple(real(label, c) for c in piece) for piece in pieces)
                return cls(name, real(label, reach), real(label, at_zero), series)
        raise ValueError("Elementwise's function is damaged; write the file again with to_json")

    @classmethod
    def _sample(cls, function: Callable[[np.ndarray], Any], reach: float) -> Self:
        name = getattr(function, "__name__", type(function).__name__)
        at_zero = _call(function, name, np.zeros(1)).item()
        if abs(at_zero) < 1e-15 * np.abs(_call(function, name, np.array([-1.0, 1.0]))).max():
            at_zero = 0.0
        nodes, edges = chebyshev.chebpts1(_TERMS), _edges(reach)
        u = edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2
        series = chebyshev.chebfit(nodes, (_call(function, name, u) - at_zero) / u, _TERMS - 1).T
        pieces = tuple(tuple(chebyshev.chebtrim(c, 1e-14 * abs(c).max()).tolist()) for c in series)
        curve = cls(name, reach, at_zero, pieces)

        between = (u[1:] + u[:-1]) / 2
        values = _call(function, name, between)
        sizes = np.maximum(np.abs(values).max(axis=0), np.abs(values[np.abs(between) < 2]).max())
        misses = np.abs(curve(between) - values) / np.where(sizes > 0, sizes, 1)
        if misses.max() > _TOLERANCE:
            raise ValueError(
                f"{name} has a corner, a jump or too quick a change near "
                f"{between.flat[misses.argmax()]:.2g}; Elementwise needs a continuous function "
                "that is smooth except at 0"
            )
        return curve

    @cached_property
    def edges(self) -> np.ndarray:
        return _edges(self.reach)

    def __call__(self, u: np.ndarray) -> np.ndarray:
        return self.at_zero + u * self.chord(u)

    def slope(self, u: np.ndarray) -> np.ndarray:
        return self.chord(u) + u * self.chord(u, derivative=1)

    def chord(self, u: np.ndarray, derivative: int = 0) -> np.ndarray:
        """ψ, or its derivative. Beyond the reach it stays as it is there."""
        u, result = np.clip(u, -self.reach, self.reach), np.empty(np.shape(u))
        which = np.searchsorted(self.edges[1:-1], u)
        for index, series in enumerate(self.pieces):
            if (inside := which == index).any():
                low, high = self.edges[index : index + 2]
                terms = chebyshev.chebder(series, derivative, 2 / (high - low))
                result[inside] = chebyshev.chebval(2 * (u[inside] - low) / (high - low) - 1, terms)
        return result


def _edges(reach: float) -> np.ndarray:
    positive = reach * 2.0 ** np.arange(-_HALVINGS, 1)
    return np.r_[-positive[::-1], 0, positive]


def _call(function: Callable[[np.ndarray], Any], name: str, u: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(u.flatten()), float).reshape(u.shape)
    except (TypeError, ValueError, AttributeError) as error:
        raise TypeError(
            f"Elementwise's function must map a NumPy array to one of the same shape, as "
            f"numpy.tanh does, and {name} does not: {error}"
        ) from error
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite at {u[~np.isfinite(values)][0]:.3g}")
    return values
