"""Which training pictures are left out together: named groups, joined through copies."""

from hashlib import blake2b
from typing import Any

import numpy as np

from ...gp import Sampling

_FEW = 4  # pictures


def digested(groups: Any, count: int) -> np.ndarray | None:
    """A number for each group's name. A model keeps these, since names are often people's."""
    if groups is None:
        return None
    groups = np.asarray(groups, object)
    if groups.shape != (count,) or any(each is None or each != each for each in groups):
        raise ValueError(f"groups must name a group for each of the {count} images")
    texts = (str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in groups)
    digests = (blake2b(text.encode("utf-8", "replace"), digest_size=7) for text in texts)
    return np.array([int.from_bytes(each.digest()) for each in digests], np.int64)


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


def found_copies(images: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """For each picture, the least row among it and its exact and near copies.

    Near copies that make up exactly one whole class are only a class whose pictures look alike.
    But a mere few are copies after all, if the other classes' pictures vary.
    """
    from ..copies import copy_groups, digests  # slow to import, and predicting has no need of it

    copies = copy_groups(images)
    if labels is not None and len(np.unique(labels)) > 1:
        sets, classes = np.unique([copies, labels], axis=1)
        whole = (np.bincount(sets)[sets] == 1) & (np.bincount(classes)[classes] == 1)
        whole &= whole.all() | (np.bincount(copies)[sets] > _FEW)
        if len(rows := np.flatnonzero(np.isin(copies, sets[whole]))):
            copies[rows] = rows[joined(digests(images[rows]))]
    return copies


def sets_of(copies: np.ndarray) -> list[list[int]]:
    """The rows of each set that has several."""
    return [each.tolist() for each in Sampling(copies).shared()]
