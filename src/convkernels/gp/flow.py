"""Gradient flow of infinitely wide networks, in closed form (Lee et al. 2019, arXiv 1902.06720)."""

import numpy as np
import scipy.linalg


class Flow:
    """Training by the kernel Θ, on half the squared error averaged over the n points.

    A network's outputs move as f_t(z) = f_0(z) + Θ(z, X) Θ⁻¹ (I − exp(−Θt/n)) (y − f_0(X)), and
    f_0 is Gaussian with the covariance K. ``tangent`` is Θ(X, X), and ``initial`` is K(X, X), or
    None where K = Θ. The ridge is added to Θ, and so to K only where they are one.
    """

    def __init__(
        self, tangent: np.ndarray, initial: np.ndarray | None, targets: np.ndarray, alpha: float
    ) -> None:
        values, vectors = scipy.linalg.eigh(tangent.astype(float), overwrite_a=True, driver="evd")
        values += alpha
        # No Θ(z, X) has a part in Θ's null space, so leaving that out is exact, as for duplicates.
        rounding = max(np.finfo(tangent.dtype).eps, len(values) * np.finfo(float).eps)
        kept = values > rounding * values[-1]
        self.values, self.vectors = values[kept], vectors[:, kept]
        self.targets = self.vectors.T @ targets
        self.initial = None if initial is None else self.vectors.T @ initial @ self.vectors

    def rotate(self, cross: np.ndarray) -> np.ndarray:
        """A kernel between m points and the training points, as the other methods take it."""
        return cross @ self.vectors

    def mean(self, tangent: np.ndarray, time: float) -> np.ndarray:
        """Equation 15."""
        return tangent @ (self._gains(time)[:, None] * self.targets)

    def covariance(
        self, tangent: np.ndarray, initial: np.ndarray, prior: np.ndarray, time: float
    ) -> np.ndarray:
        """Equation 16. ``prior`` is K(Z, Z), or its diagonal for the variances alone."""
        moved = tangent * self._gains(time)
        spread = moved * self.values if self.initial is None else moved @ self.initial
        half = spread / 2 - initial
        if prior.ndim == 1:
            return np.maximum(prior + 2 * np.einsum("ij,ij->i", moved, half), 0)
        change = moved @ half.T
        return prior + (change + change.T)

    def _gains(self, time: float) -> np.ndarray:
        return -np.expm1(-self.values * (time / len(self.vectors))) / self.values
