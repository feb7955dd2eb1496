"""Which of a data set's images are trained on, and which are tested on."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...data import DataError, Split, holdout
from ..model.groups import digested, found_copies, joined


class Apart(NamedTuple):
    """What keeps a test honest."""

    copies: np.ndarray  # among the training images
    withheld: np.ndarray  # Booleans: the training images that share a group with a test image
    test_groups: np.ndarray


def held_out(split: Split, seed: int, groups: np.ndarray | None = None) -> tuple[Split, Split]:
    """Hold out a stratified fifth. A group, or a set of copies, goes to one side whole."""
    together = _together(found_copies(split.images, _classes(split.labels)), groups)
    firsts = np.unique(together)
    if len(firsts) == len(split):
        return holdout(split, seed=seed)
    if len(firsts) < 3:
        raise ValueError(
            f"there are {len(firsts)} groups or sets of copies, and holding some out takes three"
        )
    held = np.random.default_rng(seed).permutation(firsts)[: -(-len(firsts) // 5)]
    with suppress(DataError):  # if no class has two groups
        held = holdout(Split(firsts, split[firsts].labels, firsts), seed=seed)[1].names
    chosen = np.isin(together, held)
    return split[~chosen], split[chosen]


def apart(train: Split, test: Split, groups: np.ndarray | None) -> Apart:
    """``groups`` names those of the training images, and then those of the test images."""
    count = len(train)
    labels = np.concatenate([each.known_labels.astype(str) for each in (train, test)])
    copies = found_copies(np.concatenate([train.images, test.images]), _classes(labels))
    together = _together(copies, groups)
    withheld = np.isin(together[:count], together[count:])
    if withheld.any() and len(np.unique(train.known_labels[~withheld])) < 2:
        raise ValueError(
            f"{withheld.sum():,} of the {count:,} training images are copies of test images or "
            "share a group with one, so the test would show nothing; split the data by group"
        )
    return Apart(copies[:count], withheld, together[count:])


def train_and_validation(split: Split) -> tuple[Split, Split]:
    """The poster's division of MNIST's 60,000 images. Other data gives up a stratified sixth."""
    if len(split) != 60_000:
        return holdout(split, 1 / 6)
    return split[5000:55_000], split[np.r_[:5000, 55_000:60_000]]


def _together(copies: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    named = digested(groups, len(copies))
    return joined(copies) if named is None else joined(copies, named)


def _classes(labels: np.ndarray | None) -> np.ndarray | None:
    return None if labels is None else np.unique(labels, return_inverse=True)[1]
