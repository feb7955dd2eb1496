"""Cutting a large picture into overlapping tiles, and joining their heat maps."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, Self

import numpy as np

from ..._support.checks import MAX_SIDE
from ...features.pictures import Size
from ...features.plain import Plain

_SIDE = 448  # pixels: the most that a backbone sees unshrunk
_OVERLAP = 32  # so that a small defect lies whole in some tile


@dataclass(frozen=True, eq=False)
class Tiling(Plain):
    """Tiles of one size, spread evenly over a picture. Most pictures are a single tile."""

    size: Size
    tile: Size

    @classmethod
    def of(cls, size: Size) -> Self:
        if max(size) <= MAX_SIDE:
            return cls(size, size)
        height, width = (
            math.ceil((side - _OVERLAP) / _count(side, _SIDE)) + _OVERLAP for side in size
        )
        return cls(size, (height, width))

    def __len__(self) -> int:
        return len(self.windows)

    @cached_property
    def windows(self) -> list[tuple[slice, slice]]:
        """Each tile's rows and columns."""
        along = []
        for side, tile in zip(self.size, self.tile, strict=True):
            starts = np.linspace(0, side - tile, _count(side, tile)).round().astype(int)
            along.append([slice(start, start + tile) for start in starts.tolist()])
        return list(product(along[0], along[1]))

    def cut(self, images: np.ndarray, rows: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        """Return for each of the ``rows`` of the images one of its ``tiles``, (n, h, w, C)."""
        pairs = zip(rows, tiles, strict=True)
        return np.stack([images[row][self.windows[tile]] for row, tile in pairs])

    def joined(self, heat: Any) -> Any:
        """Return (N, H, W) maps from (N, tiles, h, w) ones. Where tiles overlap, the hotter."""
        if len(self) == 1:
            return heat[:, 0]
        height, width = self.size

        def placed(index: int) -> Any:
            rows, columns = self.windows[index]
            margins = (rows.start, height - rows.stop), (columns.start, width - columns.stop)
            return np.pad(heat[:, index], ((0, 0), *margins), constant_values=-np.inf)

        return reduce(np.maximum, map(placed, range(len(self))))


def _count(side: int, tile: int) -> int:
    return 1 if side <= tile else math.ceil((side - _OVERLAP) / (tile - _OVERLAP))
