"""A limit on BLAS's threads that several of the caller's threads can hold at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limits: list[int] = []  # those in force
_originals: list[int] = []  # each library's threads before the first of them


@contextmanager
def blas_limit(threads: int) -> Iterator[None]:
    """Let BLAS use at most so many threads inside the block, and never more than it had."""
    with _lock:
        if not _limits:
            _originals[:] = [library.num_threads for library in _libraries()]
        _limits.append(threads)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _limits.remove(threads)
            _apply()


def _apply() -> None:
    for library, original in zip(_libraries(), _originals, strict=True):
        library.set_num_threads(min([original, *_limits]))
        # From threadpoolctl 3.8 on, OpenBLAS would now ignore every other thread's limit.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
