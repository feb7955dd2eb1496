"""Deal tasks out to threads. The calling thread only waits, so it is always free for Ctrl-C."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...._support.progress import Advance
from ...._support.threads import limit_worker
from .layout import Frame
from .tables import Tables
from .walker import walker

# Cells in the tasks that a thread takes at once. Fewer are not worth handing over, and progress is
# told after each handover.
_LEAST_WORK, _MOST_WORK = 5e5, 3e7


class Tasks(NamedTuple):
    """Each array has an entry for each task."""

    x: np.ndarray  # addresses, as in `Task`
    z: np.ndarray
    rows: np.ndarray  # where in the results the task goes
    pairs: np.ndarray  # how many pairs it stands for, padding aside

    def take(self, which: np.ndarray | slice) -> "Tasks":
        return Tasks(*(field[which] for field in self))


class Given(NamedTuple):
    """Where BLAS has left the images' covariances, as in `Task` and `Frame`."""

    addresses: np.ndarray | int = 0
    cell_bytes: int = 0
    strand_bytes: int = 0


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    with ThreadPoolExecutor(threads, initializer=limit_worker) as pool:
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def run_tasks(
    tables: Tables, tasks: Tasks, given: Given, results: np.ndarray, threads: int, advance: Advance
) -> None:
    stop, own, memory = np.zeros(1, np.int64), threading.local(), tables.memory
    targets = results.ctypes.data + tasks.rows * results.strides[0]
    words = np.stack(np.broadcast_arrays(tasks.x, tasks.z, given.addresses, targets), axis=1)
    walk = walker()

    def run(part: slice) -> float:
        if not hasattr(own, "frame"):
            own.scratch = aligned_zeros((memory.size // 8,), "float64")
            own.frame = np.zeros(len(Frame), np.int64)
            own.frame[[Frame.GIVEN_CELL, Frame.GIVEN_STRAND]] = given.cell_bytes, given.strand_bytes
            own.frame[Frame.BLOCK_BYTES] = tables.slots * tables.layout.target.vector_bytes
            own.frame[Frame.SCRATCH] = own.scratch.ctypes.data
            own.frame[list(memory.rows)] = list(memory.rows.values())
        first, size = words[part].ctypes.data, words[part].nbytes
        walk(first, first + size, tables.head, own.frame.ctypes.data, stop.ctypes.data)
        return float(tasks.pairs[part].sum())

    task_work = tables.work * tables.layout.task_size
    work_at_once = np.clip(task_work * len(words) / (16 * threads), _LEAST_WORK, _MOST_WORK)
    size = max(int(work_at_once / task_work), 1)
    with thread_pool(threads) as pool:
        try:
            for done in pool.map(run, (slice(k, k + size) for k in range(0, len(words), size))):
                advance(done)
        finally:
            stop[0] = 1


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that begins on a cache line."""
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def _aligned(make: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
