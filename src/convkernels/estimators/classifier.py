"""Classification as kernel regression on one-hot labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._support.images import without_tensors
from ..learning.model import Examples, Model
from ..learning.review import decisions
from ..learning.tasks import Classes
from .base import KernelEstimator


class KernelClassifier(ClassifierMixin, KernelEstimator):
    __doc__ = f"""Classify images with a Gaussian process, without gradient training.
    {KernelEstimator.__doc__.rstrip() if KernelEstimator.__doc__ else ""}
    classes_ : ndarray
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the labels ``y`` from the images ``X``, and calibrate the probabilities.

        An image of ``sample_weight`` 2 counts as two copies of it, and one of weight 0 is absent.
        Images with equal ``groups``, such as one patient's, are left out together in every choice
        and every figure. So are exact and near copies.
        """
        return self._fit(X, self._examples(y, sample_weight, groups, self.class_weight))

    def add(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Take more training images, perhaps of new classes, and keep all that was chosen.

        If an image is already in the model, its label is replaced.
        """
        return self._add(X, self._examples(y, sample_weight, groups, None))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest score, for each image."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores of shape (images, classes), or for two classes, the second's lead."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (images, classes), calibrated by leave-one-out."""
        pictures = self._pictures(X)
        return self._model.probabilities(*self._model.predict(pictures)[:2])

    def predict_sets(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return Booleans of shape (images, classes): for each image, a set of likely classes.

        A set always holds the predicted class. For pictures like the training ones, the sets hold
        the true class at least as often as ``coverage`` says, on average over training sets. With
        groups, that is so both for all pictures together and for those of an average group. The
        method is the jackknife+, or beyond 500 training pictures a left-out quantile.
        """
        pictures = self._pictures(X)
        return decisions.prediction_sets(self._model, pictures, coverage)

    def threshold_for(self, label: Any, recall: float = 0.95) -> float:
        """Return the probability of the class ``label`` above which to flag a picture.

        It is a conformal quantile of the left-out probabilities. Of new pictures of that class,
        like the training ones, about the share ``recall`` or more are then caught on average. That
        takes at least ``1 / (1 - recall) - 1`` of them in training.
        """
        check_is_fitted(self)
        return decisions.catching(self._model, label, recall, self._runtime).threshold

    def predict_std(
        self, X: Any, *, amplitude: float | None = None, prior: Any = None
    ) -> np.ndarray:
        """Return the Gaussian process's standard deviation for each image, shared by its scores.

        ``amplitude`` and ``prior`` are as for `KernelRegressor.predict`.
        """
        pictures, model = self._pictures(X), self._model
        predicted = model.predict(pictures, True, self._prior(prior, len(pictures), False))
        return np.sqrt(predicted.variances * model.output_scales(predicted, amplitude).mean(axis=1))

    def leave_one_out(self, probabilities: bool = False) -> np.ndarray:
        """Return the label that each training image gets from a model of all the other groups.

        With ``probabilities``, return its probabilities instead, of shape (images, classes).
        """
        check_is_fitted(self)
        scores = self._model.leave_one_out(self._runtime)
        return (
            self._model.probabilities(scores) if probabilities else self.classes_[scores.argmax(1)]
        )

    def _examples(self, y: Any, weights: Any, groups: Any, class_weight: Any) -> Examples:
        given = {"y": y, "sample_weight": weights, "groups": groups}
        y, weights, groups = (without_tensors(value, name) for name, value in given.items())
        return Classes.encode(y, weights, groups, class_weight)

    def _describe(self, model: Model) -> None:
        self.classes_ = np.asarray(model.classes)
        super()._describe(model)
