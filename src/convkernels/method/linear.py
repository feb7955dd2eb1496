"""The road on the linear-time engine: explicit features, and ridge regression on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._progress import showing
from ..gram.cluster import check_client
from ..maps import FeatureMap, learn, plan_map
from ..runtime import Runtime
from ..solve import PLAIN, Sampling, Solution
from ..solve.linear import Dual, Primal
from . import linear_cost
from .cost import Cost, rows_to_leave_out
from .fitted import Fitted, lookout_sample
from .job import KernelJob
from .method import Method
from .row_store import RowStore
from .rows import Featurizer, TrainingRows, normal_equations


@dataclass(frozen=True, eq=False)
class LinearJob(KernelJob):
    plan: FeatureMap
    budget: linear_cost.Budget

    @classmethod
    def of(
        cls, method: Method, runtime: Runtime, images: np.ndarray, test: np.ndarray | None
    ) -> Self:
        assert method.rank is not None
        if runtime.client is not None:
            check_client(runtime.client)
        steps = method.fit_preprocessing(images[rows_to_leave_out(len(images))])
        plan = plan_map(
            method.kernels(steps.features), images.shape, method.rank, method.components
        )
        budget = linear_cost.divide(plan, len(images), runtime)
        return cls(method, runtime, images, test, steps, plan, budget)

    def cost(self) -> Cost:
        return linear_cost.estimate(
            self.plan, self.preprocessing, self.images, self._work(), self.budget, self.runtime
        )

    def check(self) -> float:
        return linear_cost.check(self.plan, self._work(), self.budget, self.runtime)

    def test_scores(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        assert self.test_images is not None
        with showing(self.runtime.progress):
            scores = self.featurizer.scores(self.test_images, weights[0], self.runtime, self._store)
        return scores[None]

    def solutions(self, targets: np.ndarray, sampling: Sampling = PLAIN) -> Iterator[Solution]:
        featurizer, images, runtime = self.featurizer, self.images, self.runtime
        scratch = None if runtime.store is None else Path(runtime.store).absolute().parent
        solving = targets, self.method.alpha, sampling, self.budget.solver, scratch, runtime.backend
        if self.budget.dual:
            rows = featurizer.gathered(images, runtime, self._store)
            yield Dual(rows, *solving, featurizer.array_module(runtime))
            return
        sample = rows_to_leave_out(len(images))
        kept = TrainingRows(
            featurizer, images, sample if self.budget.keeps_sample else sample[:0], runtime
        )
        equations = normal_equations(
            kept, targets, sampling.noise(len(images)), self.budget.depth, runtime, self._store
        )
        yield Primal(equations, kept, sample, *solving)

    def _fitted(self, **common: Any) -> Fitted:
        sample = lookout_sample(self.images, common["sampling"])
        return LinearFitted(featurizer=self.featurizer, sample=sample, **common)

    @cached_property
    def _store(self) -> RowStore | None:
        path = self.runtime.store
        return None if path is None else RowStore(Path(path), self.method, self.images)

    @cached_property
    def featurizer(self) -> Featurizer:
        """The landmarks are the first real work, so they wait until they are needed."""
        if self._store and (saved := self._store.read_map()):
            return Featurizer(
                saved[0], replace(self.plan, steps=saved[1], features=saved[0].features)
            )
        steps, dtype = self.preprocessing, self.method.dtype
        learned = learn(
            self.plan, self.images, self.method.seed, self.runtime, lambda x: steps.apply(x, dtype)
        )
        if self._store:
            self._store.write_map(steps, learned.steps)
        return Featurizer(steps, learned)

    def _work(self) -> linear_cost.Work:
        splits = [each for each in (self.images, self.test_images) if each is not None]
        total, store = sum(map(len, splits)), self._store
        if store is None or store.read_map() is None:
            return linear_cost.Work(len(self.images), total, total, True)
        return linear_cost.Work(
            len(self.images), total, sum(store.lacking(each, self.plan) for each in splits), False
        )


@dataclass(eq=False, kw_only=True)
class LinearFitted(Fitted):
    """Landmarks and weights. What a prediction costs doesn't depend on the training images."""

    featurizer: Featurizer
    sample: tuple[np.ndarray, Sampling] | None = None  # for the lookout, which a file holds instead

    def _scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.featurizer.scores(images, self.weights, runtime)

    def extended(self, images: np.ndarray, runtime: Runtime, **changes: Any) -> Self:
        raise ValueError(
            "a model with a rank keeps nothing of its training images, so none can be added; fit "
            "it again on them all"
        )

    def _lookout_sample(self) -> tuple[np.ndarray, Sampling]:
        assert self.sample is not None
        return self.sample

    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        rows = self.featurizer.rows(images, runtime)
        return rows, np.einsum("ij,ij->i", rows, rows, dtype=float)

    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        rows = self.featurizer.rows(images, runtime)
        return rows @ rows.T

    def solution(self, runtime: Runtime) -> Solution:
        if self.solved is None:
            raise ValueError(
                "a model with a rank keeps no training images in its file, so once loaded it has "
                "no variances, likelihood or leave-one-out; ask for those before saving"
            )
        return self.solved
