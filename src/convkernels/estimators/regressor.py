"""Gaussian process regression on images."""

from typing import Any, Self, cast

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .._support.images import without_tensors
from .._support.warnings import warn
from ..learning.model import Examples
from ..learning.review.decisions import prediction_intervals
from ..learning.tasks import Values
from .base import KernelEstimator


class KernelRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    __doc__ = f"""Predict measurements from images, with error bars, by a Gaussian process.
    {KernelEstimator.__doc__}"""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn the measurements ``y``, of shape (N,) or (N, k), from the images ``X``.

        ``sample_weight`` and ``groups`` are as for `KernelClassifier.fit`. The prior mean is that
        of ``y`` with the network "auto", and otherwise 0. "auto" may fit the square roots, predicts
        no negative value if ``y`` has none, and sets an absurd value aside with a warning.
        """
        return self._fit(X, self._examples(y, sample_weight, groups))

    def add(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Take more training images, and keep all that was chosen.

        If an image is already in the model, its value is replaced.
        """
        return self._add(X, self._examples(y, sample_weight, groups))

    def _examples(self, y: Any, sample_weight: Any, groups: Any) -> Examples:
        if self.class_weight is not None:
            raise ValueError("class_weight is for a classifier")
        weights = without_tensors(sample_weight, "sample_weight")
        return Values.encode(checked_targets(y), weights, without_tensors(groups, "groups"))

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        per_output: bool | None = None,
        amplitude: float | None = None,
        prior: Any = None,
    ) -> Any:
        """Return the mean, shaped like y, and on request the standard deviation or the covariance.

        With the network "auto", a rank or a model from ``convkernels fit``, those include the noise
        of a new measurement. With an exact kernel they don't. Their shapes are (M,) and (M, M) if
        the outputs share them, and with ``per_output`` they gain a last axis. By default they are
        shared, unless some output's own error bars are under half or over twice the shared ones.

        Variances are multiplied by the ``amplitude``, which by default is fitted to y. With 1 they
        are the plain posterior's. A precomputed kernel needs the ``prior``: the kernel among the
        new points, or for the deviation alone, its diagonal.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if not (return_std or return_cov):
            return self._like_y(self._scores(X))
        pictures, model = self._pictures(X), self._model
        prior = self._prior(prior, len(pictures), return_cov)
        if return_std:
            predicted = model.predict(pictures, True, prior)
            variances = model.deviations(predicted, amplitude) ** 2
        else:
            predicted = model.predict_jointly(pictures, prior)
            variances = model.output_scales(predicted, amplitude)
        scales = variances.mean(axis=0)
        spreads = np.sqrt(scales / scales.mean()) if scales.any() else np.ones(len(scales))
        if per_output is None and (per_output := bool(spreads.min() < 0.5 or spreads.max() > 2)):
            warn(
                "the outputs differ in scale, so each has its own error bars, on a last axis; pass "
                "per_output=True to get that shape always"
            )
        spread = np.sqrt(variances if per_output else variances.mean(axis=1, keepdims=True))
        if return_cov:
            noise = model.noise * model.method.noisy * np.eye(len(pictures))
            products = spread * spread[:, None]
            spread = (np.asarray(predicted.variances) + noise)[..., None] * products
        return self._like_y(predicted.scores), spread if per_output else spread[..., 0]

    def predict_interval(self, X: Any, coverage: float = 0.9, *, prior: Any = None) -> np.ndarray:
        """Return a low and a high value, between which a new measurement lies that often.

        The shape is (M, 2), or (M, outputs, 2). The intervals are conformal, from the training
        images' left-out errors, and their width follows the size of the prediction. ``prior`` is as
        for `predict`.
        """
        pictures, model = self._pictures(X), self._model
        predicted = model.predict(pictures, True, self._prior(prior, len(pictures), False))
        return self._like_y(prediction_intervals(model, predicted, coverage, pictures.runtime))

    def leave_one_out(self) -> np.ndarray:
        """Return what each training image gets from a model of the other groups, shaped like y."""
        check_is_fitted(self)
        return self._like_y(self._model.leave_one_out(self._runtime))

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if cast(Values, self._model.task).flat else values


def checked_targets(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    y = without_tensors(y, "y")
    return check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
