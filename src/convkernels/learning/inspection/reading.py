"""Comparing many pictures with an inspector's memory banks, a block of tiles at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._support.progress import track
from ..._support.threads import in_batches
from ...features import Pictures
from ...features.novelty import MemoryBank
from ...gp.matrix import spans
from .inspector import PIXELS_AT_ONCE, Inspector, Reading, gathered

_BYTES_PER_PIXEL = 100  # of a block's points and distances, with their copies


class Tiles:
    """The tiles of some pictures, which are described a block at a time, within the budget."""

    def __init__(
        self, inspector: Inspector, pictures: Pictures, order: np.ndarray, room: float = 0
    ):
        """The pictures are taken in this ``order``. Up to ``room`` bytes of points are kept."""
        self.order, self._pictures, self._room = order, pictures, room
        self._tiling, self._banks = inspector.tiling, inspector.banks
        self._held: dict[int, list[np.ndarray]] = {}

    def blocks(
        self, title: str, count: int | None = None
    ) -> Iterator[tuple[np.ndarray, Pictures, list[np.ndarray]]]:
        """Yield blocks of the first ``count`` pictures: each tile's row, the tiles, and points."""
        runtime, per_picture = self._pictures.runtime, len(self._tiling)
        pixels = min(PIXELS_AT_ONCE, (runtime.memory or math.inf) / 4 / _BYTES_PER_PIXEL)
        size = int(np.clip(pixels // math.prod(self._tiling.tile), 1, 512))
        total = len(self.order[:count]) * per_picture
        with track(title, total) as advance:
            for block in spans(total, max(size, self._pictures.renderer.threads)):
                places, indices = np.divmod(np.arange(block.start, block.stop), per_picture)
                rows = self.order[places]
                images = self._tiling.cut(self._pictures.images, rows, indices)
                tiles = Pictures(images, runtime).on_cpu()
                yield rows, tiles, self._points(block.start, tiles)
                advance(len(rows))

    def read(
        self,
        inspector: Inspector,
        groups: np.ndarray,
        skipped: np.ndarray,
        title: str,
        count: int | None = None,
    ) -> Reading:
        """Compare each picture with the good ones whose ``groups`` are not its ``skipped``."""
        readings = []
        for rows, tiles, points in self.blocks(title, count):
            each = zip(inspector.banks, inspector.owners, points, strict=True)
            distances = [
                _distances(bank, own, groups[owners], skipped[rows], tiles.renderer.threads)
                for bank, owners, own in each
            ]
            readings.append(inspector.reading(tiles, points, distances))

        def by_picture(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate(arrays).reshape(-1, len(self._tiling), *arrays[0].shape[1:])

        return gathered(readings, by_picture)

    def _points(self, start: int, tiles: Pictures) -> list[np.ndarray]:
        if start in self._held:
            return [each[: len(tiles)] for each in self._held[start]]
        size = int(np.clip(PIXELS_AT_ONCE // 32 // math.prod(tiles.size), 1, 16))
        points = [tiles.map(bank.points, size) for bank in self._banks]
        self._room -= sum(each.nbytes for each in points)
        if self._room > 0:
            self._held[start] = points
        return points


def _distances(
    bank: MemoryBank, points: np.ndarray, owners: np.ndarray, skipped: np.ndarray, threads: int
) -> np.ndarray:
    """From (n, h, w, d) points to the places whose ``owners`` are not each tile's ``skipped``."""

    def run(rows: range) -> np.ndarray:
        (row,) = rows
        if (allowed := owners != skipped[row]).any():
            return bank.distances(points[row], None if allowed.all() else allowed)[None]
        return _beyond_neighbours(bank, points[row])[None]

    return in_batches(run, range(len(points)), 1, threads)


def _beyond_neighbours(bank: MemoryBank, points: np.ndarray) -> np.ndarray:
    """The distances of the only good picture, without each place's closest hundredth of it."""
    flat, known = points.reshape(-1, points.shape[-1]), bank.bank[:2000]
    squares = np.square(known).sum(axis=1) - 2 * flat @ known.T
    rank = min(max(len(known) // 100, 1), len(known) - 1)
    nearest = known[np.argpartition(squares, rank)[:, rank]]
    return bank.relative(np.linalg.norm(flat - nearest, axis=1), nearest).reshape(points.shape[:-1])
