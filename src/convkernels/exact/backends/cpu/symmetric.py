"""Products of many small matrices whose results are symmetric, so that only a triangle is computed.

BLAS would compute both triangles, and would spend as long again on copying matrices this small.
The triangle is made of tiles that are a few rows high and `_STRIP` registers wide, and is then
mirrored square by square. A square tile would need a load for each multiplication: half the speed.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np
from llvmlite import ir

from .emitter import WORD, Emitter, Int, Variable, Vector
from .target import host
from .threads import aligned_empty

SIDES = 16  # a matrix's side is a multiple of this

_STRIP = 3  # registers across a tile; its sums and factors then fill all the registers

Factors = tuple[float, float]
Tile = Callable[[list[Int], list[Int]], list[Vector]]  # from rows and first columns, row by row


def window_moments(vectors: np.ndarray, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ w·q qᵀ over each window: (N, windows, D, D), from (N, places, D) ``vectors``.

    ``places`` and ``weights`` are (windows, terms), and a window's weights of 0 come last.
    """
    count, length, side = vectors.shape
    if side % SIDES or not 0 <= places.min() <= places.max() < length:
        raise ValueError("the features' arrays do not fit together")
    out = aligned_empty((count, len(places), side, side), vectors.dtype)
    arrays = (
        np.ascontiguousarray(vectors),
        np.ascontiguousarray(places, np.int64) * side * vectors.itemsize,
        np.ascontiguousarray(weights, vectors.dtype).reshape(places.shape),
        np.count_nonzero(weights, axis=1).astype(np.int64),
        aligned_empty((places.shape[1], side), vectors.dtype),
        out,
    )
    sizes = count, length * side * vectors.itemsize, *places.shape
    _moments(side, vectors.dtype.name)(*(each.ctypes.data for each in arrays), *sizes)
    return out


