"""Picking a solver, by the kind of kernel, the number of points and the memory budget."""

import numpy as np

from ..kernels import Exact, Gaussian, Kernel, Linear
from . import gaussian, linear
from .base import Problem, Solver
from .dense import DenseSolver
from .exact import ExactSolver

_MOST_DENSE = 1024  # points whose matrix is held whole, and checked in full


def plan(kernel: Kernel, problem: Problem) -> Solver:
    """Return the solver for a new model."""
    count = len(problem.points)
    size = gaussian.basis_size(kernel, problem) if isinstance(kernel, Gaussian) else count
    landmarks = (
        np.sort(np.random.default_rng(0).permutation(count)[:size]) if size < count else None
    )
    return with_basis(kernel, problem, landmarks)


def with_basis(kernel: Kernel, problem: Problem, landmarks: np.ndarray | None) -> Solver:
    """Return the solver for a model whose basis is settled, as a saved one's is."""
    match kernel:
        case Exact():
            return ExactSolver(kernel, problem)
        case Linear():
            return linear.LinearSolver(kernel, problem)
        case Gaussian() if landmarks is not None:
            return gaussian.NystromSolver(kernel, problem, landmarks)
        case Gaussian() if len(problem.points) > _MOST_DENSE:
            return gaussian.TiledSolver(kernel, problem)
    return DenseSolver(kernel, problem)
