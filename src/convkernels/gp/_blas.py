"""In-place BLAS on C-ordered arrays, all float64 or all float32.

BLAS sees such an array as its transpose, so each call below is the transposed equation. All go
to SciPy: NumPy has a thread pool of its own, and alternating leaves one spinning against the other.
"""

from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs


def subtract_product(c: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """c ← c − a b, where a and b may be transposed views."""
    flip_a, flip_b = not a.flags.c_contiguous, not b.flags.c_contiguous
    a, b = (a if flip_a else a.T), (b if flip_b else b.T)
    _blas("gemm", c)(-1.0, b, a, 1.0, c.T, trans_a=flip_b, trans_b=flip_a, overwrite_c=True)


def subtract_symmetric_product(c: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """c ← c − a b, for a symmetric a given by its lower triangle."""
    _blas("symm", c)(-1.0, a.T, b.T, 1.0, c.T, side=1, overwrite_c=True)


def subtract_square(c: np.ndarray, a: np.ndarray) -> None:
    """c ← c − a aᵀ, in the lower triangle."""
    _blas("syrk", c)(-1.0, a.T, 1.0, c.T, trans=1, overwrite_c=True)


def divide_left(lower: np.ndarray, c: np.ndarray, transposed: bool = False) -> None:
    """c ← L⁻¹ c, or L⁻ᵀ c."""
    _blas("trsm", c)(1.0, lower.T, c.T, side=1, trans_a=transposed, overwrite_b=True)


def divide_right(c: np.ndarray, lower: np.ndarray) -> None:
    """c ← c L⁻ᵀ."""
    _blas("trsm", c)(1.0, lower.T, c.T, trans_a=True, overwrite_b=True)


def cholesky(c: np.ndarray) -> bool:
    """c ← L, where L Lᵀ = c. False if there is no such L."""
    return get_lapack_funcs("potrf", dtype=c.dtype)(c.T, overwrite_a=True)[1] == 0


def _blas(name: str, array: np.ndarray) -> Any:
    return get_blas_funcs(name, dtype=array.dtype)
