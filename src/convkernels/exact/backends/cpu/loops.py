"""The inner loops: one for each kind of step, specialised and compiled when first needed.

A loop takes one slab through one step. It depends on the step's recipe and on nothing else about
the network, so a few of them serve most networks. Those of a `Pass` are in passes.py.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from .emitter import WORD, Int
from .layout import Frame, Layout, Link, Word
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
    with slab.links(0) as (r, row):
        x, z = slab.frame[Frame.X] + row[Link.X], slab.frame[Frame.Z] + row[Link.Z]
        out = target + r * slab.pitch
        with slab.links(1) as (c, col):
            cov, pixels = m.variable(), (x + col[Link.X], z + col[Link.Z])

            def add_channel(channel: Int | int) -> None:
                a, b = (slab.slot(k, pixels[k] + channel * slot_bytes[k]) for k in (0, 1))
                cov.set(m.fma(a, b, cov.get()))

            if unrolled:
                for channel in range(unrolled):
                    add_channel(channel)
            else:
                with m.loop(0, channels) as counter:
                    add_channel(counter)
            slab.write([cov.get(), m.constant(0.0)][:planes], out + c * slab.cell)


def load_given(slab: Slab, planes: int) -> None:
    """The images' covariance, as BLAS computed it."""
    target, given = slab.scratch(slab.step[Word.TARGET]), slab.frame[Frame.GIVEN]
    cell_bytes, strand_bytes = slab.frame[Frame.GIVEN_CELL], slab.frame[Frame.GIVEN_STRAND]
    with slab.links(0) as (r, row), slab.links(1) as (c, col):
        cov = slab.m.load(
            given + (row[Link.SOURCES] + col[Link.SOURCES]) * cell_bytes, strand_bytes
        )
        slab.write([cov, slab.m.constant(0.0)][:planes], target + r * slab.pitch + c * slab.cell)


def load_tensor(slab: Slab, dtype: str) -> None:
    source, target = (slab.scratch(slab.step[word]) for word in (Word.SOURCE, Word.TARGET))
    with slab.links(0) as (r, row), slab.links(1) as (c, col):
        index = row[Link.SOURCES] + col[Link.SOURCES]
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
        row, term_bounds = source + r * slab.pitch, rows + row_line[0] + r * tensors * WORD
        with m.loop(0, tensors) as k:
            first_term, last_term = rows + term_bounds[k], rows + term_bounds[k + 1]
            last_group = m.choose(first_term < last_term, cols + group_bounds[k + 1], 0)
            with m.loop(cols + group_bounds[k], last_group, 3 * WORD) as group:
                sums = [m.variable() for _ in range(slab.layout.planes)]
                with m.loop(cols + group[1], cols + group[2], term_bytes) as col_term:
                    weight = m.broadcast(col_term + WORD)
                    for so_far, value in zip(sums, slab.read(row + col_term[0]), strict=True):
                        so_far.set(m.fma(value, weight, so_far.get()))
                with m.loop(first_term, last_term, term_bytes) as row_term:
                    weight, cell = m.broadcast(row_term + WORD, dtype=dtype), scratch + group[0]
                    for plane, so_far in enumerate(sums):
                        at = cell + row_term[0] + plane * slab.layout.plane_bytes(dtype)
                        total = m.cast(so_far.get(), dtype)
                        m.store(m.fma(total, weight, m.load(at, dtype=dtype)), at)
