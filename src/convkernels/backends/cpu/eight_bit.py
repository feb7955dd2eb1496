"""Matrix products in 8-bit integers, four times as quick as float32 where there is AVX-512 VNNI.

Each row of the left factor and each column of the right one is rounded to 255 levels of its own
largest value. The sums are exact, so the result is the true product of slightly moved vectors.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from llvmlite import ir

from .emitter import Emitter, Int
from .target import host, load

_LEVELS = 127
_COLUMNS, _ROWS = 64, 6  # of a tile: 24 registers of sums, beside 4 of the right factor
_LANES = 16
_MOST_TERMS = 2**31 // (255 * _LEVELS)
_WORDS = ir.VectorType(ir.IntType(32), _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)


def can_multiply(terms: int) -> bool:
    return "+avx512vnni" in host().features.split(",") and terms <= _MOST_TERMS


def snapped(vectors: np.ndarray) -> np.ndarray:
    """Each row moved to the nearest that 8 bits hold exactly."""
    levels, scales = _levels(vectors)
    return levels * scales[:, None]


class Left:
    """Rows of float32, as unsigned bytes with 128 for zero."""

    def __init__(self, rows: np.ndarray) -> None:
        self.count, self.terms = rows.shape
        if self.terms % _LANES:
            rows = np.pad(rows, ((0, 0), (0, -self.terms % _LANES)))
        rows = np.ascontiguousarray(rows, np.float32)
        # A tile may run past the last row. It then reads these spare ones, and stores nothing.
        self.levels = np.empty((self.count + _ROWS, rows.shape[1]), np.uint8)
        self.scales = np.empty(self.count, np.float32)
        _rounder()(*_addresses(rows, self.levels, self.scales), *rows.shape)


class Right:
    """The transpose of ``vectors``, in panels that the processor reads straight through."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.count, self.terms = vectors.shape
        if self.count % _COLUMNS:
            raise ValueError(f"the columns come in multiples of {_COLUMNS}")
        levels, self.scales = _levels(np.asarray(vectors, np.float32))
        levels = np.pad(levels, ((0, 0), (0, -self.terms % _LANES))).astype(np.int8)
        self.offsets = -128 * levels.sum(axis=1, dtype=np.int32)
        room = np.empty(levels.size + 64, np.int8)
        self.panels = room[-room.ctypes.data % 64 :][: levels.size]  # no load straddles two lines
        fours = levels.reshape(self.count // _COLUMNS, _COLUMNS, -1, 4)
        self.panels[:] = fours.transpose(0, 2, 1, 3).ravel()


def multiply(left: Left, right: Right, out: np.ndarray) -> np.ndarray:
    fits = out.shape == (left.count, right.count) and left.terms == right.terms
    if not (fits and out.dtype == np.float32 and out.flags.c_contiguous):
        raise ValueError("the feature map's arrays do not fit together")
    arrays = left.levels, left.scales, right.panels, right.scales, right.offsets, out
    _multiplier()(*_addresses(*arrays), left.count, right.count, left.levels.shape[1])
    return out


def _levels(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(vectors).max(axis=1) / _LEVELS
    return np.rint(vectors / np.where(scales > 0, scales, 1)[:, None]), scales


def _addresses(*arrays: np.ndarray) -> list[int]:
    return [array.ctypes.data for array in arrays]


def _loaded(m: Emitter) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(m.arguments))(load(m.finish()))


@cache
def _rounder() -> Callable[..., None]:
    m = Emitter(host(), "float32", 1, 5)
    b, (source, levels, scales, count, terms) = m.builder, m.arguments
    with m.loop(0, count) as row:
        start, peaks = row * terms, m.variable()
        with m.loop(start, start + terms, _LANES) as at:
            peaks.set(m.maximum(m.abs(m.load(source + at * 4)), peaks.get()))
        peak = m.call("llvm.vector.reduce.fmax.v16f32", ir.FloatType(), *peaks.get().parts)
        scale = scales + row * 4
        b.store(b.fdiv(peak, ir.FloatType()(_LEVELS)), scale.pointer(ir.FloatType()))
        inverse = 1.0 / m.maximum(m.broadcast(scale), float(np.finfo(np.float32).tiny))
        with m.loop(start, start + terms, _LANES) as at:
            (moved,) = m.fma(m.load(source + at * 4), inverse, 128.5).parts
            narrow = b.trunc(b.fptosi(moved, _WORDS), ir.VectorType(ir.IntType(8), _LANES))
            b.store(narrow, (levels + at).pointer(narrow.type), 1)
    return _loaded(m)


@cache
def _multiplier() -> Callable[..., None]:
    m = Emitter(host(), "float32", _COLUMNS // _LANES, 9)
    b = m.builder
    levels, row_scales, panels, column_scales, offsets, out, rows, columns, terms = m.arguments

    def add_fours(total: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
        """The emitter knows only floats, so here their bits are taken as integers."""
        words = [b.bitcast(each, _WORDS) for each in (total, unsigned, signed)]
        return b.bitcast(m.call("llvm.x86.avx512.vpdpbusd.512", _WORDS, *words), _FLOATS)

    def tile(top: Int, column: Int) -> None:
        totals = [m.variable() for _ in range(_ROWS)]
        for total in totals:
            total.set(m.load(offsets + column * 4))
        panel, starts = panels + column * terms, [levels + (top + i) * terms for i in range(_ROWS)]
        with m.loop(0, terms, 4) as term:
            right = m.load(panel + term * _COLUMNS)
            for start, total in zip(starts, totals, strict=True):
                total.set(m.each(add_fours, total.get(), m.broadcast(start + term), right))
        for i, total in enumerate(totals):
            with m.only_if(top + i < rows):
                sums = m.each(lambda bits: b.sitofp(b.bitcast(bits, _WORDS), _FLOATS), total.get())
                scale = m.load(column_scales + column * 4) * m.broadcast(row_scales + (top + i) * 4)
                m.store(sums * scale, out + ((top + i) * columns + column) * 4)

    # 96 rows stay in the second cache, with what they write, while the panels go by.
    with m.loop(0, rows, 16 * _ROWS) as first:
        last = m.choose(first + 16 * _ROWS < rows, first + 16 * _ROWS, rows)
        with m.loop(0, columns, _COLUMNS) as column, m.loop(first, last, _ROWS) as top:
            tile(top, column)
    return _loaded(m)
