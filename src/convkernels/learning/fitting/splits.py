"""Which of a data set's images are trained on, and which are tested on."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._support.runtime import Runtime
from ...data import DataError, Split, holdout
from ...features import Pictures
from ..model import Examples
from ..relatives import Relatives, joined, kept_together, named_groups, without_large


class Apart(NamedTuple):
    """What keeps a test honest."""

    examples: Examples  # with their copies, and without those that are sure to give a test away
    groups: np.ndarray  # of the test images
    relatives: np.ndarray  # for each test image, a training image of its family, or −1


def held_out(
    split: Split, seed: int, groups: np.ndarray | None = None, find_copies: bool = True
) -> tuple[Split, Split]:
    """Hold out a stratified fifth. A group, or a small family, goes to one side whole."""
    relatives = Relatives.among(Pictures(split.images, Runtime("cpu")), split.names, find_copies)
    certain = _together(relatives.digests, groups)
    if (count := len(np.unique(certain))) < min(3, len(split)):
        raise ValueError(
            f"there are {count} groups or sets of copies, and holding some out takes three"
        )
    together = joined(certain, without_large(kept_together(relatives, _strata(split))[0]))
    together = together if len(np.unique(together)) >= 3 else certain
    if len(firsts := np.unique(together)) == len(split):
        return holdout(split, seed=seed)
    held = np.random.default_rng(seed).permutation(firsts)[: -(-len(firsts) // 5)]
    with suppress(DataError):  # if no class has two groups
        held = holdout(Split(firsts, split[firsts].labels, firsts), seed=seed)[1].names
    chosen = np.isin(together, held)
    return split[~chosen], split[chosen]


def apart(
    examples: Examples,
    train: Split,
    test: Split,
    groups: np.ndarray | None,
    runtime: Runtime,
    find_copies: bool = True,
) -> Apart:
    """``groups`` names those of the training images, and then those of the test images."""
    count, pictures = len(train), Pictures(np.concatenate([train.images, test.images]), runtime)
    # Names that both splits have, such as the rows of two arrays, say nothing of copies.
    names = np.r_[train.names, test.names] if not np.isin(test.names, train.names).any() else None
    relatives = Relatives.among(pictures, names, find_copies)
    certain = _together(relatives.digests, groups)
    withheld = np.isin(certain[:count], certain[count:])
    if withheld.any() and len(np.unique(train.known_labels[~withheld])) < 2:
        raise ValueError(
            f"{withheld.sum():,} of the {count:,} training images are copies of test images or "
            "share a group with one, so the test would show nothing; split the data by group"
        )
    copies, one_scene = kept_together(relatives, _strata(train, test))
    examples = replace(
        examples,
        withheld=withheld,
        digests=relatives.digests[:count],
        copies=copies[:count],
        one_scene=one_scene[:count],
    )
    helping = np.flatnonzero(~withheld)
    member = np.full(len(copies), -1)  # of each family, by its first picture
    member[copies[helping]] = helping
    return Apart(examples, joined(certain, copies)[count:], member[copies[count:]])


def train_and_validation(split: Split) -> tuple[Split, Split]:
    """The poster's division of MNIST's 60,000 images. Other data gives up a stratified sixth."""
    if len(split) != 60_000:
        return holdout(split, 1 / 6)
    return split[5000:55_000], split[np.r_[:5000, 55_000:60_000]]


def _together(digests: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    named = named_groups(groups, len(digests))
    return joined(digests) if named is None else joined(digests, named)


def _strata(*splits: Split) -> np.ndarray:
    labels = np.concatenate([each.known_labels.astype(str) for each in splits])
    return np.unique(labels, return_inverse=True)[1]
