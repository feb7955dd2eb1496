"""Symmetric matrices of products of features, summed block by block in the features' own dtype."""

from collections.abc import Callable
from typing import Self

import numpy as np

from .._support.progress import Advance
from .matrix import spans

Inner = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a @ b.T, wherever it is quickest


class Products:
    """A sum of matrices V Vᵀ, as a `Matrix`. Only the lower triangle is kept, in strips of rows."""

    def __init__(self, side: int, dtype: str) -> None:
        self.shape, self.dtype, self.height = (side, side), dtype, _height(side)
        self.spans = spans(side, self.height)
        self.strips = [np.zeros((span.stop - span.start, span.stop), dtype) for span in self.spans]

    def add(
        self, vectors: np.ndarray, inner: Inner = np.inner, advance: Advance = lambda cells: None
    ) -> None:
        """``vectors`` has a row for each of the matrix's."""
        for span, strip in zip(self.spans, self.strips, strict=True):
            # The parts are small enough to be added while they are in cache.
            for part in [*spans(span.start, 4 * self.height), span]:
                strip[:, part] += inner(vectors[span], vectors[part])
            advance(strip.size)

    def merge(self, other: Self) -> None:
        for strip, more in zip(self.strips, other.strips, strict=True):
            strip += more

    def __getitem__(self, block: tuple[slice, slice]) -> np.ndarray:
        rows, cols = block
        result = np.zeros((rows.stop - rows.start, cols.stop - cols.start), self.dtype)
        for index in range(rows.start // self.height, -(-rows.stop // self.height)):
            top = self.spans[index].start
            first = max(rows.start, top)
            part = self.strips[index][first - top : rows.stop - top, cols]
            result[first - rows.start :][: len(part), : part.shape[1]] = part
        return result


def cells(side: int) -> int:
    """How many values a `Products` of this side holds."""
    return side * (side + min(side, _height(side))) // 2


def _height(side: int) -> int:
    return 1024 if side > 8192 else 512
