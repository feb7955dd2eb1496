"""Features that turn with the picture, so that its eight views cost no more than one.

Mirroring or turning a picture moves such features to other places, swaps some channels and negates
others. It computes nothing new. That holds if the landmarks include each other's views, and if the
principal directions are chosen within the irreducible representations of the square's group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._support.symmetry import GROUPS, MIRRORED, TRANSPOSED, UPSIDE_DOWN, view
from .plain import Plain

VIEWS = GROUPS["all"]


@dataclass(frozen=True, eq=False)
class Action(Plain):
    """What each view does to a feature vector v: it becomes ``sign[view] * v[index[view]]``."""

    index: np.ndarray  # (8, channels)
    sign: np.ndarray

    @classmethod
    def none(cls, channels: int) -> Self:
        """The action on colours, which no view changes."""
        return cls(np.tile(np.arange(channels), (8, 1)), np.ones((8, channels), np.float32))

    @classmethod
    def of_landmarks(cls, count: int) -> Self:
        """The action on a patch's products with ``count`` landmarks that `orbits` gave."""
        # A view of a patch meets each view of a seed as the patch itself meets another.
        square = np.arange(4).reshape(1, 2, 2)
        named = {view(square, which).tobytes(): which for which in VIEWS}
        sources = np.argsort(
            [[named[view(view(square, v), w).tobytes()] for v in VIEWS] for w in VIEWS]
        )
        index = np.arange(count).reshape(2, 8, -1)[:, sources].swapaxes(0, 1).reshape(8, count)
        return cls(index, np.ones(index.shape, np.float32))

    def __call__(self, vectors: np.ndarray, which: int) -> np.ndarray:
        return self.sign[which] * vectors[..., self.index[which]]

    def orbits(self, seeds: np.ndarray) -> np.ndarray:
        """The seeds in each view in turn, and then all of those negated."""
        half = np.concatenate([self(seeds, which) for which in VIEWS])
        return np.concatenate([half, -half])

    def folded(self, vectors: np.ndarray) -> np.ndarray:
        """The transpose of `orbits`: the sum of each orbit's vectors, back in the seed's view."""
        positive, negative = vectors.reshape(2, 8, -1, vectors.shape[1])
        total = np.zeros_like(positive[0])
        for each, index, sign in zip(positive - negative, self.index, self.sign, strict=True):
            total[:, index] += sign * each
        return total

    def on_patches(self, size: int) -> "Action":
        """The action on size × size patches of these vectors."""
        taps, channels = np.arange(size * size).reshape(1, size, size), self.index.shape[1]
        moved = np.array([view(taps, which).ravel() for which in VIEWS])
        index = channels * moved[:, :, None] + self.index[:, None]
        return Action(index.reshape(8, -1), np.tile(self.sign, size * size))

    def padded(self, channels: int) -> "Action":
        """With further channels, up to this many, that no view changes."""
        result, own = Action.none(channels), self.index.shape[1]
        result.index[:, :own], result.sign[:, :own] = self.index, self.sign
        return result

    def within(self, basis: np.ndarray) -> "Action":
        """The action on ``v @ basis``, whose unit columns the views must only swap or negate."""
        products = np.array([basis.T @ self(basis.T, which).T for which in VIEWS])
        index = np.abs(products).argmax(axis=2)
        sign = np.sign(np.take_along_axis(products, index[..., None], 2)[..., 0])
        return Action(index, sign.astype(np.float32))


def principal(vectors: np.ndarray, action: Action, count: int) -> np.ndarray:
    """At most ``count`` principal directions of the vectors in all their views, as columns.

    Each view only swaps or negates them. Those that a transposition swaps are kept in pairs.
    """
    moments = (vectors.T @ vectors).astype(float)
    both = zip(action.index, action.sign, strict=True)
    moments = np.sum([moments[np.ix_(i, i)] * np.outer(sign, sign) for i, sign in both], axis=0)
    bits = np.array([[bool(v & bit) for bit in (MIRRORED, UPSIDE_DOWN, TRANSPOSED)] for v in VIEWS])
    mirrored, upside_down, transposed = (1 - 2.0 * bits).T
    flipped, found = mirrored * upside_down, []
    # The four characters of one dimension, and then the first half of each pair.
    for character in (
        flipped**2,
        flipped,
        transposed,
        flipped * transposed,
        mirrored * ~bits[:, 2],
    ):
        span = _span(action, character)
        values, vectors = np.linalg.eigh(span @ moments @ span.T)
        for value, vector in zip(values, vectors.T @ span, strict=True):
            found.append((value, [vector] if character.all() else [vector, action(vector, 4)]))
    kept: list[np.ndarray] = []
    for _, together in sorted(found, key=lambda each: -each[0]):
        if len(kept) + len(together) <= count:
            kept += together
    return np.array(kept).T


def _span(action: Action, character: np.ndarray) -> np.ndarray:
    """Orthonormal rows for the vectors that each view multiplies by its ``character``, unless 0."""
    index, sign = (each[character != 0] for each in (action.index, action.sign))
    firsts = np.flatnonzero(index.min(axis=0) == np.arange(index.shape[1]))  # one of each orbit
    rows = np.zeros((len(firsts), index.shape[1]))
    for moved, signs, factor in zip(index, sign, character[character != 0], strict=True):
        rows[np.arange(len(firsts)), moved[firsts]] += factor * signs[firsts]
    rows = rows[rows.any(axis=1)]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
