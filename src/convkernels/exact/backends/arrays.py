"""The activations' formulas on whole arrays, of NumPy or of CuPy."""

from typing import Any

import numpy as np

from ..plan import Recipe
from .formulas import FORMULAS, Term, Two


class ArrayArithmetic:
    """An `Arithmetic` whose values are arrays of the module ``xp``."""

    def __init__(self, xp: Any, dtype: str) -> None:
        self.xp, self.dtype = xp, dtype
        self.maximum, self.abs, self.copysign = xp.maximum, xp.abs, xp.copysign
        self.sqrt, self.exp2, self.arctan = xp.sqrt, xp.exp2, xp.arctan

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return a * b + c

    def quick_sqrt(self, a: Any) -> tuple[Any, float]:
        return self.sqrt(a), 1.0

    def table_sum(
        self, values: list[Any], indices: np.ndarray, numbers: np.ndarray, term: Term
    ) -> Any:
        rows = zip(indices.tolist(), numbers.tolist(), strict=True)
        return sum(term([values[index] for index in picks], row) for picks, row in rows)


def alone(formula: str, parameter: float, coefficients: tuple[float, ...] = ()) -> Recipe:
    """The recipe of an activation with nothing fused to it."""
    return Recipe(1, False, False, None, formula, parameter, True, coefficients)


def summaries(xp: Any, recipe: Recipe, vectors: Any) -> Any:
    """The formula's two numbers for each row's squared norm, of shape (2, rows)."""
    assert recipe.activation
    arithmetic = ArrayArithmetic(xp, vectors.dtype.name)
    with np.errstate(all="ignore"):  # values that are not finite are reported by the caller
        variances = xp.einsum("ij,ij->i", vectors, vectors)
        return xp.stack(FORMULAS[recipe.activation].summarize(arithmetic, variances))


def activate(xp: Any, recipe: Recipe, products: Any, x: Any, z: Any) -> Any:
    """The kernel of two sets of vectors, from their products and their `summaries`."""
    assert recipe.activation
    arithmetic = ArrayArithmetic(xp, products.dtype.name)
    down: Two = x[0][:, None], x[1][:, None]
    with np.errstate(all="ignore"):
        formula = FORMULAS[recipe.activation]
        return formula.apply(arithmetic, recipe, products, down, (z[0], z[1]))[0]


def pool(xp: Any, rows: Any, cols: Any, values: Any) -> Any:
    """``rows @ image @ cols.T`` for each channel of (N, H, W, C) values."""
    count, height, width, channels = values.shape
    down = xp.matmul(rows, values.reshape(count, height, width * channels))
    return xp.matmul(cols, down.reshape(count, len(rows), width, channels))


def to_host(values: Any) -> np.ndarray:
    return values.get() if hasattr(values, "get") else values
