"""Partitions of pictures into groups, each given as an array with equal values within a group."""

import numpy as np

from ...gp import Sampling


def joined(*partitions: np.ndarray) -> np.ndarray:
    """For each row, the least row that it is linked to, through equal values in any partition."""
    result, before = np.arange(len(partitions[0])), None
    indices = [np.unique(each, return_inverse=True)[1] for each in partitions]
    while before is None or (result != before).any():
        before = result
        for index in indices:
            np.minimum.at(least := np.full(len(result), len(result)), index, result)
            result = result[least[index]]
    return result


def sets_of(partition: np.ndarray) -> list[list[int]]:
    """The rows of each group that has several."""
    return [each.tolist() for each in Sampling(partition).shared()]
