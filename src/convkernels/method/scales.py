"""Pictures seen at one size by a small network: the material of blends and of the lookout."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..backends.arrays import pool, to_host
from ..data import resize
from ..data.resizing import shrunk
from ..features import LocalZCA
from ..layers import Conv, Dense, Exponential, GaussianPool, Layer, Sequential
from ..maps import FeatureMap, feature_map, learn, plan_map
from ..maps.steps import Embed, Flatten, Mix
from ..plan.geometry import pool_matrix
from ..runtime import Runtime
from ..symmetry import view
from . import archive
from .method import Method
from .rows import Featurizer

GRID = 6  # cells along the longer side, at the finest
_POOL_WIDTH = 0.7
_PLACES = 400  # with more, the second block skips every other: as accurate, and a third quicker
_LEARNED_FROM = 500  # pictures


class Design(NamedTuple):
    side: float  # pictures are shrunk to this many pixels squared
    window: int  # of the whitening. With 0 there is none, and the broad shapes lead.
    stride: int  # of the pool between two blocks. With 0 there is one block, of wide filters.
    rank: tuple[int, ...]

    def method(self, base: Method, shape: tuple[int, ...]) -> Method:
        size = shrunk(shape, self.side)
        layers: list[Layer]
        if self.stride:
            step, first = self.stride, Conv(3, bias_var=0.0 if self.window else 0.1)
            skip = 2 if size[0] * size[1] / step**2 > _PLACES else 1
            layers = [first, Exponential(2.8), GaussianPool(step), Conv(3, stride=skip)]
            step *= skip
        else:
            step = math.ceil(math.sqrt(size[0] * size[1]) / 96)
            layers = [Conv(max(5, step), stride=step)]
        last = GaussianPool(math.ceil(math.ceil(max(size) / step) / GRID), _POOL_WIDTH)
        window = min(self.window, 3) if shape[2] > 12 else self.window
        return replace(
            base,
            networks=(Sequential(*layers, Exponential(4.0), last, Dense()),),
            size=size,
            normalize=False,
            whitening=LocalZCA(window) if window else None,
            rank=self.rank,
            components=(self.rank[0] * 3 // 8, None) if self.stride else None,
        )

    def plan(self, base: Method, shape: tuple[int, ...]) -> FeatureMap:
        """``shape`` is the pictures' (N, H, W, C)."""
        method = self.method(base, shape[1:])
        seen = shape[0], *shrunk(shape[1:], self.side), shape[3]
        return plan_map(method.kernels(None), seen, self.rank, method.components)

    def learn(self, base: Method, images: np.ndarray, runtime: Runtime) -> "Scale":
        method = self.method(base, images.shape[1:])
        images = images[np.random.default_rng(base.seed).permutation(len(images))[:_LEARNED_FROM]]
        plan = self.plan(base, images.shape)
        images = resize(images, shrunk(images.shape[1:], self.side))
        steps = method.fit_preprocessing(images)
        return Scale.of(steps, learn(plan, steps.apply(images, base.dtype), base.seed, runtime))


@dataclass(frozen=True, eq=False)
class Scale:
    """A feature map, cut before its last mix. There its values are positive, so they have roots.

    The root keeps a common pattern from drowning a rare one, as it does in histograms.
    """

    featurizer: Featurizer  # to a grid of each landmark's pooled kernel
    mix: np.ndarray

    @classmethod
    def of(cls, preprocessing: Any, whole: FeatureMap) -> Self:
        end = whole.linear_from
        mix, flatten = whole.steps[end], Flatten((1, 1, math.prod(whole.steps[end - 1].shape)))
        assert isinstance(mix, Mix)
        assert mix.matrix is not None
        cut = replace(whole, steps=(*whole.steps[:end], flatten))
        return cls(Featurizer(preprocessing, cut), mix.matrix)

    @property
    def size(self) -> tuple[int, int]:
        height, width, _ = self.featurizer.map.image_shape
        return height, width

    @property
    def embed(self) -> Embed:
        step = self.featurizer.map.steps[-2]
        assert isinstance(step, Embed)
        return step

    def with_map(self, **changes: Any) -> Self:
        changed = replace(self.featurizer.map, **changes)
        return replace(self, featurizer=Featurizer(self.featurizer.preprocessing, changed))

    def grids(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """(N, cells, cells, landmarks): the mean over the symmetry's views."""
        rows = self.featurizer.rows(resize(images, self.size), runtime)
        return rows.reshape(-1, *self.embed.shape)

    def of_views(self, images: np.ndarray, views: list[int], runtime: Runtime) -> list[np.ndarray]:
        """The grids of each view alone. Whitening commutes with the views, so it is done once."""
        alone = self.with_map(symmetry="none").featurizer
        inputs = alone.preprocessing.apply(resize(images, self.size), alone.map.dtype)
        rows = (alone.runner(runtime).rows(view(inputs, which)) for which in views)
        return [to_host(each).reshape(-1, *self.embed.shape) for each in rows]

    def pools(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """The matrices that take a grid to at most so many cells along its longer side."""
        height, width, _ = self.embed.shape
        if (stride := math.ceil(max(height, width) / cells)) == 1:
            return np.eye(height), np.eye(width)
        pool = GaussianPool(stride, _POOL_WIDTH)
        return pool_matrix(pool, height), pool_matrix(pool, width)

    def roots(self, grids: np.ndarray, cells: int) -> np.ndarray:
        rows, cols = (matrix.astype(grids.dtype) for matrix in self.pools(cells))
        return np.sqrt(pool(np, rows, cols, grids))

    def rows(self, grids: np.ndarray, cells: int) -> np.ndarray:
        mixed = self.roots(grids, cells).reshape(-1, len(self.mix)) @ self.mix
        return mixed.reshape(len(grids), -1)

    def encode(self, arrays: archive.Arrays) -> dict[str, Any]:
        header, own = archive.encode_preprocessing(self.featurizer.preprocessing)
        own = {name: array for name, array in own.items() if array is not None} | {"mix": self.mix}
        cut = self.featurizer.map
        return header | {
            "arrays": {name: feature_map.encode(array, arrays) for name, array in own.items()},
            "steps": feature_map.encode(cut.steps, arrays),
            "map": [cut.image_shape, cut.symmetry, cut.dtype],
        }

    @classmethod
    def decode(cls, header: dict[str, Any], arrays: archive.Arrays) -> Self:
        own = {name: feature_map.decode(each, arrays) for name, each in header["arrays"].items()}
        (shape, symmetry, dtype), steps = header["map"], feature_map.decode(header["steps"], arrays)
        cut = FeatureMap(tuple(shape), None, steps, symmetry, False, dtype)
        return cls(Featurizer(archive.decode_preprocessing(header, own), cut), own["mix"])


def squared_distances(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    a = np.asarray(a, np.result_type(a, np.float32))
    other = a if b is None else np.asarray(b, a.dtype)
    products = (a @ other.T).astype(float)
    norms = [np.einsum("ij,ij->i", each, each, dtype=float) for each in (a, other)]
    if b is None:
        norms = [products.diagonal().copy()] * 2
    return np.maximum(norms[0][:, None] + norms[1] - 2 * products, 0)
