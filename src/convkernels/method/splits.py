"""Which of a data set's images are trained on, and which are tested on."""

import warnings

import numpy as np

from ..data import Dataset, Split, holdout


def train_and_test(
    dataset: Dataset, seed: int, groups: np.ndarray | None = None
) -> tuple[Split, Split]:
    """Without a labelled test split, a stratified fifth is held out, or a fifth of the groups."""
    if dataset.test is not None and dataset.test.labels is not None:
        return dataset.train, dataset.test
    if groups is None:
        return holdout(dataset.train, seed=seed)
    if len(names := np.unique(groups)) < 3:
        raise ValueError(f"there are {len(names)} groups, and holding some out takes three")
    held = np.isin(groups, np.random.default_rng(seed).permutation(names)[: -(-len(names) // 5)])
    return dataset.train[~held], dataset.train[held]


def train_and_validation(split: Split) -> tuple[Split, Split]:
    """The poster's division of MNIST's 60,000 images. Other data gives up a stratified sixth."""
    if len(split) != 60_000:
        return holdout(split, 1 / 6)
    return split[5000:55_000], split[np.r_[:5000, 55_000:60_000]]


def first(split: Split, count: int | None, flag: str) -> Split:
    if count is not None and count > len(split):
        raise ValueError(f"{flag} {count} asks for more than the {len(split):,} images there are")
    return split[:count]


def training(split: Split, count: int | None, measured: bool = False) -> Split:
    """The first ``count`` images, which must have something to tell apart."""
    chosen = first(split, count, "--train")
    kept, classes = (len(set(each.known_labels.tolist())) for each in (chosen, split))
    if kept < 2:
        lack = "value; a regressor" if measured else "class; a classifier"
        raise ValueError(f"the {len(chosen):,} training images have one {lack} needs two")
    if kept < classes and not measured:
        warnings.warn(f"--train {count} keeps {kept} of the {classes} classes.", stacklevel=2)
    return chosen
