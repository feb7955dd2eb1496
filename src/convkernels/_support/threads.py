"""Work in batches on threads, and a limit on BLAS's threads that several callers can hold at once.

Some libraries have one setting for the process, and others, such as MKL, one for each thread.
"""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal

import numpy as np

_lock = threading.Lock()
_limits: list[int] = []  # those in force
_originals: list[int] = []  # each shared library's threads before the first of them


@contextmanager
def blas_limit(threads: int) -> Iterator[None]:
    """Let BLAS use at most so many threads inside the block, and never more than it had."""
    with _lock:
        shared, own = _libraries()
        if not _limits:
            _originals[:] = [library.num_threads for library in shared]
        _limits.append(threads)
        _apply()
    before = [library.num_threads for library in own]
    try:
        for library, count in zip(own, before, strict=True):
            _set(library, min(count, threads))
        yield
    finally:
        for library, count in zip(own, before, strict=True):
            _set(library, count)
        with _lock:
            _limits.remove(threads)
            _apply()


def limit_worker() -> None:
    """A pool's initializer inside ``blas_limit(1)``, which may not reach new threads."""
    with _lock:
        for library in _libraries()[1]:
            _set(library, 1)


def in_batches(
    function: Callable[[Any], np.ndarray],
    source: Any,
    size: int,
    threads: int,
    order: Literal["C", "F"] = "C",
) -> np.ndarray:
    """Join the results of ``function`` for batches of ``source``. Each thread runs BLAS alone.

    With the ``order`` "F", the threads share the work of making the result's transpose contiguous.
    """
    rounds = max(math.ceil(len(source) / (size * threads)), 1)
    size = max(math.ceil(len(source) / (rounds * threads)), 1)  # so that no thread ends early
    starts, out = range(0, len(source), size), None
    batches = (source[start : start + size] for start in starts)
    work = function if order == "C" else lambda batch: np.asfortranarray(function(batch))
    with blas_limit(1), ThreadPoolExecutor(threads, initializer=limit_worker) as pool:
        # On an error, the pool drops the batches that it has not begun.
        results = (pool.map if min(threads, len(starts)) > 1 else map)(work, batches)
        for start, values in zip(starts, results, strict=True):
            if len(starts) == 1:
                return values
            if out is None:
                out = np.empty((len(source), *values.shape[1:]), values.dtype, order)
            out[start : start + size] = values
    assert out is not None
    return out


def _apply() -> None:
    for library, original in zip(_libraries()[0], _originals, strict=True):
        _set(library, min([original, *_limits]))


def _set(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # From threadpoolctl 3.8 on, OpenBLAS would now ignore every other thread's limit.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Those whose setting the process shares, and those where each thread has its own."""
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    own = [library for library in found if _is_per_thread(library)]
    return [library for library in found if library not in own], own


def _is_per_thread(library: Any) -> bool:
    """Try it, since it depends on the library's build, the system and threadpoolctl's version."""
    before = library.num_threads
    other = 2 if before == 1 else 1

    def changed() -> int:
        _set(library, other)
        return library.num_threads

    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(changed).result()
    ours = library.num_threads
    _set(library, before)
    return theirs == other and ours == before
