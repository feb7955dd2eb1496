"""Reading a pickle of lists, dicts, text and integer arrays without running code from it.

No name in the file is ever imported. NumPy's constructors are replaced by the stand-ins here,
which only view bytes that the file holds as an array of integers.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import DataError, damaged


class _Dtype:
    """Stands in for NumPy's dtype, and admits only integers."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        if not re.fullmatch(r"[iu][1248]", text(code)):
            raise ValueError(f"it holds an array of {text(code)}, not of integers")
        self.dtype = np.dtype(text(code))

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(">" if text(state[1]) == ">" else "<")


class _Array:
    """Stands in for NumPy's array, and is rebuilt from plain bytes."""

    def __init__(self, *_: object) -> None:
        self.array = np.empty(0, np.uint8)

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, fortran, content = state
        self.array = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple, order: Any) -> np.ndarray:
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order)


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, raw: np.frombuffer(raw, dtype.dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda string, _: str.encode(string, "latin-1"),  # protocol 2's bytes
}


class _Unpickler(pickle.Unpickler):
    """Builds nothing but the stand-ins, so a file can run no code."""

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("._core.", ".core."))
        if stand_in is None:
            raise pickle.PicklingError(f"{module}.{name}")
        # A fresh wrapper, since a pickle can set attributes on whatever it is handed.
        return lambda *arguments: stand_in(*arguments)


def load_dict(content: bytes, where: str) -> dict[str, Any]:
    """The dict that ``content`` holds, with text keys."""
    try:
        # The unpickler allocates whatever a length or a memo index claims, so check them first.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and argument and argument > len(content):
                raise ValueError("an index points outside the file")
        loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        return {
            text(key): value.array if isinstance(value, _Array) else value
            for key, value in loaded.items()
        }
    except pickle.PicklingError as error:
        raise DataError(
            f"{where} asks to run {error}, and only plain arrays are read from a pickle; "
            "use the official files, or save the arrays with numpy.savez"
        ) from None
    except Exception as error:  # a malformed pickle can raise nearly anything
        raise damaged(where, error) from None


def text(value: str | bytes) -> str:
    """Python 2's strings arrive as bytes."""
    return value if isinstance(value, str) else value.decode("utf-8", "replace")
