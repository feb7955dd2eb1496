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
    ranked, largest = np.sort(scores), np.unique(groups, return_counts=True)[1].max(initial=0)
    if (by_group := threshold_by_group(scores, groups, risk)) == math.inf:
        return by_group
    # The new group may be as large as any, and wholly beyond the threshold.
    by_picture = math.ceil((1 - risk - 1e-9) * (len(scores) + largest)) - 1
    return max(by_group, float(ranked[min(by_picture, len(scores) - 1)]))


def threshold_by_group(scores: np.ndarray, groups: np.ndarray, risk: float) -> float:
    """`threshold`, with the promise for an average group alone."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(scores, kind="stable")
    covered = np.cumsum(1 / sizes[index[order]]) / (len(sizes) + 1)
    place = np.searchsorted(covered, 1 - risk - 1e-9)
    return float(scores[order[place]]) if place < len(scores) else math.inf
