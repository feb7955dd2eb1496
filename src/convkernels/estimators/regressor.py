"""Gaussian process regression on images."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array

from .._progress import showing
from ..gram import Gram
from .base import KernelEstimator


class KernelRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    __doc__ = f"""Kernel ridge regression, or a zero-mean Gaussian process, on images.
    {KernelEstimator.__doc__}"""

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the kernel of the images ``X``, and solve for ``y`` of shape (N,) or (N, k)."""
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        images = self._images(X, reset=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        fitted, posterior = self._solve(images, y.reshape(len(y), -1))
        fitted.flat_targets = y.ndim == 1
        return self._adopt(fitted, posterior)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, shaped like y, and on request the standard deviation or the covariance.

        Those have shapes (M,) and (M, M), since all outputs share them.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if return_std:
            mean, std = self._mean_and_std(X)
            return self._like_y(mean), std
        if not return_cov:
            return self._like_y(self._mean(X))
        inputs = self._test_inputs(X)
        with showing(self.progress):
            cross = self._cross(inputs).to_array()[0]
            prior = Gram(self._fitted.spec, inputs, None, self._runtime).to_array()[0]
            return self._like_y(cross @ self.dual_coef_), self._solved().covariance(cross, prior)

    def leave_one_out(self) -> np.ndarray:
        """What each training image gets from a model fitted on all the others, shaped like y."""
        with showing(self.progress):
            return self._like_y(self._solved().leave_one_out())

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self._fitted.flat_targets else values
