"""The networks and ranks that ``network="auto"`` uses. benchmarks/recipes.py is their search."""

import math
from dataclasses import dataclass, replace

from ..features import LocalZCA
from ..layers import Conv, Dense, Exponential, GaussianPool, Layer, Sequential
from ..symmetry import GROUPS, MIRRORED
from .method import Method


@dataclass(frozen=True)
class Recipe:
    """Blocks of Conv, Exponential and a pool, after Mairal 2016 and Bietti 2022 (arXiv 2102.10032).

    The tuples have an entry for each block.
    """

    rank: tuple[int, ...]
    components: tuple[int | None, ...]
    alpha: float = 0.01
    filters: tuple[int, ...] = (3, 3)
    gammas: tuple[float, ...] = (2.2, 5.0)
    dilations: tuple[int, ...] = (1, 1)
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
        blocks = zip(self.filters, self.dilations, self.gammas, strides, self.widths, strict=True)
        for size, dilation, gamma, stride, width in blocks:
            layers += Conv(size, dilation=dilation), Exponential(gamma), GaussianPool(stride, width)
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


EFFORTS = "low", "medium", "high"
TRIAL = Recipe((64, 256), (32, None))

# For each effort, with few images and with many. A larger rank pays only with many, and their
# solve costs the square of the features, so it is they that need the last block's components.
_LADDER = (
    (Recipe((128, 1024), (32, None)), Recipe((256, 2048), (64, 1536))),
    (Recipe((256, 2048), (64, None)), Recipe((512, 6144), (96, 4096))),
    (Recipe((512, 6144), (96, 4096)), Recipe((1024, 12288), (128, 5632))),
)
_MANY = 15_000  # images


def recipe_for(effort: str, count: int, symmetry: str, cells: int | None = None) -> Recipe:
    recipe = _LADDER[EFFORTS.index(effort)][count > _MANY]
    first, last = recipe.components
    if last is not None and cells is None and MIRRORED not in GROUPS[symmetry]:
        last //= 2  # without the mirror all 4×4 cells are kept, and not half of them
    return replace(recipe, components=(first, last), cells=cells or recipe.cells)
