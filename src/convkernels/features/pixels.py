"""The first grid: a picture's own pixels, resized, standardised and whitened."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..exact.preprocessing.local_whitening import LocalZCA, convolution
from .equivariance import Action
from .pictures import Pictures, Size
from .plain import remembered
from .renderer import Renderer, overridable
from .stage import Grid

SAMPLED_PIXELS = 600_000  # that a layer learns from, at most
_FURTHEST = 1e8  # deviations from the mean; beyond it, moments would overflow float32


@dataclass(frozen=True, eq=False)
class Pixels(Grid):
    """The picture at one size, with a mean of 0 and a deviation of 1, and then whitened."""

    size: Size
    relative: bool  # whether each picture is first divided by its own mean, against exposure
    mean: np.ndarray  # of each channel
    deviation: float | np.ndarray  # of all the channels together, or of each
    whitening: np.ndarray | None  # `LocalZCA.matrix`
    dtype: str

    @classmethod
    def learn(
        cls,
        size: Size,
        window: int,
        pictures: Pictures,
        dtype: str,
        seed: int,
        relative: bool,
        balanced: bool = False,
    ) -> Self:
        """``window`` and ``balanced`` are those of a `Resolution`."""
        order = np.random.default_rng(seed).permutation(len(pictures))
        images = pictures.at(size)[order[: max(SAMPLED_PIXELS // math.prod(size), 8)]]
        images = _exposed(images) if relative else images
        mean, colours = images.mean(axis=(0, 1, 2), dtype=float), images.shape[3]
        deviation: float | np.ndarray = float(np.sqrt(np.mean(np.square(images - mean))))
        deviation = deviation if deviation > 1e-12 * np.abs(mean).max() else 1.0  # blank pictures
        if balanced:
            own = channel_deviations(images)
            deviation = np.where(own > 0, own, deviation)
        whitening = None
        if window:
            zca = LocalZCA(window if colours <= 12 else 3 if colours <= 100 else 1)
            whitening = zca.learned(images, mean, deviation).matrix
        return cls(size, relative, mean, deviation, whitening, dtype)

    def __str__(self) -> str:
        return "{}×{} {}".format(*self.size, "plain" if self.whitening is None else "whitened")

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.size, len(self.mean)

    @property
    def action(self) -> Action:
        return Action.none(len(self.mean))

    def __call__(self, pictures: Pictures) -> Any:
        images, renderer = pictures.at(self.size), pictures.renderer
        pixels = ((_exposed(images) if self.relative else images) - self.mean) / self.deviation
        too_far = ValueError("some pixels lie far outside the training pictures' range")
        renderer.require(np.maximum(pixels.max(), -pixels.min()) < _FURTHEST, too_far)
        pixels = renderer.upload(pixels.astype(self.dtype))
        return pixels if self.whitening is None else whiten(renderer, self, pixels)


@overridable
def whiten(renderer: Renderer, stage: Pixels, pixels: Any) -> Any:
    return _convolution(stage, renderer.xp)(pixels)


@remembered
def _convolution(stage: Pixels, xp: Any) -> Any:
    assert stage.whitening is not None
    return convolution(stage.whitening, stage.size, np.dtype(stage.dtype), xp)


def channel_deviations(images: np.ndarray) -> np.ndarray:
    """Each channel's deviation, which is 0 if resizing's rounding could account for it."""
    deviations = images.std(axis=(0, 1, 2), dtype=float)
    rounding = 10 * np.finfo(np.result_type(images, np.float32)).eps
    return deviations * (deviations > rounding * np.abs(images.mean(axis=(0, 1, 2), dtype=float)))


def _exposed(images: Any) -> Any:
    means = np.abs(images.astype(np.float32)).mean(axis=(1, 2, 3), keepdims=True)
    return images / np.where(means > 0, means, 1)
