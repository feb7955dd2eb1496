"""Classification as kernel regression on one-hot labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from .._progress import showing
from ..solve import Posterior, fit_temperature, probabilities
from .base import KernelEstimator
from .fitting import rows_to_leave_out
from .state import Fitted


def one_hot(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and the targets of shape (len(y), classes)."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, indices = np.unique(y, return_inverse=True)
    return classes, (indices[:, None] == np.arange(len(classes))).astype(float)


class KernelClassifier(ClassifierMixin, KernelEstimator):
    __doc__ = f"""Classify images by kernel ridge regression with an infinitely wide network.
    {KernelEstimator.__doc__}classes_ : ndarray
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the kernel of the images ``X``, solve for the labels ``y``, and calibrate."""
        images = self._images(X, reset=True)
        classes, targets = one_hot(y)
        fitted, posterior = self._solve(images, targets)
        rows = rows_to_leave_out(len(targets))
        with showing(self.progress):
            held_out = posterior.leave_one_out(rows)
        fitted.classes = classes
        fitted.temperature = fit_temperature(held_out, targets[rows].argmax(axis=1))
        return self._adopt(fitted, posterior)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score, for each image."""
        best = self._mean(X).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (images, classes). With two classes, the second's less the first's."""
        scores = self._mean(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (images, classes), calibrated by leave-one-out."""
        return probabilities(self._mean(X), self._fitted.temperature)

    def predict_std(self, X: Any) -> np.ndarray:
        """The Gaussian process's standard deviation for each image, shared by all the scores."""
        return self._mean_and_std(X)[1]

    def leave_one_out(self) -> np.ndarray:
        """The label that each training image gets from a model fitted on all the others."""
        with showing(self.progress):
            best = self._solved().leave_one_out().argmax(axis=1)
        return self.classes_[best]

    def _adopt(self, fitted: Fitted, posterior: Posterior | None) -> Self:
        self.classes_ = np.asarray(fitted.classes)
        return super()._adopt(fitted, posterior)


def name_classes(model: KernelClassifier, names: dict[int, str]) -> None:
    """Record what the labels stand for, for the model file to carry."""
    model._fitted.class_names = [names.get(label, str(label)) for label in model.classes_.tolist()]


def class_names(model: KernelClassifier) -> list[str] | None:
    """Those names, in the order of ``classes_``."""
    return model._fitted.class_names
