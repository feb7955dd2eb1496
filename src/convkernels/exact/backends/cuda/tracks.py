"""One axis of a stack of 3×3 layers, as tracks.

A *track* is the line of displacement d, followed by that of d − side if both are needed. The two
then fill it exactly, and along it the pixels of x and of z count up, modulo the side.
"""

from typing import NamedTuple

import numpy as np

from ...plan import Axis, Terms
from .tables import WARP

_LEAST_SAVING = 0.06  # of the cells, for which a second size of track is worth compiling
_LEAST_SIDE = 16  # below this, a sheet's fixed costs outweigh its cells


def is_box(axis: Axis, source: Axis, side: int) -> bool:
    """Whether each link sums itself and its two neighbours, with zeros beyond the image."""
    if axis.sources.shape[1] != 3 or not len(axis):
        return False
    wanted = axis.pixels[:, None] + np.arange(-1, 2)[:, None]  # (links, taps, 2)
    inside = ((wanted >= 0) & (wanted < side)).all(axis=2)
    if not inside[:, 1].all() or not np.array_equal(axis.sources >= 0, inside):
        return False
    read = np.repeat(source.starts[:-1], axis.lengths)[:, None] + axis.sources
    return np.array_equal(source.pixels[read[inside]], wanted[inside])


class Size(NamedTuple):
    """Consecutive tracks that give each lane the same number of links."""

    links: int
    first: int
    number: int


class Tracks:
    """The tracks for the displacements of ``axis``, longest first, each spread over ``lanes``."""

    def __init__(self, axis: Axis, side: int, lanes: int) -> None:
        self.side = side
        needed = set((axis.pixels[:, 1] - axis.pixels[:, 0]).tolist())
        records = []  # x's first pixel, z's, the length, and where the second line begins
        for shift in range(side):
            if shift in needed:
                records.append(
                    (0, shift, side if shift - side in needed else side - shift, side - shift)
                )
            elif shift - side in needed:
                records.append((side - shift, 0, shift, shift))
        self.records = np.array(sorted(records, key=lambda record: -record[2]))
        self._by_shift = np.zeros(side, int)
        self._by_shift[(self.records[:, 1] - self.records[:, 0]) % side] = np.arange(len(records))

        # Narrow pools have short tracks, which get a kernel with fewer cells to a lane.
        links, count = -(-self.records[:, 2] // lanes), len(records)
        savings = (links[0] - links) * (count - np.arange(count)) / (links[0] * count)
        cut = int(savings.argmax())
        self.sizes = [Size(int(links[0]), 0, count)]
        if savings[cut] >= _LEAST_SAVING and side >= _LEAST_SIDE:
            self.sizes = [Size(int(links[0]), 0, cut), Size(int(links[cut]), cut, count - cut)]

    def __len__(self) -> int:
        return len(self.records)

    def _places(self, pixels: np.ndarray) -> np.ndarray:
        """Of some links, with `WARP` places to a track."""
        track = self._by_shift[(pixels[:, 1] - pixels[:, 0]) % self.side]
        return track * WARP + pixels[:, 0] - self.records[track, 0]

    def weights(self, axis: Axis, terms: Terms) -> np.ndarray:
        """A readout's weight at each place."""
        return np.bincount(self._places(axis.pixels[terms.links]), terms.weights, len(self) * WARP)

    def pool(self, axis: Axis, terms: Terms, size: int) -> tuple[np.ndarray, np.ndarray]:
        """gather.cu's table and weights for a pool. Its order is the same in every program."""
        pixels = axis.pixels[terms.links]
        order = np.lexsort((*pixels.T, terms.indices))
        starts = np.searchsorted(terms.indices[order], np.arange(size + 1))
        return _table(starts, self._places(pixels[order]), terms.weights[order])

    def total(self) -> tuple[np.ndarray, np.ndarray]:
        """The same, for the sum of one number from each track."""
        return _table(np.array([0, len(self)]), np.arange(len(self)), np.ones(len(self)))


def _table(
    starts: np.ndarray, places: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return np.r_[starts + len(starts), places], np.r_[np.zeros(len(starts)), weights]
