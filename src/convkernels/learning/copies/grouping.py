"""Deciding which pictures are copies.

Near copies match each other far better than they match anything else: any other picture, or
their own mirror images, turns and shifts. Stripes, bottles and the digit 1 fail the second test.
"""

import numpy as np
from scipy.sparse import coo_array, csgraph

from ..._support.progress import track
from .detail import Details, blocks
from .exact import digests
from .matching import mismatches, self_mismatches
from .search import VIEWS, Index

LEAST_SIDE = 8  # pixels; narrower inputs have too little detail to tell a match from chance
_LEVELS = 0.3 / 2.0 ** np.arange(7, -1, -1)  # mismatches; every gap that counts spans one
_UNRELATED = 0.7  # the typical mismatch of a photograph with the nearest other one
_SHARE = 0.3  # of the pictures; a larger set is more likely a class than a burst
_ROUNDS = 6
_OUTSIDERS = 6  # neighbours that are tried against each set


def copy_groups(images: np.ndarray) -> np.ndarray:
    """For each of (N, H, W, C) images, return the least index among it and its copies.

    Exact copies are always found. If both sides have at least 8 pixels, so are most that were
    compressed, resized, relit, made noisy, shifted, mirrored or turned by right angles.
    """
    _, firsts, same = np.unique(digests(images), return_index=True, return_inverse=True)
    groups = firsts[same].astype(np.int64)
    if len(firsts) < 2 or min(images.shape[1:3]) < LEAST_SIDE:
        return groups
    firsts.sort()
    near = _near_groups(Details(images, firsts))
    return firsts[near][np.searchsorted(firsts, groups)].astype(np.int64)


def _near_groups(details: Details) -> np.ndarray:
    """Link each picture to its neighbours, and then each set that stands out to its own.

    The later rounds join the parts of a long burst, and expose sets that only seemed isolated.
    """
    total = len(details)
    asking = groups = np.arange(total)
    count = int(np.clip(1500 // total, 2, _OUTSIDERS))  # few pictures can afford more neighbours
    least = 0.55 if total > 8000 else -1  # many can't afford to match the unpromising ones
    tree, own = coo_array((total, total), dtype=np.float32), np.full(total, np.nan)
    with track("Looking for copies", total) as advance:
        index = Index(details)
        for _ in range(_ROUNDS):
            links = [(tree.data, tree.row, tree.col)]
            for block in blocks(asking, max(2**14, total // 16)):
                pairs = index.pairs(block, groups, count, least)
                # The 1 keeps a perfect match from reading as no link.
                links.append((1 + mismatches(details, pairs), *pairs.T[:2].astype(np.int32)))
                advance(len(block) * (asking is groups))
            tree = _spanning_tree(total, *map(np.concatenate, zip(*links, strict=True)))
            before, groups = groups, _isolated_sets(details, tree, own)
            changed = np.unique(groups[groups != before])
            asking, count, least = changed[np.bincount(groups)[changed] > 1], _OUTSIDERS, -1
            if not len(asking):
                break
    return groups


def _spanning_tree(
    total: int, weights: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> coo_array:
    """The minimum spanning forest. Of a pair's several links it takes the lightest."""
    order = np.argsort(weights, kind="stable")
    keep = order[np.unique((rows.astype(np.int64) * total + cols)[order], return_index=True)[1]]
    graph = coo_array((weights[keep], (rows[keep], cols[keep])), (total, total))
    return csgraph.minimum_spanning_tree(graph).tocoo()


def _isolated_sets(details: Details, tree: coo_array, own: np.ndarray) -> np.ndarray:
    """For each picture, the first of its largest single-linkage cluster that stands out.

    ``own`` holds the pictures' mismatches with themselves, and is filled in as they are needed.
    """
    total, lengths = len(details), tree.data - 1
    groups = np.arange(total)
    for level in _LEVELS[np.unique(np.searchsorted(_LEVELS, lengths[lengths <= _LEVELS[-1]]))]:
        short = lengths <= level
        graph = coo_array((tree.data[short], (tree.row[short], tree.col[short])), tree.shape)
        count, labels = csgraph.connected_components(graph, directed=False)
        _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
        inner, outer = np.zeros(count), np.full(count, _UNRELATED)
        np.maximum.at(inner, labels[tree.row[short]], lengths[short])
        for ends in (tree.row, tree.col):
            np.minimum.at(outer, labels[ends[~short]], lengths[~short])
        grown = sizes > np.bincount(groups, minlength=total)[firsts]
        sound = grown & (sizes <= max(3, _SHARE * total)) & _far_below(inner, outer, details.side)
        unknown = firsts[sound & np.isnan(own[firsts])]
        own[unknown] = self_mismatches(details, unknown)
        sound &= _far_below(inner, own[firsts], details.side)
        large = sound & (sizes > 8)
        sound[large] = _compact(details, labels, sizes, large)
        groups = np.where(sound[labels], firsts[labels], groups)
    return groups


def _far_below(mismatch: np.ndarray, rival: np.ndarray, side: int) -> np.ndarray:
    """Whether a match beats its rival by 2 to 6 times: most in tiny pictures, or like ones.

    Those match closely by chance. The constant keeps rounding errors from being compared.
    """
    return np.asarray(mismatch + 5e-4 < rival * (0.17 + 0.4 * rival * side / 32))


def _compact(
    details: Details, labels: np.ndarray, sizes: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Whether most of 5 members of each chosen set match a sixth, which those of a chain don't."""
    starts = np.cumsum(sizes) - sizes
    places = starts[chosen, None] + sizes[chosen, None] * np.array([3, 0, 1, 2, 4, 5]) // 6
    members = np.argsort(labels, kind="stable")[places][..., None]
    pairs = np.stack(np.broadcast_arrays(members[:, 1:], members[:, :1], np.arange(VIEWS)), axis=-1)
    found = mismatches(details, pairs.reshape(-1, 3)).reshape(pairs.shape[:3])
    return np.asarray(np.median(found.min(axis=2), axis=1) < 0.5)
