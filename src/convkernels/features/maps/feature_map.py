"""A feature map as a value: planned from a network, learned from images, and kept in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._support.checks import whole
from ..._support.symmetry import GROUPS, MIRRORED, check_fits, view
from ...exact.gram import KernelSpec
from ...exact.gram.evaluator import OutOfRange
from ...exact.preprocessing import PatchFeatures, Preprocessing
from .. import steps as S
from ..pictures import Pictures
from ..plain import Plain
from ..renderer import Renderer, overridable
from ..stage import Stage
from .lowering import activations, lower

Ranks = int | Sequence[int]
Components = int | Sequence[int | None] | None

# A batch is large enough for the last mix to run at BLAS's speed, and stays in the last cache.
_BATCH_BYTES, _MOST_IMAGES = 16e6, 64


@dataclass(frozen=True, eq=False)
class FeatureMap(Plain):
    """Images → ``features``, if any → ``steps`` → the mean over views → rows."""

    image_shape: tuple[int, ...]
    features: PatchFeatures | None
    steps: tuple[S.Step, ...]
    symmetry: str
    normalize: bool
    dtype: str

    @property
    def width(self) -> int:
        """The length of a row."""
        return self.steps[-1].shape[2]

    @property
    def linear_from(self) -> int:
        """The steps from here on are linear, so they need be taken only by the views' mean."""
        kinds = S.Embed, S.Join, S.Normalize
        curved = [k for k, step in enumerate(self.steps) if isinstance(step, kinds)]
        return max(curved, default=0) + 1

    @property
    def flops(self) -> int:
        """Of the matrix products, for one image."""
        each, once = self.steps[: self.linear_from], self.steps[self.linear_from :]
        per_view = sum(step.flops for step in S.leaves(each))
        if self.features and self.features.filters is not None:
            per_view += 2 * self.steps[0].pixels * self.features.filters.size
        return len(GROUPS[self.symmetry]) * per_view + sum(step.flops for step in once)

    @property
    def image_bytes(self) -> int:
        """The largest array that a step hands on, for one image."""
        return S.widest(self.steps) * np.dtype(self.dtype).itemsize

    @property
    def size_bytes(self) -> int:
        """Of all that is learned."""
        products = [s for s in S.leaves(self.steps) if isinstance(s, S.Embed | S.Mix)]
        values = sum(
            s.shape[2] * (s.channels if isinstance(s, S.Mix) else s.subspace or s.inputs[2])
            for s in products
        )
        return values * np.dtype(self.dtype).itemsize

    def __call__(self, images: Any, renderer: Renderer) -> Any:
        """Take a batch of (N, H, W, C) images to (N, width) rows."""
        each, once = self.steps[: self.linear_from], self.steps[self.linear_from :]
        views = GROUPS[self.symmetry]

        def of_view(which: int) -> Any:
            x = view(images, which)
            x = patch_features(renderer, self.features, x) if self.features else x
            return S.through(each, x, renderer)

        with np.errstate(all="ignore"):
            total = of_view(0)
            for which in views[1:]:
                total += of_view(which)
            total *= 1 / len(views)
            rows = S.through(once, total, renderer).reshape(len(images), -1)
            norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        renderer.require(np.isfinite(norms).all(), out_of_range(self.dtype))
        if self.normalize:  # an image whose kernel is 0 stays at 0
            rows /= np.where(norms > 0, norms, 1)[:, None]
        return rows


@dataclass(frozen=True, eq=False)
class NetworkFeatures(Stage):
    """A named network's rows of features, for pictures as they were given."""

    preprocessing: Preprocessing
    map: FeatureMap

    def transform(self, pictures: Pictures) -> np.ndarray:
        """Return the rows of any number of pictures, of shape (N, width)."""
        return pictures.map(self, batch_size(self.map.steps, self.map.dtype))

    def __call__(self, pictures: Pictures) -> Any:
        renderer = pictures.renderer
        images = preprocess(renderer, self.preprocessing, pictures.images, self.map.dtype)
        return self.map(images, renderer)


@overridable
def preprocess(renderer: Renderer, steps: Preprocessing, images: Any, dtype: str) -> Any:
    return renderer.upload(steps.apply(images, dtype))


@overridable
def patch_features(renderer: Renderer, features: PatchFeatures, images: Any) -> Any:
    chunks = [features.chunk(images, k, renderer.xp) for k in range(features.chunk_count)]
    return np.concatenate(chunks, -1)


def batch_size(steps: Sequence[S.Step], dtype: str) -> int:
    image_bytes = S.widest(steps) * np.dtype(dtype).itemsize
    return int(np.clip(_BATCH_BYTES / image_bytes, 1, _MOST_IMAGES))


def out_of_range(dtype: str) -> OutOfRange:
    wider = ", or pass dtype='float64'" if dtype == "float32" else ""
    return OutOfRange(
        f"the features are out of {dtype}'s range; rescale the images or the network's "
        f"variances{wider}"
    )


def plan_map(
    spec: KernelSpec, shape: tuple[int, ...], rank: Ranks, components: Components = None
) -> FeatureMap:
    """The map of ``spec``'s one kernel, to be learned from images of this (N, H, W, C)."""
    ((network, kind, symmetry),) = spec.outputs
    if kind != "nngp":
        raise ValueError(
            f"explicit features (rank) are of the kind 'nngp' alone, not {kind!r}; leave the rank "
            "out for the exact NTK"
        )
    check_fits(symmetry, shape[1:])
    count = activations(network)
    ranks = [whole("rank", each, 1) for each in _each("rank", rank, count)]
    kept = [
        None if each is None else whole("components", each, 1)
        for each in _each("components", components, count)
    ]
    height, width, channels = spec.features.output_shape(shape[1:]) if spec.features else shape[1:]
    views = shape[0] * len(GROUPS[symmetry])
    mirrored = MIRRORED in GROUPS[symmetry]
    steps = lower(network, (height, width, channels), views, ranks, kept, mirrored)
    return FeatureMap(shape[1:], spec.features, steps, symmetry, spec.normalize, spec.dtype)


def _each(name: str, given: Any, count: int) -> list[Any]:
    if np.ndim(given) == 0:
        return [given] * max(count, 1)
    if len(given) != count or not count:
        raise ValueError(
            f"{name} has {len(given)} entries, and the network {count} activations; give one "
            "number, or one for each"
        )
    return list(given)
