"""The layers inside a stage. Each takes an (N, H, W, C) array of features to another.

The product of two pixels' features is the K of `layers`. What is learned is None until then.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..exact.backends import arrays
from ..exact.plan import Recipe
from ..exact.plan.geometry import PADDING, conv_taps
from ..gp.matrix import spans
from ..layers import Conv
from .plain import Plain
from .renderer import Renderer, overridable

Shape = tuple[int, int, int]

_TRIANGLE_BLOCK = 512
_PRODUCTS = 2**26  # with the landmarks, at a time


@dataclass(frozen=True, eq=False)
class Step(Plain):
    """One layer. It never changes its input, and by itself it does nothing."""

    shape: Shape  # of one image's output

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        return x

    @property
    def flops(self) -> int:
        """Of the matrix products, for one image."""
        return 0

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]


@dataclass(frozen=True, eq=False)
class Scale(Step):
    """Multiply by ``gain``. If ``bias`` is not 0, it becomes one more channel."""

    gain: float
    bias: float = 0.0

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        return _with_bias(x * self.gain, self.bias)


@dataclass(frozen=True, eq=False)
class Patches(Step):
    """Join the features under a filter, and then scale them as `Scale` does."""

    rows: np.ndarray  # `conv_taps`
    cols: np.ndarray
    gain: float
    bias: float

    @classmethod
    def of(cls, grid: Sequence[int], conv: Conv, gain: float = 1, bias: float = 0) -> "Patches":
        """The patches that ``conv`` sees in a grid of this (H, W, C)."""
        rows, cols = conv_taps(conv, grid[0], 0), conv_taps(conv, grid[1], 1)
        channels = rows.shape[1] * cols.shape[1] * grid[2] + (bias > 0)
        return cls((len(rows), len(cols), channels), rows, cols, gain, bias)

    @cached_property
    def places(self) -> np.ndarray:
        """Each tap's, in the columns that are seen, after a row and a column of zeros."""
        rows, cols = self.rows - PADDING, self.cols - PADDING
        return (rows[:, None, :, None] * (cols.max() + 1) + cols[None, :, None, :]).ravel()

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        taps = gather_taps(renderer, self, x if self.gain == 1 else x * self.gain)
        return _with_bias(taps.reshape(len(x), *self.shape[:2], -1), self.bias)


@overridable
def gather_taps(renderer: Renderer, step: Patches, x: Any) -> Any:
    padded = np.pad(x[:, :, : step.cols.max() + 1], ((0, 0), (1, 0), (1, 0), (0, 0)))
    return padded.reshape(len(x), -1, x.shape[3]).take(renderer.put(step.places), axis=1)


def _with_bias(x: Any, bias: float) -> Any:
    return np.pad(x, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=bias) if bias else x


@dataclass(frozen=True, eq=False)
class Flatten(Step):
    """Join all the pixels' features into one pixel's."""

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        return x.reshape(len(x), 1, 1, -1)


@dataclass(frozen=True, eq=False)
class Normalize(Step):
    """Scale each pixel's features to unit norm, unless they are all 0."""

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        peaks = np.abs(x).max(axis=-1, keepdims=True)
        x = x / np.where(peaks > 0, peaks, 1)  # so that the squares neither overflow nor vanish
        return x / np.maximum(np.sqrt(np.einsum("...c,...c->...", x, x)), 1)[..., None]


@dataclass(frozen=True, eq=False)
class Pool(Step):
    """Average each channel over pixels, with one matrix for each axis."""

    rows: np.ndarray  # `pool_matrix`
    cols: np.ndarray

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        rows, cols = (renderer.put(each, x.dtype) for each in (self.rows, self.cols))
        return arrays.pool(np, rows, cols, x)


