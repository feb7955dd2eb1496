"""The inner loops: one for each kind of step, specialised and compiled when first needed.

A loop takes one slab through one step. It depends on the step's recipe and on nothing else about
the network, so a few of them serve most networks. Those of a `Pass` are in passes.py.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from .emitter import WORD, Int
from .layout import Frame, Layout, Pair, Word
from .slab import Slab
from .target import load


@cache
def address_of(write: Callable[..., None], layout: Layout, *options: Any) -> int:
    """The address of the loop that ``write`` writes with these options."""
    return load(module_of(write, layout, *options))


def module_of(write: Callable[..., None], layout: Layout, *options: Any) -> ir.Module:
    slab = Slab(layout)
    write(slab, *options)
    return slab.m.finish()


def load_images(slab: Slab, planes: int, unrolled: int | None) -> None:
    """Σ x·z over the channels, whose number is ``unrolled`` or else in the step."""
    m, slot_bytes = slab.m, slab.layout.slot_bytes
    target, channels = slab.scratch(slab.step[Word.TARGET]), slab.step[Word.COUNT]
    with slab.pairs(0) as (r, row):
        x, z = slab.frame[Frame.X] + row[Pair.X], slab.frame[Frame.Z] + row[Pair.Z]
        out = target + r * slab.pitch
        with slab.pairs(1) as (c, col):
            cov, pixels = m.variable(), (x + col[Pair.X], z + col[Pair.Z])

            def add_channel(channel: Int | int) -> None:
                a, b = (slab.slot(k, pixels[k] + channel * slot_bytes[k]) for k in (0, 1))
                cov(m.fma(a, b, cov()))

            if unrolled:
                for channel in range(unrolled):
                    add_channel(channel)
            else:
                with m.loop(0, channels) as counter:
                    add_channel(counter)
            slab.write([cov(), m.constant(0.0)][:planes], out + c * slab.cell)


def load_given(slab: Slab, planes: int) -> None:
    """The images' covariance, as BLAS computed it."""
    target, given = slab.scratch(slab.step[Word.TARGET]), slab.frame[Frame.GIVEN]
    cell_bytes, chain_bytes = slab.frame[Frame.GIVEN_CELL], slab.frame[Frame.GIVEN_CHAIN]
    with slab.pairs(0) as (r, row), slab.pairs(1) as (c, col):
        cov = slab.m.load(given + (row[Pair.SOURCES] + col[Pair.SOURCES]) * cell_bytes, chain_bytes)
        slab.write([cov, slab.m.constant(0.0)][:planes], target + r * slab.pitch + c * slab.cell)


def load_tensor(slab: Slab, dtype: str) -> None:
    source, target = (slab.scratch(slab.step[word]) for word in (Word.SOURCE, Word.TARGET))
    with slab.pairs(0) as (r, row), slab.pairs(1) as (c, col):
        index = row[Pair.SOURCES] + col[Pair.SOURCES]
        cell = slab.read(source + index * slab.layout.cell_bytes(dtype), dtype)
        cell = [slab.m.cast(vector, slab.layout.dtype) for vector in cell]
        slab.write(cell, target + r * slab.pitch + c * slab.cell)


def run_pool(slab: Slab, dtype: str) -> None:
    """A `Pool` into tensors of ``dtype``. `tables.pool_tables` describes its tables."""
    m, term_bytes = slab.m, 2 * WORD
    source, tensors = slab.scratch(slab.step[Word.SOURCE]), slab.step[Word.COUNT]
    scratch = slab.frame[Frame.SCRATCH]
    (rows, row_line), (cols, _) = slab.line(0, words=2), slab.line(1)
    group_bounds = cols + slab.line_numbers[1] * tensors * WORD
    with m.loop(0, row_line[1]) as r:
        row, share_bounds = source + r * slab.pitch, rows + row_line[0] + r * tensors * WORD
        with m.loop(0, tensors) as k:
            first_share, last_share = rows + share_bounds[k], rows + share_bounds[k + 1]
            last_group = m.choose(first_share < last_share, cols + group_bounds[k + 1], 0)
            with m.loop(cols + group_bounds[k], last_group, 3 * WORD) as group:
                sums = [m.variable() for _ in range(slab.layout.planes)]
                with m.loop(cols + group[1], cols + group[2], term_bytes) as term:
                    weight = m.broadcast(term + WORD)
                    for so_far, value in zip(sums, slab.read(row + term[0]), strict=True):
                        so_far(m.fma(value, weight, so_far()))
                with m.loop(first_share, last_share, term_bytes) as share:
                    weight, cell = m.broadcast(share + WORD, dtype=dtype), scratch + group[0]
                    for plane, so_far in enumerate(sums):
                        at = cell + share[0] + plane * slab.layout.plane_bytes(dtype)
                        m.store(m.fma(m.cast(so_far(), dtype), weight, m.load(at, dtype=dtype)), at)
