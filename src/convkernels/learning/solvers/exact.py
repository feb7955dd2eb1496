"""Solving a network's exact kernel, whose matrix is in memory or on disk as its size demands."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import numpy as np

from ...exact.gram import Gram
from ...gp import Matrix, Posterior, disk_needed, memory_budget, memory_needed, solve
from ..cost import Cost, check_disk, solve_flops, solve_seconds
from ..kernels import Exact
from .base import Solver


class ExactSolver(Solver[Exact]):
    """A sweep's kernel has several matrices, which are computed in one pass."""

    def solve(self) -> Posterior:
        (solution,) = self.solutions()
        return solution

    def solutions(self) -> Iterator[Posterior]:
        """Solve for each of the matrices in turn."""
        points, targets, alpha, sampling, runtime = self.problem
        gram = self.kernel.gram(points, runtime)
        self.kernel.remember(points, gram)
        with ExitStack() as stack:
            matrices: Iterable[Matrix]
            if disk := footprint(gram)[1]:
                from ...exact.gram.store import fill

                check_disk(disk, runtime.store)
                folder = runtime.store or stack.enter_context(TemporaryDirectory("-convkernels"))
                matrices = fill(folder, gram, description="Training kernel")
            else:
                matrices = gram.to_array("Training kernel")
            for matrix in matrices:
                yield solve(matrix, targets, alpha, sampling, **self.problem.limits)

    def cost(self) -> Cost:
        gram = self.kernel.gram(self.problem.points, self.problem.runtime)
        outputs, n, _ = gram.shape
        seconds = outputs * solve_seconds(solve_flops(n), n, gram.runtime)
        return Cost(n * (n + 1) // 2, 0.0, seconds, *footprint(gram))


def footprint(gram: Gram) -> tuple[int, int]:
    """Bytes of memory, beyond the images, and of disk. The factor has the first claim on memory."""
    outputs, n, _ = gram.shape
    budget, factor = memory_budget(gram.runtime.memory), memory_needed(n)
    matrices = outputs * n * n * np.dtype(gram.spec.dtype).itemsize
    if gram.runtime.store is None and matrices + factor <= budget:
        return matrices + max(factor, gram.tile_memory), 0
    disk = stored_bytes(gram) + (disk_needed(n) if factor > budget else 0)
    return max(min(factor, budget), gram.tile_memory), disk


def stored_bytes(gram: Gram) -> int:
    outputs, m, n = gram.shape
    count = m * (m + min(gram.side, m)) // 2 if gram.symmetric else m * n
    return outputs * count * np.dtype(gram.spec.dtype).itemsize
