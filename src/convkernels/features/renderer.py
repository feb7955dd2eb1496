"""What runs a graph of stages. A stage's arithmetic is written once, as NumPy's array code.

CuPy's arrays and the ONNX tracer's take over NumPy's functions, so the same code serves them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from .._support.threads import in_batches

Work = Callable[["Renderer", slice], Any]  # computes something for these rows, with this renderer
Multiplier = Callable[[Any], Any]

_TERMS = 2048  # of a product at a time, if its factors must be converted first


@dataclass(frozen=True)
class Renderer:
    """Runs the array code as it is, in NumPy. It is the back end "reference"."""

    threads: int = 1
    xp: Any = np  # the module of its arrays

    @property
    def on_cpu(self) -> "Renderer":
        return self

    def upload(self, batch: Any) -> Any:
        """Return a batch's array, which may be the host's, as one of this renderer's."""
        return batch

    def put(self, constant: np.ndarray, dtype: Any = None) -> Any:
        """Return an array that never changes, in the form that can meet a batch's arrays."""
        return np.asarray(constant, dtype)

    def require(self, condition: Any, error: Exception) -> None:
        """Raise ``error`` unless a batch's values meet the condition."""
        if not condition:
            raise error

    def map(self, work: Work, count: int, size: int, trial: Work) -> np.ndarray:
        """Join the results of ``work`` for ``count`` rows, about ``size`` to a thread at a time."""
        alone = replace(self, threads=1)

        def run(rows: range) -> np.ndarray:
            return work(alone, slice(rows.start, rows.stop))

        return in_batches(run, range(count), size, self.threads)

    def inner(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """``a @ b.T`` for the host's arrays, in floating point."""
        is_ready = a.dtype == b.dtype == np.result_type(a, np.float32)
        return product_in_parts(a, b, a.shape[1] if is_ready else _TERMS, np)

    def multiplier(self, rows: np.ndarray) -> Multiplier:
        """Return ``others ↦ others @ rows.T``, for points' rows, which never change.

        They are floating point, or else levels from `eight_bit.rounded`.
        """
        return lambda others: self.inner(others, rows)


def overridable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark array code whose first argument is a renderer. Its method of that name runs instead."""

    @wraps(function)
    def run(renderer: Renderer, *arguments: Any) -> Any:
        return getattr(type(renderer), function.__name__, function)(renderer, *arguments)

    return run


def product_in_parts(a: Any, b: Any, terms: int, xp: Any) -> Any:
    """``a @ b.T`` as an array of ``xp``, summed over so many columns at a time."""
    dtype, total = np.result_type(a.dtype, b.dtype, np.float32), None
    for start in range(0, a.shape[1], terms):
        left, right = (xp.asarray(each[:, start : start + terms]) for each in (a, b))
        product = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False).T
        total = product if total is None else xp.add(total, product, out=total)
    return total
