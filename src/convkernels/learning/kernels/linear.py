"""The linear kernel on a named network's explicit features, which approximates its exact one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._support.runtime import Runtime
from ...exact.gram import KernelSpec
from ...features import Pictures
from ...features.maps import NetworkFeatures, learn
from ...features.maps.feature_map import Ranks
from ...features.stream import block_size, gathered, stream
from ...gp import Solution
from ...gp.linear import Dual
from ...layers import Layer
from . import linear_cost
from .base import Kernel, Problem
from .cost import Cost
from .exact import described
from .primal import solve_primal


@dataclass(frozen=True, eq=False)
class Linear(Kernel):
    """Its points are pictures, since their rows may be too many to hold. Predicting needs none."""

    spec: KernelSpec
    rank: Ranks
    features: NetworkFeatures

    holds_pictures, needs_basis = True, False

    def __str__(self) -> str:
        how = f", approximated at rank {self.rank}"
        return described(self.spec, self.features.preprocessing, how)

    @property
    def network(self) -> Layer:
        return self.spec.networks[0]

    @property
    def symmetry(self) -> str:
        return self.spec.symmetries[0]

    @property
    def width(self) -> int:
        return self.features.map.width

    def learned(self, pictures: Pictures, seed: int) -> Self:
        """The kernel with landmarks, in place of the plan for them."""
        plan, steps, runtime = self.features.map, self.features.preprocessing, pictures.runtime
        linear_cost.check_fits(plan, len(pictures), runtime)
        found = learn(plan, pictures.images, seed, runtime, lambda x: steps.apply(x, plan.dtype))
        return replace(self, features=NetworkFeatures(steps, found))

    def transform(self, pictures: Pictures) -> np.ndarray:
        """Return the pictures' rows."""
        return gathered(self.features.transform, pictures, block_size(self.width))

    def rows(self, points: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.transform(Pictures(points, runtime))

    def solve(self, problem: Problem, landmarks: np.ndarray | None) -> Solution:
        points, targets, alpha, sampling, runtime = problem
        pictures = Pictures(points, runtime)
        budget = linear_cost.divide(self.features.map, len(points), runtime)
        if budget.dual:
            solving = budget.solver, problem.scratch, runtime.backend, pictures.renderer.inner
            return Dual(self.transform(pictures), targets, alpha, sampling, *solving)
        work, size = self.features.transform, block_size(self.width)
        stored = stream(work, pictures, size) if runtime.store else None
        return solve_primal(
            problem, self.rows, stored, budget.depth, budget.keeps_sample, budget.solver
        )

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.rows(points, runtime)

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        rows = self.rows(points, runtime)
        return rows @ rows.T if joint else np.einsum("ij,ij->i", rows, rows, dtype=float)

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        result = np.empty((len(pictures), weights.shape[1]))
        for place, rows in stream(self.features.transform, pictures, block_size(self.width)):
            result[place] = rows @ weights
        return result

    def cost(self, train: Pictures, test: Pictures | None, solved: bool = True) -> Cost:
        return linear_cost.estimate(self.features, train, test)

    def check(self, train: Pictures, test: Pictures | None, solved: bool = True) -> float:
        return linear_cost.check(self.features.map, train, test)
