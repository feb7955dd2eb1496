"""Choosing the ridge by leave-one-out error."""

import math

import numpy as np

from .matrix import Matrix, mean_diagonal, resolution, submatrix
from .sampling import Sampling
from .spectrum import Spectrum

GRID = np.logspace(-10, 1, 45)  # in units of the mean diagonal
SAMPLE = 2048  # points; their eigendecomposition is one call of a few seconds


def choose_alpha(
    matrix: Matrix,
    targets: np.ndarray,
    sampling: Sampling,
    memory: int,
    block: int,
    part: bool = False,
) -> float:
    """The ridge on the grid with the least leave-one-out squared error.

    A large matrix is represented by a fixed random sample of its points. The ridge is a noise
    variance, which doesn't depend on how many points there are. With ``part``, ``matrix`` is
    already such a sample.
    """
    present = np.flatnonzero(sampling.present(len(targets)))
    n = len(present)
    size = max(min(n, SAMPLE, math.isqrt(memory // 32)), 1)  # eigh holds three float64 squares
    chosen = present[np.sort(np.random.default_rng(0).choice(n, size, replace=False))]
    spectrum = Spectrum(submatrix(matrix, chosen, block), targets[chosen], sampling[chosen])
    # A negative eigenvalue shows how large the matrix's errors are. Stay clear above it.
    unit = mean_diagonal(matrix, block)
    least = max(unit * resolution(matrix), -2 * spectrum.values[0])
    alphas = np.unique(np.maximum(unit * GRID, least))
    errors = np.array([spectrum.error(alpha) for alpha in alphas])

    if size == n and not part:  # among ridges that differ by rounding, stay closest to the data
        return float(alphas[errors <= errors.min() * (1 + 1e-9)][0])
    # The whole matrix is worse conditioned than a sample, so take the largest ridge that costs
    # next to nothing.
    return float(alphas[errors <= errors.min() * 1.001][-1])
