"""Labels as targets for regression, and how the labels of two sets are compared."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d


def one_hot(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and the targets of shape (len(y), classes)."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, indices = np.unique(y, return_inverse=True)
    return classes, (indices[:, None] == np.arange(len(classes))).astype(float)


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
