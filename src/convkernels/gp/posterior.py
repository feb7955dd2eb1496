"""The Gaussian process that a solved system defines.

Equation numbers are those of Rasmussen and Williams, Gaussian Processes for Machine Learning.
"""

import copy
import math
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np
import scipy.linalg

from .._support.checks import real
from .._support.progress import track
from . import _blas
from .cholesky import backward, factorise, forward, log_determinant
from .matrix import spans
from .sampling import Sampling
from .triangle import Triangle, allocate, memory_needed


class Solution(Protocol):
    """What every form of the solve gives. `Posterior` explains each part."""

    weights: np.ndarray
    alpha: float
    jitter: float
    residual: float
    scale: float
    scales: np.ndarray

    def log_marginal_likelihood(self) -> float: ...

    def leave_one_out(self, rows: np.ndarray | None = None) -> np.ndarray: ...

    def left_out_variances(self, rows: np.ndarray) -> np.ndarray: ...

    def regrouped(self, sampling: Sampling) -> Self: ...

    def variance(self, cross: np.ndarray, diagonal: np.ndarray, /) -> np.ndarray: ...

    def covariance(self, cross: np.ndarray, prior: np.ndarray, /) -> np.ndarray: ...

    def influence(self, cross: np.ndarray, /, needed: np.ndarray | None = None) -> np.ndarray: ...

    def left_out_influence(self, rows: np.ndarray) -> np.ndarray: ...


