"""All that is known of the training pictures but their pixels: labels, weights and groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from ...gp import Sampling
from .groups import digested, found_copies, joined

_BY_ROW = "targets", "weights", "withheld", "named", "copies", "digests", "prints", "names"


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    targets: np.ndarray  # (N, outputs): measurements, or one-hot labels
    classes: np.ndarray | None = None
    class_names: tuple[str, ...] | None = None  # for display, where the labels are only numbers
    flat: bool = False  # whether a regressor's y was a vector
    weights: np.ndarray | None = None  # as they were given
    class_weight: str | dict[Any, float] | None = None
    withheld: np.ndarray | None = None  # Booleans: those whose labels would give away a test's
    named: np.ndarray | None = None  # digests of the groups. A negative one is a group of one.
    copies: np.ndarray | None = None  # equal for pictures that are copies
    digests: np.ndarray | None = None  # of the pixels
    prints: np.ndarray | None = None  # `copies.fingerprints`, if the model holds no pictures
    names: np.ndarray | None = None  # of the files

    @classmethod
    def of_values(cls, y: np.ndarray, weights: Any = None, groups: Any = None) -> Self:
        weights, named = _checked(weights, len(y)), digested(groups, len(y))
        return cls(targets=y.reshape(len(y), -1), flat=y.ndim == 1, weights=weights, named=named)

    @classmethod
    def of_labels(
        cls, y: Any, weights: Any = None, groups: Any = None, class_weight: Any = None
    ) -> Self:
        """A class whose pictures all have the weight 0 is no class."""
        y = checked_labels(y)
        weights, named = _checked(weights, len(y)), digested(groups, len(y))
        classes, index = np.unique(y, return_inverse=True)
        if isinstance(class_weight, dict):
            from sklearn.utils.class_weight import compute_class_weight

            _checked(compute_class_weight(class_weight, classes=classes, y=y), len(classes))
        elif class_weight not in (None, "balanced"):
            raise ValueError(f"class_weight must be 'balanced' or a dict, got {class_weight!r}")
        kept = np.flatnonzero(np.bincount(index, weights))
        targets = (index[:, None] == kept).astype(float)
        own = {"weights": weights, "named": named, "class_weight": class_weight}
        return cls(targets=targets, classes=classes[kept], **own)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        own = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{name: x[rows] for name, x in own.items() if x is not None})

    def of_classes(self, kept: np.ndarray) -> Self:
        """With only the classes that these Booleans keep."""
        names = self.class_names and tuple(compress(self.class_names, kept))
        classes = np.asarray(self.classes)[kept]
        return replace(self, targets=self.targets[:, kept], classes=classes, class_names=names)

    def check_count(self, images: np.ndarray) -> None:
        if len(self) != len(images):
            raise ValueError(f"X has {len(images)} images, but y has {len(self)} entries")

    def check_groups(self) -> None:
        """Refuse named groups that leave nothing to predict a picture from."""
        if self.named is None:
            return
        named, labels = self.named[self.present], self.indices[self.present]
        if (count := len(np.unique(named))) < 2:
            raise ValueError("all images are in one group, so none can be left out")
        whole = self.classes is not None and count <= len(self.classes) < len(named)
        if whole and np.unique([named, labels], axis=1).shape[1] == self.targets.shape[1]:
            raise ValueError(
                "each class lies in one group, so leaving a group out leaves none of its class; "
                "name groups that cut across the classes, such as patients, or none"
            )

    def seeing(self, images: np.ndarray) -> Self:
        """With the copies among these, its pictures, and their digests."""
        from ..copies import digests  # slow to import, and predicting has no need of it

        labels = None if self.classes is None else self.indices
        copies = found_copies(images, labels) if self.copies is None else self.copies
        return replace(self, copies=joined(copies), digests=digests(images))

    @cached_property
    def indices(self) -> np.ndarray:
        """Each picture's class, as an index."""
        return self.targets.argmax(axis=1)

    @property
    def labels(self) -> np.ndarray:
        """Each picture's class, or its first measurement."""
        return self.targets[:, 0] if self.classes is None else self.classes[self.indices]

    def name_of(self, label: Any) -> str:
        if self.classes is None:
            return f"{label:.4g}"
        known = dict(zip(self.classes.tolist(), self.class_names or (), strict=False))
        return str(known.get(label, label))

    @cached_property
    def present(self) -> np.ndarray:
        """The rows that have any weight."""
        return np.flatnonzero(self.sampling.present(len(self)))

    @cached_property
    def sampling(self) -> Sampling:
        known = [each for each in (self.named, self.copies) if each is not None]
        groups = joined(*known) if known and len(self) else np.arange(len(self))
        return Sampling(None if (groups == np.arange(len(self))).all() else groups, self._weights())

    def _weights(self) -> np.ndarray | None:
        weights = np.ones(len(self)) if self.weights is None else self.weights
        weights = weights if self.withheld is None else weights * ~self.withheld
        if self.class_weight is None or self.classes is None:
            return None if (weights == 1).all() else weights
        if isinstance(self.class_weight, dict):
            by_class = np.array([self.class_weight.get(each, 1) for each in self.classes.tolist()])
        else:
            totals = weights @ self.targets
            by_class = totals.mean() / np.maximum(totals, 1e-300)
        if len(self) and not (weights * by_class[self.indices]).any():
            raise ValueError("every weight is zero")
        return weights * by_class[self.indices]

    def mean(self) -> np.ndarray:
        return np.average(self.targets, axis=0, weights=self.sampling.weights)

    def judged(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether each of these rows could be predicted from the others' groups at all."""
        sampling, indices = self.sampling[rows], self.indices[rows]
        present, numbers = sampling.present(len(indices)), sampling.numbers(len(indices))
        kinds = 0 * indices if self.classes is None else indices
        pairs = np.unique([kinds[present], numbers[present]], axis=1)
        return present & (np.bincount(pairs[0], minlength=self.targets.shape[1])[kinds] > 1)


def checked_labels(y: Any) -> np.ndarray:
    # scikit-learn takes a second to import, which the commands have no need to spend.
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "Uiub"
    if is_plain and 0 < 2 * len(np.unique(y)) <= len(y):
        return y
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import assert_all_finite, column_or_1d

    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return y


def same_labels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise. A folder named "7" is the class 7 of a CSV or an array."""
    numeric = a.dtype.kind in "biuf" and b.dtype.kind in "biuf"
    return a == b if numeric else a.astype(str) == b.astype(str)


def _checked(weights: Any, count: int) -> np.ndarray | None:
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
