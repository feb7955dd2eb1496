"""From matches to families: the single-linkage clusters that stand apart from the rest."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from .settings import SETTINGS

LINK = np.dtype([("picture", np.int32), ("other", np.int32), ("mismatch", np.float32)])

_STEPS = 4  # levels of mismatch within one gap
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


def clusters(tree: np.ndarray, count: int) -> np.ndarray:
    """Return for each picture the first of the largest cluster around it that stands apart."""
    result, level = np.full(count, -1), SETTINGS.unrelated
    sizes: list[np.ndarray] = []  # of each picture's cluster, at each level from the highest down
    while level > _LEAST:
        graph = _graph(tree[tree["mismatch"] <= level], count)
        labels = csgraph.connected_components(graph, directed=False)[1]
        _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
        sizes = [*sizes[-_STEPS:], counts[labels].astype(np.int32)]
        if len(sizes) > _STEPS:
            own, gained = sizes[-1], sizes[0] - sizes[-1]
            # The bulk of the pictures gains few only because few are left.
            is_steady = (gained <= np.maximum(SETTINGS.stragglers, own // 4)) & (
                2 * gained < count - own
            )
            apart = (result < 0) & is_steady
            result[apart] = firsts[labels[apart]]
        level /= SETTINGS.gap ** (1 / _STEPS)
    return np.where(result < 0, firsts[labels], result)


def _graph(links: np.ndarray, count: int, weights: np.ndarray | None = None) -> coo_array:
    weights = np.ones(len(links)) if weights is None else weights
    return coo_array((weights, (links["picture"], links["other"])), (count, count))
