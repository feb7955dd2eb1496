"""Thresholds with a promise: conformal prediction, on left-out scores.

A new group is as likely to rank anywhere among the known ones. So a threshold can promise a share
of the pictures of an average group (Lee, Barber and Willett 2023, arXiv 2306.06342), or a share of
all pictures, which is not the same if the hard groups are the large ones. These promise both.
"""

import math

import numpy as np


def groups_needed(risk: float) -> int:
    """The fewest groups from which a threshold for this risk can be had."""
    return math.ceil(1 / risk - 1 - 1e-9)


def threshold(scores: np.ndarray, groups: np.ndarray, risk: float) -> float:
    """The least of ``scores`` that a new picture's exceeds with a chance of at most ``risk``.

    It is infinite if there are too few groups.
    """
    if (by_group := threshold_by_group(scores, groups, risk)) == math.inf:
        return by_group
    return max(by_group, float(np.sort(scores)[_pictures_needed(groups, risk) - 1]))


def threshold_by_group(scores: np.ndarray, groups: np.ndarray, risk: float) -> float:
    """`threshold`, with the promise for an average group alone."""
    order = np.argsort(scores, kind="stable")
    place = np.searchsorted(np.cumsum(_shares(groups)[order]), 1 - risk - 1e-9)
    return float(scores[order[place]]) if place < len(scores) else math.inf


def is_beyond(beaten: np.ndarray, groups: np.ndarray, risk: float) -> np.ndarray:
    """Whether a new picture is over the `threshold`, given which left-out pictures it is over.

    ``beaten`` has those Booleans along its last axis.
    """
    by_group = beaten @ _shares(groups) >= 1 - risk - 1e-9
    return by_group & (beaten.sum(axis=-1) >= _pictures_needed(groups, risk))


def _shares(groups: np.ndarray) -> np.ndarray:
    """Each picture's share of the groups, of which the new one is one more."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[index] / (len(sizes) + 1)


def _pictures_needed(groups: np.ndarray, risk: float) -> int:
    """Below a threshold. The new group may be as large as any, and wholly beyond it."""
    largest = np.unique(groups, return_counts=True)[1].max()
    return min(math.ceil((1 - risk - 1e-9) * (len(groups) + largest)), len(groups))
