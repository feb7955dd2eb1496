"""Near copies of pictures that are no longer at hand, from 64 bytes for each.

The bits are signs of random projections, which differ in proportion to the angle between two
vectors (Charikar 2002). Half are of the detail, and half of its spectrum, which a shift keeps.
"""

import numpy as np

from .detail import Details, blocks, view
from .grouping import LEAST_SIDE
from .search import sketch

_BITS = 256  # in each half
_FAR = 0.26  # of the bits: those of a copy differ in fewer
_RATIO = 0.6  # and in fewer than this much of the next nearest group's
_CANDIDATES = 4096  # known pictures that are compared at a time


def fingerprints(images: np.ndarray) -> np.ndarray | None:
    """Return (N, 2, 32) bytes for (N, H, W, C) images, unless they are too narrow to tell by."""
    is_narrow = min(images.shape[1:3]) < LEAST_SIDE
    return None if is_narrow else _of_view(Details(images, np.arange(len(images))), 0)


def _of_view(details: Details, which: int) -> np.ndarray:
    # This generator's stream is fixed for good, as a file's fingerprints need.
    directions = np.random.RandomState(0).standard_normal((1024, _BITS)).astype(np.float32)
    found = np.empty((len(details), 2, _BITS // 8), np.uint8)
    for block in blocks(np.arange(len(details))):
        own = view(details[block], which)
        halves = own.reshape(len(own), -1), sketch(own, min(details.side // 3 + 1, 10))
        for half, x in enumerate(halves):
            found[block, half] = np.packbits(x @ directions[: x.shape[1]] > 0, axis=1)
    return found


def originals(images: np.ndarray, known: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each image, the index of the ``known`` fingerprint that it is a copy of, or −1."""
    details = Details(images, np.arange(len(images)))
    result, views = np.full(len(images), -1), [_of_view(details, k) for k in range(8)]
    for rows in blocks(np.arange(len(images)), 32):
        for half in (1, 0):
            own = _signs(np.concatenate([each[rows, half] for each in views]))
            agreement = np.hstack(
                [
                    (own @ _signs(each).T).reshape(8, len(rows), -1).max(axis=0)
                    for each in blocks(known[:, half], _CANDIDATES)
                ]
            )
            shares = (1 - agreement / _BITS) / 2
            nearest, least = shares.argmin(axis=1), shares.min(axis=1)
            rival = np.where(groups == groups[nearest, None], 0.5, shares).min(axis=1)
            found = least < np.minimum(_RATIO * rival, _FAR)
            result[rows[found]] = nearest[found]
    return result


def _signs(packed: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1
