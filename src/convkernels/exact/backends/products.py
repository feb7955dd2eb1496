"""The images' first covariance as matrix products, for feature maps with many channels.

`cross` and `paired` add Σ x[i, j]·z[i′, j′] over the channels to ``out[row link, column link]``,
for the needed links only. ``out`` starts as zeros and may have room for more images than there are.
``each`` is a ``map`` that may run its calls in parallel, and ``xp`` is NumPy or CuPy.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .engine import FeatureMap

Map = Callable[[Callable[[int], None], Iterable[int]], Iterable[None]]
InputLinks = tuple[np.ndarray, np.ndarray]

_GROUP = 8  # images whose features are made in one call
_MOST_PIXELS = 400_000  # of x, and of z; each pixel has a chunk of channels in memory


def block_shape(pairs: int, pixels: int, unit: tuple[int, int]) -> tuple[int, int]:
    """How many x and z to multiply at a time: about ``pairs`` pairs, in multiples of ``unit``."""
    most = _MOST_PIXELS // pixels
    # Neighbouring columns of x go into one product, so it is z that must be many.
    wide = max(min(max(math.isqrt(pairs), 128), pairs // unit[0], most) // unit[1], 1) * unit[1]
    return max(min(pairs // wide, most) // unit[0], 1) * unit[0], wide


def cross(
    features: FeatureMap, links: InputLinks, x: Any, z: Any, out: Any, each: Map, xp: Any = np
) -> None:
    """Fill ``out[row link, column link, x, z]``."""
    rows, cols = links
    if not len(rows) or not len(cols):
        return
    # With x's columns grouped by residue, those that one column of z needs are adjacent.
    step = int(np.gcd.reduce(cols[:, 1] - cols[:, 0])) or 1
    x_columns = np.array(sorted(set(cols[:, 0].tolist()), key=lambda j: (j % step, j)))
    place = np.zeros(x_columns.max() + 1, int)
    place[x_columns] = np.arange(len(x_columns))
    order = np.lexsort((place[cols[:, 0]], cols[:, 1]))
    at, column = place[cols[order, 0]], cols[order, 1]
    edges = np.flatnonzero(np.r_[True, (np.diff(at) != 1) | (np.diff(column) != 0), True]).tolist()
    runs = [(a, b, int(at[a]), int(column[a])) for a, b in pairwise(edges)]

    def multiply(left: Any, right: Any, row: int) -> None:
        i, i2 = rows[row].tolist()
        for start, stop, first, j2 in runs:
            band = left[i, first : first + stop - start].reshape(-1, left.shape[-1])
            out[row, start:stop] += (band @ right[i2, j2].T).reshape(-1, *out.shape[2:])

    for index in range(features.chunk_count):
        left = _by_pixel(features, index, x, xp.asarray(x_columns), out.shape[2], each, xp)
        right = _by_pixel(features, index, z, slice(None), out.shape[3], each, xp)
        list(each(partial(multiply, left, right), range(len(rows))))
        del left, right
    restore = xp.asarray(np.argsort(order))
    for row in out:
        row[...] = row[restore]


def _by_pixel(
    features: FeatureMap, index: int, images: Any, columns: Any, count: int, each: Map, xp: Any
) -> Any:
    """One chunk of the features, as (H, W, count, channels)."""
    height, width, channels = features.chunk(images[:1], index, xp)[:, :, columns].shape[1:]
    result = xp.zeros((height, width, count, channels), images.dtype)

    def fill(start: int) -> None:
        chunk = features.chunk(images[start : start + _GROUP], index, xp)[:, :, columns]
        result[:, :, start : start + len(chunk)] = chunk.transpose(1, 2, 0, 3)

    list(each(fill, range(0, len(images), _GROUP)))
    return result


def paired(
    features: FeatureMap, links: InputLinks, x: Any, z: Any, out: Any, each: Map, xp: Any = np
) -> None:
    """Fill ``out[row link, column link, k]``, for x[k] with z[k]."""
    rows, cols = links
    j, j2 = xp.asarray(cols.T)
    aligned = np.array_equal(cols[:, 0], cols[:, 1])
    same = x is z

    def multiply(start: int) -> None:
        group = slice(start, min(start + _GROUP, len(x)))
        for index in range(features.chunk_count):
            left = features.chunk(x[group], index, xp)
            right = left if same else features.chunk(z[group], index, xp)
            for row, (i, i2) in enumerate(rows.tolist()):
                if aligned:
                    sums = (left[:, i, :, None, :] @ right[:, i2, :, :, None])[:, j, 0, 0]
                else:
                    sums = (left[:, i] @ right[:, i2].transpose(0, 2, 1))[:, j, j2]
                out[row, :, group] += sums.T

    list(each(multiply, range(0, len(x), _GROUP)))
