"""Solving `auto`'s kernel on many points: tile by tile, or on as many landmarks as fit."""

import math
from functools import partial

import numpy as np

from ..._support.runtime import Runtime
from ...features.gpu import renderer_for
from ...features.stream import Shelf
from ...gp import Posterior, memory_budget, memory_needed, solve
from ...gp.nystrom import Nystrom, Projection
from ...gp.solver import factor_dtype
from ..cost import Cost, product_rate, solve_flops, solve_seconds
from ..kernels.gaussian import CONSTANT, Gaussian
from .base import Problem, Solver
from .primal import solve_primal

_LANDMARK_FLOPS = 1e14  # for projecting all points on the landmarks
_BYTES_PER_PAIR = 20  # of landmarks: two factors, the normal equations, and room to work
_BYTES_PER_EXAMPLE = 400  # beside its point: its targets, groups and signature, and their copies


class TiledSolver(Solver[Gaussian]):
    """It computes each tile of the matrix as the factorisation reads it, and keeps none."""

    def solve(self) -> Posterior:
        points, targets, alpha, sampling, runtime = self.problem
        limits = self.problem.limits
        limits["memory"] = _room(self.kernel, self.problem)
        matrix = _Tiles(self.kernel, points, runtime)
        limits |= {"costly": True, "threads": matrix.renderer.threads}
        return solve(matrix, targets, alpha, sampling, **limits)

    def cost(self) -> Cost:
        n, dtype = len(self.problem.points), _dtype(self.problem)
        seconds = solve_seconds(solve_flops(n), n, self.problem.runtime) / (
            1 + (dtype == "float32")
        )
        memory = memory_needed(n, dtype) + _held(self.kernel, self.problem)
        return Cost(n * n // 2, solve_seconds=seconds, memory_bytes=memory)


class NystromSolver(Solver[Gaussian]):
    """It projects the kernel on the landmark points, which is approximate."""

    landmarks: np.ndarray

    def solve(self) -> Nystrom:
        basis, room = self.problem.points[self.landmarks], _room(self.kernel, self.problem)
        among = self.kernel.cross(basis, basis, self.problem.runtime)
        projection = Projection(among.astype(np.float32, "C"))
        del among
        features = partial(_projected, self.kernel, basis, projection)
        depth = int(np.clip(room // (100 * len(basis)), 64, 4096))
        primal = solve_primal(self.problem, features, None, depth, False, room // 2)
        return Nystrom(primal, projection, 1 + CONSTANT)

    def cost(self) -> Cost:
        n, count = len(self.problem.points), len(self.landmarks)
        seconds = solve_seconds(solve_flops(count), count, self.problem.runtime)
        seconds += 2 * n * count**2 / product_rate("float32")
        memory = _BYTES_PER_PAIR * count**2 + _held(self.kernel, self.problem)
        return Cost(n * count, solve_seconds=seconds, memory_bytes=memory)


def basis_size(kernel: Gaussian, problem: Problem) -> int:
    """Return how many of the points can carry weights, within the memory budget."""
    n, room = len(problem.points), _room(kernel, problem)
    if memory_needed(n, _dtype(problem)) <= room:
        return n
    most = min(math.sqrt(room / _BYTES_PER_PAIR), room / (4 * kernel.record.itemsize))
    return min(max(int(min(most, math.sqrt(_LANDMARK_FLOPS / n))), 64), n)


def _projected(
    kernel: Gaussian,
    basis: np.ndarray,
    projection: Projection,
    points: np.ndarray,
    runtime: Runtime,
) -> np.ndarray:
    return projection(kernel.cross(points, basis, runtime))


def _dtype(problem: Problem) -> str:
    return factor_dtype(len(problem.points), problem.alpha, problem.sampling)


def _held(kernel: Gaussian, problem: Problem) -> int:
    """The bytes that the examples keep in memory during the solve."""
    n = len(problem.points)
    return n * (
        _BYTES_PER_EXAMPLE + kernel.is_resident(n, problem.runtime) * kernel.record.itemsize
    )


def _room(kernel: Gaussian, problem: Problem) -> int:
    """The solver's memory: the budget, less what the examples already hold."""
    budget = memory_budget(problem.runtime.memory)
    if problem.runtime.memory is None:  # what is available already leaves them out
        return budget
    return max(budget - _held(kernel, problem), budget // 4)


class _Tiles:
    """The training matrix, as a `Matrix` whose blocks are computed when they are read."""

    def __init__(self, kernel: Gaussian, points: np.ndarray, runtime: Runtime) -> None:
        self.kernel, self.points, self.shape = kernel, points, (len(points), len(points))
        self.flops_per_entry = kernel.record.itemsize  # 8-bit products run twice as fast
        self.renderer = renderer_for(runtime)
        self.shelf = Shelf.of(runtime, points["0"]["square"][None])
        self.rows, self.against = slice(0), kernel.against(points[:1], self.renderer)

    def __getitem__(self, block: tuple[slice, slice]) -> np.ndarray:
        if self.shelf and (tile := self.shelf.read(*block)) is not None:
            return tile
        if block[0] != self.rows:  # the solver reads along rows
            self.rows = block[0]
            self.against = self.kernel.against(self.points[block[0]], self.renderer)
        tile = self.against(self.points[block[1]]).T
        if self.shelf:
            self.shelf.write(tile, *block)
        return tile
