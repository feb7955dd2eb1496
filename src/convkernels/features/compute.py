"""Where features and their products are computed: on threads, or on a GPU."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._support.machine import thread_count
from .._support.runtime import Runtime
from ..exact.backends.arrays import to_host
from ..exact.backends.cuda import (
    Device,
    full_precision,
    memory_errors,
    rounds_products,
    why_unavailable,
)
from .maps.operations import Way

_TOLERANCE = 1e-3  # between the GPU's and the CPU's result, in norm
_LEAST_TERMS = 256  # of a product at a time, for a GPU to be worth the copying


class Compute(NamedTuple):
    xp: Any = np  # NumPy or CuPy
    fused: bool = True  # whether the CPU's compiled loops run, and not the GPU's array code
    threads: int = 1
    automatic: bool = True  # whether the CPU may take over from a GPU that fails

    @classmethod
    def of(cls, runtime: Runtime) -> "Compute":
        """The back end "reference" is the GPU's code, run by NumPy."""
        backend, threads = runtime.backend, thread_count(runtime.n_jobs)
        if backend in ("auto", "cuda"):
            if not (reason := why_unavailable()):
                import cupy

                own = cls(cupy, False, threads, backend == "auto")
                return own._leaving(problem) if own.automatic and (problem := _unfit(cupy)) else own
            if backend == "cuda":
                raise ValueError(f"backend='cuda' needs a GPU, but {reason}, or use backend='cpu'")
        return cls(np, backend != "reference", threads)

    @property
    def on_cpu(self) -> "Compute":
        return self if self.xp is np else Compute(threads=self.threads)

    def _leaving(self, problem: str) -> "Compute":
        warnings.warn(
            f"the GPU {problem}, so the CPU is used; pass backend='cpu' to start there, or "
            "backend='cuda' to see why",
            RuntimeWarning,
            stacklevel=1,
        )
        return self.on_cpu

    def way(self, dtype: Any) -> Way:
        return Way(self.xp, np.dtype(dtype).name, self.fused)

    def trusted(self, trial: Callable[["Compute"], Any]) -> "Compute":
        """The CPU, if the GPU was not asked for by name and gives another result for ``trial``."""
        if self.xp is np or not self.automatic:
            return self
        expected = trial(self.on_cpu)
        with suppress(Exception), full_precision(self.xp):  # from the driver, compiler or cuBLAS
            error = np.linalg.norm(to_host(trial(self)) - expected)
            if error <= _TOLERANCE * np.linalg.norm(expected):
                return self
        return self._leaving("failed a trial of these features")

    def in_pieces(self, work: Callable[["Compute", slice], Any], rows: slice) -> np.ndarray:
        """Do ``work`` for these rows on the GPU, and halve them until they fit in its memory."""
        try:
            Device().keep_headroom()
            with memory_errors(), full_precision(self.xp):
                return to_host(work(self, rows))
        except MemoryError as error:
            if rows.stop - rows.start == 1 and not self.automatic:
                raise MemoryError(
                    f"the GPU has no room for one picture's features ({error}); see with "
                    "`nvidia-smi` what else is using it, or pass backend='cpu'"
                ) from None
        if rows.stop - rows.start == 1:
            return work(self._leaving("ran out of memory"), rows)
        middle = (rows.start + rows.stop) // 2
        halves = slice(rows.start, middle), slice(middle, rows.stop)
        return np.concatenate([self.in_pieces(work, half) for half in halves])

    def inner(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """``a @ b.T`` for the host's arrays, in floating point. A GPU takes what fits at a time."""
        dtype = np.result_type(a, b, np.float32)
        if self.xp is not np:
            (device := Device()).keep_headroom()
            room = device.free_bytes() // dtype.itemsize - 3 * len(a) * len(b)
            terms = room // (3 * (len(a) + len(b)))
            if terms >= (_LEAST_TERMS if self.automatic else 1):
                with suppress(MemoryError), memory_errors(), full_precision(self.xp):
                    return _inner(a, b, dtype, self.xp, terms)
        return _inner(a, b, dtype, np, a.shape[1] if a.dtype == b.dtype == dtype else 2048)


def _unfit(cupy: Any) -> str | None:
    """Why the CPU should do this GPU's work, if it should."""
    try:
        Device().keep_headroom()
        with memory_errors():
            return "rounds its float32 matrix products to TF32" if rounds_products(cupy) else None
    except MemoryError:
        return "ran out of memory"
    except Exception:  # from the driver or cuBLAS
        return "failed a matrix product"


def _inner(a: np.ndarray, b: np.ndarray, dtype: np.dtype, xp: Any, terms: int) -> np.ndarray:
    total = None
    for start in range(0, a.shape[1], terms):
        left, right = (xp.asarray(each[:, start : start + terms]) for each in (a, b))
        product = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False).T
        total = product if total is None else xp.add(total, product, out=total)
    return to_host(total)
