"""A network's exact kernel: a `Gram`, in memory or on disk as its size demands."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..._support.runtime import Runtime
from ...exact.gram import Gram, KernelSpec
from ...exact.preprocessing import Preprocessing
from ...features import Pictures
from ...gp import Matrix, Posterior, solve
from ...layers import Layer
from . import exact_cost
from .base import Kernel, Problem
from .cost import Cost, check_disk


@dataclass(frozen=True, eq=False)
class Exact(Kernel):
    """A model's ``spec`` has one kernel. A sweep's has several, which are computed in one pass."""

    spec: KernelSpec
    preprocessing: Preprocessing
    # The last basis, its inputs and its diagonal, which would cost as much as a prediction.
    _last: list[Any] = field(default_factory=lambda: [None], init=False, repr=False)

    holds_pictures = True

    def __str__(self) -> str:
        return described(self.spec, self.preprocessing)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exact, (self.spec, self.preprocessing)

    @property
    def network(self) -> Layer:
        return self.spec.networks[0]

    @property
    def symmetry(self) -> str:
        return self.spec.symmetries[0]

    def gram(self, images: np.ndarray, runtime: Runtime, basis: np.ndarray | None = None) -> Gram:
        inputs = self.preprocessing.apply(images, self.spec.dtype)
        if basis is None:
            return Gram(self.spec, inputs, None, runtime)
        if (last := self._last[0]) is None or last[0] is not basis:
            last = self._remember(basis, self.gram(basis, runtime))
        return Gram(self.spec, inputs, last[1], runtime, z_diagonal=last[2])

    def _remember(self, basis: np.ndarray, gram: Gram) -> tuple[np.ndarray, ...]:
        self._last[0] = last = basis, gram.x, gram.z_diagonal
        return last

    def solve(self, problem: Problem, landmarks: np.ndarray | None) -> Posterior:
        (solution,) = self.solutions(problem)
        return solution

    def solutions(self, problem: Problem) -> Iterator[Posterior]:
        """Solve for each of the kernels in turn."""
        points, targets, alpha, sampling, runtime = problem
        gram = self.gram(points, runtime)
        self._remember(points, gram)
        with ExitStack() as stack:
            matrices: Iterable[Matrix]
            if disk := exact_cost.footprint(gram)[1]:
                from ...exact.gram.store import fill

                check_disk(disk, runtime.store)
                folder = runtime.store or stack.enter_context(TemporaryDirectory("-convkernels"))
                matrices = fill(folder, gram, description="Training kernel")
            else:
                matrices = gram.to_array("Training kernel")
            for matrix in matrices:
                yield solve(
                    *(matrix, targets, alpha, sampling),
                    memory=runtime.memory,
                    scratch=problem.scratch,
                    backend=runtime.backend,
                )

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.gram(points, runtime, basis).to_array()[0]

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        gram = self.gram(points, runtime)
        return gram.to_array()[0] if joint else gram.diagonal()[0]

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.all_scores(pictures, basis, [weights])[0]

    def all_scores(
        self, pictures: Pictures, basis: np.ndarray, weights: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The scores of each kernel, as (kernels, M, outputs). A store keeps the tiles."""
        gram = self.gram(pictures.images, pictures.runtime, basis)
        result = np.zeros((*gram.shape[:2], weights[0].shape[1]))
        if (store := pictures.runtime.store) is None:
            tiles = gram.stream(description="Test kernel")
        else:
            from ...exact.gram.store import fill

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

    def cost(self, train: Pictures, test: Pictures | None, solved: bool = True) -> Cost:
        return exact_cost.estimate(*self._grams(train, test), solved)

    def check(self, train: Pictures, test: Pictures | None, solved: bool = True) -> float:
        return exact_cost.check(*self._grams(train, test), solved)

    def _grams(self, train: Pictures, test: Pictures | None) -> tuple[Gram, Gram | None]:
        gram = self.gram(train.images, train.runtime)
        if test is None:
            return gram, None
        inputs = self.preprocessing.apply(test.images, self.spec.dtype)
        return gram, Gram(self.spec, inputs, gram.x, test.runtime)


def described(spec: KernelSpec, preprocessing: Preprocessing, how: str = "") -> str:
    network, kind, symmetry = spec.outputs[0]
    steps = [step for step in (preprocessing.whitening, spec.features, network) if step is not None]
    views = {"none": "", "mirror": " with flips"}.get(symmetry, f" with symmetry {symmetry!r}")
    return f"{kind.upper()}{views}{how}: {' → '.join(map(repr, steps))}"
