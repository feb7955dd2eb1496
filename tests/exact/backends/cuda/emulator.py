"""A stand-in for CuPy that runs kernels on the CPU, and refuses what a GPU would refuse."""

import ctypes
import operator
import os
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from . import libraries
from .device_arrays import FUNCTIONS, DeviceArray, unwrap
from .memory import Card, OutOfMemoryError

_HERE = Path(__file__).parent
_BUILD = tempfile.TemporaryDirectory(prefix="emulated-cuda-")
_SANITIZERS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
_SCALARS = {"i": np.int32, "q": np.int64}
_POINTERS = {"I": np.int32, "F": np.float32, "D": np.float64}
_PRODUCTS = operator.matmul, np.matmul, np.einsum  # which go through cuBLAS


def _build(code, *flags):
    folder = Path(tempfile.mkdtemp(dir=_BUILD.name))
    (folder / "code.cpp").write_text(code)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", *flags, "code.cpp", "-o", "code.so"]
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run(command, cwd=folder, env=plain, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return str(folder / "code.so")


@cache
def _scheduler():
    path = _build((_HERE / "scheduler.cpp").read_text(), "-O1", "-fcf-protection=none")
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


@cache
def _compile(code, name, options, sanitize):
    _scheduler()
    # Unless it is told not to, NVRTC fuses as it likes.
    assert "--fmad=false" in options
    flags = ["-include", str(_HERE / "emulation.h"), "-ffp-contract=off"]
    library = ctypes.CDLL(_build(f"{code}\nEXPORT({name})", *flags, *_SANITIZERS * sanitize))
    library.signature.restype = ctypes.c_char_p
    return library


class EmulatedCuPy(Card):
    """Goes into ``sys.modules``. Its limits are an H100's until a test changes them."""

    computes = True  # otherwise kernels and products are only counted

    def __init__(self, sanitize=False):
        super().__init__()
        self.sanitize, self.shared_bytes = sanitize, 227 * 1024
        self.multiprocessors, self.capability = 132, "90"
        self.backwards = False  # the order of blocks, warps and lanes
        self.edit = lambda code: code  # to plant a bug
        self.launches, self.pointed_at = [], {}
        self._core = libraries.ComputeTypes()
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda number: {"name": b"emulator"},
            **libraries.RUNTIME,
        )
        self.cuda = SimpleNamespace(
            Device=lambda: _Device(self),
            Stream=lambda non_blocking: libraries.Stream(self),
            get_current_stream=lambda: libraries.Stream(self),
            get_elapsed_time=lambda start, stop: 1.0,
            runtime=runtime,
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            cublas=libraries.cublas(self),
        )
        cupyx, scipy_linalg, self.linalg = libraries.extensions(self)
        self.modules = {"cupy": self, "cupyx": cupyx, "cupyx.scipy.linalg": scipy_linalg}

    def __getattr__(self, name):
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return partial(self.call, getattr(np, name))

    def call(self, function, *args, **kwargs):
        if isinstance(function, np.ufunc) and (
            unknown := set(kwargs) - {"out", "dtype", "casting"}
        ):
            raise TypeError(f"CuPy's ufuncs take no {unknown}")
        self.counts["products"] += function in (operator.matmul, np.matmul)
        args = unwrap(args)
        if function in _PRODUCTS:
            self.start("CUBLAS")
            args = [self._core.rounded(each) for each in args]
        with np.errstate(all="ignore"):
            result = function(*args, **{key: unwrap(v) for key, v in kwargs.items()})
        return None if result is None else self.wrap(result)

    def wrap(self, values):
        """As a device array, whose memory is counted until the last view of it has gone."""
        values = owner = np.asarray(values)
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        self.allocate(owner)
        return DeviceArray(self, values)

    def empty(self, shape, dtype):
        return self.wrap(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 99, dtype))

    def asarray(self, given, dtype=None):
        if isinstance(given, DeviceArray):
            return given.astype(dtype or given.dtype, copy=False)
        values = np.array(given, dtype)
        self.counts["bytes to the device"] += values.nbytes
        return self.wrap(values)

    def from_dlpack(self, tensor):
        return tensor.on_device

    def asnumpy(self, array):
        return array.get()

    def RawKernel(self, code, name, options):
        library = self.computes and _compile(self.edit(code), name, options, self.sanitize)
        return _Kernel(self, name, library)


class _Device:
    id = 0
    cublas_handle = property(lambda self: self._gpu.start("CUBLAS") or libraries.HANDLE)
    cusolver_handle = property(lambda self: self._gpu.start("CUSOLVER") or libraries.HANDLE)

    def __init__(self, gpu):
        self._gpu = gpu
        self.compute_capability = gpu.capability
        self.attributes = {
            "MaxSharedMemoryPerBlockOptin": gpu.shared_bytes,
            "MultiProcessorCount": gpu.multiprocessors,
        }

    @property
    def mem_info(self):
        return self._gpu.unclaimed, self._gpu.memory

    def synchronize(self):
        pass


class _Kernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, gpu, name, library):
        self._gpu, self._name, self._library = gpu, name, library

    def compile(self):
        pass

    def __call__(self, grid, block, arguments, shared_mem):
        gpu, library, (blocks,), (threads,) = self._gpu, self._library, grid, block
        assert 0 < blocks < 2**31
        launch = SimpleNamespace(name=self._name, blocks=blocks, threads=threads, shared=shared_mem)
        gpu.launches.append(launch)
        if not gpu.computes:
            return
        assert 0 < threads <= ctypes.c_int.in_dll(library, "most_threads").value <= 1024
        assert threads % 32 == 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= gpu.shared_bytes
        codes = library.signature().decode()
        values = [_argument(*each) for each in zip(codes, arguments, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shape = blocks, threads, shared_mem, gpu.backwards
        if error := _scheduler().launch(library.run_thread, pointers, *shape):
            raise RuntimeError(error.decode())


def _argument(code, value):
    """CuPy checks none of this, and a GPU would read garbage."""
    if code in _SCALARS:
        assert type(value) is _SCALARS[code]
        return np.array(value)
    assert isinstance(value, DeviceArray)
    assert value.dtype == _POINTERS[code]
    assert value._values.flags.c_contiguous
    return np.array(value._values.ctypes.data if value._values.size else 0, np.uintp)
