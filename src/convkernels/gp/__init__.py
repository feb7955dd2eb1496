"""Kernel ridge regression and its Gaussian process, on matrices too large to hold whole."""

from .calibration import expected_calibration_error, fit_temperature, probabilities, reliability
from .cholesky import flops
from .matrix import Matrix
from .posterior import Posterior, Solution
from .sampling import PLAIN, Sampling
from .solver import JitterWarning, memory_budget, solve
from .triangle import disk_needed, memory_needed

__all__ = [
    "PLAIN",
    "JitterWarning",
    "Matrix",
    "Posterior",
    "Sampling",
    "Solution",
    "disk_needed",
    "expected_calibration_error",
    "fit_temperature",
    "flops",
    "memory_budget",
    "memory_needed",
    "probabilities",
    "reliability",
    "solve",
]
