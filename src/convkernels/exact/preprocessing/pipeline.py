"""The steps that an estimator learns from its training images and applies to all images."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .local_whitening import LocalZCA
from .patches import PatchFeatures
from .whitening import ZCA

Whitening = ZCA | LocalZCA

_CHUNK_VALUES = 2**21  # at a time, so that no float64 copy of all the images is made


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Subtract ``mean`` and divide by ``deviation``, for each channel, and then whiten.

    ``features`` is fitted on the result, and is left for the kernel to apply tile by tile.
    """

    mean: np.ndarray
    deviation: np.ndarray
    whitening: Whitening | None = None
    features: PatchFeatures | None = None

    @classmethod
    def fit(
        cls,
        images: np.ndarray,
        standardize: bool,
        rescale: float = 1.0,
        whitening: Whitening | None = None,
        features: PatchFeatures | None = None,
        weights: np.ndarray | None = None,
    ) -> "Preprocessing":
        """Learn from (N, H, W, C) images. Steps that are already fitted stay as they are."""
        channels = images.shape[3]
        steps = (
            cls(*_moments(images, np.ones(len(images)) if weights is None else weights))
            if standardize
            else cls(np.zeros(channels), np.full(channels, 1 / rescale))
        )
        if not isinstance(whitening, Whitening | None):
            raise TypeError(f"whitening must be a ZCA(), a LocalZCA() or None, got {whitening!r}")
        if not isinstance(features, PatchFeatures | None):
            raise TypeError(f"features must be a PatchFeatures() or None, got {features!r}")
        if whitening is not None and whitening.matrix is None:
            whitening = whitening.fit(steps.apply(images, "float32"), channel_axis=-1)
        steps = replace(steps, whitening=whitening)
        if features is not None and features.filters is None:
            features = features.fit(steps.apply(images, "float32"), channel_axis=-1)
        return replace(steps, features=features)

    def apply(self, images: np.ndarray, dtype: str) -> np.ndarray:
        result = np.empty(images.shape, dtype)
        for at in _chunks(images):
            chunk = (images[at] - self.mean) / self.deviation
            if self.whitening is not None:
                chunk = self.whitening.transform(chunk, channel_axis=-1)
            with np.errstate(over="ignore"):  # the kernel reports pixels that are out of range
                result[at] = chunk
            if (chunk.any(axis=(1, 2, 3)) > result[at].any(axis=(1, 2, 3))).any():
                raise ValueError(f"some images' pixels are too small for {dtype}; rescale them")
        return result


def _chunks(images: np.ndarray) -> list[slice]:
    size = max(_CHUNK_VALUES // math.prod(images.shape[1:]), 1)
    return [slice(start, start + size) for start in range(0, len(images), size)]


def _moments(images: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chunks = [images[chunk] for chunk in _chunks(images)]
    pixels = weights.sum() * images[0, ..., 0].size
    mean = weights @ np.concatenate([x.sum(axis=(1, 2), dtype=float) for x in chunks]) / pixels
    squares = weights @ np.concatenate([np.square(x - mean).sum(axis=(1, 2)) for x in chunks])
    deviation = np.sqrt(squares / pixels)
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0)  # constant channels
