"""The road on the exact engine: a `Gram`, in memory or on disk as its size demands."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from .._files import StrPath
from .._progress import showing
from ..features import Preprocessing
from ..gram import Gram
from ..runtime import Runtime
from ..solve import PLAIN, Matrix, Posterior, Sampling, Solution, solve
from . import cost
from .cost import Cost
from .fitted import Fitted, of_solution
from .job import KernelJob
from .method import Method


@dataclass(frozen=True, eq=False)
class ExactJob(KernelJob):
    train: Gram
    test: Gram | None
    solved: bool = True  # otherwise the training kernel only goes to the store

    @classmethod
    def of(
        cls, method: Method, runtime: Runtime, images: np.ndarray, test: np.ndarray | None
    ) -> Self:
        steps = method.fit_preprocessing(images)
        spec = method.kernels(steps.features)
        train, cross = Gram(spec, steps.apply(images, spec.dtype), None, runtime), None
        if test is not None:
            inputs = steps.apply(test, spec.dtype)
            cross = Gram(spec, inputs, train.x, runtime, z_diagonal=train.z_diagonal)
        return cls(method, runtime, images, test, steps, train, cross)

    def cost(self) -> Cost:
        return cost.estimate(self.train, self.test, self.solved)

    def check(self) -> float:
        return cost.check(self.train, self.test, self.solved)

    def test_scores(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        assert self.test is not None
        with showing(self.runtime.progress):
            return predictions(self.test, weights, self.runtime.store)

    def solutions(self, targets: np.ndarray, sampling: Sampling = PLAIN) -> Iterator[Solution]:
        return posteriors(self.train, targets, self.method.alpha, sampling)

    def _fitted(self, **common: Any) -> Fitted:
        images, diagonal = self.images.copy(), self.train.z_diagonal
        return ExactFitted(
            images=images, diagonal=diagonal, preprocessing=self.preprocessing, **common
        )


@dataclass(eq=False, kw_only=True)
class ExactFitted(Fitted):
    preprocessing: Preprocessing
    images: np.ndarray  # (N, H, W, C), before preprocessing
    diagonal: np.ndarray  # (1, N): `Gram.z_diagonal`, which would cost as much as a prediction

    def _scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return predictions(self._gram(images, runtime, True), [self.weights])[0]

    def gallery(self) -> np.ndarray:
        return self.images

    def extended(self, images: np.ndarray, runtime: Runtime, **changes: Any) -> Self:
        """The preprocessing stays. The kernel was not kept, so it is computed again."""
        images = np.concatenate([self.images, images])
        gram = self._gram(images, runtime, False)
        with showing(runtime.progress):
            (solved,) = posteriors(gram, changes["targets"], self.alpha, changes["sampling"])
        return replace(
            self, images=images, diagonal=gram.z_diagonal, **changes, **of_solution(solved)
        )

    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        gram = self._gram(images, runtime, True)
        return gram.to_array()[0], gram.diagonal()[0]

    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self._gram(images, runtime, False).to_array()[0]

    def solution(self, runtime: Runtime) -> Solution:
        if self.solved is None:
            gram, ridge = self._gram(self.images, runtime, False), self.alpha + self.jitter
            with showing(runtime.progress):
                (self.solved,) = posteriors(gram, self.targets, ridge, self.sampling)
        return self.solved

    def _gram(self, images: np.ndarray, runtime: Runtime, against_training: bool) -> Gram:
        spec = self.method.kernels(self.preprocessing.features)
        inputs = self.preprocessing.apply(images, spec.dtype)
        if against_training:
            return Gram(spec, inputs, self._inputs, runtime, z_diagonal=self.diagonal)
        return Gram(spec, inputs, None, runtime)

    @cached_property
    def _inputs(self) -> np.ndarray:
        return self.preprocessing.apply(self.images, self.method.dtype)


def posteriors(
    gram: Gram, targets: np.ndarray, alpha: float | str, sampling: Sampling
) -> Iterator[Posterior]:
    """Solve for each of the symmetric ``gram``'s outputs in turn."""
    store, (_, disk) = gram.runtime.store, cost.footprint(gram)
    with ExitStack() as stack:
        matrices: Iterable[Matrix]
        if disk:
            from ..gram.store import fill

            cost.check_disk(disk, store)
            folder = store or stack.enter_context(TemporaryDirectory(prefix="convkernels-"))
            matrices = fill(folder, gram, description="Training kernel")
        else:
            matrices = gram.to_array("Training kernel")
        scratch = None if store is None else Path(store).absolute().parent
        memory, backend = gram.runtime.memory, gram.runtime.backend
        for matrix in matrices:
            yield solve(
                matrix, targets, alpha, sampling, memory=memory, scratch=scratch, backend=backend
            )


def predictions(
    gram: Gram, weights: Sequence[np.ndarray], store: StrPath | None = None
) -> np.ndarray:
    """K(test, train) @ weights for each output, as (outputs, M, targets), a tile at a time."""
    result = np.zeros((*gram.shape[:2], weights[0].shape[1]))
    if store is None:
        tiles = gram.stream(description="Test kernel")
    else:
        from ..gram.store import fill

        stored = fill(store, gram, "test", "Test kernel")
        tiles = (
            (tile, np.array([matrix[gram.region(tile)] for matrix in stored]))
            for tile in gram.tiles
        )
    with closing(tiles):
        for tile, values in tiles:
            rows, cols = gram.region(tile)
            for total, block, vectors in zip(result, values, weights, strict=True):
                # Not BLAS: its threads would go on spinning, and slow the next tile.
                total[rows] += np.einsum(
                    "ij,kj->ik", block, np.ascontiguousarray(vectors[cols].T), dtype=float
                )
    return result
