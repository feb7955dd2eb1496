"""Short points that stand for a Gaussian kernel on long rows of features (Nyström's method)."""

from collections.abc import Callable

import numpy as np

from ..._support.machine import size_text
from ..._support.progress import track
from ...gp.matrix import spans

_SHARPNESS = 0.375  # as in `auto`, for rows whose mean squared distance is 1
_MOST_LANDMARKS = 1024  # a label costs their square
_LEAST_LANDMARKS = 64
_BLOCK = 64  # pictures whose long rows are held at once
_SMALLEST_EIGENVALUE = 1e-4  # below it, a direction is float32's rounding
_BYTES_PER_PAIR = 64  # of landmarks: three models' covariances, and room to update them


def embed(
    rows_of: Callable[[slice], np.ndarray], count: int, width: int, memory: int
) -> np.ndarray:
    """Return a point for each of ``count`` pictures, within ``memory`` bytes.

    ``rows_of`` gives those pictures' rows, of this ``width``, and is asked once for each. The last
    pictures are the landmarks. Two points' product is 1 + exp(−sharpness · ‖u − v‖²) if either is
    a landmark, and approximates it otherwise.
    """
    rank = _rank(count, width, memory)
    first = count - rank
    landmarks = np.empty((rank, width), np.float32)
    with track("Computing features", count) as advance:
        for block in spans(rank, _BLOCK):
            landmarks[block] = rows_of(slice(first + block.start, first + block.stop))
            advance(block.stop - block.start)
        squares = np.einsum("ij,ij->i", landmarks, landmarks)

        def kernel(rows: np.ndarray) -> np.ndarray:
            distances = np.einsum("ij,ij->i", rows, rows)[:, None] + squares
            distances -= 2 * (rows @ landmarks.T)
            return np.exp(-_SHARPNESS * np.maximum(distances, 0))

        among = kernel(landmarks)
        values, vectors = np.linalg.eigh(among.astype(float))
        kept = values > _SMALLEST_EIGENVALUE
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        points = np.ones((count, 1 + kept.sum()), np.float32)
        points[first:, 1:] = among @ whitening
        for block in spans(first, _BLOCK):
            points[block, 1:] = kernel(rows_of(block)) @ whitening
            advance(block.stop - block.start)
    return points


def _rank(count: int, width: int, memory: int) -> int:
    """The most landmarks whose arrays fill half of the memory. The rest is for making features."""
    ranks = np.arange(min(count, _LEAST_LANDMARKS), min(count, _MOST_LANDMARKS) + 1)
    needed = 2 * (4 * ranks * (count + width) + _BYTES_PER_PAIR * ranks**2)
    if needed[0] > memory:
        raise ValueError(
            f"labelling {count:,} pictures needs {size_text(needed[0])} of memory, and the budget "
            f"is {size_text(memory)}; allow more, or label a smaller folder"
        )
    return int(ranks[needed <= memory][-1])
