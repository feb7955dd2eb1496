"""What each step does to a batch, on arrays of the module ``xp``. Inputs are never changed."""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from ...exact.backends import arrays
from ...exact.plan.geometry import PADDING
from ...gp.matrix import spans
from .steps import Embed, Flatten, Join, Mix, Normalize, Patches, Pool, Scale, Step

Operation = Callable[[Any], Any]

# A block of products is 4 MB in float32. BLAS copies both factors for each call, which a thinner
# block would not repay, and a larger one would leave the cache before the activation reads it.
_POSITIONS, _LANDMARKS = 2048, 512
_TRIANGLE_BLOCK = 512


class Way(NamedTuple):
    """How steps are run."""

    xp: Any
    dtype: str
    fused: bool = False  # an `Embed` runs in the CPU's compiled loop


def operation(step: Step, way: Way) -> Operation:
    xp, dtype = way.xp, way.dtype

    def placed(array: np.ndarray | None) -> Any:
        return xp.asarray(array, dtype)

    match step:
        case Scale(gain=gain, bias=bias):
            return lambda x: _with_bias(xp, xp.ascontiguousarray(x * gain), bias)
        case Patches():
            return _patches(step, xp)
        case Flatten():
            return lambda x: x.reshape(len(x), 1, 1, -1)
        case Normalize():
            return lambda x: _normalized(xp, x)
        case Pool():
            rows, cols = placed(step.rows), placed(step.cols)
            return lambda x: arrays.pool(xp, rows, cols, x)
        case Mix():
            return _mix(step, xp, placed(step.matrix))
        case Embed():
            return _FusedEmbed(step, way) if way.fused else _ArrayEmbed(step, way)
        case Join():
            both = [[operation(s, way) for s in b] for b in (step.body, step.shortcut)]
            return lambda x: xp.concatenate([reduce(lambda v, f: f(v), b, x) for b in both], -1)
    raise TypeError(f"unknown step {step!r}")


def _with_bias(xp: Any, x: Any, bias: float) -> Any:
    return xp.concatenate([x, xp.full((*x.shape[:-1], 1), bias, x.dtype)], -1) if bias else x


def _normalized(xp: Any, x: Any) -> Any:
    peaks = xp.abs(x).max(axis=-1, keepdims=True)
    x = x / xp.where(peaks > 0, peaks, 1)  # so that the squares neither overflow nor vanish
    return x / xp.maximum(xp.sqrt(xp.einsum("...c,...c->...", x, x)), 1)[..., None]


def _patches(step: Patches, xp: Any) -> Operation:
    @cache
    def places(width: int) -> Any:
        """Each tap's, in an image that has a row and a column of zeros before it."""
        rows, cols = step.rows - PADDING, step.cols - PADDING
        return xp.asarray((rows[:, None, :, None] * (width + 1) + cols[None, :, None, :]).ravel())

    def run(x: Any) -> Any:
        count, height, width, channels = x.shape
        padded = xp.zeros((count, height + 1, width + 1, channels), x.dtype)
        xp.multiply(x, step.gain, out=padded[:, 1:, 1:])
        patches = padded.reshape(count, -1, channels).take(places(width), axis=1)
        return _with_bias(xp, patches.reshape(count, len(step.rows), len(step.cols), -1), step.bias)

    return run


def _mix(step: Mix, xp: Any, matrix: Any) -> Operation:
    block = _TRIANGLE_BLOCK if step.is_square else max(matrix.shape)

    def run(x: Any) -> Any:
        flat = x.reshape(-1, x.shape[3])
        out = xp.empty((len(flat), matrix.shape[1]), x.dtype)
        for start in range(0, matrix.shape[1], block):
            end = start + block
            if xp is np:
                np.matmul(flat[:, :end], matrix[:end, start:end], out=out[:, start:end])
            else:  # cuBLAS wants its output contiguous
                out[:, start:end] = flat[:, :end] @ matrix[:end, start:end]
        return out.reshape(*x.shape[:3], -1)

    return run


class _ArrayEmbed:
    def __init__(self, step: Embed, way: Way) -> None:
        xp, dtype = way.xp, way.dtype
        self.step, self.xp = step, xp
        self.recipe = arrays.alone(step.formula, step.parameter, step.coefficients)
        self.patches = _patches(step.patches, xp) if step.patches else lambda x: x
        self.basis = None if step.basis is None else xp.asarray(step.basis, dtype)
        self.landmarks = xp.asarray(step.landmarks, dtype)
        self.z = arrays.summaries(xp, self.recipe, self.landmarks)
        self.pool = operation(step.pool, way) if step.pool else lambda x: x

    def vectors(self, x: Any) -> tuple[Any, Any]:
        """Each position's vector in the landmarks' space, and the summaries of it whole."""
        whole = self.patches(x).reshape(-1, self.step.inputs[2])
        summaries = arrays.summaries(self.xp, self.recipe, whole)
        return whole if self.basis is None else whole @ self.basis, summaries

    def __call__(self, x: Any) -> Any:
        height, width, _ = self.step.inputs
        count, parts = max(2**26 // (height * width * len(self.landmarks)), 1), []
        for start in range(0, len(x), count):
            vectors, summaries = self.vectors(x[start : start + count])
            products = vectors @ self.landmarks.T
            values = arrays.activate(self.xp, self.recipe, products, summaries, self.z)
            parts.append(self.pool(values.reshape(-1, height, width, len(self.landmarks))))
        return self.xp.concatenate(parts)


class _FusedEmbed(_ArrayEmbed):
    def __init__(self, step: Embed, way: Way) -> None:
        from ...exact.backends.cpu import embedding

        super().__init__(step, way)
        self.finish, unit = embedding.activate_and_pool, embedding.LANDMARKS_AT_ONCE
        self.rank, pixels = len(self.landmarks), step.inputs[0] * step.inputs[1]
        self.landmarks = np.pad(self.landmarks, ((0, -self.rank % unit), (0, 0)))
        self.z = arrays.summaries(np, self.recipe, self.landmarks)
        # Few landmarks leave room for more positions, and threads then wait less for Python.
        positions = _POSITIONS * min(max(_LANDMARKS // len(self.landmarks), 1), 4)
        self.images = max(positions // pixels, 1)
        self.chunk = max(_LANDMARKS * _POSITIONS // max(pixels, _POSITIONS) // unit, 1) * unit
        self.pools = None
        if pool := step.pool:
            rows, cols = (embedding.SparsePool(m.astype(way.dtype)) for m in (pool.rows, pool.cols))
            self.pools = rows, cols
        self.parts = spans(len(self.landmarks), self.chunk)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        height, width, _ = self.step.inputs
        out = np.empty((len(x), *self.step.shape[:2], len(self.landmarks)), x.dtype)
        room = np.empty(min(self.images, len(x)) * height * width * self.chunk, x.dtype)
        for images in spans(len(x), self.images):
            vectors, summaries = self.vectors(x[images])
            for part in self.parts:
                rank = part.stop - part.start
                products = room[: len(vectors) * rank].reshape(-1, rank)
                np.matmul(vectors, self.landmarks[part].T, products)
                block, z = products.reshape(-1, height, width, rank), self.z[:, part]
                self.finish(self.recipe, block, summaries, z, self.pools, out[images, ..., part])
        return out[..., : self.rank]
