"""Kernel regression on a `Gram`, with the matrix in memory or on disk as its size demands."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from .._files import StrPath
from ..gram import Gram
from ..solve import Matrix, Posterior, solve
from . import cost


def posteriors(gram: Gram, targets: np.ndarray, alpha: float | str) -> Iterator[Posterior]:
    """Solve for each of the symmetric ``gram``'s outputs in turn."""
    store = gram.runtime.store
    scratch = None if store is None else Path(store).absolute().parent
    with _matrices(gram) as matrices:
        for matrix in matrices:
            yield solve(matrix, targets, alpha, memory=gram.runtime.memory, scratch=scratch)


@contextmanager
def _matrices(gram: Gram) -> Iterator[Sequence[Matrix]]:
    store, disk = gram.runtime.store, cost.footprint(gram).disk
    if not disk:
        yield list(gram.to_array("Training kernel"))
        return
    from ..gram.store import fill

    cost.check_disk(disk, store)
    if store is not None:
        yield fill(store, gram, description="Training kernel")
        return
    with tempfile.TemporaryDirectory(prefix="convkernels-") as folder:
        yield fill(Path(folder, "store"), gram, description="Training kernel")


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
