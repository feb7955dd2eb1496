"""Features that turn with the picture, so that its eight views cost no more than one.

Mirroring or turning a picture moves such features to other places, swaps some channels and negates
others. It computes nothing new. That holds if the landmarks include each other's views, and if the
principal directions are chosen within the irreducible representations of the square's group.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._support.symmetry import GROUPS, MIRRORED, TRANSPOSED, UPSIDE_DOWN, view
from .maps.directions import ROUNDS, unit

VIEWS = GROUPS["all"]


@dataclass(frozen=True, eq=False)
class Action:
    """What each view does to a feature vector v: it becomes ``sign[view] * v[index[view]]``."""

    index: np.ndarray  # (8, channels)
    sign: np.ndarray

    @classmethod
    def none(cls, channels: int) -> Self:
        """The action on colours, which no view changes."""
        return cls(np.tile(np.arange(channels), (8, 1)), np.ones((8, channels), np.float32))

    def __call__(self, vectors: np.ndarray, which: int) -> np.ndarray:
        return self.sign[which] * vectors[..., self.index[which]]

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


def principal(moments: np.ndarray, action: Action, count: int) -> np.ndarray:
    """At most ``count`` leading eigenvectors of the views' mean ``moments``, as columns.

    Each view only swaps or negates them. Those that a transposition swaps are kept in pairs.
    """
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
        kept += together * (len(kept) + len(together) <= count)
    return np.array(kept).T


def _span(action: Action, character: np.ndarray) -> np.ndarray:
    """Orthonormal rows for the vectors that each view multiplies by its ``character``, unless 0."""
    index, sign = (each[character != 0] for each in (action.index, action.sign))
    firsts = np.flatnonzero(index.min(axis=0) == np.arange(index.shape[1]))  # one of each orbit
    rows = np.zeros((len(firsts), index.shape[1]))
    for moved, signs, factor in zip(index, sign, character[character != 0], strict=True):
        rows[np.arange(len(firsts)), moved[firsts]] += factor * signs[firsts]
    return unit(rows[rows.any(axis=1)])


def landmarks(patches: np.ndarray, action: Action, count: int) -> tuple[np.ndarray, Action]:
    """Spherical k-means of unit ``patches``, whose centres come in all views and with both signs.

    Returns the ``count`` centres, whose second half is the first negated, and the action on a
    patch's products with them.
    """
    rng = np.random.default_rng(0)  # the nudge parts the views of a patch that is symmetric
    seeds = np.resize(patches, (count // 16, patches.shape[1]))
    seeds = unit(seeds + 0.02 * rng.standard_normal(seeds.shape, np.float32))
    for _ in range(ROUNDS):
        cosines = patches @ np.concatenate([action(seeds, which) for which in VIEWS]).T
        nearest, members = np.abs(cosines).argmax(axis=1)[:, None], np.zeros_like(cosines)
        np.put_along_axis(members, nearest, np.sign(np.take_along_axis(cosines, nearest, 1)), 1)
        total = 0.1 * seeds
        for sums, index, sign in zip(
            np.split(members.T @ patches, 8), action.index, action.sign, strict=True
        ):
            total[:, index] += sign * sums  # back to the seed's own view
        seeds = unit(total)
    half = np.concatenate([action(seeds, which) for which in VIEWS])
    # A view of a patch meets each view of a seed as the patch itself meets another.
    square = np.arange(4).reshape(1, 2, 2)
    named = {view(square, which).tobytes(): which for which in VIEWS}
    sources = np.argsort(
        [[named[view(view(square, v), w).tobytes()] for v in VIEWS] for w in VIEWS]
    )
    index = np.arange(count).reshape(2, 8, -1)[:, sources].swapaxes(0, 1).reshape(8, count)
    return np.concatenate([half, -half]), Action(index, np.ones(index.shape, np.float32))
