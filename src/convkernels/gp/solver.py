"""Solving (K + alpha·I) w = y, with jitter if it takes that."""

import math
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._support.checks import one_of, real, whole
from .._support.machine import available_memory
from .cholesky import factorise
from .device import allocate_on_device
from .matrix import Matrix, mean_diagonal, relative_residual, resolution, sampled_residual
from .posterior import Posterior
from .ridge import choose_alpha
from .rounded import RoundedTriangle
from .sampling import PLAIN, Sampling
from .triangle import Triangle, allocate

MAX_RESIDUAL = 1e-6
_MAX_SAMPLED = 0.05  # entries that are computed again round otherwise, as does a float32 factor
_MOST_IN_DOUBLE = 8192  # points; for fewer, a float32 factor would save only seconds
_MEMORY_SHARE = 0.85  # of what is available, when no budget is given


class JitterWarning(RuntimeWarning):
    """The matrix could be solved only after adding to its diagonal."""


def memory_budget(memory: int | None) -> int:
    """The bytes that were allowed, or else most of what is available."""
    return int(_MEMORY_SHARE * available_memory()) if memory is None else whole("memory", memory, 1)


def solve(
    matrix: Matrix,
    targets: ArrayLike,
    alpha: float | str,
    sampling: Sampling = PLAIN,
    *,
    memory: int | None = None,
    scratch: Path | None = None,
    backend: str = "cpu",
    costly: bool = False,
    threads: int = 1,
) -> Posterior:
    """Solve (K + alpha·I) w = y.

    Parameters
    ----------
    matrix : Matrix of shape (n, n)
        K. Only its lower triangle is used, block by block, and it is left unchanged.
    targets : array of shape (n, k)
    alpha : float or "auto"
        The ridge. "auto" chooses it by leave-one-out squared error.
    sampling : Sampling
        The points' groups and weights.
    memory : int, optional
        The bytes that the solver and the posterior may hold, beyond a few copies of the targets.
        By default, most of what is available.
    scratch : Path, optional
        The folder for the factor if it doesn't fit in ``memory``. By default, the system's
        temporary folder.
    backend : str
        With "cuda" or "auto", the factor is on the GPU if there is one, and if it fits.
    costly : bool
        Whether reading K computes it. It is then read only once: the residual is estimated from a
        few rows, and the factor is in `factor_dtype`. Otherwise the factor is in float64.
        Most of a float32 factor is rounded to 8 bits, unless the solve then fails.
    threads : int
        For the 8-bit products. The others take BLAS's threads.

    Warns
    -----
    JitterWarning
        If K + alpha·I is singular or indefinite to working precision.
    """
    targets = _checked_targets(targets, matrix.shape)
    memory = memory_budget(memory)
    problem, n = (matrix, targets, alpha, sampling, memory, costly), len(targets)
    if on_device := allocate_on_device(n, memory, backend):
        with suppress(MemoryError):  # another process may have taken what was free
            return _solve(*problem, on_device)
    dtype = factor_dtype(n, alpha, sampling) if costly else "float64"
    factor = allocate(n, memory, scratch, dtype)
    ridges = sampling.ridges(float(alpha), n) if dtype == "float32" else None
    if ridges is not None and RoundedTriangle.suits(factor, ridges):
        rounded = RoundedTriangle(factor, ridges, threads)
        if posterior := _attempt(matrix, targets, sampling, float(alpha), 0.0, rounded, costly):
            return posterior
        del rounded
    return _solve(*problem, factor)


def factor_dtype(n: int, alpha: float | str, sampling: Sampling = PLAIN) -> str:
    """float32 for a large matrix with entries near 1, if the ridge far outweighs its rounding."""
    ridge = 0 if isinstance(alpha, str) else alpha * sampling.noise(n).min()
    return "float32" if n > _MOST_IN_DOUBLE and ridge >= least_single_ridge(n) else "float64"


def least_single_ridge(n: int) -> float:
    """Rounding errors in float32 add up to a matrix whose norm is a few hundredths of this."""
    return 1e-5 * math.sqrt(n)


def _solve(
    matrix: Matrix,
    targets: np.ndarray,
    alpha: float | str,
    sampling: Sampling,
    memory: int,
    costly: bool,
    factor: Triangle,
) -> Posterior:
    if isinstance(alpha, str):
        one_of("alpha, if not a number,", alpha, ["auto"])
        alpha = choose_alpha(matrix, targets, sampling, memory, factor.block)
    alpha = real("alpha", alpha, 0)

    if posterior := _attempt(matrix, targets, sampling, alpha, 0.0, factor, costly):
        return posterior

    # Each attempt may cost a factorisation, so skip jitter that rounding or alpha would swamp.
    unit = mean_diagonal(matrix, factor.block)
    least = max(resolution(matrix), alpha / unit / 10)
    single = matrix[0:1, 0:1].dtype == np.float32
    remedy = ", and so may dtype='float64', above all for an NTK" if single else ""
    for power in range(round(math.log10(least)), 1):
        jitter = unit * 10.0**power
        if posterior := _attempt(matrix, targets, sampling, alpha, jitter, factor, costly):
            warnings.warn(
                f"the kernel matrix with alpha={alpha:g} is not positive definite to working "
                f"precision, so a jitter of {posterior.jitter:.3g} (1e{power} of the mean "
                "diagonal) was added to alpha. Duplicate inputs and float32 rounding cause this; "
                "a larger alpha avoids it" + remedy,
                JitterWarning,
                stacklevel=3,
            )
            return posterior
    raise ValueError(
        "the matrix is not positive definite even with its mean diagonal added to the diagonal, "
        "so it is not a kernel matrix; check that its rows and columns are the same inputs"
    )


def _attempt(
    matrix: Matrix,
    targets: np.ndarray,
    sampling: Sampling,
    alpha: float,
    jitter: float,
    factor: Triangle,
    costly: bool,
) -> Posterior | None:
    """The posterior, if the factorisation succeeds and its solution satisfies the equations."""
    ridge = sampling.ridges(alpha + jitter, len(targets))
    if not factorise(matrix, ridge, factor):
        return None
    with np.errstate(over="ignore", invalid="ignore"):  # these end up in the residual
        posterior = Posterior(factor, targets, sampling, alpha, jitter)
        equations = matrix, ridge, posterior.weights, targets, factor.block
        if costly:
            posterior.residual = sampled_residual(*equations)
        else:
            posterior.residual = relative_residual(*equations, factor.xp, factor.blas)
    return posterior if posterior.residual <= (_MAX_SAMPLED if costly else MAX_RESIDUAL) else None


def _checked_targets(targets: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise ValueError(f"the matrix must be square and not empty, got shape {shape}")
    array = np.array(targets, dtype=np.float64, order="C")
    if array.ndim != 2 or len(array) != shape[0] or array.size == 0:
        raise ValueError(f"targets must have shape ({shape[0]}, outputs), got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("targets contain NaN or infinity")
    return array
