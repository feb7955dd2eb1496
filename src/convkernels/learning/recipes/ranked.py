"""The recipe for a named network with a rank, and the time that its features take."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._support.machine import thread_count
from ...exact.gram.fingerprint import of_array
from ...exact.network_file import encode
from ...features import maps
from ...features.stream import block_size, lacking
from ...gp.sampling import rows_to_leave_out
from ..cost import BEST_RATE, Cost, check_disk, product_rate, timed
from ..kernels import Linear
from ..model import Examples, Method
from ..solvers import Problem
from ..solvers.linear import LinearSolver, check_fits
from .named import NamedRecipe


class RankedRecipe(NamedRecipe):
    """It learns the landmarks of the network's explicit features."""

    cheaper = "a smaller --rank"

    @cached_property
    def planned(self) -> Linear:
        """The kernel, with every shape settled and no landmarks yet."""
        request, shape = self.request, self._present.images.shape
        assert request.rank is not None
        learned = self._preprocessing(rows_to_leave_out(shape[0]))
        spec = replace(request.spec, features=learned.features)
        plan = maps.plan_map(spec, shape, request.rank, request.components)
        return Linear(spec, request.rank, maps.NetworkFeatures(learned, plan))

    def features(self) -> Linear:
        plan, steps = self.planned.features.map, self.planned.features.preprocessing
        images, seed, runtime = self._present.images, self.request.seed, self.train.runtime
        check_fits(plan, len(images), runtime)
        found = maps.learn(plan, images, seed, runtime, lambda x: steps.apply(x, plan.dtype))
        return replace(self.planned, features=maps.NetworkFeatures(steps, found))

    def select(self, examples: Examples) -> Method:
        kept = self._kept(self._identity, lambda: self.method(self.features()), self.planned)
        return self.method(kept.kernel)  # the ridge may differ from the store's

    def cost(self, solved: bool = True) -> Cost:
        """From a short run of the map with arbitrary landmarks, and the rate of a product."""
        plan, count, renderer = self.planned.features.map, len(self.train), self.train.renderer
        cost, left = self._solver.cost(), self._lacking()
        features = replace(self.planned.features, map=maps.placeholder(plan))
        sample = self.train[: maps.batch_size(plan.steps, plan.dtype) * renderer.threads]
        each = min(timed(lambda: features.transform(sample)) for _ in range(3)) / len(sample)
        seconds = (left + cost.entries / plan.width) * each
        if left == count + len(self.test or ()):
            seconds += maps.learning_flops(plan, count) / product_rate(plan.dtype, renderer.xp)
        memory = max(cost.memory_bytes, maps.working_bytes(plan, count, renderer.threads))
        return Cost(
            left * plan.width,
            seconds,
            cost.solve_seconds,
            memory,
            self._disk_bytes(),
            plan.size_bytes,
        )

    def check(self, solved: bool = True) -> float:
        runtime = self.train.runtime
        check_disk(self._disk_bytes(), runtime.store)
        if runtime.client is not None or runtime.backend == "cuda":
            return 0.0
        operations = self._lacking() * self.planned.features.map.flops + self._solver.product_flops
        return 2 * operations / (BEST_RATE * thread_count(runtime.n_jobs))

    @cached_property
    def _solver(self) -> LinearSolver:
        return LinearSolver(self.planned, Problem.to_cost(self.train.images, self.train.runtime))

    def _lacking(self) -> int:
        """The pictures whose features are in no store."""
        size = block_size(self.planned.width)
        return sum(lacking(each, size) for each in (self.train, self.test) if each)

    def _disk_bytes(self) -> int:
        stored = 0 if self.train.runtime.store is None else len(self.train) + len(self.test or ())
        row = self.planned.width * np.dtype(self.request.dtype).itemsize
        return self._solver.disk_bytes + stored * row

    def _identity(self) -> dict[str, Any]:
        ((network, _, symmetry),) = (spec := self.request.spec).outputs
        own = {"network": encode(network), "symmetry": symmetry, "normalize": spec.normalize}
        return own | {"weights": self.weights is None or of_array(self.weights[None])}