def newton_schulz(matrices: np.ndarray, steps: Sequence[Factors]) -> np.ndarray:
    """Y, after Y ← Y·T and W ← W·T² with T = a·I − b·W for each (a, b), from Y = W = the matrix."""
    side = matrices.shape[-1]
    if side % SIDES or matrices.shape[-2] != side:
        raise ValueError("the features' arrays do not fit together")
    matrices, size = np.ascontiguousarray(matrices), side * side * matrices.itemsize
    out = aligned_empty(matrices.shape, matrices.dtype)
    room = aligned_empty((4, side, side), matrices.dtype)
    # A slot is an address, and what that grows by from one matrix to the next.
    slots = [(each.ctypes.data, 0) for each in room]
    y = w = matrices.ctypes.data, size
    updates: list[tuple[int, ...]] = []
    factors: list[Factors] = []

    def update(x: tuple[int, int], step: Factors, *kept: tuple[int, int]) -> tuple[int, int]:
        """Ask for a·x − b·W·x, in a slot that is free."""
        target = next(slot for slot in slots if slot not in (x, w, *kept))
        updates.append((*w, *x, *target))
        factors.append((step[0], -step[1]))
        return target

    for index, step in enumerate(steps[:-1]):
        y = update(y, step)
        w = update(update(w, step, y) if index else y, step, y)
    slots = [(out.ctypes.data, size)]
    update(y, steps[-1])
    table, numbers = np.array(updates, np.int64), np.array(factors, matrices.dtype)
    run = _updates(side, matrices.dtype.name)
    run(table.ctypes.data, numbers.ctypes.data, len(table), out.nbytes // size)
    return out


@cache
def _moments(side: int, dtype: str) -> Callable[..., None]:
    m, size = Emitter(host(), dtype, 1, 10), np.dtype(dtype).itemsize
    vectors, offsets, weights, lengths, room, out, count, image_bytes, windows, terms = m.arguments
    with m.loop(0, count) as image, m.loop(0, windows) as window:
        start, first, length = vectors + image * image_bytes, window * terms, lengths[window]
        # The weighted vectors are set aside first, since a tile has no register left for a weight.
        with m.loop(0, length) as term, m.loop(0, side * size, m.lanes * size) as at:
            weight = m.broadcast(weights + (first + term) * size)
            weighted = m.load(start + offsets[first + term] + at) * weight
            m.store(weighted, room + term * (side * size) + at)

        def tile(rows: list[Int], columns: list[Int]) -> list[Vector]:
            sums = [m.variable() for _ in product(rows, columns)]
            with m.loop(0, length) as term:
                vector = start + offsets[first + term]
                right = [m.load(room + (term * side + j) * size) for j in columns]
                _add_outer(m, sums, [vector + i * size for i in rows], right)
            return [each.get() for each in sums]

        _triangle(m, side, out + (image * windows + window) * (side * side * size), tile)
    return m.compiled()


@cache
def _updates(side: int, dtype: str) -> Callable[..., None]:
    m, size = Emitter(host(), dtype, 1, 4), np.dtype(dtype).itemsize
    (table, numbers, length, count), row_bytes = m.arguments, side * size
    with m.loop(0, count) as matrix, m.loop(0, length) as index:
        entry = table + index * (6 * WORD)
        w, x, target = (entry[k] + entry[k + 1] * matrix for k in (0, 2, 4))

        def tile(rows: list[Int], columns: list[Int]) -> list[Vector]:
            sums = [m.variable() for _ in product(rows, columns)]
            with m.loop(0, side * row_bytes, 2 * row_bytes) as pair:
                for at in (pair, pair + row_bytes):
                    right = [m.load(x + at + j * size) for j in columns]
                    _add_outer(m, sums, [w + at + i * size for i in rows], right)
            a, b = (m.broadcast(numbers + index * (2 * size) + k * size) for k in (0, 1))
            return [
                m.fma(each.get(), b, a * m.load(x + i * row_bytes + j * size))
                for each, (i, j) in zip(sums, product(rows, columns), strict=True)
            ]

        _triangle(m, side, target, tile)
    return m.compiled()


def _add_outer(m: Emitter, sums: list[Variable], left: list[Int], right: list[Vector]) -> None:
    totals = iter(sums)
    for factor in map(m.broadcast, left):
        for vector, total in zip(right, totals, strict=False):
            total.set(m.fma(factor, vector, total.get()))


def _triangle(m: Emitter, side: int, out: Int, tile: Tile) -> None:
    """Store the squares on and below the diagonal, strip by strip, and mirror them."""
    lanes, size = m.lanes, np.dtype(m.dtype).itemsize

    def at(row: Int, column: Int) -> Int:
        return out + (row * side + column) * size

    def strip(left: Int, width: int) -> None:
        for count in range(1, width + 1):  # the strip widens as it leaves the diagonal
            first = left + (count - 1) * lanes
            height = lanes if count == 1 else max(lanes // 2, 4)
            with m.loop(first, side if count == _STRIP else first + lanes, height) as top:
                rows = [top + k for k in range(height)]
                columns = [left + k * lanes for k in range(count)]
                for values, place in zip(tile(rows, columns), product(rows, columns), strict=True):
                    m.store(values, at(*place))

    rest = side // lanes % _STRIP
    if whole := side - rest * lanes:
        with m.loop(0, whole, _STRIP * lanes) as left:
            strip(left, _STRIP)
    strip(Int(m.builder, whole), rest)
    if side > lanes:
        with m.loop(lanes, side, lanes) as top, m.loop(0, top, lanes) as column:
            square = [m.load(at(top + k, column)) for k in range(lanes)]
            for k, row in enumerate(_transposed(m, square)):
                m.store(row, at(column + k, top))


def _transposed(m: Emitter, rows: list[Vector]) -> list[Vector]:
    """Swap the off-diagonal quarters of ever smaller squares."""
    lanes, parts = m.lanes, [row.parts[0] for row in rows]
    kind, half = ir.VectorType(ir.IntType(32), lanes), lanes // 2
    while half:
        upper = kind([k + (lanes - half if k & half else 0) for k in range(lanes)])
        lower = kind([k + (lanes if k & half else half) for k in range(lanes)])
        for k in (k for k in range(lanes) if not k & half):
            pair = parts[k], parts[k + half]
            parts[k], parts[k + half] = (m.builder.shuffle_vector(*pair, x) for x in (upper, lower))
        half //= 2
    return [Vector(m, [part]) for part in parts]
