"""Summing up a cloud of vectors by a few: principal directions, and k-means."""

import math

import numpy as np
import scipy.linalg
import scipy.sparse

from .equivariance import Action

ROUNDS = 6  # of k-means
_LARGEST_DECOMPOSED = 2048
_POWERS = 3


def unit(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def principal(vectors: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` orthonormal directions that keep the most of the vectors' products."""
    if count >= len(vectors):
        padded = np.pad(vectors, ((0, count - len(vectors)), (0, 0)))
        return np.linalg.qr(padded.T)[0]
    moments = vectors.T @ vectors
    if len(moments) > _LARGEST_DECOMPOSED:  # only the span matters, and iterating finds it sooner
        span = np.random.default_rng(0).standard_normal((len(moments), count), moments.dtype)
        for _ in range(_POWERS):
            span = scipy.linalg.qr(moments @ span, mode="economic", check_finite=False)[0]
        return np.ascontiguousarray(span)
    directions = scipy.linalg.eigh(moments, overwrite_a=True, check_finite=False, driver="evd")[1]
    return np.ascontiguousarray(directions[:, ::-1][:, :count])


def principal_flops(length: int, count: int) -> float:
    """Beyond the vectors' moments, as operations of a matrix product."""
    return 25 * length**3 if length <= _LARGEST_DECOMPOSED else 8 * _POWERS * length**2 * count


def k_means(
    vectors: np.ndarray, count: int, spherical: bool, action: Action | None = None
) -> np.ndarray:
    """Lloyd's rounds, from the first vectors. Spherical centres have unit norm.

    With an ``action``, the centres are the `Action.orbits` of a sixteenth as many seeds.
    """
    seeds, ones = vectors[:count], np.ones(len(vectors), vectors.dtype)
    if action:  # the nudge parts the views of a vector that is symmetric
        seeds = np.resize(vectors, (count // 16, vectors.shape[1]))
        seeds = seeds + 0.02 * np.random.default_rng(0).standard_normal(seeds.shape, np.float32)
    for _ in range(ROUNDS if action or len(vectors) > count else 0):
        seeds = unit(seeds) if spherical else seeds
        centres = action.orbits(seeds) if action else seeds
        offsets = np.einsum("ij,ij->i", centres, centres) / 2
        blocks = np.array_split(vectors, math.ceil(len(vectors) * count / 2**21))
        nearest = np.concatenate([(block @ centres.T - offsets).argmax(axis=1) for block in blocks])
        members = scipy.sparse.csr_array(
            (ones, (nearest, np.arange(len(vectors)))), (count, len(vectors))
        )
        sums, sizes = members @ vectors, members.sum(axis=1)[:, None]
        if action:  # a seed without members stays
            seeds = 0.1 * seeds + action.folded(sums)
        else:
            seeds = np.where(sizes > 0, sums / np.maximum(sizes, 1), seeds)
    seeds = unit(seeds) if spherical else seeds.copy()
    return action.orbits(seeds) if action else seeds
