"""All that the back end asks of CuPy, apart from arrays."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .source import OPTIONS

_INSTALL = "run `pip install 'cupy-cuda12x[ctk]'`, or cupy-cuda13x where CUDA 13 is in use"
_PACE = 2e9  # cells between waits: a few milliseconds of a large card
_HEADROOM = 512e6  # bytes outside CuPy's pool, for cuBLAS's workspace and the kernels' code
# cuBLAS and cuSOLVER may report no room to start in as NOT_INITIALIZED and INTERNAL_ERROR.
_NO_MEMORY = re.compile(
    "ALLOC_FAILED|OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    "|STATUS_NOT_INITIALIZED|CUSOLVER_STATUS_INTERNAL_ERROR"
)


class Code(NamedTuple):
    """A kernel's name, and its CUDA source."""

    entry: str
    text: str


@cache
def why_unavailable() -> str | None:
    """What to install or fix before a GPU can be used, or None if there is one."""
    try:
        import cupy
    except Exception as error:  # a broken installation raises more than ImportError
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if missing else f"failed to load ({str(error).strip()})"
        return f"CuPy {cause}; {_INSTALL}"
    if not hasattr(cupy, "cuda"):  # any folder or script of that name can be imported
        return f"CuPy is not installed, or {cupy!r} hides it; {_INSTALL}"
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return None
        cause = "it counts none"
    except RuntimeError as error:
        cause = str(error)
    return (
        f"CuPy finds no GPU ({cause}); check that `nvidia-smi` lists one, with a driver for "
        "CUDA 12 or later, and that CUDA_VISIBLE_DEVICES does not hide it"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether CuPy's pool (a MemoryError) or a CUDA library (a RuntimeError) found no room."""
    from_library = isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(from_library)


@contextmanager
def memory_errors() -> Iterator[None]:
    """Raise a CUDA library's lack of memory as the MemoryError that CuPy's pool would raise."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(f"the GPU has no room for cuBLAS or cuSOLVER ({error})") from None


class Device:
    """CuPy's current device. Work is queued on the current stream, and nothing waits for it."""

    def __init__(self) -> None:
        import cupy

        self.xp: Any = cupy
        self._device = cupy.cuda.Device()
        attributes = self._device.attributes
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        # From Ampere on there are asynchronous copies, and at least 99 kB of shared memory.
        self.runs_layouts = int(self._device.compute_capability) >= 80
        self._queued, self._mark = 0.0, None

    def free_bytes(self) -> int:
        """The room for arrays, which includes the blocks that CuPy's pool has cached."""
        pool = self.xp.get_default_memory_pool()
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def make_room(self) -> None:
        """Free the pool's cached blocks and start cuBLAS and cuSOLVER, which allocate outside it.

        Call this before sizing a solve by `free_bytes`. It raises MemoryError if they don't fit.
        """
        self.xp.get_default_memory_pool().free_all_blocks()
        with memory_errors():
            _ = self._device.cublas_handle, self._device.cusolver_handle

    def keep_headroom(self) -> None:
        """Free the pool's cached blocks if little else is free. Freeing waits for the device."""
        if self._device.mem_info[0] < _HEADROOM:
            self.xp.get_default_memory_pool().free_all_blocks()

    def table(self, values: ArrayLike) -> Any:
        """On the device, as int32 or float32."""
        array = np.asarray(values)
        with np.errstate(over="ignore"):  # shows up as a kernel that is not finite
            array = array.astype("float32" if array.dtype.kind == "f" else "int32", order="C")
        return self.xp.asarray(array)

    def launch(
        self, code: Code, blocks: int, threads: int, shared_bytes: int, arguments: tuple
    ) -> None:
        kernel = _kernel(self.xp, self._device.id, self.shared_bytes, code)
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)

    def pace(self, cells: float) -> None:
        """Note that so much more work is queued, and wait for what was queued before it.

        The device then never idles, while progress stays true and Ctrl-C leaves little behind.
        """
        self._queued += cells
        if self._queued >= _PACE:
            earlier, self._mark = self._mark, self.xp.cuda.get_current_stream().record()
            self._queued = 0.0
            if earlier is not None:
                earlier.synchronize()

    def download(self, array: Any) -> Callable[[], np.ndarray]:
        """Start a copy to the host, which overlaps later work. Calling the result waits for it."""
        import cupyx

        array = self.xp.ascontiguousarray(array)
        host = cupyx.empty_pinned(array.shape, array.dtype)
        stream = _copying_stream(self.xp, self._device.id)
        stream.wait_event(self.xp.cuda.get_current_stream().record())
        array.get(stream=stream, out=host, blocking=False)
        return _Download(array, host, stream.record())

    def multiply(self, left: Any, right: Any, out: Any) -> None:
        """out[k] = left[k] @ right[k].T, summed in float32. ``out`` may have gaps between rows.

        CuPy's own product would round the result of two float16 matrices to float16.
        """
        cuda, blas = self.xp.cuda, self.xp.cuda.cublas
        (count, height, depth), width = left.shape, right.shape[1]
        one, zero = np.ones(1, "float32"), np.zeros(1, "float32")

        def matrix(array: Any) -> tuple[int, int, int, int]:
            kind = cuda.runtime.CUDA_R_16F if array.dtype == "float16" else cuda.runtime.CUDA_R_32F
            batch, row, _ = (stride // array.dtype.itemsize for stride in array.strides)
            return array.data.ptr, kind, row, batch

        # cuBLAS sees each matrix as its transpose.
        blas.gemmStridedBatchedEx(
            *(self._device.cublas_handle, blas.CUBLAS_OP_T, blas.CUBLAS_OP_N, width, height, depth),
            *(one.ctypes.data, *matrix(right), *matrix(left), zero.ctypes.data, *matrix(out)),
            *(count, blas.CUBLAS_COMPUTE_32F, blas.CUBLAS_GEMM_DEFAULT),
        )


class _Download:
    """Holds both arrays until the copy has ended, even if nobody asks for the result."""

    def __init__(self, array: Any, host: np.ndarray, done: Any) -> None:
        self._array, self._host, self._done = array, host, done

    def __call__(self) -> np.ndarray:
        self._done.synchronize()
        return self._host

    def __del__(self) -> None:
        self._done.synchronize()


@cache
def _copying_stream(cupy: Any, device: int) -> Any:
    return cupy.cuda.Stream(non_blocking=True)


@lru_cache(maxsize=64)
def _kernel(cupy: Any, device: int, shared_bytes: int, code: Code) -> Any:
    """CuPy keeps the machine code on disk. The attribute belongs to one ``device``."""
    kernel = cupy.RawKernel(code.text, code.entry, options=OPTIONS)
    kernel.max_dynamic_shared_size_bytes = shared_bytes  # 48 kB unless it is raised
    return kernel