class LeftOut:
    """The left-out means and variances that have been computed so far."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.means, self.variances = np.full(shape, np.nan), np.full(shape[0], np.nan)

    def missing(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.isnan(self.means[rows, 0])]

    def keep(self, rows: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        if not self.means.flags.writeable:  # joblib has mapped them from a file
            self.variances, self.means = np.array(self.variances), np.array(self.means)
        self.variances[rows], self.means[rows] = variances, means


class Posterior:
    """The model y ~ N(0, scale·A), A = K + (alpha + jitter)·I, for each of k outputs.

    Attributes
    ----------
    weights : ndarray of shape (n, k)
        A⁻¹ y. The predictive mean is ``cross @ weights``.
    alpha, jitter : float
        The ridge that was asked for or chosen, and what had to be added to it.
    residual : float
        ‖y − A w‖ / ‖y‖ against the original matrix, for the worst output.
    scale : float
        The output scale of greatest marginal likelihood, shared by the outputs.
    scales : ndarray of shape (k,)
        Each output's own.
    """

    def __init__(
        self, factor: Triangle, targets: np.ndarray, sampling: Sampling, alpha: float, jitter: float
    ) -> None:
        self._factor, self._targets, self._sampling = factor, targets, sampling
        self.alpha, self.jitter = alpha, jitter
        self.residual = math.nan  # solve() measures it
        self.weights = targets.copy()
        forward(factor, self.weights)
        present = sampling.present(len(targets))
        self._count = int(present.sum())
        self.scales = np.sum(self.weights**2, axis=0) / self._count
        self._misfit = float(np.sum(self.weights**2))  # yᵀA⁻¹y, summed over outputs
        backward(factor, self.weights)
        self.scale = max(float(self.scales.mean()), 1e-150)
        absent = sampling.ridges(alpha, len(targets))[~present]
        self.log_determinant = log_determinant(factor) - float(np.log(absent).sum())
        self._left_out = LeftOut(targets.shape)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """A⁻¹ vectors, for vectors of shape (n, m)."""
        result = self.whiten(vectors.T)
        backward(self._factor, result)
        return result

    def log_marginal_likelihood(self, scale: float = 1.0) -> float:
        """log p(y) under the covariance scale·A, summed over outputs (2.30)."""
        if real("scale", scale) <= 0:
            raise ValueError(f"scale must be positive, got {scale:g}")
        n, k = self._count, self._targets.shape[1]
        volume = k * (self.log_determinant + n * math.log(2 * math.pi * scale))
        return -(self._misfit / scale + volume) / 2

    def leave_one_out(self, rows: slice | Sequence[int] | np.ndarray | None = None) -> np.ndarray:
        """The prediction for each of ``rows`` by a model fitted to all other groups (5.12).

        All rows cost as much as the factorisation. The last m cost as much as factorising about
        m points, and no row is paid for twice.
        """
        n = self._factor.n
        wanted = np.arange(n)
        if rows is not None:
            wanted = wanted[rows]
        missing = self._sampling.with_companions(self._left_out.missing(wanted))
        with track("Leaving one out", np.sum((n - missing) ** 2.0)) as advance:
            for batch in self._sampling.batches(missing, self._factor.columns):
                root, weights = self._inverse_root(batch), self.weights[batch]
                residuals, variances = self._sampling[batch].solve_group_blocks(root, weights)
                self._left_out.keep(batch, self._targets[batch] - residuals, variances)
                advance(np.sum((n - batch) ** 2.0))
        return self._left_out.means[wanted]

    def left_out_variances(self, rows: np.ndarray) -> np.ndarray:
        """The variances of those rows' targets about `leave_one_out`, at a scale of 1."""
        self.leave_one_out(rows)
        return self._left_out.variances[rows]

    def regrouped(self, sampling: Sampling) -> Self:
        """The same solution, which leaves out other groups. The weights must be the same."""
        result = copy.copy(self)
        result._sampling, result._left_out = sampling, LeftOut(self._targets.shape)
        return result

    def influence(self, cross: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
        """For each of m points, the a of shape (n,) with which its mean is a @ targets.

        Other forms of the solve may give only the entries that are ``needed``, or else a sample.
        """
        return self.solve(cross.T).T

    def left_out_influence(self, rows: np.ndarray) -> np.ndarray:
        """The same for the leave-one-out means of some training points."""
        together = self._sampling.with_companions(rows)
        units = together[:, None] == np.arange(self._factor.n)
        divided = self._sampling[together].solve_group_blocks(
            self.whiten(units).T, self.solve(units.T).T
        )
        result = -divided[0][np.searchsorted(together, rows)]
        for each, row in zip(result, rows, strict=True):
            each[self._sampling.with_companions(row[None])] = 0
        return result

    def quadratic(self, vectors: np.ndarray) -> np.ndarray:
        """vᵀ A⁻¹ v for each row v of ``vectors``."""
        batches = spans(len(vectors), self.columns)
        return np.concatenate([_squared_norms(self.whiten(vectors[each])) for each in batches])

    @property
    def columns(self) -> int:
        """How many vectors can be solved for at once, within the memory budget."""
        return self._factor.columns

    def variance(self, cross: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """The latent variance at m points, from K(Z, X) of shape (m, n) and K(z, z) (2.26)."""
        m = len(cross)
        _check("cross", cross, (m, self._factor.n))
        _check("diagonal", diagonal, (m,))
        variance = np.array(diagonal, dtype=np.float64)
        with track("Predictive variance", m) as advance:
            for batch in spans(m, self._factor.columns):
                variance[batch] -= _squared_norms(self.whiten(cross[batch]))
                advance(batch.stop - batch.start)
        return self.scale * np.maximum(variance, 0)

    def covariance(self, cross: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """The latent covariance of m points, from K(Z, X) and K(Z, Z) (2.24).

        It is positive semidefinite. Whatever the memory budget, this holds a float64 copy of
        ``cross`` and a few of ``prior``.
        """
        m = len(cross)
        _check("cross", cross, (m, self._factor.n))
        _check("prior", prior, (m, m))
        covariance = np.array(prior, dtype=np.float64)
        done: list[tuple[slice, np.ndarray]] = []
        with track("Predictive covariance", m) as advance:
            for rows in spans(m, self._factor.columns):
                left = self.whiten(cross[rows])
                done.append((rows, left))
                for cols, right in done:
                    tile = covariance[rows, cols].copy()
                    for span in self._factor.spans:
                        _blas.subtract_product(tile, left[span].T, right[span])
                    covariance[rows, cols] = tile
                advance(rows.stop - rows.start)
        return self.scale * _semidefinite(covariance)

    def whiten(self, cross: np.ndarray) -> np.ndarray:
        """L⁻¹ K(X, Z)."""
        vectors = np.array(cross.T, dtype=np.float64, order="C")
        forward(self._factor, vectors)
        return vectors

    def _inverse_root(self, rows: np.ndarray) -> np.ndarray:
        """The rows (L⁻¹eᵢ)ᵀ, whose products are A⁻¹, for ascending i. They are zero before i."""
        start = rows[0] - rows[0] % self._factor.block
        vectors = np.zeros((self._factor.n - start, len(rows)))
        vectors[rows - start, np.arange(len(rows))] = 1
        forward(self._factor, vectors)
        return vectors.T


def _squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", vectors, vectors)


def _semidefinite(lower: np.ndarray) -> np.ndarray:
    """The positive semidefinite matrix nearest to the symmetric one with this lower triangle."""
    m = len(lower)
    if m and not factorise(lower, 0.0, allocate(m, memory_needed(m), None)):
        values, vectors = scipy.linalg.eigh(lower, driver="evd")
        lower = (vectors * np.maximum(values, 0)) @ vectors.T
    return np.where(np.tri(m, dtype=bool), lower, lower.T)


def _check(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(f"{name} contains NaN or infinity")
