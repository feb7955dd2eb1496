"""A stand-in for CuPy that runs kernels on the CPU, and refuses what a GPU would refuse."""

import ctypes
import operator
import os
import subprocess
import tempfile
import weakref
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_HERE = Path(__file__).parent
_BUILD = tempfile.TemporaryDirectory(prefix="emulated-cuda-")
_SANITIZERS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
_SCALARS = {"i": np.int32, "q": np.int64}
_POINTERS = {"I": np.int32, "F": np.float32, "D": np.float64}
# Only what CuPy has too, with the same meaning.
_FUNCTIONS = {
    *("zeros", "ones", "concatenate", "subtract", "maximum"),
    *("einsum", "pad", "sqrt", "clip", "arccos"),
    *("multiply", "full", "stack", "matmul", "where", "isfinite"),
    *("abs", "copysign", "exp2", "arctan"),
}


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


class DeviceArray:
    """Like CuPy's, it does not mix with NumPy's arrays or silently become one."""

    __array_ufunc__ = None

    def __init__(self, values):
        self._values = values

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    T = property(lambda self: DeviceArray(self._values.T))

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was used as a host array")

    def __bool__(self):
        return bool(self._values)

    def get(self):
        return self._values.copy()

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used as a device array")
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return value._values if isinstance(value, DeviceArray) else value


def _on_device(function):
    def call(*args, **kwargs):
        result = function(*_unwrap(args), **{key: _unwrap(v) for key, v in kwargs.items()})
        return None if result is None else DeviceArray(np.asarray(result))

    return call


_OPERATORS = "getitem setitem add iadd sub mul imul truediv itruediv matmul neg gt"
_METHODS = "__radd__ __rsub__ __rmul__ __rtruediv__ reshape transpose swapaxes take sum all"
for _name in _OPERATORS.split():
    setattr(DeviceArray, f"__{_name}__", _on_device(getattr(operator, _name)))
for _name in _METHODS.split():
    setattr(DeviceArray, _name, _on_device(getattr(np.ndarray, _name)))


class EmulatedCuPy:
    """Goes into ``sys.modules["cupy"]``. Its limits are an H100's until a test changes them."""

    def __init__(self, sanitize=False):
        self.sanitize = sanitize
        self.shared_bytes, self.memory = 227 * 1024, 80 * 10**9
        self.backwards = False  # the order of blocks, warps and lanes
        self.edit = lambda code: code  # to plant a bug
        self.used, self.launches = 0, []
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 1, getDeviceProperties=lambda number: {"name": b"emulator"}
        )
        self.cuda = SimpleNamespace(Device=lambda: _Device(self), runtime=runtime)

    def __getattr__(self, name):
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return lambda *args, **kwargs: self._counted(_on_device(getattr(np, name))(*args, **kwargs))

    def _counted(self, array):
        def release(size):
            self.used -= size

        self.used += array._values.nbytes
        weakref.finalize(array._values, release, array._values.nbytes)
        if self.used > self.memory:
            raise MemoryError("out of device memory")
        return array

    def empty(self, shape, dtype):
        return self._counted(DeviceArray(np.full(shape, np.nan, dtype)))

    def asarray(self, host, dtype=None):
        values = host._values if isinstance(host, DeviceArray) else host
        return self._counted(DeviceArray(np.array(values, dtype)))

    def asnumpy(self, array):
        return array._values.copy()

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: self.used, get_limit=int)

    def RawKernel(self, code, name, options):
        return _Kernel(self, _compile(self.edit(code), name, options, self.sanitize))


class _Device:
    id = 0

    def __init__(self, gpu):
        self._gpu = gpu
        self.attributes = {"MaxSharedMemoryPerBlockOptin": gpu.shared_bytes}

    @property
    def mem_info(self):
        return self._gpu.memory - self._gpu.used, self._gpu.memory

    def synchronize(self):
        pass


class _Kernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, gpu, library):
        self._gpu, self._library = gpu, library

    def __call__(self, grid, block, arguments, shared_mem):
        gpu, library, (blocks,), (threads,) = self._gpu, self._library, grid, block
        assert 0 < blocks < 2**31
        assert 0 < threads <= ctypes.c_int.in_dll(library, "most_threads").value <= 1024
        assert threads % 32 == 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= gpu.shared_bytes
        codes = library.signature().decode()
        values = [_argument(*each) for each in zip(codes, arguments, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        gpu.launches.append(SimpleNamespace(blocks=blocks, threads=threads, shared=shared_mem))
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
