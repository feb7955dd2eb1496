"""Choosing the pairs of pictures that are worth matching."""

import math

import numpy as np
from scipy import fft

from .detail import Details, blocks, view

_CELL = 300  # pictures in a cell on average, or the root of their number if that is more
_PROBES = 12  # pairs of a view and a cell that are searched for each picture
VIEWS = 4  # a half turn leaves Fourier magnitudes as they are


class Index:
    """An inverted-file index of the details' Fourier magnitudes, which a shift changes little."""

    def __init__(self, details: Details) -> None:
        top = min(details.side // 3 + 1, 10)  # cycles per picture
        grid = np.arange((2 * top + 1) ** 2).reshape(2 * top + 1, -1)
        half = grid.size // 2  # the other half of a real picture's spectrum repeats this one
        folded = np.minimum(grid, grid.size - 1 - grid)
        self._views = np.array([view(folded, which).ravel()[:half] for which in range(VIEWS)])
        self._sketches = np.empty((len(details), half), np.int8)
        everything = blocks(np.arange(len(details)))
        for block in everything:
            self._sketches[block] = sketch(details[block], top)
        self._centres = self._k_means(max(len(details) // max(_CELL, math.isqrt(len(details))), 1))
        cells = np.concatenate(
            [(self._unit(b) @ self._centres.T).argmax(axis=1) for b in everything]
        )
        self._members = _by_cell(cells, len(self._centres))

    def pairs(
        self, pictures: np.ndarray, groups: np.ndarray, count: int, least: float
    ) -> np.ndarray:
        """Rows of (picture, other, view): up to ``count`` neighbours outside each one's group.

        Their magnitudes have a cosine over ``least`` with those of that view of the picture.
        """
        probes = np.concatenate([self._probes(block) for block in blocks(pictures)])
        best = np.full((len(pictures), count), least, np.float32)
        found = np.zeros((len(pictures), count), np.int64)  # other × VIEWS + view
        askers = _by_cell(probes.ravel(), len(self._centres) * VIEWS)
        for probe, asking in enumerate(askers):
            cell, which = divmod(probe, VIEWS)
            for members in blocks(self._members[cell], 2048) if len(asking) else []:
                known = self._unit(members)
                for rows in blocks(asking // probes.shape[1]):
                    scores = self._unit(pictures[rows])[:, self._views[which]] @ known.T
                    scores[groups[pictures[rows], None] == groups[members]] = -np.inf
                    _keep_best(best, found, rows, scores, members * VIEWS + which)
        real = best > np.float32(least)
        return np.column_stack([pictures[np.nonzero(real)[0]], *np.divmod(found[real], VIEWS)])

    def _unit(self, pictures: np.ndarray) -> np.ndarray:
        return _normalised(self._sketches[pictures].astype(np.float32))

    def _probes(self, pictures: np.ndarray) -> np.ndarray:
        """(n, probes) of cell × VIEWS + view."""
        centres = self._centres[:, np.argsort(self._views)].reshape(-1, self._views.shape[1])
        scores = self._unit(pictures) @ centres.T
        count = min(_PROBES, len(centres))
        return np.argpartition(-scores, count - 1, axis=1)[:, :count].astype(np.int32)

    def _k_means(self, count: int) -> np.ndarray:
        sample = np.linspace(0, len(self._sketches) - 1, 30 * count).astype(int)
        centres = self._unit(sample[::30])
        for _ in range(4):
            sums = np.zeros_like(centres)
            for block in map(self._unit, blocks(sample)):
                np.add.at(sums, (block @ centres.T).argmax(axis=1), block)
            centres = _normalised(sums)
        return centres


def sketch(details: np.ndarray, top: int) -> np.ndarray:
    """Magnitudes over their local mean: like pictures share the envelope, and copies the rest."""
    cycles = np.arange(-top, top + 1)
    magnitudes = np.abs(fft.fft2(details)[:, cycles][:, :, cycles])
    blur = np.exp(-0.5 * ((cycles[:, None] - cycles) / 2) ** 2).astype(np.float32)
    blur /= blur.sum(axis=1, keepdims=True)
    envelope = blur @ magnitudes @ blur.T
    speckle = ((magnitudes - envelope) / np.sqrt(envelope + 1e-6)).reshape(len(details), -1)
    speckle = speckle[:, : speckle.shape[1] // 2]
    return np.rint(127 * speckle / (np.abs(speckle).max(axis=1, keepdims=True) + 1e-6))


def _keep_best(
    best: np.ndarray, found: np.ndarray, rows: np.ndarray, scores: np.ndarray, names: np.ndarray
) -> None:
    """Put the columns' ``names`` in ``found[rows]``, wherever they score above its worst."""
    while len(rows):
        top, worst = scores.argmax(axis=1), best[rows].argmin(axis=1)
        places = np.arange(len(rows))
        values = scores[places, top]
        scores[places, top] = -np.inf
        better = values > best[rows, worst]
        rows, worst, scores = rows[better], worst[better], scores[better]
        best[rows, worst], found[rows, worst] = values[better], names[top[better]]


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-6)


def _by_cell(cells: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(cells, minlength=count))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])
