"""Arrays that, like CuPy's, do not mix with NumPy's or silently become them."""

import operator
from types import SimpleNamespace

import numpy as np

# Only what CuPy has too, with the same meaning. To support more, add names to these three lists.
FUNCTIONS = {
    *("zeros", "ones", "concatenate", "subtract", "maximum"),
    *("einsum", "pad", "sqrt", "clip", "arccos"),
    *("multiply", "full", "stack", "matmul", "where", "isfinite"),
    *("abs", "absolute", "copysign", "exp2", "arctan", "exp", "log", "arcsinh"),
    *("rint", "minimum", "add", "divide", "square"),
    *("eye", "zeros_like", "ones_like", "sum", "mean", "trace", "argmax", "broadcast_to"),
    *("arange", "tri", "tril", "take", "ascontiguousarray", "moveaxis", "argmin", "isnan"),
}
_OPERATORS = "add iadd sub isub mul imul truediv itruediv matmul neg gt ge lt le pow abs"
_METHODS = "__radd__ __rsub__ __rmul__ __rtruediv__ reshape transpose swapaxes take sum all any"
_METHODS += " max min astype diagonal copy mean clip ravel argmax argmin"


class DeviceArray:
    """``gpu`` is the `EmulatedCuPy` that counts its bytes, and its copies to the host."""

    def __init__(self, gpu, values):
        self._gpu, self._values = gpu, values

    shape = property(lambda self: self._values.shape)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    T = property(lambda self: DeviceArray(self._gpu, self._values.T))
    __cuda_array_interface__ = property(lambda self: self._values.__array_interface__)

    @property
    def data(self):
        self._gpu.pointed_at.setdefault(self._values.ctypes.data, []).append(self._values)
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was used as a host array")

    # Some of NumPy's functions hand over to CuPy's.

    def __array_function__(self, function, types, args, kwargs):
        return getattr(self._gpu, function.__name__)(*args, **kwargs)

    def __array_ufunc__(self, function, method, *args, **kwargs):
        return getattr(self._gpu, function.__name__)(*args, **kwargs)

    def __bool__(self):
        return bool(self._values)

    def __int__(self):
        return int(self._values)

    def get(self, stream=None, out=None, blocking=True):
        self._gpu.counts["bytes to the host"] += self._values.nbytes
        if blocking:
            return self._values.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        assert self._values.flags.c_contiguous
        return stream.copy_later(out, self._values)

    def __float__(self):
        return float(self._values)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        return self._gpu.wrap(self._values[_index(index)])

    def __setitem__(self, index, value):
        with np.errstate(all="ignore"):
            self._values[_index(index)] = unwrap(value)


def _index(index):
    """CuPy takes a host array as an index."""
    if isinstance(index, tuple):
        return tuple(map(_index, index))
    return index if isinstance(index, np.ndarray) else unwrap(index)


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used as a device array")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    return value._values if isinstance(value, DeviceArray) else value


def _method(function):
    return lambda self, *args, **kwargs: self._gpu.call(function, self, *args, **kwargs)


for _name in _OPERATORS.split():
    setattr(DeviceArray, f"__{_name}__", _method(getattr(operator, _name)))
for _name in _METHODS.split():
    setattr(DeviceArray, _name, _method(getattr(np.ndarray, _name)))
