"""Kernel regression on a `Gram`, with the matrix in memory or on disk as its size demands."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .._files import StrPath
from ..gram import Gram
from ..solve import Matrix, Posterior, solve
from . import cost


def posteriors(gram: Gram, targets: np.ndarray, alpha: float | str) -> Iterator[Posterior]:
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
        for matrix in matrices:
            yield solve(matrix, targets, alpha, memory=gram.runtime.memory, scratch=scratch)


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
