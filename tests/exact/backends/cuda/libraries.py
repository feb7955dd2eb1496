"""Stand-ins for CuPy's streams, cuBLAS and cuSOLVER."""

import ctypes
import os
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import scipy.linalg

HANDLE = 7
RUNTIME = {"CUDA_R_32F": 0, "CUDA_R_16F": 2}
_DTYPES = {0: np.float32, 2: np.float16}


class Stream:
    """A copy lands only when an event after it is awaited. It must itself await the kernels."""

    def __init__(self, gpu):
        self._gpu, self._copies, self._awaited = gpu, [], 0

    def wait_event(self, event):
        self._awaited = event.launches

    def copy_later(self, out, values):
        assert self._awaited == len(self._gpu.launches), "a copy may overtake a kernel"
        self._copies.append((out, values))

    def record(self):
        copies, self._copies = self._copies, []

        def synchronize():
            while copies:
                np.copyto(*copies.pop())

        return SimpleNamespace(launches=len(self._gpu.launches), synchronize=synchronize)


class ComputeTypes:
    """``cupy._core``'s switch for TensorFloat-32. As in CuPy, CUPY_TF32 is read on first use."""

    TF32, _chosen = 7, None

    def get_compute_type(self, dtype):
        assert np.dtype(dtype) == np.float32
        self._chosen = self._chosen or (self.TF32 if int(os.getenv("CUPY_TF32", "0")) else 1)
        return self._chosen

    def set_compute_type(self, dtype, compute_type):
        assert np.dtype(dtype) == np.float32
        self._chosen = compute_type

    def rounded(self, factor):
        """A factor of a product, as the tensor cores would take it."""
        single = getattr(factor, "dtype", None) == np.float32
        if not single or self.get_compute_type("float32") != self.TF32:
            return factor
        return ((factor.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def cublas(gpu):
    def matrices(pointer, kind, leading, stride, shape):
        """A batch in Fortran's order, which must lie within the array that was pointed at."""
        array = max(gpu.pointed_at[pointer], key=np.size)
        assert array.dtype == _DTYPES[kind]
        assert leading >= shape[1]
        strides = np.array([stride, 1, leading]) * array.itemsize
        assert strides @ np.subtract(shape, 1) <= np.dot(array.strides, np.subtract(array.shape, 1))
        return np.lib.stride_tricks.as_strided(array, shape, strides)

    def gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
        a, b, beta, c, (count, *options) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        assert (handle, *options) == (HANDLE, 68, -1)
        assert [ctypes.c_float.from_address(p).value for p in (alpha, beta)] == [1, 0]
        a = matrices(*a, (count, k, m)).swapaxes(1, 2) if flip_a else matrices(*a, (count, m, k))
        b = matrices(*b, (count, n, k)).swapaxes(1, 2) if flip_b else matrices(*b, (count, k, n))
        out = matrices(*c, (count, m, n))
        gpu.pointed_at.clear()
        gpu.counts["products"] += 1
        gpu.counts["operations in products"] += 2 * count * m * n * k
        if gpu.computes:
            out[...] = a.astype(np.float32) @ b.astype(np.float32)

    names = {
        "CUBLAS_OP_N": 0,
        "CUBLAS_OP_T": 1,
        "CUBLAS_COMPUTE_32F": 68,
        "CUBLAS_GEMM_DEFAULT": -1,
    }
    return SimpleNamespace(gemmStridedBatchedEx=gemm, **names)


def extensions(gpu):
    """The modules ``cupyx`` and ``cupyx.scipy.linalg``, and ``cupy.linalg``."""
    state = {"linalg": "ignore"}

    @contextmanager
    def errstate(linalg):
        state["linalg"] = linalg
        try:
            yield
        finally:
            state["linalg"] = "ignore"

    def cholesky(matrix):
        gpu.start("CUSOLVER")
        gpu.counts["factorisations"] += 1
        factor, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True, clean=True)
        if failed and state["linalg"] == "raise":  # by default, CuPy gives what it has so far
            raise np.linalg.LinAlgError
        return factor

    def solve_triangular(a, b, trans=0, lower=False):
        gpu.start("CUBLAS")
        options = {"trans": trans, "lower": lower, "check_finite": False}
        return gpu.call(scipy.linalg.solve_triangular, a, b, **options)

    cupyx = SimpleNamespace(
        errstate=errstate, empty_pinned=lambda shape, dtype: np.full(shape, np.nan, dtype)
    )
    linalg = SimpleNamespace(cholesky=lambda matrix: gpu.call(cholesky, matrix))
    return cupyx, SimpleNamespace(solve_triangular=solve_triangular), linalg
