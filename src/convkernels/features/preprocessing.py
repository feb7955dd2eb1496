"""The steps that an estimator learns from its training images and applies to all images."""

from dataclasses import dataclass, replace

import numpy as np

from .local_whitening import LocalZCA
from .patches import PatchFeatures
from .whitening import ZCA

Whitening = ZCA | LocalZCA

_CHUNK = 2048  # images at a time, so that no float64 copy of them all is made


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
    ) -> "Preprocessing":
        """Learn from (N, H, W, C) images. Steps that are already fitted stay as they are."""
        channels = images.shape[3]
        steps = (
            cls(*_moments(images))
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
        for start in range(0, len(images), _CHUNK):
            chunk = (images[start : start + _CHUNK] - self.mean) / self.deviation
            if self.whitening is not None:
                chunk = self.whitening.transform(chunk, channel_axis=-1)
            with np.errstate(over="ignore"):  # the kernel reports pixels that are out of range
                result[start : start + _CHUNK] = chunk
            if (
                chunk.any(axis=(1, 2, 3)) > result[start : start + _CHUNK].any(axis=(1, 2, 3))
            ).any():
                raise ValueError(f"some images' pixels are too small for {dtype}; rescale them")
        return result


def _moments(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chunks = [images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
    pixels = images[..., 0].size
    mean = np.sum([chunk.sum(axis=(0, 1, 2), dtype=float) for chunk in chunks], axis=0) / pixels
    squares = np.sum([np.square(chunk - mean).sum(axis=(0, 1, 2)) for chunk in chunks], axis=0)
    deviation = np.sqrt(squares / pixels)
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0)  # constant channels
