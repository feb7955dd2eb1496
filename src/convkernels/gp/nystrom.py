"""A kernel projected on m landmark points (Nyström's method), for more points than a factor fits.

With L Lᵀ = K(Z, Z), a point's features are L⁻¹ K(Z, x), and `Primal` solves for them.
"""

import math

import numpy as np
import scipy.linalg

from .linear import Primal
from .matrix import spans
from .sampling import Sampling


class Projection:
    """Takes K(X, Z) to features, in float32."""

    def __init__(self, kernel: np.ndarray) -> None:
        """``kernel`` is K(Z, Z) in float32, with entries near 1. It is overwritten."""
        self.jitter = 1e-5 * math.sqrt(len(kernel))  # above the rounding
        kernel[np.diag_indices(len(kernel))] += self.jitter
        # LAPACK sees one tile. With small ones, its copies add little to the matrix's memory.
        for block in spans(len(kernel), int(np.clip(len(kernel) // 8, 256, 4096))):
            done, rest = slice(0, block.start), slice(block.start, None)
            kernel[rest, block] -= kernel[rest, done] @ kernel[block, done].T
            lower = np.linalg.cholesky(kernel[block, block])
            kernel[rest, block] = _divided(lower, kernel[rest, block].T).T
            kernel[block, block], kernel[done, block] = lower, 0
        self.lower = kernel

    def __call__(self, cross: np.ndarray) -> np.ndarray:
        return _divided(self.lower, cross.T.astype(np.float32)).T

    def on_landmarks(self, weights: np.ndarray) -> np.ndarray:
        """The weights of K(x, Z) that give what these weights of the features do."""
        return _divided(self.lower, weights.astype(np.float32), "T").astype(float)


def _divided(lower: np.ndarray, vectors: np.ndarray, trans: str = "N") -> np.ndarray:
    return scipy.linalg.solve_triangular(lower, vectors, trans, lower=True, check_finite=False)


class Nystrom:
    """A `Solution` that takes K(Z, landmarks). What the landmarks miss adds to its variances."""

    def __init__(self, primal: Primal, projection: Projection, diagonal: float) -> None:
        self._primal, self._projection, self._diagonal = primal, projection, diagonal
        self.weights = projection.on_landmarks(primal.weights)
        self.alpha, self.jitter, self.residual = primal.alpha, primal.jitter, primal.residual
        self.scale, self.scales = primal.scale, primal.scales

    def log_marginal_likelihood(self) -> float:
        return self._primal.log_marginal_likelihood()

    def leave_one_out(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self._primal.leave_one_out(rows)

    def left_out_variances(self, rows: np.ndarray) -> np.ndarray:
        batches = map(self._primal.rows_of, self._primal.batches(rows))
        missed = np.concatenate(list(map(self._missed, batches)))
        # The landmarks miss nothing of themselves, but stand here for new points, which they do.
        if not (own := missed < 2 * self._projection.jitter).all():
            missed[own] = np.median(missed[~own])
        return self._primal.left_out_variances(rows) + missed

    def variance(self, cross: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        features = self._projection(cross)
        return self._primal.variance(features, diagonal) + self.scale * self._missed(features)

    def covariance(self, cross: np.ndarray, prior: np.ndarray) -> np.ndarray:
        features = self._projection(cross).astype(float)
        missed = prior - features @ features.T
        return self._primal.covariance(features, prior) + self.scale * (missed + missed.T) / 2

    def regrouped(self, sampling: Sampling) -> "Nystrom":
        return Nystrom(self._primal.regrouped(sampling), self._projection, self._diagonal)

    def influence(self, cross: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
        return self._primal.influence(self._projection(cross), needed)

    def left_out_influence(self, rows: np.ndarray) -> np.ndarray:
        return self._primal.left_out_influence(rows)

    def _missed(self, features: np.ndarray) -> np.ndarray:
        squares = np.einsum("ij,ij->i", features, features, dtype=float)
        return np.maximum(self._diagonal - squares, 0)
