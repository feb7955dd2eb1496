"""Choosing the ridge by leave-one-out error."""

import math

import numpy as np
import scipy.linalg

from .matrix import Matrix, mean_diagonal, resolution, submatrix

GRID = np.logspace(-10, 1, 45)  # in units of the mean diagonal
SAMPLE = 2048  # points; their eigendecomposition is one call of a few seconds


def choose_alpha(
    matrix: Matrix, targets: np.ndarray, memory: int, block: int, part: bool = False
) -> float:
    """The ridge on the grid with the least leave-one-out squared error.

    A large matrix is represented by a fixed random sample of its points. The ridge is a noise
    variance, which doesn't depend on how many points there are. With ``part``, ``matrix`` is
    already such a sample.
    """
    n = len(targets)
    size = max(min(n, SAMPLE, math.isqrt(memory // 32)), 1)  # eigh holds three float64 squares
    chosen = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
    values, vectors = scipy.linalg.eigh(
        submatrix(matrix, chosen, block), overwrite_a=True, check_finite=False, driver="evd"
    )
    # A negative eigenvalue shows how large the matrix's errors are. Stay clear above it.
    unit = mean_diagonal(matrix, block)
    alphas = np.unique(np.maximum(unit * GRID, max(unit * resolution(matrix), -2 * values[0])))

    rotated, squares = vectors.T @ targets[chosen], vectors**2
    errors = np.empty(len(alphas))
    for i, alpha in enumerate(alphas):
        inverse = 1 / (values + alpha)
        weights = vectors @ (inverse[:, None] * rotated)
        errors[i] = np.mean((weights / (squares @ inverse)[:, None]) ** 2)  # as in Posterior

    if size == n and not part:  # among ridges that differ by rounding, stay closest to the data
        return float(alphas[errors <= errors.min() * (1 + 1e-9)][0])
    # The whole matrix is worse conditioned than a sample, so take the largest ridge that costs
    # next to nothing.
    return float(alphas[errors <= errors.min() * 1.001][-1])
