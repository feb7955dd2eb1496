"""Novelty: how far a place, or a whole picture, is from the nearest one of the training pictures.

A classifier's `unfamiliar` and an inspector's heat maps both come from here.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..gp import Sampling
from ..gp.matrix import spans
from .directions import k_means
from .pictures import Pictures

USUAL = 0.95  # of pictures like the training ones get a novelty score under 1
SAMPLE = 500  # training pictures that a bank of whole pictures learns from

_CENTRES = 256  # so that a model is no larger for more pictures
_SHRINKAGE = 0.3  # of the mean variance, which is added in every direction
_FOLDS = 5
_AT_ONCE = 2**20  # distances, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class MemoryBank:
    """A bank of known descriptions, and the distance from it that is usual."""

    describe: Callable[[Pictures], Any]  # gives (N, h, w, D) for a batch
    mean: np.ndarray
    projection: np.ndarray  # (D, d), to the space of the bank
    bank: np.ndarray  # (known, d)
    centre: float = 0.0
    spread: float = 1.0
    # If it is given, a distance is divided by this plus the strength of the known description.
    # Strong edges vary most among good pictures, and would otherwise hide a defect on a plain face.
    floor: float | None = None

    def __call__(self, pictures: Pictures) -> np.ndarray:
        """Return each place's novelty, of shape (N, h, w)."""
        return self.standardised(pictures.on_cpu().map(lambda x: self.distances(self.points(x))))

    def points(self, batch: Pictures) -> np.ndarray:
        return self.projected(self.describe(batch))

    def projected(self, descriptions: np.ndarray) -> np.ndarray:
        flat = (descriptions - self.mean).reshape(-1, len(self.mean)).astype(np.float32, copy=False)
        return (flat @ self.projection).reshape(*descriptions.shape[:-1], -1)

    def distances(self, points: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """From each of the (..., d) points to the nearest of the bank's ``allowed`` entries."""
        bank = np.asarray(self.bank if allowed is None else self.bank[allowed], like=points)
        flat = points.reshape(-1, bank.shape[1])
        # One product gives ½‖b‖² − p·b.
        right = np.concatenate([-bank.T, np.einsum("ij,ij->i", bank, bank)[None] / 2])
        left = np.pad(flat, ((0, 0), (0, 1)), constant_values=1)
        blocks = spans(len(flat), max(_AT_ONCE // len(bank), 128))
        nearest = np.concatenate([(left[rows] @ right).argmin(axis=1) for rows in blocks])
        distances = np.linalg.norm(flat - bank[nearest], axis=1)
        return self.relative(distances, bank[nearest]).reshape(points.shape[:-1])

    def relative(self, distances: np.ndarray, known: np.ndarray) -> np.ndarray:
        if self.floor is None:
            return distances
        return distances / (
            np.linalg.norm(known + self.mean @ self.projection, axis=1) + self.floor
        )

    def standardised(self, distances: np.ndarray) -> np.ndarray:
        return (distances - self.centre) / self.spread

    @classmethod
    def of_whole_pictures(
        cls, describe: Callable[[Pictures], Any], pictures: Pictures, sampling: Sampling
    ) -> Self:
        """Learn a bank whose score passes 1 for about one in twenty pictures like these."""
        rows = pictures.on_cpu().map(describe).reshape(len(pictures), -1).astype(float)
        # Whitening shortens the distances among the pictures that it was learned from, so the unit
        # comes from each fold as the others see it.
        folds, distances = sampling.folds(len(rows), _FOLDS), []
        for fold in np.unique(folds) if folds.any() else ():
            rest = cls._whitening(describe, rows[folds != fold])
            distances += rest.distances(rest.projected(rows[folds == fold])).tolist()
        spread = max(float(np.quantile(distances or [0], USUAL)), 1e-2)
        return replace(cls._whitening(describe, rows), spread=spread)

    @classmethod
    def _whitening(cls, describe: Callable[[Pictures], Any], rows: np.ndarray) -> Self:
        mean = rows.mean(axis=0)
        values, vectors = np.linalg.eigh((rows - mean).T @ (rows - mean) / len(rows))
        whitening = vectors / np.sqrt(np.maximum(values, 0) + _SHRINKAGE * values.mean() + 1e-6)
        self = cls(describe, mean, whitening.astype(np.float32), np.empty(0))
        return replace(self, bank=_centres(self.projected(rows)))

    def extended(self, pictures: Pictures) -> Self:
        """A bank of whole pictures that knows these too."""
        sample = pictures[np.random.default_rng(0).permutation(len(pictures))[:SAMPLE]]
        points = sample.on_cpu().map(self.points).reshape(len(sample), -1)
        return replace(self, bank=np.concatenate([self.bank, _centres(points)]))


def _centres(points: np.ndarray) -> np.ndarray:
    return k_means(np.random.default_rng(0).permutation(points), _CENTRES, False)
