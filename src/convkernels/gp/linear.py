"""Ridge regression on explicit features Φ, in its dual and its primal form.

Both are the Gaussian process with K = Φ Φᵀ. They answer as a `Posterior` does, but take the test
images' features in place of K(Z, X), and their weights multiply those.
"""

import copy
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import numpy as np

from .._support.progress import track
from .matrix import spans
from .posterior import LeftOut
from .products import Inner, Products, cells
from .ridge import SAMPLE, choose_alpha
from .sampling import Sampling
from .solver import solve

_BATCH = 1024  # rows at a time, in float64


class Dual:
    """(Φ Φᵀ + α I) a = y, and then w = Φᵀ a. It holds all of Φ."""

    def __init__(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        alpha: float | str,
        sampling: Sampling,
        memory: int,
        scratch: Path | None,
        backend: str = "cpu",
        products: Inner = np.inner,
    ) -> None:
        self._rows, kernel = rows, Products(len(rows), rows.dtype.name)
        with track("Training kernel", cells(len(rows))) as advance:
            kernel.add(rows, products, advance)
        self._inner = inner = solve(
            kernel, targets, alpha, sampling, memory=memory, scratch=scratch, backend=backend
        )
        self.alpha, self.jitter, self.residual = inner.alpha, inner.jitter, inner.residual
        self.scale, self.scales = inner.scale, inner.scales
        self.weights = np.zeros((rows.shape[1], targets.shape[1]))
        for batch in spans(len(rows), max(2**22 // rows.shape[1], 1)):
            self.weights += self._rows[batch].T @ inner.weights[batch]

    def log_marginal_likelihood(self) -> float:
        return self._inner.log_marginal_likelihood()

    def leave_one_out(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self._inner.leave_one_out(rows)

    def left_out_variances(self, rows: np.ndarray) -> np.ndarray:
        return self._inner.left_out_variances(rows)

    def left_out_influence(self, rows: np.ndarray) -> np.ndarray:
        return self._inner.left_out_influence(rows)

    def variance(self, rows: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        return self._inner.variance(rows @ self._rows.T, diagonal)

    def covariance(self, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
        return self._inner.covariance(rows @ self._rows.T, prior)

    def regrouped(self, sampling: Sampling) -> Self:
        result = copy.copy(self)
        result._inner = self._inner.regrouped(sampling)
        return result

    def influence(self, rows: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
        return self._inner.influence(rows @ self._rows.T)


class NormalEquations:
    """Φᵀ Φ and Φᵀ y, which are sums over the images. Weights are put into both Φ and y."""

    def __init__(self, width: int, outputs: int, dtype: str) -> None:
        self.matrix, self.moments = Products(width, dtype), np.zeros((width, outputs))

    def add(
        self, rows: np.ndarray, targets: np.ndarray, noise: np.ndarray, products: Inner = np.inner
    ) -> None:
        """``rows`` is overwritten."""
        rows *= (roots := noise[:, None] ** -0.5).astype(rows.dtype)
        targets = roots * targets
        self.matrix.add(rows.T, products)
        for batch in spans(len(rows), max(2**22 // rows.shape[1], 1)):
            self.moments += rows[batch].T @ targets[batch]

    def merge(self, other: "NormalEquations") -> None:
        self.matrix.merge(other.matrix)
        self.moments += other.moments


class Primal:
    """(Φᵀ Φ + α I) w = Φᵀ y. Its memory doesn't grow with the number of images.

    ``rows_of`` gives the features of some training images, for leaving them out. ``sample`` names
    those that it gives at once; by default they alone are credited with an `influence`.
    """

    def __init__(
        self,
        equations: NormalEquations,
        rows_of: Callable[[np.ndarray], np.ndarray],
        sample: np.ndarray,
        targets: np.ndarray,
        alpha: float | str,
        sampling: Sampling,
        memory: int,
        scratch: Path | None,
        backend: str = "cpu",
    ) -> None:
        self.rows_of, self._sample, self._targets = rows_of, sample, targets
        self._sampling, self._roots = sampling, sampling.noise(len(targets))[:, None] ** -0.5
        if alpha == "auto":  # as for an exact kernel: on a sample, since a noise is a noise
            chosen = sample[:: math.ceil(len(sample) / SAMPLE)]
            rows = rows_of(chosen)
            alpha = choose_alpha(
                rows @ rows.T, targets[chosen], sampling[chosen], memory, SAMPLE, part=True
            )
        inner = solve(
            equations.matrix,
            equations.moments,
            alpha,
            memory=memory,
            scratch=scratch,
            backend=backend,
        )
        self._inner, self.weights = inner, inner.weights
        self.alpha, self.jitter, self.residual = inner.alpha, inner.jitter, inner.residual
        # A ridge of 0 is the limit, in which the variances below don't depend on it.
        self._ridge = max(self.alpha + self.jitter, 1e-150)
        explained = np.sum(equations.moments * self.weights, axis=0)
        unexplained = np.sum((self._roots * targets) ** 2, axis=0) - explained
        # yᵀ(K + α I)⁻¹y / n, by Woodbury's identity
        self._present = sampling.present(len(targets))
        self.scales = np.maximum(unexplained, 1e-150) / self._ridge / self._present.sum()
        self.scale = float(self.scales.mean())
        self._noise = self.scale * self._ridge
        self._left_out = LeftOut(targets.shape)
        self._batch = min(_BATCH, max(len(self.weights) // 10, 128), inner.columns)

    def log_marginal_likelihood(self) -> float:
        (width, k), n = self.weights.shape, int(self._present.sum())
        log_determinant = self._inner.log_determinant + (n - width) * math.log(self._ridge)
        log_determinant -= 2 * float(np.log(self._roots[self._present]).sum())
        misfit = n * float(self.scales.sum())
        return -(misfit + k * (log_determinant + n * math.log(2 * math.pi))) / 2

    def leave_one_out(self, rows: np.ndarray | None = None) -> np.ndarray:
        """y − (y − ŷ) / (1 − h), with the leverage h = φᵀ(Φᵀ Φ + α I)⁻¹φ."""
        wanted = np.arange(len(self._targets)) if rows is None else rows
        missing = self._left_out.missing(wanted)
        with track("Leaving one out", len(missing)) as advance:
            for batch in self._sampling.batches(missing, self._batch):
                features, y = self.rows_of(batch), self._targets[batch]
                misses, variances = self._held_out(batch, features, y - features @ self.weights)
                self._left_out.keep(batch, y - misses, variances)
                advance(len(batch))
        return self._left_out.means[wanted]

    def left_out_variances(self, rows: np.ndarray) -> np.ndarray:
        self.leave_one_out(rows)
        return self._left_out.variances[rows]

    def variance(self, rows: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        return self._noise * self._inner.quadratic(rows)

    def covariance(self, rows: np.ndarray, prior: np.ndarray) -> np.ndarray:
        covariance = rows @ self._inner.solve(rows.T)
        return self._noise * (covariance + covariance.T) / 2

    def regrouped(self, sampling: Sampling) -> Self:
        result = copy.copy(self)
        result._sampling, result._left_out = sampling, LeftOut(self._targets.shape)
        return result

    def influence(self, rows: np.ndarray, needed: np.ndarray | None = None) -> np.ndarray:
        result, solved = np.zeros((len(rows), len(self._targets))), self._inner.solve(rows.T)
        for batch in self.batches(self._sample if needed is None else needed):
            result[:, batch] = (self._roots[batch] ** 2 * (self.rows_of(batch) @ solved)).T
        return result

    def left_out_influence(self, rows: np.ndarray) -> np.ndarray:
        together = self._sampling.with_companions(rows)
        features = self.rows_of(together)
        result = self._held_out(together, features, self.influence(features))[0]
        result = result[np.searchsorted(together, rows)]
        for each, row in zip(result, rows, strict=True):
            each[self._sampling.with_companions(row[None])] = 0
        return result

    def _held_out(
        self, rows: np.ndarray, features: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(I − H)⁻¹ values, with each group's block of the hat matrix H; and the variances."""
        roots = self._roots[rows]
        root = self._inner.whiten(roots * features).T
        divided, diagonal = self._sampling[rows].solve_group_blocks(root, roots * values, rest=True)
        return divided / roots, self._ridge * diagonal / roots[:, 0] ** 2

    def batches(self, rows: np.ndarray) -> Iterable[np.ndarray]:
        return (rows[batch] for batch in spans(len(rows), self._batch))
