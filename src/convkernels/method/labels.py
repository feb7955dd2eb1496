"""Labels as targets for regression, and how the labels of two sets are compared."""

from hashlib import blake2b
from typing import Any

import numpy as np

from ..solve import Sampling


def one_hot(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and the targets of shape (len(y), classes)."""
    # scikit-learn takes a second to import, which `predict` has no need to spend.
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import assert_all_finite, column_or_1d

    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, indices = np.unique(y, return_inverse=True)
    return classes, (indices[:, None] == np.arange(len(classes))).astype(float)


def targets_of(y: Any, measured: bool) -> np.ndarray:
    """For choosing a method by."""
    return (y - y.mean(axis=0)).reshape(len(y), -1) if measured else one_hot(y)[1]


def check_count(images: np.ndarray, values: np.ndarray, name: str = "y") -> None:
    if len(values) != len(images):
        raise ValueError(f"X has {len(images)} images, but {name} has {len(values)} entries")


def sampling_of(
    y: Any, groups: Any = None, weights: Any = None, class_weight: Any = None
) -> Sampling:
    """From what a user passes beside ``y``."""
    if groups is not None:
        groups = np.asarray(groups, object)
        if groups.shape != (len(y),) or any(each is None or each != each for each in groups):
            raise ValueError(f"groups must name a group for each of the {len(y)} images")
        # A model keeps digests and not names, which are often people's.
        digests = (blake2b(str(each).encode("utf-8", "replace"), digest_size=7) for each in groups)
        groups = np.array([int.from_bytes(each.digest()) for each in digests], np.int64)
    if weights is not None:
        weights = np.array(weights, float)
        if weights.shape != (len(y),) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"sample_weight must be {len(y)} numbers, none of them negative")
    if class_weight is not None:
        from sklearn.utils.class_weight import compute_sample_weight

        by_class = compute_sample_weight(class_weight, np.ravel(y))
        weights = by_class if weights is None else weights * by_class
    if weights is not None and not weights.any():
        raise ValueError("every weight is zero")
    return Sampling(groups, weights)


def same_labels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise. A folder named "7" is the class 7 of a CSV or an array."""
    numeric = a.dtype.kind in "biuf" and b.dtype.kind in "biuf"
    return a == b if numeric else a.astype(str) == b.astype(str)


def check_shared_labels(classes: np.ndarray, labels: np.ndarray) -> None:
    if not same_labels(classes[:, None], np.unique(labels)).any():
        raise ValueError(
            f"no test label, such as {labels.tolist()[0]!r}, is a training class, such as "
            f"{classes.tolist()[0]!r}; name the classes alike in both"
        )
