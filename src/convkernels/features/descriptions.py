"""What a `MemoryBank` compares: grids, which for a whole picture have one place.

A classifier's own features are chosen to tell its classes apart, and may be blind to all else.
These know no labels, and are the same for every kind of kernel.
"""

import math
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from .._support.symmetry import GROUPS
from ..data.resizing import shrunk
from .equivariance import Action
from .landmarks import Landmarks, Resolution
from .moments import Filter
from .pictures import Pictures
from .pixels import Pixels
from .roots import roots
from .stage import Grid, Stage


@dataclass(frozen=True, eq=False)
class Overview(Stage):
    """A whole picture: how much it has of each pattern, and its brightness and roughness."""

    sources: tuple[Landmarks, ...]
    symmetry: str
    contrast: float  # the deviation of the training pictures' pixels

    @classmethod
    def learn(cls, pictures: Pictures, symmetry: str) -> Self:
        small, large = shrunk(pictures.size, 24), shrunk(pictures.size, 64)
        scales = Resolution(small, 5, 4, 64, 64), Resolution(large, 3, 8, 64, 64)
        sources = tuple(Landmarks.learn(each, pictures, "float32", 0) for each in scales)
        return cls(sources, symmetry, float(cast(Pixels, sources[-1].source).deviation))

    def __call__(self, pictures: Pictures) -> Any:
        images, views = pictures.at(self.sources[-1].size), list(GROUPS[self.symmetry])
        parts = [pictures.renderer.upload(statistics(images, self.contrast))]
        for source in self.sources:
            energies = np.square(pictures.of(source)).mean(axis=(1, 2))
            energies = energies[:, source.action.index[views]].mean(axis=1)
            # With a logarithm, a pattern that the training pictures lack counts however faint.
            parts.append(np.log(energies + 1e-6) / 2)
        return np.concatenate(parts, axis=1)[:, None, None]


def statistics(images: np.ndarray, contrast: float) -> np.ndarray:
    """Each image's brightness, colour and roughness, which whitening hides."""
    pixels = (images / contrast).astype(np.float32)
    grey = pixels.mean(axis=3)
    sizes = [np.abs(pixels - grey[..., None]).mean(axis=(1, 2, 3)), grey.std(axis=(1, 2))]
    for k in (k for k in (1, 2, 4, 8) if k < max(grey.shape[1:])):
        both = grey[:, k:] - grey[:, :-k], grey[:, :, k:] - grey[:, :, :-k]
        steps = np.abs(np.concatenate([each.reshape(len(grey), -1) for each in both], axis=1))
        sizes += steps.mean(axis=1), np.sqrt(steps).mean(axis=1) ** 2
    shades = np.quantile(grey, [0.02, 0.25, 0.5, 0.75, 0.98], axis=(1, 2))
    return np.concatenate([np.log(np.stack(sizes) + 5e-3), shades, pixels.mean(axis=(1, 2)).T]).T


@dataclass(frozen=True, eq=False)
class LocalRoots(Grid):
    """Each place: the root of the second moments in a small window around it."""

    filter: Filter

    def __str__(self) -> str:
        return str(self.filter.places)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.filter.cells, math.comb(self.filter.basis.shape[1] + 1, 2)

    @property
    def action(self) -> Action:
        index, sign = self.filter.action.index, self.filter.action.sign
        i, j = np.tril_indices(index.shape[1])
        row, column = np.maximum(index[:, i], index[:, j]), np.minimum(index[:, i], index[:, j])
        return Action(row * (row + 1) // 2 + column, sign[:, i] * sign[:, j])

    def __call__(self, pictures: Pictures) -> Any:
        found, put = roots(self.filter(pictures), pictures.renderer), pictures.renderer.put
        i, j = np.tril_indices(side := found.shape[2])
        rows = found.reshape(-1, side * side).take(put(side * i + j), axis=1)
        rows *= put(np.where(i == j, 1, math.sqrt(2)), rows.dtype)
        return rows.reshape(len(pictures), *self.shape)


@dataclass(frozen=True, eq=False)
class Exposure(Stage):
    """A whole picture: the mean of each channel, and then its contrast.

    `LocalRoots` may have divided those out. And if the part is missing, every place looks good.
    """

    def __call__(self, pictures: Pictures) -> np.ndarray:
        means = pictures.images.mean(axis=(1, 2), dtype=float)
        contrast = pictures.images.std(axis=(1, 2), dtype=float).mean(axis=1)
        return np.concatenate([means, contrast[:, None]], axis=1)[:, None, None]
