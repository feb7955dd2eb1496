"""Keep CuPy's float32 matrix products in float32.

With ``CUPY_TF32=1`` in the environment, CuPy rounds their inputs to 11 bits (TensorFloat-32).
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_DEFAULT = 1  # CuPy's COMPUTE_TYPE_DEFAULT

# The setting is global, so only the last thread to leave may restore it.
_lock = threading.Lock()
_earlier: list[int] = []


@contextmanager
def full_precision(xp: Any) -> Iterator[None]:
    """Turn TensorFloat-32 off inside the block. ``xp`` is CuPy, or NumPy, which needs nothing."""
    core: Any = None if xp is np else getattr(xp, "_core", None)
    if not hasattr(core, "set_compute_type"):  # CuPy has no public switch
        yield
        return
    with _lock:
        _earlier.append(core.get_compute_type("float32"))
        core.set_compute_type("float32", _DEFAULT)
    try:
        yield
    finally:
        with _lock:
            core.set_compute_type("float32", _earlier.pop())


def rounds_products(xp: Any) -> bool:
    """Whether a float32 product loses bits even under `full_precision`."""
    matrix = np.eye(128, dtype="float32") * np.float32(1 + 2**-15)
    with full_precision(xp):
        square = xp.asarray(matrix) @ xp.asarray(matrix)
    return not np.allclose(square.get(), matrix @ matrix, rtol=1e-6, atol=0)
