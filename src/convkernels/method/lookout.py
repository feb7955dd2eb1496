"""How unlike the training pictures a picture is.

A model's own features are chosen to tell its classes apart, and may be blind to all else. So the
lookout has features of its own, which know no labels and are the same for every kind of model.
"""

import math
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Self

import numpy as np

from ..data import resize
from ..layers import Dense
from ..maps import feature_map
from ..maps.directions import k_means
from ..runtime import Runtime
from ..solve import Sampling
from ..symmetry import GROUPS, view
from . import archive
from .method import Method
from .scales import Design, Scale, squared_distances

SAMPLE = 500  # training pictures that it is made from
USUAL = 0.95  # of pictures like those have a score under 1

_CENTRES = 256  # so that a model file is no larger for more pictures
_SHRINKAGE = 0.3  # of the mean variance, which is added in every direction


@dataclass(frozen=True, eq=False)
class Lookout:
    scales: list[Scale]
    contrast: float  # the deviation of the training pictures' pixels
    mean: np.ndarray
    whitening: np.ndarray
    known: np.ndarray  # centres of the training pictures' points, in all the views
    unit: float

    @classmethod
    def fit(cls, images: np.ndarray, symmetry: str, sampling: Sampling, runtime: Runtime) -> Self:
        side = math.sqrt(images.shape[1] * images.shape[2])
        designs = Design(32, 5, 2, (32, 128)), Design(min(side, 128), 3, 0, (64,))
        base, views = Method((Dense(),), symmetries=(symmetry,)), GROUPS[symmetry]
        scales = [each.learn(base, images, runtime).with_map(symmetry="none") for each in designs]
        contrast = float(images.std(dtype=float)) or 1.0
        seen = [images]
        if others := views[1:]:  # one more view of each picture stands for them all
            seen.append(np.concatenate([view(x[None], v) for x, v in zip(images, cycle(others))]))
        rows = np.array([_rows(scales, contrast, each, runtime) for each in seen])

        # Whitening shortens the distances among the pictures that it was learned from, so the unit
        # comes from each fifth of them as the others see it.
        groups = np.arange(len(images)) if sampling.groups is None else sampling.groups
        folds, distances = np.unique(groups, return_inverse=True)[1] % 5, []
        for fold in np.unique(folds) if folds.any() else ():
            rest = cls._of(scales, contrast, rows[:, folds != fold])
            distances += rest._distances(rows[0, folds == fold]).tolist()
        unit = float(np.quantile(distances or [0], USUAL))
        return replace(cls._of(scales, contrast, rows), unit=max(unit, 1e-2))

    @classmethod
    def _of(cls, scales: list[Scale], contrast: float, rows: np.ndarray) -> Self:
        rows = rows.reshape(-1, rows.shape[2])
        mean = rows.mean(axis=0)
        values, vectors = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        whitening = vectors / np.sqrt(np.maximum(values, 0) + _SHRINKAGE * values.mean() + 1e-6)
        whitening = whitening.astype(np.float32)
        points = np.random.default_rng(0).permutation((rows - mean).astype(np.float32) @ whitening)
        known = np.resize(k_means(points, _CENTRES, False), (_CENTRES, len(mean)))
        return cls(scales, contrast, mean, whitening, known, 1.0)

    def rows(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return _rows(self.scales, self.contrast, images, runtime)

    def points(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.mean) @ self.whitening).astype(np.float32)

    def unfamiliar(self, rows: np.ndarray) -> np.ndarray:
        """The distance to the nearest training picture, over what is usual for that."""
        return self._distances(rows) / self.unit

    def extended(self, images: np.ndarray, runtime: Runtime) -> Self:
        points = self.points(self.rows(images[:SAMPLE], runtime))
        return replace(self, known=np.concatenate([self.known, points]))

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(self.points(rows), math.ceil(len(rows) / 1024))
        return np.sqrt(np.concatenate([squared_distances(b, self.known).min(1) for b in blocks]))

    def encode(self, arrays: archive.Arrays) -> dict[str, Any]:
        values = self.contrast, self.mean, self.whitening, self.known, self.unit
        own = feature_map.encode(values, arrays)
        return {"scales": [scale.encode(arrays) for scale in self.scales], "values": own}

    @classmethod
    def decode(cls, header: dict[str, Any], arrays: archive.Arrays) -> Self:
        scales = [Scale.decode(each, arrays) for each in header["scales"]]
        return cls(scales, *feature_map.decode(header["values"], arrays))


def _rows(scales: list[Scale], contrast: float, images: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Logarithms, so that a pattern that the training pictures lack counts however faint it is."""
    roots = [scale.roots(scale.grids(images, runtime), 1) for scale in scales]
    patterns = np.log(np.concatenate(roots, axis=3)[:, 0, 0].astype(float) + 1e-3)
    return np.concatenate([patterns, _statistics(resize(images, scales[-1].size), contrast)], 1)


def _statistics(images: np.ndarray, contrast: float) -> np.ndarray:
    """Brightness, colour and roughness, which whitening hides."""

    def of(pixels: np.ndarray) -> np.ndarray:
        grey = pixels.mean(axis=3)
        sizes = [np.abs(pixels - grey[..., None]).mean(axis=(1, 2, 3)), grey.std(axis=(1, 2))]
        for k in (k for k in (1, 2, 4, 8) if k < max(grey.shape[1:])):
            both = grey[:, k:] - grey[:, :-k], grey[:, :, k:] - grey[:, :, :-k]
            steps = np.abs(np.concatenate([each.reshape(len(grey), -1) for each in both], axis=1))
            sizes += steps.mean(axis=1), np.sqrt(steps).mean(axis=1) ** 2
        shades = np.quantile(grey, [0.02, 0.25, 0.5, 0.75, 0.98], axis=(1, 2))
        return np.vstack([np.log(np.array(sizes) + 5e-3), shades, pixels.mean(axis=(1, 2)).T]).T

    blocks = np.array_split(images, math.ceil(len(images) / 64))
    return np.concatenate([of((block / contrast).astype(np.float32)) for block in blocks])
