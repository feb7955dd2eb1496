"""One term of `auto`'s kernel: share · exp(−sharpness · ‖u − v‖²), on one block of features."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import exprel

from ...exact.backends.arrays import to_host
from ...exact.backends.cpu import eight_bit
from ...features import Block, Pictures
from ...features.renderer import Renderer
from ...gp.matrix import spans

# The squared distances are 1 on average. Sharper kernels had a lower squared error on held-out
# training pictures, but classified fewer of them rightly.
SHARPNESS = 0.375

_HOST = Renderer()


@dataclass(frozen=True, eq=False)
class Part:
    """A picture's vector u is its row, perhaps at unit length, less ``mean``, over ``spread``."""

    block: Block
    normalize: bool  # without it, brightness and contrast count
    mean: np.ndarray
    spread: float
    share: float = 1.0
    sharpness: float = SHARPNESS
    turn: eight_bit.Turn | None = None  # before rounding, if vectors are kept in 8 bits
    radius: float | None = None  # beyond which a vector says less the longer it is

    @classmethod
    def fit(cls, block: Block, rows: np.ndarray, normalize: bool, share: float = 1.0) -> Self:
        rows = rows / _lengths(rows) if normalize else rows
        mean = rows.mean(axis=0, dtype=float).astype(rows.dtype)
        spread = math.sqrt(2 * np.mean(_squares(rows - mean), dtype=float))
        # Pictures that differ by rounding alone are the same.
        spread = max(spread, 1e3 * float(np.finfo(rows.dtype).eps * np.linalg.norm(mean))) or 1.0
        return cls(block, normalize, mean, spread, share)

    def __str__(self) -> str:
        return f"{self.block}{', normalised' * self.normalize}"

    def in_eight_bits(self) -> Self:
        return replace(self, turn=eight_bit.random_turn(len(self.mean)))

    @property
    def record(self) -> np.dtype:
        """A point's fields: its vector is ``step * values``, whose squared length is ``square``."""
        real = self.mean.dtype
        own = (np.int8, math.prod(map(len, self.turn))) if self.turn else (real, len(self.mean))
        return np.dtype([("values", own[0], own[1:]), ("step", real), ("square", real)])

    def vectors(self, rows: Any, renderer: Renderer = _HOST) -> Any:
        vectors = (rows / _lengths(rows) if self.normalize else rows) - renderer.put(self.mean)
        vectors *= 1 / self.spread
        return vectors

    def fields(self, vectors: Any, renderer: Renderer) -> dict[str, Any]:
        """The points' fields, as the renderer's arrays."""
        if not self.turn:
            return {
                "values": vectors,
                "step": np.ones(1, vectors.dtype),
                "square": _squares(vectors),
            }
        a, b = map(renderer.put, self.turn)
        padded = np.pad(vectors, ((0, 0), (0, len(a) * len(b) - vectors.shape[1])))
        levels, steps = eight_bit.rounded(eight_bit.turned(padded, a, b), renderer.xp)
        squares = _squares(levels.astype(self.mean.dtype)) * steps**2
        return {"values": levels, "step": steps, "square": squares}

    def points(self, vectors: Any, renderer: Renderer = _HOST) -> np.ndarray:
        points = np.empty(len(vectors), self.record)
        for name, values in self.fields(vectors, renderer).items():
            points[name] = to_host(values)
        return points

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The kernel among these rows, at a share of 1 and without rounding."""
        vectors = self.vectors(rows)
        products = vectors @ vectors.T
        squares = products.diagonal()
        return np.exp(self.sharpness * np.minimum(2 * products - squares - squares[:, None], 0))

    def exponents(self, a: Any, b: Any, products: Any) -> Any:
        """−sharpness · ‖u − v‖², from the products of two sets of points' values."""
        a, b = self._within_radius(a), self._within_radius(b)
        result = products.astype(np.float32 if self.turn else float)
        result *= 2 * self.sharpness * a["step"][:, None]
        result *= b["step"]
        result -= self.sharpness * a["square"][:, None]
        result -= self.sharpness * b["square"]
        return np.minimum(result, 0, out=result)

    def _within_radius(self, points: Any) -> Any:
        """A vector beyond the radius is reflected in that sphere, and so nears the mean again.

        It keeps the sphere's squared length, as if the rest pointed where no other vector does.
        So it stays far from them all, and its variance large.
        """
        if self.radius is None:
            return points
        squares = points["square"]
        factors = self.radius**2 / np.maximum(squares, self.radius**2)
        return {"step": points["step"] * factors, "square": squares * factors}

    def evidence(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each pixel's part in f(u) − f(b), where f is the score and b a blank picture's vector.

        The gradient of f, averaged along the line from b to u, is a g with f(u) − f(b) = g·(u − b).
        That is linear in the picture's row, which the block can share among its places.
        """
        if self.radius is not None:  # which a blank picture lies beyond
            return replace(self, radius=None).evidence(pictures, basis, weights)
        rows = pictures.of(self.block)
        vectors = self.vectors(np.concatenate([rows, 0 * rows[:1]]))
        points, slopes, wanted = self.points(vectors), np.zeros(rows.shape), np.zeros(len(rows))
        for at in spans(len(basis), 256):
            values = basis["values"][at].astype(self.mean.dtype)
            exponents = self.exponents(points, basis[at], points["values"] @ values.T)
            here, blank = exponents[:-1], exponents[-1]
            mean = weights[:, at] * np.exp(np.maximum(here, blank)) * exprel(-np.abs(here - blank))
            wanted += self.share * np.sum(weights[:, at] * (np.exp(here) - np.exp(blank)), axis=1)
            slopes += 2 * self._turned_back(mean * basis["step"][at] @ values)
            slopes -= mean.sum(axis=1, keepdims=True) * (vectors[:-1] + vectors[-1])
        slopes *= self.share * self.sharpness / self.spread
        maps = self.block.attribute(pictures, slopes / _lengths(rows) if self.normalize else slopes)
        # What rounding adds to the score belongs to no place, so all share it.
        return maps + ((wanted - maps.sum(axis=(1, 2))) / maps[0].size)[:, None, None]

    def _turned_back(self, vectors: np.ndarray) -> np.ndarray:
        if not self.turn:
            return vectors
        a, b = self.turn
        return eight_bit.turned(vectors, a.T, b.T)[:, : len(self.mean)]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.matmul(rows[:, None], rows[:, :, None])[:, 0, 0]


def _lengths(rows: np.ndarray) -> np.ndarray:
    """As a column. A blank picture's row is rounding error, which must not be blown up."""
    return np.maximum(np.sqrt(_squares(rows)), 1e-5)[:, None]
