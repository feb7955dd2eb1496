"""How unlike the training pictures a picture is, and which of those are near-copies.

A model's own features are chosen to tell its classes apart, and may be blind to all else. So the
lookout has features of its own, which know no labels and are the same for every kind of model.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..layers import Dense
from ..maps import feature_map
from ..maps.directions import k_means
from ..runtime import Runtime
from ..solve import Sampling
from ..symmetry import GROUPS
from . import archive
from .method import Method
from .scales import Design, Scale, squared_distances

SAMPLE = 500  # training pictures that it is made from
USUAL = 0.95  # of pictures like those have a score under 1

_CENTRES = 256  # so that a model file is no larger for more pictures
_SHRINKAGE = 0.1  # of the mean variance, which is added in every direction
_NEIGHBOURS = 10  # a near-copy is much nearer than the picture that is this far down the list
_COPY_RATIO = 0.2  # of the squared distances


@dataclass(frozen=True, eq=False)
class Lookout:
    scales: list[Scale]
    mean: np.ndarray
    whitening: np.ndarray
    known: np.ndarray  # centres of the training pictures' points, in all their views
    unit: float

    @classmethod
    def fit(cls, images: np.ndarray, symmetry: str, sampling: Sampling, runtime: Runtime) -> Self:
        side = math.sqrt(images.shape[1] * images.shape[2])
        designs = Design(32, 5, 2, (32, 128)), Design(min(side, 128), 3, 0, (64,))
        base, views = Method((Dense(),), symmetries=(symmetry,)), list(GROUPS[symmetry])
        scales = [design.learn(base, images, runtime) for design in designs]
        grids = zip(*(scale.of_views(images, views, runtime) for scale in scales), strict=True)
        rows = np.array([_rows(scales, each) for each in grids])  # (views, pictures, features)

        # Whitening shortens the distances among the pictures that it was learned from, so the unit
        # comes from each fifth of them as the others see it.
        groups = np.arange(len(images)) if sampling.groups is None else sampling.groups
        folds, distances = np.unique(groups, return_inverse=True)[1] % 5, []
        for fold in np.unique(folds) if folds.any() else ():
            others = cls._of(scales, rows[:, folds != fold])
            distances += others._distances(rows[0, folds == fold]).tolist()
        unit = float(np.quantile(distances or [0], USUAL))
        alone = [scale.with_map(symmetry="none") for scale in scales]
        return replace(cls._of(alone, rows), unit=max(unit, 1e-2))

    @classmethod
    def _of(cls, scales: list[Scale], rows: np.ndarray) -> Self:
        rows = rows.reshape(-1, rows.shape[2])
        mean = rows.mean(axis=0)
        values, vectors = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        whitening = vectors / np.sqrt(np.maximum(values, 0) + _SHRINKAGE * values.mean() + 1e-6)
        whitening = whitening.astype(np.float32)
        points = np.random.default_rng(0).permutation((rows - mean).astype(np.float32) @ whitening)
        known = np.resize(k_means(points, _CENTRES, False), (_CENTRES, len(mean)))
        return cls(scales, mean, whitening, known, 1.0)

    def rows(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return _rows(self.scales, [scale.grids(images, runtime) for scale in self.scales])

    def points(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.mean) @ self.whitening).astype(np.float32)

    def unfamiliar(self, rows: np.ndarray) -> np.ndarray:
        """The distance to the nearest training picture, over what is usual for that."""
        return self._distances(rows) / self.unit

    def extended(self, images: np.ndarray, runtime: Runtime) -> Self:
        points = self.points(self.rows(images[:SAMPLE], runtime))
        return replace(self, known=np.concatenate([self.known, points]))

    def near_copies(self, images: np.ndarray, runtime: Runtime) -> list[list[int]]:
        """Sets of pictures that are far nearer to one another than to the rest."""
        if len(images) < 2 * _NEIGHBOURS:
            return []
        distances = squared_distances(self.points(self.rows(images, runtime)))
        usual = np.partition(distances, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS]
        close = distances <= np.maximum(_COPY_RATIO * np.minimum.outer(usual, usual), 1e-4)
        sets = connected_components(close, directed=False)[1]
        return [np.flatnonzero(sets == k).tolist() for k in np.flatnonzero(np.bincount(sets) > 1)]

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(self.points(rows), math.ceil(len(rows) / 1024))
        return np.sqrt(np.concatenate([squared_distances(b, self.known).min(1) for b in blocks]))

    def encode(self, arrays: archive.Arrays) -> dict[str, Any]:
        own = feature_map.encode((self.mean, self.whitening, self.known, self.unit), arrays)
        return {"scales": [scale.encode(arrays) for scale in self.scales], "values": own}

    @classmethod
    def decode(cls, header: dict[str, Any], arrays: archive.Arrays) -> Self:
        scales = [Scale.decode(each, arrays) for each in header["scales"]]
        return cls(scales, *feature_map.decode(header["values"], arrays))


def _rows(scales: list[Scale], grids: Any) -> np.ndarray:
    """Logarithms, so that a pattern that the training pictures lack counts however faint it is."""
    roots = [scale.roots(each, 1) for scale, each in zip(scales, grids, strict=True)]
    return np.log(np.concatenate(roots, axis=3)[:, 0, 0].astype(float) + 1e-3)
