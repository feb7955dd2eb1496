"""The renderer for a GPU, and the choice between it and the CPU's."""

import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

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
from ..gp.matrix import spans
from .loops import Loops
from .renderer import Multiplier, Renderer, Work, product_in_parts

_BATCH = 512
_TOLERANCE = 1e-3  # between the GPU's and the CPU's result, in norm
_LEAST_TERMS = 256  # of a product at a time, for a GPU to be worth the copying
_RESIDENT = 0.5  # of the free memory, for one array's rows; the solver needs the rest
# A run of 32 levels has products that add up to under 2¹⁵, so 512 runs stay exact in float32.
_EXACT_TERMS = 32 * 512

_uploaded: dict[Any, Any] = {}  # copies of the host's constants, for as long as those live


def renderer_for(runtime: Runtime) -> Renderer:
    """Return the renderer of the runtime's back end."""
    backend, threads = runtime.backend, thread_count(runtime.n_jobs)
    if backend in ("auto", "cuda"):
        if not (reason := why_unavailable()):
            import cupy

            gpu = Gpu(threads, cupy, backend == "auto")
            return gpu.leaving(problem) if gpu.automatic and (problem := _unfit(cupy)) else gpu
        if backend == "cuda":
            raise ValueError(f"backend='cuda' needs a GPU, but {reason}, or use backend='cpu'")
    return Renderer(threads) if backend == "reference" else Loops(threads)


@dataclass(frozen=True)
class Gpu(Renderer):
    """Runs the array code in CuPy."""

    automatic: bool = True  # whether the CPU may take over from a GPU that fails

    @property
    def on_cpu(self) -> Renderer:
        return Loops(self.threads)

    def leaving(self, problem: str) -> Renderer:
        """Warn of the problem, and return the CPU's renderer."""
        warnings.warn(
            f"the GPU {problem}, so the CPU is used; pass backend='cpu' to start there, or "
            "backend='cuda' to see why",
            RuntimeWarning,
            stacklevel=1,
        )
        return self.on_cpu

    def upload(self, batch: Any) -> Any:
        return self.xp.asarray(batch)

    def put(self, constant: np.ndarray, dtype: Any = None) -> Any:
        return self._kept(constant, str(dtype), lambda: self.xp.asarray(constant, dtype))

    def _kept(self, owner: np.ndarray, detail: Any, upload: Callable[[], Any]) -> Any:
        if (key := (id(owner), detail, self.xp)) not in _uploaded:
            _uploaded[key] = upload()
            weakref.finalize(owner, _uploaded.pop, key, None)
        return _uploaded[key]

    def map(self, work: Work, count: int, size: int, trial: Work) -> np.ndarray:
        """A GPU that was not asked for by name must first agree with the CPU on one picture."""
        if self.automatic and not self._agrees(trial):
            return self.leaving("failed a trial of these features").map(work, count, size, trial)
        return np.concatenate([self._in_pieces(work, rows) for rows in spans(count, _BATCH)])

    def _agrees(self, trial: Work) -> bool:
        expected = trial(self.on_cpu, slice(1))
        with suppress(Exception), full_precision(self.xp):  # from the driver, compiler or cuBLAS
            error = np.linalg.norm(to_host(trial(self, slice(1))) - expected)
            return bool(error <= _TOLERANCE * np.linalg.norm(expected))
        return False

    def _in_pieces(self, work: Work, rows: slice) -> np.ndarray:
        """Do ``work`` for these rows, and halve them until they fit in the GPU's memory."""
        try:
            Device().keep_headroom()
            with memory_errors(), full_precision(self.xp):
                return to_host(work(self, rows))
        except MemoryError as error:
            _uploaded.clear()  # other models' rows may be in the way
            if rows.stop - rows.start == 1 and not self.automatic:
                raise MemoryError(
                    f"the GPU has no room for one picture's features ({error}); see with "
                    "`nvidia-smi` what else is using it, or pass backend='cpu'"
                ) from None
        if rows.stop - rows.start == 1:
            return work(self.leaving("ran out of memory"), rows)
        middle = (rows.start + rows.stop) // 2
        halves = slice(rows.start, middle), slice(middle, rows.stop)
        return np.concatenate([self._in_pieces(work, half) for half in halves])

    def inner(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The GPU takes as many columns at a time as fit."""
        (device := Device()).keep_headroom()
        room = device.free_bytes() // np.result_type(a, b, np.float32).itemsize
        terms = (room - 3 * len(a) * len(b)) // (3 * (len(a) + len(b)))
        if terms >= (_LEAST_TERMS if self.automatic else 1):
            with suppress(MemoryError), memory_errors(), full_precision(self.xp):
                return to_host(product_in_parts(a, b, terms, self.xp))
        return super().inner(a, b)

    def multiplier(self, rows: np.ndarray) -> Multiplier:
        return partial(self._multiply, right=rows)

    def _multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        with suppress(MemoryError), memory_errors(), full_precision(self.xp):
            Device().keep_headroom()
            a, b = self._resident(left), self._resident(right)
            return to_host(_on_tensor_cores(a, b) if a.dtype == np.int8 else a @ b.T)
        return self.inner(left, right)

    def _resident(self, rows: np.ndarray) -> Any:
        """Rows that are cut from a field of an array of records stay on the card with all of it."""
        records = rows.base
        if not isinstance(records, np.ndarray) or records.strides != rows.strides[:1]:
            return self.xp.asarray(rows)
        first, offset = divmod(rows.ctypes.data - records.ctypes.data, records.itemsize)
        whole = np.ndarray((len(records), rows.shape[1]), rows.dtype, records, offset, rows.strides)

        def upload() -> Any:
            if whole.nbytes > _RESIDENT * Device().free_bytes():
                return None
            copy = self.xp.empty(whole.shape, whole.dtype)
            for block in spans(len(whole), _BATCH):  # the records may be in a file
                copy[block] = self.xp.asarray(whole[block])
            return copy

        kept = self._kept(records, offset, upload)
        return self.xp.asarray(rows) if kept is None else kept[first : first + len(rows)]


def _on_tensor_cores(a: Any, b: Any) -> Any:
    """``a @ b.T`` for 8-bit levels, which float16 holds exactly."""
    device = Device()
    total, product = (device.xp.zeros((1, len(a), len(b)), "float32") for _ in range(2))
    for terms in spans(a.shape[1], _EXACT_TERMS):
        left, right = (each[None, :, terms].astype("float16", order="C") for each in (a, b))
        device.multiply(left, right, product)
        total += product
    return total[0]


def _unfit(cupy: Any) -> str | None:
    """Why the CPU should do this GPU's work, if it should."""
    try:
        Device().keep_headroom()
        with memory_errors():
            if rounds_products(cupy):
                return "rounds its float32 matrix products to TF32"
            levels = np.random.default_rng(0).integers(-30, 31, (8, 64), np.int8)
            found = to_host(_on_tensor_cores(cupy.asarray(levels[:3]), cupy.asarray(levels)))
        is_exact = np.array_equal(found, levels[:3].astype(int) @ levels.T)
        return None if is_exact else "failed a matrix product"
    except MemoryError:
        return "ran out of memory"
    except Exception:  # from the driver or cuBLAS
        return "failed a matrix product"
