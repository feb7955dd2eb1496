"""Gaussian process regression on images."""

import warnings
from typing import Any, Self, Unpack

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .base import KernelEstimator, Weights


class KernelRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):
    __doc__ = f"""Kernel ridge regression, or a zero-mean Gaussian process, on images.
    {KernelEstimator.__doc__}"""

    def fit(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[Weights]) -> Self:
        """Compute the kernel of the images ``X``, and solve for ``y`` of shape (N,) or (N, k).

        ``groups`` and ``sample_weight`` are as for `KernelClassifier.fit`. With the network "auto"
        the prior mean is that of ``y``.
        """
        job, sampling = self._prepare(X, y := checked_targets(y), groups, weights, True)
        return self._adopt(job.regress(y, sampling, centred=job.method.effort is not None))

    def add(self, X: Any, y: Any, groups: Any = None, **weights: Unpack[Weights]) -> Self:
        """Take more training images, and keep all that was chosen."""
        return self._add(X, checked_targets(y), groups, weights, True)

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
        """The mean, shaped like y, and on request the standard deviation or the covariance.

        Those are the function's, or with the network "auto", a new measurement's. Their shapes are
        (M,) and (M, M) if the outputs share them, and ``per_output`` gain a last axis. By default
        they are shared, unless that would be wrong by a factor of two.

        Variances are multiplied by the ``amplitude``, which by default is fitted to y. With 1 they
        are the plain posterior's. A precomputed kernel needs the ``prior``: the kernel among the
        new points, or for the deviation alone, its diagonal.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        if not (return_std or return_cov):
            return self._like_y(self._scores(X))
        images, fitted, runtime = self._test_images(X), self._fitted, self._runtime
        noise = fitted.noise(runtime) if fitted.method.effort else 0.0
        images, gain = fitted.with_prior(images, prior, return_cov), fitted.gain(amplitude, runtime)
        spreads = fitted.spreads(runtime) if amplitude is None else np.ones(len(fitted.offset))
        if return_std:
            mean, spread = fitted.mean_and_std(images, runtime)
            spread = np.sqrt((spread**2 + noise) * gain)
        else:
            mean, spread = fitted.mean_and_cov(images, runtime)
            spread = (spread + noise * np.eye(len(spread))) * gain
        if per_output is None and (per_output := bool(spreads.min() < 0.5 or spreads.max() > 2)):
            warnings.warn(
                "the outputs differ in scale, so each has its own error bars, on a last axis; pass "
                "per_output=True to get that shape always",
                stacklevel=2,
            )
        own = spread[..., None] * spreads ** (1 + return_cov) if per_output else spread
        return self._like_y(mean), own

    def leave_one_out(self) -> np.ndarray:
        """What each training image gets from a model fitted on all the others, shaped like y."""
        check_is_fitted(self)
        return self._like_y(self._fitted.leave_one_out(self._runtime))

    def _like_y(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self._fitted.flat_targets else values


def checked_targets(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    return check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
