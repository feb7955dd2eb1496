"""The networks and ranks that ``network="auto"`` uses. benchmarks/recipes.py is their search."""

import math
from dataclasses import dataclass, replace

from ..features import LocalZCA
from ..layers import Conv, Dense, Exponential, GaussianPool, Layer, Sequential
from .method import Method


@dataclass(frozen=True)
class Recipe:
    """Blocks of Conv, Exponential and a pool, after Mairal 2016 and Bietti 2022 (arXiv 2102.10032).

    The tuples have an entry for each block.
    """

    rank: tuple[int, ...]
    components: tuple[int | None, ...]
    alpha: float = 0.003
    filters: tuple[int, ...] = (3, 3)
    gammas: tuple[float, ...] = (2.8, 5.0)
    widths: tuple[float, ...] = (1.0, 1.0)  # of the pools
    stride: int = 2  # of every pool but the last
    cells: int = 4  # along the longer side, after the last pool
    window: int = 9  # these two are the whitening's
    floor: float = 0.03

    def network(self, side: int) -> Sequential:
        before = len(self.filters) - 1
        last = math.ceil(math.ceil(side / self.stride**before) / self.cells)
        strides = [self.stride] * before + [last]
        layers: list[Layer] = []
        for size, gamma, *pool in zip(self.filters, self.gammas, strides, self.widths, strict=True):
            layers += Conv(size), Exponential(gamma), GaussianPool(*pool)
        return Sequential(*layers, Dense())

    def method(self, base: Method, shape: tuple[int, ...]) -> Method:
        """``base`` with all that the recipe settles, for images of this (H, W, C)."""
        return replace(
            base,
            networks=(self.network(max(shape[:2])),),
            whitening=LocalZCA(self.window if shape[2] <= 12 else 3, self.floor),
            alpha=self.alpha,
            rank=self.rank,
            components=self.components,
        )
