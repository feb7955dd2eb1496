"""An activation's kernel, projected on landmarks (Nyström's method: Mairal 2016, arXiv 1605.06265).

`nystrom` learns the landmarks, for `auto`, for the inspector and for a named network's rank.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg

from ..exact.backends import arrays
from ..exact.plan.geometry import pool_matrix
from ..gp.matrix import spans
from ..layers import Conv, GaussianPool
from . import directions
from .equivariance import Action, principal
from .pictures import Pictures
from .pixels import SAMPLED_PIXELS, Pixels
from .renderer import Renderer
from .stage import Grid
from .steps import Embed, Patches, Pool

GAMMA = 2.2
ODD = 0.5  # the weight of the kernel's odd part, which tells an edge from its negative
POOL_WIDTH = 0.8
BIAS = 0.3  # for pixels that are not whitened; without one, a patch's brightness is only its length
_PATCHES_PER_LANDMARK = 80
_PLACES_PER_LANDMARK = 120  # for the principal components
_RIDGE = 1e-4  # on the landmarks' kernel, relative to its diagonal


class Resolution(NamedTuple):
    """How pictures are seen."""

    size: tuple[int, int]
    window: int  # of the whitening. With 0 there is none, and brightness and broad shapes lead.
    stride: int  # pixels from one place to the next
    rank: int  # landmarks, a multiple of 16
    channels: int
    balanced: bool = False  # whether each channel has its own deviation, so that faint ones count


@dataclass(frozen=True, eq=False)
class Landmarks(Grid):
    """A layer on any grid: a `Conv`, `Exponential` and `GaussianPool`."""

    source: Grid
    embed: Embed
    mix: np.ndarray  # (landmarks, channels)
    action: Action

    def __str__(self) -> str:
        return f"{self.source}{'' if isinstance(self.source, Pixels) else ', one layer deeper'}"

    @property
    def size(self) -> tuple[int, int]:
        return self.embed.inputs[:2]

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.embed.shape[:2], self.mix.shape[1]

    def __call__(self, pictures: Pictures) -> Any:
        values = self.embed(pictures.of(self.source), pictures.renderer).reshape(-1, len(self.mix))
        return (values @ pictures.renderer.put(self.mix)).reshape(-1, *self.shape)

    @classmethod
    def learn(
        cls, scale: Resolution, pictures: Pictures, dtype: str, seed: int, relative: bool = False
    ) -> Self:
        """Learn a first layer, on `Pixels`."""
        pixels = Pixels.learn(
            scale.size, scale.window, pictures, dtype, seed, relative, scale.balanced
        )
        bias = 0.0 if scale.window else BIAS
        return cls.after(pixels, pictures, scale.stride, scale.rank, scale.channels, seed, bias)

    @classmethod
    def after(
        cls,
        source: Grid,
        pictures: Pictures,
        stride: int,
        rank: int,
        channels: int,
        seed: int = 0,
        bias: float = 0.0,
        size: int = 3,
        gamma: float = GAMMA,
    ) -> Self:
        """Learn the layer that follows ``source``, from a sample of pictures and on the CPU."""
        patches = Patches.of(source.shape, Conv(size), source.shape[2] ** -0.5 / size, bias)
        rows, cols = (pool_matrix(GaussianPool(stride, POOL_WIDTH), n) for n in source.shape[:2])
        pool = Pool((len(rows), len(cols), rank), rows, cols)
        embed = Embed(pool.shape, "exponential", gamma, 1.0, patches.shape, patches, pool)

        rng, wanted = np.random.default_rng(seed), _PATCHES_PER_LANDMARK * rank
        order, pictures = rng.permutation(len(pictures)), pictures.on_cpu()
        count = min(math.ceil(6 * wanted / patches.pixels), SAMPLED_PIXELS // patches.pixels)
        grid = pictures[order[: max(count, 8)]].map(lambda batch: batch.of(source))
        sample = patches(grid, Renderer()).reshape(-1, patches.shape[2])
        sample = sample.take(rng.permutation(len(sample)), axis=0).astype(np.float32, copy=False)
        on_patches = source.action.on_patches(size).padded(patches.shape[2])
        embed, mix = nystrom(embed, sample, wanted, on_patches)
        self = cls(source, embed, mix.astype(grid.dtype), Action.of_landmarks(rank))
        if channels == rank:
            return self

        count = math.ceil(_PLACES_PER_LANDMARK * rank / embed.pixels)
        places = pictures[order[:count]].map(self).reshape(-1, rank)
        basis = principal(places, self.action, channels)
        mix = (self.mix @ basis).astype(grid.dtype)
        return replace(self, mix=mix, action=self.action.within(basis))


def nystrom(
    step: Embed, patches: np.ndarray, most: int, action: Action | None = None
) -> tuple[Embed, np.ndarray]:
    """Learn a step's landmarks Z from at ``most`` so many patches, which are in random order.

    Returns the step, and an inverse root M of κ(Z, Z): κ(x, Z) M is x's projection on their span.
    M is triangular. With an ``action`` on patches it is symmetric, and so turns with the landmarks.
    """
    homogeneous, basis = step.factor is not None, None
    if homogeneous:  # only a landmark's direction matters, and a blank patch has none
        patches = directions.unit(patches[np.argsort(~patches.any(axis=1), kind="stable")[:most]])
    if step.subspace:
        basis = directions.principal(patches, step.subspace)
        patches = patches @ basis
    landmarks = directions.k_means(patches[:most], step.shape[2], homogeneous, action)
    step = replace(step, basis=basis, landmarks=landmarks)

    z = arrays.summaries(np, step.recipe, landmarks := landmarks.astype(float))
    kernel = landmarks @ landmarks.T
    for rows in spans(len(kernel), 256):  # in place, since it can be large
        kernel[rows] = arrays.activate(np, step.recipe, kernel[rows], z[:, rows], z)
    root = _symmetric_root(kernel) if action else _triangular_root(kernel)
    return step, np.multiply(root, math.sqrt(step.factor or 1), out=root)


def _triangular_root(kernel: np.ndarray) -> np.ndarray:
    diagonal = np.einsum("ii->i", kernel)
    diagonal += _RIDGE * np.where(diagonal > 0, diagonal, 1)
    upper = scipy.linalg.cholesky(kernel.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0]


def _symmetric_root(kernel: np.ndarray) -> np.ndarray:
    values, basis = np.linalg.eigh(kernel)
    root = basis / np.sqrt(np.maximum(values, 0) + 2 * _RIDGE) @ basis.T
    negated = np.roll(root, len(root) // 2, axis=1)  # the second half negates the first
    return (root + negated) / 2 + math.sqrt(ODD) * (root - negated) / 2
