"""Solving with the whole matrix in memory."""

from ...gp import Posterior, memory_needed, solve
from ..cost import Cost, solve_flops, solve_seconds
from ..kernels import Kernel
from .base import Solver


class DenseSolver(Solver[Kernel]):
    """It suits any kernel, on few points."""

    def solve(self) -> Posterior:
        points, targets, alpha, sampling, runtime = self.problem
        matrix = self.kernel.cross(points, points, runtime)
        return solve(matrix, targets, alpha, sampling, **self.problem.limits)

    def cost(self) -> Cost:
        n = len(self.problem.points)
        seconds = solve_seconds(solve_flops(n), n, self.problem.runtime)
        return Cost(n * n, solve_seconds=seconds, memory_bytes=8 * n * n + memory_needed(n))
