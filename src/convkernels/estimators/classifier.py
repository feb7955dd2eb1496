"""Classification as kernel regression on one-hot labels."""

from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..method import Fitted
from ..solve import probabilities
from .base import KernelEstimator, Weights


class KernelClassifier(ClassifierMixin, KernelEstimator):
    __doc__ = f"""Classify images by kernel ridge regression with an infinitely wide network.
    {KernelEstimator.__doc__}classes_ : ndarray
    """

    def fit(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[Weights]) -> Self:
        """Compute the kernel of the images ``X``, solve for the labels ``y``, and calibrate.

        Images with equal ``groups`` are left out together, in every choice and every figure.
        ``sample_weight`` divides each image's ridge.
        """
        job, sampling = self._prepare(X, y, groups, weights, False)
        return self._adopt(job.classify(y, None, sampling))

    def add(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[Weights]) -> Self:
        """Take more training images, perhaps of new classes, and keep all that was chosen."""
        return self._add(X, np.asarray(y), groups, weights, False)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score, for each image."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (images, classes). With two classes, the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (images, classes), calibrated by leave-one-out."""
        return probabilities(self._scores(X), self._fitted.temperature)

    def predict_std(
        self, X: Any, *, amplitude: float | None = None, prior: Any = None
    ) -> np.ndarray:
        """The Gaussian process's standard deviation for each image, shared by all the scores.

        ``amplitude`` and ``prior`` are as for `KernelRegressor.predict`.
        """
        images, fitted, runtime = self._test_images(X), self._fitted, self._runtime
        _, spread = fitted.mean_and_std(fitted.with_prior(images, prior, False), runtime)
        return spread * fitted.gain(amplitude, runtime) ** 0.5

    def leave_one_out(self) -> np.ndarray:
        """The label that each training image gets from a model fitted on all the other groups."""
        check_is_fitted(self)
        return self.classes_[self._fitted.leave_one_out(self._runtime).argmax(axis=1)]

    def _adopt(self, fitted: Fitted) -> Self:
        self.classes_ = np.asarray(fitted.classes)
        return super()._adopt(fitted)
