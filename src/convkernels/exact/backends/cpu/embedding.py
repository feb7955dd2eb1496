"""An activation and a pool as one pass over a block of products that is still in cache.

Here SIMD lanes run across landmarks. Each row of an image is activated in place and pooled along
itself at once, and the rows are then pooled with one another.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from ...plan import Recipe
from ..formulas import FORMULAS
from .emitter import Emitter, Int
from .target import host, load

# Landmarks come in multiples of this. With AVX2 that is eight sums, which hides their latency.
LANDMARKS_AT_ONCE = 64


class SparsePool:
    """A pool's matrix as a table: each output's first and last term, then (pixel, weight) terms."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.outputs, self.inputs = matrix.shape
        output, pixel = np.nonzero(matrix)
        self.starts = np.searchsorted(output, np.arange(self.outputs + 1)).astype(np.int64)
        self.pixels, self.weights = pixel.astype(np.int64), matrix[output, pixel]
        self.table = np.array([a.ctypes.data for a in (self.starts, self.pixels, self.weights)])


def activate_and_pool(
    recipe: Recipe,
    products: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    pools: tuple[SparsePool, SparsePool] | None,
    out: np.ndarray,
) -> None:
    """Fill ``out``, which may be some of a wider array's channels. ``products`` is overwritten.

    ``products`` is (N, H, W, landmarks). ``x`` and ``z`` are the summaries of its positions and of
    its landmarks.
    """
    count, height, width, channels = products.shape
    rows, cols = pools or (None, None)
    shape = (rows.outputs, cols.outputs) if rows and cols else (height, width)
    # The machine code checks nothing, and a model file can hold anything.
    if (
        channels % LANDMARKS_AT_ONCE
        or (x.shape, z.shape) != ((2, count * height * width), (2, channels))
        or out.shape != (count, *shape, channels)
        or (rows and cols and (rows.inputs, cols.inputs) != (height, width))
        or {a.dtype for a in (x, z, out, *(p.weights for p in pools or ()))} != {products.dtype}
    ):
        raise ValueError("the feature map's arrays do not fit together")
    halfway = np.empty((height, shape[1], channels) if pools else 0, products.dtype)
    addresses = [a.ctypes.data for a in (products, x[0], x[1], z[0], z[1], halfway, out)]
    tables = [each.table.ctypes.data if each else 0 for each in (rows, cols)]
    sizes = [count, height, width, *shape, channels * out.itemsize, out.strides[2]]
    words = np.array(addresses + tables + sizes, np.int64)
    _compiled(recipe, products.dtype.name, pools is not None)(words.ctypes.data)


@cache
def _compiled(recipe: Recipe, dtype: str, pooled: bool) -> Callable[[int], None]:
    size = np.dtype(dtype).itemsize
    strands = 4 * LANDMARKS_AT_ONCE // host().vector_bytes
    m, step = Emitter(host(), dtype, strands, 1), strands * host().vector_bytes
    words = [m.arguments[0][k] for k in range(16)]
    products, x_0, x_1, z_0, z_1, halfway, out, rows, cols = words[:9]
    count, height, width, out_height, out_width, pixel_bytes, out_bytes = words[9:]
    assert recipe.activation
    formula = FORMULAS[recipe.activation]

    def activate(position: Int) -> None:
        x = m.broadcast(x_0 + position * size), m.broadcast(x_1 + position * size)
        source = products + position * pixel_bytes
        target = source if pooled else out + position * out_bytes
        with m.loop(0, pixel_bytes, step) as at:
            for _ in m.in_turns():
                z = m.load(z_0 + at), m.load(z_1 + at)
                m.store(formula.apply(m, recipe, m.load(source + at), x, z)[0], target + at)

    def gather(table: Int, output: Int, source: Int, stride: Int, target: Int) -> None:
        first, last, pixels, weights = table[0][output], table[0][output + 1], table[1], table[2]
        with m.loop(0, pixel_bytes, step) as at:
            total = m.variable()
            with m.loop(first, last) as term:
                value = m.load(source + pixels[term] * stride + at)
                total.set(m.fma(value, m.broadcast(weights + term * size), total.get()))
            m.store(total.get(), target + at)

    with m.loop(0, count) as image:
        with m.loop(0, height) as i:
            start = (image * height + i) * width
            with m.loop(start, start + width) as position:
                activate(position)
            if pooled:
                with m.loop(0, out_width) as j:
                    target = halfway + (i * out_width + j) * pixel_bytes
                    gather(cols, j, products + start * pixel_bytes, pixel_bytes, target)
        if pooled:
            with m.loop(0, out_height) as i, m.loop(0, out_width) as j:
                target = out + ((image * out_height + i) * out_width + j) * out_bytes
                gather(rows, i, halfway + j * pixel_bytes, out_width * pixel_bytes, target)
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(load(m.finish()))
