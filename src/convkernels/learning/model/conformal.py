"""Thresholds with a promise: split conformal prediction, on left-out scores.

Each group counts alike, and a new group is as likely to rank anywhere among them (Lee, Barber and
Willett 2023, arXiv 2306.06342).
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
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(scores, kind="stable")
    covered = np.cumsum(1 / sizes[index[order]]) / (len(sizes) + 1)
    place = np.searchsorted(covered, 1 - risk - 1e-9)
    return float(scores[order[place]]) if place < len(scores) else math.inf
