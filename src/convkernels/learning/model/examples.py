"""All that is known of the training pictures but their pixels: labels, weights and groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...gp import Sampling
from ..relatives import Relatives, joined, kept_together, named_groups, without_large
from .task import Task

_BY_ROW = "targets", "weights", "withheld", "named", "digests", "copies", "one_scene", "names"


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    """The training pictures' targets, and which of the pictures are left out together."""

    task: Task
    targets: np.ndarray  # (N, outputs)
    weights: np.ndarray | None = None  # as they were given
    withheld: np.ndarray | None = None  # Booleans: those whose labels would give away a test's
    named: np.ndarray | None = None  # digests of the groups. A negative one is a group of one.
    digests: np.ndarray | None = None  # of the pixels
    copies: np.ndarray | None = None  # equal for pictures that were found to be related
    one_scene: np.ndarray | None = None  # Booleans: look-alikes that are most of their class
    names: np.ndarray | None = None  # of the files

    @classmethod
    def of(cls, task: Task, targets: np.ndarray, weights: Any = None, groups: Any = None) -> Self:
        """Check the weights and the groups that a user gave."""
        weights, named = checked_weights(weights, len(targets)), named_groups(groups, len(targets))
        return cls(task=task, targets=targets, weights=weights, named=named)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        own = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{name: x[rows] for name, x in own.items() if x is not None})

    def check_count(self, images: np.ndarray) -> None:
        if len(self) != len(images):
            raise ValueError(f"X has {len(images)} images, but y has {len(self)} entries")

    def check_groups(self) -> None:
        """Refuse named groups that leave nothing to predict a picture from."""
        if self.named is None:
            return
        named, strata = self.named[self.present], self.strata[self.present]
        if (count := len(np.unique(named))) < 2:
            raise ValueError("all images are in one group, so none can be left out")
        pairs, classes = np.unique([named, strata], axis=1).shape[1], len(np.unique(strata))
        if count <= pairs == classes < len(named):
            raise ValueError(
                "each class lies in one group, so leaving a group out leaves none of its class; "
                "name groups that cut across the classes, such as patients, or none"
            )

    def with_copies_found(self, relatives: Relatives) -> Self:
        """Return the examples with what the finder saw in their pictures."""
        copies, one_scene = kept_together(relatives, self.strata)
        return replace(self, digests=relatives.digests, copies=copies, one_scene=one_scene)

    @cached_property
    def without_guesses(self) -> Self:
        """The examples of which only named groups and exact copies are left out together."""
        return replace(self, copies=None)

    @property
    def for_choosing(self) -> Self:
        """The examples to choose a method by. A few large scenes may be all that it will meet."""
        return self if self.copies is None else replace(self, copies=without_large(self.copies))

    @cached_property
    def strata(self) -> np.ndarray:
        """Each picture's class, as an index."""
        return self.task.strata(self.targets)

    @property
    def labels(self) -> np.ndarray:
        return self.task.labels(self.targets)

    @cached_property
    def present(self) -> np.ndarray:
        """The rows that have any weight."""
        return np.flatnonzero(self.sampling.present(len(self)))

    @cached_property
    def sampling(self) -> Sampling:
        known = [each for each in (self.named, self.digests, self.copies) if each is not None]
        groups = joined(*known) if known and len(self) else np.arange(len(self))
        weights = np.ones(len(self)) if self.weights is None else self.weights
        weights = weights if self.withheld is None else weights * ~self.withheld
        weights = self.task.weights(self.targets, weights)
        return Sampling(
            None if (groups == np.arange(len(self))).all() else groups,
            None if (weights == 1).all() else weights,
        )

    @property
    def groups(self) -> np.ndarray:
        """Each picture's group, numbered from 0."""
        return self.sampling.numbers(len(self))

    @cached_property
    def has_relatives(self) -> np.ndarray:
        """Whether each picture is left out with more others than it is sure to belong with."""
        own, certain = self.groups, self.without_guesses.groups
        return np.bincount(own)[own] > np.bincount(certain)[certain]

    def judged(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each of these rows could be predicted from the others' groups at all."""
        sampling, strata = self.sampling[rows], self.strata[rows]
        present, numbers = sampling.present(len(strata)), sampling.numbers(len(strata))
        pairs = np.unique([strata[present], numbers[present]], axis=1)
        return present & (np.bincount(pairs[0], minlength=self.targets.shape[1])[strata] > 1)


def same_labels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise. A folder named "7" is the class 7 of a CSV or an array."""
    numeric = a.dtype.kind in "biuf" and b.dtype.kind in "biuf"
    return a == b if numeric else a.astype(str) == b.astype(str)


def checked_weights(weights: Any, count: int) -> np.ndarray | None:
    if weights is None:
        return None
    problem = f"sample_weight must be {count} numbers, none of them negative"
    try:
        weights = np.array(np.asarray(weights), float)
    except (ValueError, TypeError):
        raise ValueError(f"{problem}; groups are passed by name, as groups=") from None
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(problem)
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights
