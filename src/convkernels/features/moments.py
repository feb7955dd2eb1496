"""The second layer of `auto`: roots of the second moments of patches of places, cell by cell.

The products of a patch's entries are the explicit features of a quadratic kernel, which is enough
for a second layer (Bietti 2022, arXiv 2102.10032). The root keeps a common pattern from drowning
a rare one.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._support.symmetry import GROUPS, TRANSPOSED, view
from ..layers import Conv
from .directions import unit
from .equivariance import Action, principal
from .pictures import Pictures, spread
from .renderer import Renderer, overridable
from .roots import Windows, inverse_roots, roots, window_moments
from .stage import Block, Grid, Stage
from .steps import Patches

CELLS = 4  # along the longer side, at the finest

_WINDOW_WIDTH = 0.8  # in cells
_SIDES = 16  # the compiled loops take matrices whose side is a multiple of this
_PATCHES_PER_DIRECTION = 200


@dataclass(frozen=True, eq=False)
class Filter(Stage):
    """Projects each patch of places on its principal directions, and sums their moments."""

    places: Grid
    size: int
    dilation: int
    basis: np.ndarray  # (size² × channels, directions)
    action: Action
    cells: tuple[int, int]
    window: float

    @classmethod
    def learn(
        cls,
        places: Grid,
        pictures: Pictures,
        directions: int,
        size: int = 3,
        dilation: int = 1,
        cells: tuple[int, int] | None = None,
    ) -> Self:
        count, each = _PATCHES_PER_DIRECTION * directions, math.prod(places.shape[:2])
        step = 3 if len(pictures) * each > 3 * count else 1  # neighbouring patches are much alike
        order = np.random.default_rng(0).permutation(len(pictures))
        grid = pictures[order[: max(math.ceil(step * count / each), 8)]].on_cpu().keep(places)
        patches = Patches.of(places.shape, Conv(size, dilation=dilation))(grid, Renderer())
        patches = patches.reshape(-1, patches.shape[3])
        patches = unit(patches[:: max(len(patches) // count, 1)])
        action = places.action.on_patches(size)
        basis = principal(patches, action, directions)
        padded = np.pad(basis, ((0, 0), (0, -basis.shape[1] % _SIDES))).astype(grid.dtype)
        action = action.within(basis).padded(padded.shape[1])
        cells = cells or cells_of(places.shape, CELLS)
        return cls(places, size, dilation, padded, action, cells, _WINDOW_WIDTH)

    @cached_property
    def windows(self) -> Windows:
        return Windows.of(self.places.shape[:2], self.cells, self.window)

    @cached_property
    def patches(self) -> Patches:
        return Patches.of(self.places.shape, Conv(self.size, dilation=self.dilation))

    def __call__(self, pictures: Pictures) -> Any:
        """Return each cell's moments, of shape (N, cells, directions, directions)."""
        return window_moments(pictures.renderer, self.windows, pictures.of(self.vectors))

    def bounds(self, pictures: Pictures) -> Any:
        """(N, 2, directions): each direction's greatest value over the places, and its least."""
        vectors = pictures.of(self.vectors)
        return np.stack([vectors.max(axis=1), vectors.min(axis=1)], axis=1)

    def vectors(self, pictures: Pictures) -> Any:
        """(N, places, directions). A vector's squared length is about its patch's length."""
        renderer, grid = pictures.renderer, pictures.of(self.places)
        energies = self.patches(np.einsum("nijc,nijc->nij", grid, grid)[..., None], renderer)
        vectors = project(renderer, self, grid)
        vectors *= np.maximum(energies.sum(axis=3), 1e-24).reshape(-1, 1) ** -0.25
        return vectors.reshape(len(pictures), -1, self.basis.shape[1])


@overridable
def project(renderer: Renderer, own: Filter, grid: Any) -> Any:
    """Each patch of the grid on the filter's directions: (N × places, directions)."""
    patches = own.patches(grid, renderer) if own.size > 1 else grid
    return patches.reshape(-1, len(own.basis)) @ renderer.put(own.basis)


class Pooling(NamedTuple):
    """How the finest cells' moments are averaged into those of a row.

    Averaging over a symmetry's views makes some cells repeat others, and only one of each is kept.
    """

    mix: np.ndarray  # (views, kept cells, finest cells)
    entries: np.ndarray  # those of the kept cells' roots that neither repeat another nor are 0
    factors: np.ndarray  # the root of how many entries each stands for
    weights: np.ndarray  # the root of the share of all cells that each kept cell stands for

    @classmethod
    def of(cls, finest: tuple[int, int], cells: int, symmetry: str, action: Action) -> Self:
        views, shape = list(GROUPS[symmetry]), cells_of(finest, cells)
        merging = np.kron(*map(_merging, finest, shape))
        moved = _moved(shape, views)
        kept = np.flatnonzero(moved.min(axis=0) == np.arange(moved.shape[1]))
        entries, factors, weights, side = [], [], [], action.index.shape[1]
        for place, cell in enumerate(kept):
            own = [v for v, source in zip(views, moved[:, cell], strict=True) if source == cell]
            index, sign = action.index[own], action.sign[own]
            i, j = index[:, :, None], index[:, None, :]
            flat = (np.maximum(i, j) * side + np.minimum(i, j)).reshape(len(own), -1)
            signs = (sign[:, :, None] * sign[:, None, :]).reshape(flat.shape)
            firsts, counts = np.unique(flat.min(axis=0), return_counts=True)
            alive = ~((flat[:, firsts] == firsts) & (signs[:, firsts] < 0)).any(axis=0)
            entries.append(place * side * side + firsts[alive])
            weights.append(math.sqrt(len(views) / len(own) / moved.shape[1]))
            factors.append(np.sqrt(counts[alive]) * weights[-1])
        mix = merging[moved[:, kept]] / len(views)
        return cls(mix, np.concatenate(entries), np.concatenate(factors), np.array(weights))


def cells_of(shape: tuple[int, ...], cells: int) -> tuple[int, int]:
    """At most so many cells along the longer side, and the other in proportion."""
    longer = max(shape[:2])
    down, across = (max(round(min(cells, longer) * side / longer), 1) for side in shape[:2])
    return down, across


def _merging(finest: int, count: int) -> np.ndarray:
    """(count, finest): each fine cell's share of each coarse cell."""
    edges = np.arange(count + 1)[:, None] * finest / count - np.arange(finest)
    return np.diff(np.clip(edges, 0, 1), axis=0) * count / finest


def _moved(shape: tuple[int, int], views: list[int]) -> np.ndarray:
    """For each view and each of its cells, the cell of the picture that it shows."""
    cells = np.arange(math.prod(shape)).reshape(1, *shape)
    return np.array([view(cells, which).ravel() for which in views])


@dataclass(frozen=True, eq=False)
class Moments(Block):
    """The roots of a filter's moments, in fewer cells and averaged over views."""

    filter: Filter
    cells: int
    symmetry: str

    def __str__(self) -> str:
        (down, across), own = cells_of(self.filter.cells, self.cells), self.filter
        kind = f"{own.size}×{own.size}{' dilated' * (own.dilation > 1)}"
        return f"{self.source}, {kind} filters, {down}×{across} cells"

    @property
    def source(self) -> str:
        return str(self.filter.places)

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling.of(self.filter.cells, self.cells, self.symmetry, self.filter.action)

    @property
    def width(self) -> int:
        return len(self.pooling.entries)

    def __call__(self, pictures: Pictures) -> Any:
        return self._row(self.roots(pictures), pictures.renderer)

    def roots(self, pictures: Pictures) -> Any:
        """Return the kept cells' roots, of shape (N, cells, directions²)."""
        found = roots(self._pooled(pictures), pictures.renderer)
        return found.reshape(*found.shape[:2], -1)

    def _row(self, found: Any, renderer: Renderer) -> Any:
        rows = found.reshape(len(found), -1).take(renderer.put(self.pooling.entries), axis=1)
        rows *= renderer.put(self.pooling.factors, rows.dtype)
        return rows

    def _in_roots(self, slopes: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
        """The transpose of `_row`."""
        result = np.zeros((shape[0], shape[1] * shape[2]))
        result[:, self.pooling.entries] = slopes * self.pooling.factors
        return result.reshape(shape)

    def attribute(self, pictures: Pictures, slopes: np.ndarray) -> np.ndarray:
        """A root is Z·Σ w q qᵀ. So with the slopes S in it, a place gets w·qᵀ Z S q."""
        action, windows, pooling = self.filter.action, self.filter.windows, self.pooling
        pooled = self._pooled(pictures).astype(float)
        count, cells, side, _ = pooled.shape
        in_roots = self._in_roots(slopes, (count, cells, side * side))
        in_pooled = inverse_roots(pooled) @ in_roots.reshape(pooled.shape)
        in_finest = np.zeros((count, len(windows.places), side, side))
        for which, mix in zip(GROUPS[self.symmetry], pooling.mix, strict=True):
            index, sign = action.index[which], action.sign[which]
            each = np.tensordot(mix, in_pooled * np.outer(sign, sign), (0, 1)).swapaxes(0, 1)
            in_finest[:, :, index[:, None], index] += each
        vectors = self.filter.vectors(pictures)
        amounts = np.zeros(vectors.shape[:2])
        for cell, (places, weights) in enumerate(zip(windows.places, windows.weights, strict=True)):
            inside = vectors[:, places]
            amounts[:, places] += weights * np.sum(inside @ in_finest[:, cell] * inside, axis=2)
        return spread(amounts.reshape(count, *self.filter.places.shape[:2]), pictures.size)

    def _pooled(self, pictures: Pictures) -> Any:
        finest, put = pictures.of(self.filter), pictures.renderer.put
        count, _, side, _ = finest.shape
        finest = finest.reshape(count, -1, side * side)
        totals: dict[bool, Any] = {}
        for is_transposed, cells, factors in self._views:
            each = finest.take(put(cells), axis=1) if cells.ndim == 1 else put(cells) @ finest
            each *= put(factors)
            total = totals.get(is_transposed)
            totals[is_transposed] = each if total is None else np.add(total, each, out=total)
        if True in totals:
            totals[False] += totals[True].take(put(self._swaps), axis=2)
        return totals[False].reshape(count, -1, side, side)

    @cached_property
    def _swaps(self) -> np.ndarray:
        """How every transposed view moves a matrix's entries. It is its own inverse."""
        index = self.filter.action.index[TRANSPOSED]
        return (len(index) * index[:, None] + index).ravel()

    @cached_property
    def _views(self) -> list[tuple[bool, np.ndarray, np.ndarray]]:
        """For each: whether it swaps entries, the cells to take or to mix, and the signs before."""
        found, dtype = [], self.filter.basis.dtype
        for which, mix in zip(GROUPS[self.symmetry], self.pooling.mix, strict=True):
            sign, is_transposed = self.filter.action.sign[which], bool(which & TRANSPOSED)
            factors = np.outer(sign, sign).ravel()[self._swaps if is_transposed else slice(None)]
            if np.count_nonzero(mix) == len(mix):  # no cells are merged
                found.append(
                    (is_transposed, mix.argmax(axis=1), (factors * mix.max()).astype(dtype))
                )
            else:
                found.append((is_transposed, mix.astype(dtype), factors.astype(dtype)))
        return found