@dataclass(frozen=True, eq=False)
class Embed(Step):
    """An activation's kernel between each pixel and each landmark. A `Mix` always follows.

    It takes in the steps on either side, so that their large arrays never leave the cache.
    """

    formula: str  # these three are the activation's `Traits`
    parameter: float
    factor: float | None
    inputs: Shape  # after the patches, and before the pool
    patches: Patches | None = None
    pool: Pool | None = None
    subspace: int = 0  # if not 0, the landmarks lie in so many principal directions
    basis: np.ndarray | None = None  # (channels, subspace)
    landmarks: np.ndarray | None = None  # (rank, subspace or channels)
    coefficients: tuple[float, ...] = ()  # of the `Traits` too

    @property
    def flops(self) -> int:
        channels, rank = self.inputs[2], self.shape[2]
        each = self.subspace * (channels + rank) if self.subspace else channels * rank
        return 2 * self.inputs[0] * self.inputs[1] * each

    @property
    def recipe(self) -> Recipe:
        return arrays.alone(self.formula, self.parameter, self.coefficients)

    def vectors(self, x: Any, renderer: Renderer) -> tuple[Any, Any]:
        """Each position's vector in the landmarks' space, and the summaries of it whole."""
        whole = (self.patches(x, renderer) if self.patches else x).reshape(-1, self.inputs[2])
        summaries = arrays.summaries(np, self.recipe, whole)
        return whole if self.basis is None else whole @ renderer.put(self.basis, x.dtype), summaries

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        return embed(renderer, self, x)


@overridable
def embed(renderer: Renderer, step: Embed, x: Any) -> Any:
    assert step.landmarks is not None
    landmarks, parts = renderer.put(step.landmarks, x.dtype), []
    z, shape = arrays.summaries(np, step.recipe, landmarks), (*step.inputs[:2], len(landmarks))
    for images in spans(len(x), max(_PRODUCTS // math.prod(shape), 1)):
        vectors, summaries = step.vectors(x[images], renderer)
        values = arrays.activate(np, step.recipe, vectors @ landmarks.T, summaries, z)
        values = values.reshape(-1, *shape)
        parts.append(step.pool(values, renderer) if step.pool else values)
    return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class Mix(Step):
    """A matrix on the channels, which keeps their principal components if it has fewer columns.

    After an `Embed` it also undoes the landmarks' own correlations. A square one is triangular.
    """

    channels: int
    matrix: np.ndarray | None = None  # (channels, shape[2])

    @property
    def flops(self) -> int:
        return self.pixels * self.channels * self.shape[2] * (1 if self.is_square else 2)

    @property
    def is_square(self) -> bool:
        return self.channels == self.shape[2]

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        assert self.matrix is not None
        flat, matrix = x.reshape(-1, self.channels), renderer.put(self.matrix, x.dtype)
        if not self.is_square:
            return (flat @ matrix).reshape(*x.shape[:3], -1)
        blocks = spans(self.channels, _TRIANGLE_BLOCK)
        parts = [flat[:, : columns.stop] @ matrix[: columns.stop, columns] for columns in blocks]
        return np.concatenate(parts, axis=1).reshape(x.shape)


@dataclass(frozen=True, eq=False)
class Join(Step):
    """A sum of kernels: both branches' features, side by side."""

    body: tuple[Step, ...]
    shortcut: tuple[Step, ...]

    def __call__(self, x: Any, renderer: Renderer) -> Any:
        return np.concatenate([through(b, x, renderer) for b in (self.body, self.shortcut)], -1)


def through(steps: Sequence[Step], x: Any, renderer: Renderer) -> Any:
    """Take a batch through the steps in turn."""
    for step in steps:
        x = step(x, renderer)
    return x


def leaves(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps in order, with each join after its branches'."""
    for step in steps:
        if isinstance(step, Join):
            yield from leaves(step.body + step.shortcut)
        yield step


def widest(steps: Sequence[Step]) -> int:
    """The most values that any of the steps hands on, for one image."""
    return max(math.prod(step.shape) for step in leaves(steps))
