"""Kernel regression on a `Gram`, with the matrix in memory or on disk as its size demands."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._checks import real
from .._files import StrPath
from .._machine import size_text
from ..gram import Gram
from ..solve import Matrix, Posterior, disk_needed, memory_budget, memory_needed, solve

DEFAULT_ALPHA = 5e-5  # the ridge of Li et al.

_MOST_LEFT_OUT = 5000  # more would cost as much as the fit, and tell little more


class Footprint(NamedTuple):
    """Bytes, beyond the images."""

    memory: int
    disk: int
    matrices_in_memory: bool


def footprint(gram: Gram, store: StrPath | None, memory: int | None = None) -> Footprint:
    """What `posteriors` needs. The factor has the first claim on memory, as it is read the most."""
    outputs, n, _ = gram.shape
    budget = memory_budget(memory)
    matrices, factor = outputs * n * n * np.dtype(gram.spec.dtype).itemsize, memory_needed(n)
    if store is None and matrices + factor <= budget:
        return Footprint(matrices + max(factor, gram.tile_memory), 0, True)
    disk = stored_bytes(gram) + (disk_needed(n) if factor > budget else 0)
    return Footprint(max(min(factor, budget), gram.tile_memory), disk, False)


def stored_bytes(gram: Gram) -> int:
    outputs, m, n = gram.shape
    entries = m * (m + min(gram.side, m)) // 2 if gram.symmetric else m * n
    return outputs * entries * np.dtype(gram.spec.dtype).itemsize


def check_disk(size: int, store: StrPath | None) -> None:
    """Refuse a job that would fill the disk. What is already in ``store`` counts as room."""
    folder = Path(tempfile.gettempdir() if store is None else store).absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    room = shutil.disk_usage(existing).free
    if size > room and store is not None and folder.is_dir():
        room += sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if size > room:
        raise ValueError(
            f"this job needs {size_text(size)} of disk, and {existing} has {size_text(room)} free; "
            "use fewer images or settings, or a store on a larger disk"
        )


def check_alpha(alpha: float | str) -> None:
    if alpha != "auto":
        real("alpha, unless 'auto',", alpha, 0)


def posteriors(
    gram: Gram,
    targets: np.ndarray,
    alpha: float | str,
    store: StrPath | None = None,
    memory: int | None = None,
) -> Iterator[Posterior]:
    """Solve for each of the symmetric ``gram``'s outputs in turn."""
    check_alpha(alpha)  # now, and not after hours of kernel
    scratch = None if store is None else Path(store).absolute().parent
    with _matrices(gram, store, memory) as matrices:
        for matrix in matrices:
            yield solve(matrix, targets, alpha, memory=memory, scratch=scratch)


@contextmanager
def _matrices(gram: Gram, store: StrPath | None, memory: int | None) -> Iterator[Sequence[Matrix]]:
    needs = footprint(gram, store, memory)
    if needs.matrices_in_memory:
        yield list(gram.to_array("Training kernel"))
        return
    from ..gram.store import fill

    check_disk(needs.disk, store)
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


def rows_to_leave_out(n: int) -> np.ndarray:
    """All rows, or a fixed random sample of them if there are many."""
    return np.sort(np.random.default_rng(0).permutation(n)[:_MOST_LEFT_OUT])


def batches(count: int, width: int) -> Iterator[slice]:
    """Slices of ``count`` rows of ``width`` numbers, each of about 100 MB in float32."""
    size = max(math.ceil(25e6 / width), 1)
    return (slice(start, start + size) for start in range(0, count, size))
