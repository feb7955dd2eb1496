"""Leave-one-out for matrices that are small enough to be held whole."""

import numpy as np
import scipy.linalg

from .sampling import Sampling


def inverse_root(kernel: np.ndarray, alpha: float, sampling: Sampling) -> np.ndarray:
    """The R for which R Rᵀ = A⁻¹, with a ridge that is well above the kernel's rounding."""
    matrix = kernel + np.diag(sampling.ridges(alpha, len(kernel)))
    upper = scipy.linalg.cholesky(matrix.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0]


def left_out_residuals(
    kernel: np.ndarray, targets: np.ndarray, alpha: float, sampling: Sampling
) -> np.ndarray:
    """The targets less their left-out predictions."""
    root = inverse_root(kernel, alpha, sampling)
    return sampling.solve_group_blocks(root, root @ (root.T @ targets))[0]


class Spectrum:
    """One eigendecomposition, from which every ridge's leave-one-out is nearly free.

    ``lower`` is the lower triangle of a float64 kernel matrix, and is overwritten.
    """

    def __init__(self, lower: np.ndarray, targets: np.ndarray, sampling: Sampling) -> None:
        self.sampling, self.roots = sampling, sampling.noise(len(targets))[:, None] ** -0.5
        lower *= self.roots
        lower *= self.roots.T
        self.values, self.vectors = scipy.linalg.eigh(
            lower, overwrite_a=True, check_finite=False, driver="evd"
        )
        self.rotated = self.vectors.T @ (self.roots * targets)

    def residuals(self, alpha: float) -> np.ndarray:
        """The targets less their left-out predictions."""
        shrink = (self.values + alpha) ** -0.5
        root = self.vectors * shrink
        return (
            self.sampling.solve_group_blocks(root, root @ (shrink[:, None] * self.rotated))[0]
            / self.roots
        )

    def error(self, alpha: float) -> float:
        """Their weighted mean square."""
        return float(np.mean((self.roots * self.residuals(alpha)) ** 2))
