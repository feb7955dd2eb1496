"""What every reader returns, and holding out a part of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .._support.checks import real, whole
from .errors import DataError


@dataclass(frozen=True, eq=False)
class Split:
    """Images with their labels and names. A slice or an index array selects some of them.

    Attributes
    ----------
    images : ndarray of shape (N, H, W, C)
    labels : ndarray of shape (N,), or None
    names : ndarray of str, of shape (N,)
        Each picture's path within the data's folder, or each array row's number.
    sizes : ndarray of shape (N, 2), or None
        Each image's height and width in its file, before any resizing. `load` always gives them.
    """

    images: np.ndarray
    labels: np.ndarray | None
    names: np.ndarray
    sizes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def known_labels(self) -> np.ndarray:
        """The labels, for a use that cannot do without them."""
        if self.labels is None:
            raise DataError("the images have no labels")
        return self.labels

    @property
    def has_label(self) -> np.ndarray:
        """A Boolean for each image. A table that `predict` scores against may leave some None."""
        if self.labels is None:
            return np.zeros(len(self), bool)
        return np.array([label is not None for label in self.labels.tolist()], bool)

    def __getitem__(self, index: slice | np.ndarray | list[int]) -> "Split":
        if isinstance(index, int | np.integer):
            raise TypeError(f"index a Split with a slice or an array, such as [[{index}]]")
        labels = None if self.labels is None else self.labels[index]
        sizes = None if self.sizes is None else self.sizes[index]
        return Split(self.images[index], labels, self.names[index], sizes)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The splits of one source.

    Attributes
    ----------
    train : Split
        The training split, or the only one.
    test : Split or None
        It may lack labels, as a competition's does.
    class_names : dict or None
        What the integer labels stand for, where that is known.
    resizable : bool
        Whether the images came from picture files, which have no one size of their own.
    measured : bool
        Whether a command has taken the labels as measurements. `load` never does.
    label_title : str
        The title of the labels' column, if they came from a table with a header.
    unit : str
        That of the measurements, if a command has taken the labels so and they name one.
    unreadable : dict
        The cause for each picture that a command has passed over. `load` passes over none.
    """

    train: Split
    test: Split | None = None
    class_names: dict[int, str] | None = None
    resizable: bool = False
    measured: bool = False
    label_title: str = ""
    unit: str = ""
    unreadable: dict[str, str] = field(default_factory=dict)


def of_splits(
    splits: Sequence[Split], class_names: Sequence[str] = (), resizable: bool = False
) -> Dataset:
    """A data set of a training split and perhaps a test split."""
    test = splits[1] if len(splits) > 1 else None
    return Dataset(splits[0], test, dict(enumerate(class_names)) or None, resizable)


def numbered(images: np.ndarray, labels: np.ndarray | None, where: object) -> Split:
    """A split whose images are named by their row numbers."""
    if labels is not None and len(labels) != len(images):
        raise DataError(
            f"{where} has {len(images):,} images but {len(labels):,} labels; "
            "check that they belong together"
        )
    digits = len(str(len(images)))
    sizes = np.tile(images.shape[1:3], (len(images), 1))
    return Split(images, labels, np.arange(len(images)).astype(f"U{digits}"), sizes)


def holdout(split: Split, fraction: float = 0.2, seed: int = 0) -> tuple[Split, Split]:
    """Divide ``split`` into a training part and a held-out ``fraction`` of each class.

    Every class keeps at least one training image. Each part keeps the order of ``split``.
    """
    if not 0 < real("fraction", fraction) < 1:
        raise ValueError(f"fraction must be between 0 and 1, got {fraction}")
    classes, counts = _strata(split)
    if len(counts) == len(split):
        raise DataError(
            f"none of the {len(split)} images can be held out, since no class has two; add images"
        )
    rng = np.random.default_rng(seed)

    # Round every share down, then give the images left over to the largest remainders.
    shares = counts * fraction
    held = shares.astype(int)
    queue = np.lexsort((rng.random(len(counts)), held - shares))
    queue = queue[held[queue] < counts[queue] - 1]
    held[queue[: max(round(len(split) * fraction), 1) - held.sum()]] += 1

    chosen = np.zeros(len(split), bool)
    for index, count in enumerate(held):
        chosen[rng.choice(np.flatnonzero(classes == index), count, replace=False)] = True
    return split[~chosen], split[chosen]


def subset(split: Split, count: int, seed: int = 0) -> Split:
    """Draw ``count`` images at random, each class in its proportion and at least once if it can be.

    With one seed, a smaller subset is the start of a larger one, as suits a learning curve.
    """
    if whole("count", count, 1) > len(split):
        raise ValueError(f"count is {count:,}, and there are {len(split):,} images")
    classes, counts = _strata(split)
    shuffled = np.random.default_rng(whole("seed", seed, 0)).permutation(len(split))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    turns = np.empty(len(split))
    turns[by_class] = np.concatenate([np.arange(each) / each for each in counts])
    return split[shuffled[np.argsort(turns[shuffled], kind="stable")[:count]]]


def _strata(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Each image's class, and each class's size. Measurements have nothing to stratify by."""
    labels = split.labels
    if labels is None or labels.dtype.kind == "f":
        labels = np.zeros(len(split))
    return np.unique(labels, return_inverse=True, return_counts=True)[1:]
