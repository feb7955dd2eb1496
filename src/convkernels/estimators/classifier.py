"""Classification as kernel regression on one-hot labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..method import Fitted
from ..method.labels import one_hot
from ..solve import probabilities
from .base import KernelEstimator


class KernelClassifier(ClassifierMixin, KernelEstimator):
    __doc__ = f"""Classify images by kernel ridge regression with an infinitely wide network.
    {KernelEstimator.__doc__}classes_ : ndarray
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the kernel of the images ``X``, solve for the labels ``y``, and calibrate."""
        return self._adopt(self._prepare(X, lambda: one_hot(y)[1]).classify(y))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score, for each image."""
        images = self._test_images(X)
        return self.classes_[self._fitted.scores(images, self._runtime).argmax(axis=1)]

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (images, classes). With two classes, the second's less the first's."""
        images = self._test_images(X)
        scores = self._fitted.scores(images, self._runtime)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (images, classes), calibrated by leave-one-out."""
        images = self._test_images(X)
        return probabilities(self._fitted.scores(images, self._runtime), self._fitted.temperature)

    def predict_std(self, X: Any) -> np.ndarray:
        """The Gaussian process's standard deviation for each image, shared by all the scores."""
        images = self._test_images(X)
        return self._fitted.mean_and_std(images, self._runtime)[1]

    def leave_one_out(self) -> np.ndarray:
        """The label that each training image gets from a model fitted on all the others."""
        check_is_fitted(self)
        return self.classes_[self._fitted.leave_one_out(self._runtime).argmax(axis=1)]

    def _adopt(self, fitted: Fitted) -> Self:
        self.classes_ = np.asarray(fitted.classes)
        return super()._adopt(fitted)
