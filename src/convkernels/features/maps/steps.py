"""The steps of a feature map. Each takes an (N, H, W, C) array of features to another.

The product of two pixels' features is the K of `layers`. What is learned is None until then.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Step:
    shape: Shape  # of one image's output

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


@dataclass(frozen=True, eq=False)
class Patches(Step):
    """Join the features under a filter, and then scale them as `Scale` does."""

    rows: np.ndarray  # `conv_taps`
    cols: np.ndarray
    gain: float
    bias: float


@dataclass(frozen=True, eq=False)
class Flatten(Step):
    pass


@dataclass(frozen=True, eq=False)
class Normalize(Step):
    """Scale each pixel's features to unit norm, unless they are all 0."""


@dataclass(frozen=True, eq=False)
class Pool(Step):
    rows: np.ndarray  # `pool_matrix`
    cols: np.ndarray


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


@dataclass(frozen=True, eq=False)
class Join(Step):
    """A sum of kernels: both branches' features, side by side."""

    body: tuple[Step, ...]
    shortcut: tuple[Step, ...]


def leaves(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps in order, with each join after its branches'."""
    for step in steps:
        if isinstance(step, Join):
            yield from leaves(step.body + step.shortcut)
        yield step


def widest(steps: Sequence[Step]) -> int:
    """The most values that any of the steps hands on, for one image."""
    return max(math.prod(step.shape) for step in leaves(steps))
