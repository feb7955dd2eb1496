"""The first layer of `auto`: a vector for each place of a picture, at one scale.

It is `LocalZCA`, a 3×3 `Conv`, `Exponential` and `GaussianPool`, with the activation's kernel
projected on landmark patches (Nyström's method: Mairal 2016, arXiv 1605.06265).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..exact.plan.geometry import conv_taps, pool_matrix
from ..exact.preprocessing import LocalZCA
from ..exact.preprocessing.local_whitening import convolution
from ..layers import Conv, GaussianPool
from .equivariance import Action, landmarks, principal
from .maps.directions import unit
from .maps.operations import Way, operation
from .maps.steps import Embed, Patches, Pool
from .pictures import Pictures

GAMMA = 2.2
ODD = 0.5  # the weight of the kernel's odd part, which tells an edge from its negative
POOL_WIDTH = 0.8
BIAS = 0.3
_SAMPLED_PIXELS = 600_000
_FURTHEST = 1e8  # deviations from the mean; beyond it, moments would overflow float32
_PATCHES_PER_LANDMARK = 80
_PLACES_PER_LANDMARK = 120  # for the principal components


class Resolution(NamedTuple):
    """How pictures are seen."""

    size: tuple[int, int]
    window: int  # of the whitening. With 0 there is none, and brightness and broad shapes lead.
    stride: int  # pixels from one place to the next
    rank: int  # landmarks, a multiple of 16
    channels: int


@dataclass(frozen=True, eq=False)
class Landmarks:
    """A source of `Places`."""

    relative: bool  # whether each picture is first divided by its own mean, against exposure
    mean: np.ndarray  # of each channel
    deviation: float
    whitening: np.ndarray | None  # `LocalZCA.matrix`
    embed: Embed
    mix: np.ndarray  # (landmarks, channels)
    action: Action
    _ready: dict[Way, Callable[[Any], Any]] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:  # what is ready holds machine code
        return Landmarks, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    def __str__(self) -> str:
        return "{}×{} {}".format(*self.size, "plain" if self.whitening is None else "whitened")

    @property
    def size(self) -> tuple[int, int]:
        return self.embed.inputs[:2]

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.embed.shape[:2], self.mix.shape[1]

    def __call__(self, pictures: Pictures) -> Any:
        if (way := pictures.compute.way(self.mix.dtype)) not in self._ready:
            self._ready[way] = self._prepared(way)
        return self._ready[way](pictures.at(self.size))

    def _prepared(self, way: Way) -> Callable[[Any], Any]:
        mix, inputs, embed = way.xp.asarray(self.mix), self._inputs(way), operation(self.embed, way)
        return lambda x: (embed(inputs(x)).reshape(-1, len(mix)) @ mix).reshape(-1, *self.shape)

    def _inputs(self, way: Way) -> Callable[[np.ndarray], Any]:
        xp, dtype = way.xp, self.mix.dtype
        whiten = self.whitening is not None and convolution(self.whitening, self.size, dtype, xp)

        def inputs(images: np.ndarray) -> Any:
            pixels = (_exposed(images, self.relative) - self.mean) / self.deviation
            if not max(pixels.max(), -pixels.min()) < _FURTHEST:
                raise ValueError("some pixels lie far outside the training pictures' range")
            pixels = xp.asarray(pixels.astype(dtype))
            return whiten(pixels) if whiten else pixels

        return inputs

    @classmethod
    def learn(
        cls, scale: Resolution, pictures: Pictures, dtype: str, seed: int, relative: bool = False
    ) -> Self:
        """Learn from a sample of pictures, on the CPU."""
        rng, pixels = np.random.default_rng(seed), math.prod(scale.size)
        images, order = pictures.at(scale.size), rng.permutation(len(pictures))
        images = _exposed(images[order[: max(_SAMPLED_PIXELS // pixels, 8)]], relative)
        mean, colours = images.mean(axis=(0, 1, 2), dtype=float), images.shape[3]
        deviation = float(np.sqrt(np.mean(np.square(images - mean))))
        deviation = deviation if deviation > 1e-12 * np.abs(mean).max() else 1.0  # blank pictures
        whitening = None
        if scale.window:
            zca = LocalZCA(scale.window if colours <= 12 else 3 if colours <= 100 else 1)
            whitening = zca.learned(images, mean, deviation).matrix
        embed, empty = _embed(scale, colours), np.empty((scale.rank, 0), dtype)
        self = cls(False, mean, deviation, whitening, embed, empty, Action.none(0))

        assert embed.patches is not None
        way, wanted = Way(np, dtype, fused=True), _PATCHES_PER_LANDMARK * scale.rank
        sample = self._inputs(way)(images[: max(math.ceil(6 * wanted / pixels), 8)])
        patches = operation(embed.patches, way)(sample).reshape(-1, embed.inputs[2])
        drawn = rng.permutation(len(patches))
        drawn = drawn[np.argsort(~patches.any(axis=1)[drawn], kind="stable")]  # blank ones last
        on_patches = Action.none(colours).on_patches(3).padded(embed.inputs[2])
        patches = unit(patches[drawn[:wanted]]).astype(np.float32)
        centres, action = landmarks(patches, on_patches, scale.rank)
        embed, mix = replace(embed, landmarks=centres), _unmixing(centres).astype(dtype)
        self = replace(self, relative=relative, embed=embed, mix=mix, action=action)
        if scale.channels == scale.rank:
            return self

        count = math.ceil(_PLACES_PER_LANDMARK * scale.rank / embed.pixels)
        places = pictures[order[:count]].on_cpu().map(self).reshape(-1, scale.rank)
        basis = principal((places.T @ places).astype(float), action, scale.channels)
        return replace(self, mix=(self.mix @ basis).astype(dtype), action=action.within(basis))


def _exposed(images: np.ndarray, relative: bool) -> np.ndarray:
    if not relative:
        return images
    means = np.abs(images, dtype=np.float32).mean(axis=(1, 2, 3), keepdims=True)
    return images / np.where(means > 0, means, 1)


def _embed(scale: Resolution, colours: int) -> Embed:
    bias = 0.0 if scale.window else BIAS  # without one, a patch's brightness is only its length
    inputs = *scale.size, 9 * colours + (bias > 0)
    rows, cols = (pool_matrix(GaussianPool(scale.stride, POOL_WIDTH), n) for n in scale.size)
    shape = len(rows), len(cols), scale.rank
    down, across = (conv_taps(Conv(3), side) for side in scale.size)
    patches = Patches(inputs, down, across, (9 * colours) ** -0.5, bias)
    return Embed(shape, "exponential", GAMMA, 1.0, inputs, patches, Pool(shape, rows, cols))


def _unmixing(centres: np.ndarray) -> np.ndarray:
    """The inverse root of the landmarks' kernel, which as a symmetric root turns with them."""
    values, basis = np.linalg.eigh(np.exp(GAMMA * (centres.astype(float) @ centres.T - 1)))
    root = basis / np.sqrt(np.maximum(values, 0) + 2e-4) @ basis.T
    negated = np.roll(root, len(root) // 2, axis=1)
    return (root + negated) / 2 + math.sqrt(ODD) * (root - negated) / 2
