"""Products of rows that are rounded to 8-bit integers. The sums are exact.

With VNNI, one instruction multiplies four pairs of bytes and adds them to a 32-bit sum. Other x86
processors multiply two pairs into 16 bits. Widening each result would lose the gain, so those sums
stay in 16 bits over a *run* of terms. They wrap round freely, and still end right: `rounded` keeps
each run's squared norm under 2¹⁵, which by Cauchy–Schwarz bounds the true sum.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir

from .emitter import Emitter, Int, Vector
from .target import Target, host
from .threads import aligned_empty

TERMS = 64  # a row's length is a multiple of this: two runs, whose pairs of terms alternate

LEVELS = 90  # on each side of 0, so that two products of (level + 90) and a level fit in 16 bits
_RUN_NORM = 2**7.5 - 32**0.5 / 2 - 0.1  # rounding 32 terms adds at most √32 / 2
_DEPTH = 2048  # terms at a time, so that a tile's rows stay in the first cache
_BLOCK = 128  # columns at a time, so that their panels stay in the second

Turn = tuple[np.ndarray, np.ndarray]


def is_quick() -> bool:
    """Whether this processor can `multiply`."""
    return _has(host(), "avx2")


def random_turn(length: int) -> Turn:
    """Two orthogonal matrices, whose Kronecker product turns rows of at least this length.

    Rounding loses least when no entry stands out, and after a random turn none does.
    """
    across = TERMS * max(round(math.sqrt(length) / TERMS), 1)
    rng, sides = np.random.default_rng(0), (math.ceil(length / across), across)
    a, b = (np.linalg.qr(rng.normal(size=(n, n)))[0].astype(np.float32) for n in sides)
    return a, b


def turned(rows: Any, a: Any, b: Any) -> Any:
    """The rows after a turn, which ``a.T`` and ``b.T`` undo. This is array code."""
    return (a @ (rows.reshape(-1, len(b)) @ b).reshape(-1, len(a), len(b))).reshape(len(rows), -1)


def rounded(rows: Any, xp: Any = np) -> tuple[Any, Any]:
    """Levels as int8, and each row's step between levels. A row's length is a multiple of TERMS."""
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    rows = rows / np.where(peaks > 0, peaks, 1)
    runs = xp.asarray(np.eye(2, dtype=rows.dtype)[np.arange(TERMS) // 2 % 2])
    squares = (np.square(rows).reshape(-1, TERMS) @ runs).reshape(len(rows), -1)
    steps = np.maximum(np.sqrt(squares.max(axis=1, keepdims=True)) / _RUN_NORM, 1 / LEVELS)
    rows /= steps
    return np.rint(rows, out=rows).astype(np.int8), (peaks * steps)[:, 0]


class Panels:
    """Levels from `rounded`, arranged as the right factor of many products."""

    def __init__(self, levels: np.ndarray) -> None:
        (self.count, self.terms), width = levels.shape, _tile(host())[1]
        if levels.dtype != np.int8 or self.terms % TERMS:
            raise ValueError("the features' arrays do not fit together")
        fours = np.ascontiguousarray(levels).view(np.int32)
        fours = np.pad(fours, ((0, -self.count % width), (0, 0))) if self.count % width else fours
        # Each run is led by a register of what the left factor's offset adds to its sums.
        shape = len(fours) // width, self.terms // TERMS, TERMS // 4 + 1, width
        self.words = aligned_empty(shape, np.int32)
        self.words[:, :, 1:] = fours.reshape(shape[0], width, -1, TERMS // 4).transpose(0, 2, 3, 1)
        _offsets(host())(self.words.ctypes.data, self.words.ctypes.data + self.words.nbytes)


def multiply(levels: np.ndarray, right: Panels) -> np.ndarray:
    """``levels @ right.T``, as int32."""
    if levels.dtype != np.int8 or levels.shape[1] != right.terms:
        raise ValueError("the features' arrays do not fit together")
    (height, width), count = _tile(host()), len(levels)
    out = np.zeros((count + -count % height, len(right.words) * width), np.int32)
    left = np.zeros((len(out), min(right.terms, _DEPTH)), np.uint8)
    for start in range(0, right.terms, _DEPTH):
        part = levels[:, start : start + _DEPTH]
        np.add(part.view(np.uint8), LEVELS, out=left[:count, : part.shape[1]])
        panels = right.words[:, start // TERMS :]
        addresses = (each.ctypes.data for each in (left, panels, out))
        _multiplier(host())(*addresses, *out.shape, part.shape[1], left.shape[1], panels.strides[0])
    return out[:count, : right.count]


def _has(target: Target, feature: str) -> bool:
    return f"+{feature}" in target.features.split(",")


def _has_vnni(target: Target) -> bool:
    return _has(target, "avx512vnni" if target.is_wide else "avxvnni")


def _tile(target: Target) -> tuple[int, int]:
    """Rows and columns: their sums fill the registers that the factors leave."""
    return (6, 64) if target.is_wide else (4, 16)


class _Integers:
    """The emitter knows only floats, so here their bits are taken as integers."""

    def __init__(self, target: Target, arguments: int) -> None:
        self.width, self.vnni = _tile(target)[1], _has_vnni(target)
        self.bits = 8 * target.vector_bytes
        self.m = Emitter(target, "float32", 32 * self.width // self.bits, arguments)
        self.byte, self.half, self.word = (
            ir.VectorType(ir.IntType(size), self.bits // size) for size in (8, 16, 32)
        )

    def each(self, operation: Callable[..., ir.Value], kind: ir.Type, *operands: Vector) -> Vector:
        cast = self.m.builder.bitcast
        return self.m.each(
            lambda *parts: cast(operation(*(cast(x, kind) for x in parts)), parts[0].type),
            *operands,
        )

    def add_products(self, total: Vector, unsigned: Vector, signed: Vector) -> Vector:
        if self.vnni:
            name = f"llvm.x86.avx512.vpdpbusd.{self.bits}"
            add = partial(self.m.call, name, self.word)
            return self.each(add, self.word, total, unsigned, signed)
        name = "avx512.pmaddubs.w.512" if self.bits == 512 else "avx2.pmadd.ub.sw"
        products = partial(self.m.call, f"llvm.x86.{name}", self.half)
        pairs = self.each(products, self.byte, unsigned, signed)
        return self.each(self.m.builder.add, self.half, total, pairs)

    def negated(self, sums: Vector) -> Vector:
        kind = self.word if self.vnni else self.half
        return self.each(lambda part: self.m.builder.sub(kind(None), part), kind, sums)

    def widened(self, sums: Vector) -> Vector:
        if self.vnni:
            return sums
        name = "avx512.pmaddw.d.512" if self.bits == 512 else "avx2.pmadd.wd"
        ones = self.half([1] * self.half.count)
        return self.each(
            lambda part: self.m.call(f"llvm.x86.{name}", self.word, part, ones), self.half, sums
        )


@cache
def _offsets(target: Target) -> Callable[..., None]:
    integers = _Integers(target, 2)
    m, step = integers.m, 4 * integers.width
    zeros = m.constant(float(np.full(4, LEVELS, np.uint8).view(np.float32)[0]))
    with m.loop(m.arguments[0], m.arguments[1], step * (TERMS // 4 + 1)) as run:
        total = m.constant(0.0)
        for k in range(TERMS // 4):
            total = integers.add_products(total, zeros, m.load(run + step * (k + 1)))
        m.store(integers.negated(total), run)
    return m.compiled()


@cache
def _multiplier(target: Target) -> Callable[..., None]:
    integers, (height, width) = _Integers(target, 8), _tile(target)
    m, step = integers.m, 4 * width
    left, panels, out, rows, columns, terms, left_bytes, panel_bytes = m.arguments

    def tile(top: Int, panel: Int) -> None:
        starts = [left + (top + i) * left_bytes for i in range(height)]
        with m.loop(0, terms, TERMS) as first:
            run = panels + panel * panel_bytes + first * (step * (TERMS // 4 + 1) // TERMS)
            totals = [m.variable() for _ in starts]
            for total in totals:
                total.set(m.load(run))
            with m.loop(0, TERMS, 4) as term:
                right = m.load(run + term * width + step)
                for start, total in zip(starts, totals, strict=True):
                    four = m.broadcast(start + first + term)
                    total.set(integers.add_products(total.get(), four, right))
            for i, total in enumerate(totals):
                at = out + ((top + i) * columns + panel * width) * 4
                sums = integers.widened(total.get())
                m.store(integers.each(m.builder.add, integers.word, m.load(at), sums), at)

    count = Int(m.builder, m.builder.sdiv(columns.value, Int(m.builder, width).value))
    with m.loop(0, count, _BLOCK // width) as first:
        last = m.choose(first + _BLOCK // width < count, first + _BLOCK // width, count)
        with m.loop(0, rows, height) as top, m.loop(first, last) as panel:
            tile(top, panel)
    return m.compiled()
