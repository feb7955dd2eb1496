"""Solving on a network's explicit features, in the dual or the primal form."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._support.machine import available_memory, size_text, thread_count
from ..._support.runtime import Runtime
from ...features import Pictures
from ...features.gpu import renderer_for
from ...features.maps import FeatureMap, working_bytes
from ...features.stream import block_size, stream
from ...gp import Solution, disk_needed, flops, memory_budget, memory_needed
from ...gp.linear import Dual
from ...gp.products import cells
from ...gp.sampling import rows_to_leave_out
from ..cost import Cost, product_rate, solve_seconds
from ..kernels import Linear
from .base import Solver
from .primal import solve_primal

_DEPTH = 4096  # rows in a product for the normal equations; adding it in then costs 3% more
_HELD = 0.8  # of the budget at most, since the solver needs some even if its factor is on disk


class Budget(NamedTuple):
    """The form of the solve, and how it divides the memory."""

    dual: bool
    depth: int  # rows that wait for the normal equations
    keeps_sample: bool  # whether the rows to be left out are kept, or made again
    held: int  # bytes, while solving
    solver: int


class LinearSolver(Solver[Linear]):
    """It takes whichever form is cheaper and fits."""

    @cached_property
    def budget(self) -> Budget:
        return divide(self.kernel.features.map, len(self.problem.points), self.problem.runtime)

    @property
    def side(self) -> int:
        """That of the matrix that is factorised."""
        return len(self.problem.points) if self.budget.dual else self.kernel.width

    @property
    def product_flops(self) -> float:
        return len(self.problem.points) * self.kernel.width * self.side

    @property
    def disk_bytes(self) -> int:
        return disk_needed(self.side) if memory_needed(self.side) > self.budget.solver else 0

    def solve(self) -> Solution:
        points, targets, alpha, sampling, runtime = problem = self.problem
        kernel, budget, pictures = self.kernel, self.budget, Pictures(points, runtime)
        if budget.dual:
            solving = budget.solver, problem.scratch, runtime.backend, pictures.renderer.inner
            return Dual(kernel.transform(pictures), targets, alpha, sampling, *solving)
        work, size = kernel.features.transform, block_size(kernel.width)
        stored = stream(work, pictures, size) if runtime.store else None
        return solve_primal(
            problem, kernel.rows, stored, budget.depth, budget.keeps_sample, budget.solver
        )

    def cost(self) -> Cost:
        """Its entries are the features that are made a second time, to be left out."""
        budget, side, runtime = self.budget, self.side, self.problem.runtime
        left_out = len(rows_to_leave_out(len(self.problem.points)))
        factoring = flops(side) + left_out * side**2 / (3 if budget.dual else 1)
        rate = product_rate(self.kernel.features.map.dtype, renderer_for(runtime).xp)
        seconds = self.product_flops / rate + solve_seconds(factoring, side, runtime)
        again = 0 if budget.dual or budget.keeps_sample else left_out * self.kernel.width
        memory = budget.held + min(memory_needed(side), budget.solver)
        return Cost(again, 0.0, seconds, memory, self.disk_bytes)


def check_fits(plan: FeatureMap, count: int, runtime: Runtime) -> None:
    """Refuse a map that cannot be learned and run in this machine's memory."""
    needed, room = working_bytes(plan, count, thread_count(runtime.n_jobs)), available_memory()
    if needed > room:
        raise ValueError(
            f"these features need {size_text(needed)} of memory, and {size_text(room)} is "
            f"available; {min(room / needed, 0.9):.2g} times the rank, or the pixels, would fit"
        )


def divide(plan: FeatureMap, count: int, runtime: Runtime) -> Budget:
    """The cheaper form of the solve that fits in the memory budget."""
    check_fits(plan, count, runtime)
    budget, size = memory_budget(runtime.memory), np.dtype(plan.dtype).itemsize
    row, block = plan.width * size, min(block_size(plan.width), count)
    dual = count * row + cells(count) * size
    depth = min(max(budget // (16 * row), block), max(_DEPTH, block), count)
    primal = depth * row + cells(plan.width) * size
    if dual <= _HELD * budget and (count < plan.width or primal > _HELD * budget):
        return Budget(True, 0, False, dual, budget - dual)
    if primal > _HELD * budget:
        values = _HELD * budget / size
        images = int(math.sqrt(plan.width**2 + 2 * values) - plan.width)
        raise ValueError(
            f"solving for {count:,} images of {plan.width:,} features needs "
            f"{size_text(min(dual, primal) / _HELD)}, and the budget is {size_text(budget)}. About "
            f"{images:,} images would fit, or any number with {int(math.sqrt(values)):,} features: "
            "lower the last rank, or pool more"
        )
    sample = len(rows_to_leave_out(count)) * row
    keeps = primal + sample + memory_needed(plan.width) <= budget
    held = primal + keeps * sample
    return Budget(False, depth, keeps, held, budget - held)
