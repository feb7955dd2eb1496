"""Which of a data set's images are trained on, and which are tested on."""

import warnings

import numpy as np

from ..data import Dataset, Split, holdout


def train_and_test(dataset: Dataset, seed: int) -> tuple[Split, Split]:
    """Without a labelled test split, a stratified fifth is held out."""
    if dataset.test is None or dataset.test.labels is None:
        return holdout(dataset.train, seed=seed)
    return dataset.train, dataset.test


def train_and_validation(split: Split) -> tuple[Split, Split]:
    """The poster's division of MNIST's 60,000 images. Other data gives up a stratified sixth."""
    if len(split) != 60_000:
        return holdout(split, 1 / 6)
    return split[5000:55_000], split[np.r_[:5000, 55_000:60_000]]


def first(split: Split, count: int | None, flag: str) -> Split:
    if count is not None and count > len(split):
        raise ValueError(f"{flag} {count} asks for more than the {len(split):,} images there are")
    return split[:count]


def training(split: Split, count: int | None) -> Split:
    """The first ``count`` images, which must have something to tell apart."""
    chosen = first(split, count, "--train")
    kept, classes = (len(set(each.known_labels.tolist())) for each in (chosen, split))
    if kept < 2:
        raise ValueError(
            f"the {len(chosen):,} training images have one class; a classifier needs two"
        )
    if kept < classes:
        warnings.warn(f"--train {count} keeps {kept} of the {classes} classes.", stacklevel=2)
    return chosen
