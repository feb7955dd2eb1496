"""Gaussian process regression on images."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .base import KernelEstimator


class KernelRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    __doc__ = f"""Kernel ridge regression, or a zero-mean Gaussian process, on images.
    {KernelEstimator.__doc__}"""

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the kernel of the images ``X``, and solve for ``y`` of shape (N,) or (N, k)."""
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        return self._adopt(self._prepare(X, lambda: y.reshape(len(y), -1)).regress(y))

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean, shaped like y, and on request the standard deviation or the covariance.

        Those have shapes (M,) and (M, M), since all outputs share them.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        images, fitted = self._test_images(X), self._fitted
        if not (return_std or return_cov):
            return self._like_y(fitted.scores(images, self._runtime))
        both = fitted.mean_and_std if return_std else fitted.mean_and_cov
        mean, spread = both(images, self._runtime)
        return self._like_y(mean), spread

    def leave_one_out(self) -> np.ndarray:
        """What each training image gets from a model fitted on all the others, shaped like y."""
        check_is_fitted(self)
        return self._like_y(self._fitted.leave_one_out(self._runtime))

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self._fitted.flat_targets else values
