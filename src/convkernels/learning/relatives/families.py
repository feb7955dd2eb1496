"""From matches to families: the single-linkage clusters that stand apart from the rest."""

import math

import numpy as np
from scipy.sparse import coo_array, csgraph

from .settings import SETTINGS

LINK = np.dtype([("picture", np.int32), ("other", np.int32), ("mismatch", np.float32)])

_STEP = 2**0.25  # from one level of mismatch to the next
_LEAST = 0.004  # a mismatch that rounding to bytes can cause


def spanning_tree(links: np.ndarray, count: int) -> np.ndarray:
    """Return the links of a minimum spanning forest, which has the clusters that all would give."""
    links = links[(links["mismatch"] < SETTINGS.unrelated) & (links["picture"] != links["other"])]
    links = links[np.argsort(links["mismatch"], kind="stable")]
    pairs = links["picture"].astype(np.int64) * count + links["other"]
    firsts = np.unique(pairs, return_index=True)[1]
    # A link's weight is its place in the order, which is never 0 and tells which links are kept.
    tree = csgraph.minimum_spanning_tree(_graph(links[firsts], count, firsts + 1.0))
    return links[np.sort(tree.data).astype(np.int64) - 1]


def clusters(tree: np.ndarray, count: int, numbers: int) -> np.ndarray:
    """Return for each picture the first of the largest cluster around it that stands apart.

    The signatures have so many ``numbers``. Tiny pictures have fewer, and wider gaps by chance.
    """
    wider = math.sqrt(SETTINGS.numbers / numbers)
    spans = [round(wider * math.log(gap, _STEP)) for gap in SETTINGS.gaps]  # in levels
    found, level = np.full((len(spans), count), -1), SETTINGS.unrelated
    sizes: list[np.ndarray] = []  # of each picture's cluster, at the last levels from above
    while level > _LEAST and (len(tree) or not sizes):
        if (longer := tree["mismatch"] > level).any() or not sizes:
            tree = tree[~longer]
            labels = csgraph.connected_components(_graph(tree, count), directed=False)[1]
            _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
        sizes = [*sizes[-max(spans) :], own := counts[labels].astype(np.int32)]
        for result, span in zip(found, spans, strict=True):
            if span < len(sizes):
                gained = sizes[-1 - span] - own
                is_steady = gained <= np.maximum(SETTINGS.stragglers, own // 4)
                is_steady &= 2 * gained < count - own  # the bulk gains few only as few are left
                apart = is_steady & (result < 0)
                result[apart] = firsts[labels[apart]]
        level /= _STEP
    strict, lenient = np.where(found < 0, firsts[labels], found)
    return lenient if np.sum(np.bincount(strict)[strict] > 1) >= SETTINGS.common * count else strict


def _graph(links: np.ndarray, count: int, weights: np.ndarray | None = None) -> coo_array:
    weights = np.ones(len(links)) if weights is None else weights
    return coo_array((weights, (links["picture"], links["other"])), (count, count))
