"""Random-patch features (Li et al. 2019, section 6.2, after Coates et al. 2011)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._support.checks import real, whole
from ..._support.images import as_images

_CHUNK = 256  # filters at a time: enough for BLAS's full speed, and 1.6 MB of a 32×32 image
_EIGENVALUE_FLOOR = 1e-3
# The paper leaves these two open. They follow the code that it cites, which also did best on
# 400 CIFAR-10 images: 42.5% ± 2.5, against 34.5% with one pass.
_WHITENING_PASSES = 2
_PIXEL_DEVIATION = 0.25  # about that of photographs with pixels in [0, 1]


@dataclass(frozen=True)
class PatchFeatures:
    """A first layer whose filters are whitened patches of the training images.

    Each patch and its mirror image is a filter. The features are ReLU(±conv − threshold), without
    padding, so there are 4 × ``patches`` channels. They are made a few at a time and never stored.

    Parameters
    ----------
    patches : int
        How many to sample. The paper has 2,048; time grows in proportion.
    size : int
        A patch's side.
    threshold : float
        The paper's γ_feature. Filters are scaled to the training images, so it has no unit.
    seed : int
    filters : ndarray of shape (2 × patches, size, size, channels), optional
        Set by `fit`.
    """

    patches: int = 2048
    size: int = 5
    threshold: float = 1.0
    seed: int = 0
    filters: np.ndarray | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "patches", whole("patches", self.patches, 1, 2**20))
        object.__setattr__(self, "size", whole("the patches' size", self.size, 2, 32))
        object.__setattr__(self, "threshold", real("threshold", self.threshold))
        object.__setattr__(self, "seed", whole("seed", self.seed, 0))

    def fit(self, X: Any, *, channel_axis: int | str = "auto") -> "PatchFeatures":
        """Return a copy with filters sampled from the images ``X``."""
        images = as_images(X, channel_axis)
        self._check_size(images.shape[1:])
        return replace(self, filters=sample_filters(images, self.patches, self.size, self.seed))

    def transform(self, X: Any, *, channel_axis: int | str = "auto") -> np.ndarray:
        """All the features at once, as (N, H − size + 1, W − size + 1, 4 × patches) float64."""
        images = as_images(X, channel_axis).astype(np.float64)
        self.output_shape(images.shape[1:])
        return np.concatenate([self.chunk(images, k) for k in range(self.chunk_count)], axis=-1)

    def output_shape(self, image_shape: tuple[int, ...]) -> tuple[int, int, int]:
        height, width, channels = image_shape
        self._check_size(image_shape)
        if channels != (fitted := self._fitted().shape[3]):
            raise ValueError(f"the patches have {fitted} channels, and the images {channels}")
        return height - self.size + 1, width - self.size + 1, 2 * len(self._fitted())

    @property
    def chunks(self) -> list[slice]:
        """The filters of each `chunk`."""
        return [slice(start, start + _CHUNK) for start in range(0, len(self._fitted()), _CHUNK)]

    @property
    def chunk_count(self) -> int:
        return len(self.chunks)

    def chunk(self, images: Any, index: int, xp: Any = np) -> Any:
        filters = xp.asarray(self._fitted()[self.chunks[index]], images.dtype)
        count, height, width = len(images), *(side - self.size + 1 for side in images.shape[1:3])
        taps = [images[:, i : i + height, j : j + width] for i, j in np.ndindex(filters.shape[1:3])]
        windows = xp.concatenate(taps, axis=-1).reshape(count * height * width, -1)
        response = windows @ filters.reshape(len(filters), -1).T
        features = xp.empty((len(response), 2, len(filters)), images.dtype)
        xp.subtract(response, self.threshold, out=features[:, 0])
        xp.subtract(-self.threshold, response, out=features[:, 1])
        return xp.maximum(features, 0, out=features).reshape(count, height, width, -1)

    def _fitted(self) -> np.ndarray:
        if self.filters is None:
            raise ValueError(
                "the patches are not sampled yet; pass PatchFeatures(...).fit(X_train)"
            )
        return self.filters

    def _check_size(self, image_shape: tuple[int, ...]) -> None:
        height, width = image_shape[:2]
        if self.size > min(height, width):
            raise ValueError(
                f"patches of size {self.size} are larger than the {height}×{width} "
                "images; pass a smaller size"
            )


def sample_filters(
    images: np.ndarray,
    count: int,
    size: int,
    seed: int,
    passes: int = _WHITENING_PASSES,
    deviation: float = _PIXEL_DEVIATION,
) -> np.ndarray:
    """Whitened patches and then their mirror images, scaled for pixels of this ``deviation``."""
    windows = sliding_window_view(images, (size, size), axis=(1, 2))  # (N, H′, W′, C, size, size)
    rng = np.random.default_rng(seed)
    # More than are needed: flat ones are useless, and the covariance wants a large sample.
    draws = max(4 * count, 20_000)
    raw = windows[tuple(rng.integers(n, size=draws) for n in windows.shape[:3])]
    raw = np.moveaxis(raw, 1, -1).astype(np.float64)
    patches = (raw - raw.mean(axis=(1, 2, 3), keepdims=True)).reshape(draws, -1)
    norms = np.linalg.norm(patches, axis=1)
    textured = norms > 1e-9 * np.abs(raw).max()
    if not textured.any():
        raise ValueError("the images are flat, so there are no patches to sample")
    patches = patches[textured] / norms[textured, None]

    eigenvalues, basis = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = basis * (eigenvalues + _EIGENVALUE_FLOOR) ** (-passes / 2) @ basis.T
    filters = np.resize(patches, (count, patches.shape[1])) @ whitening * (deviation / raw.std())
    # In float32, so that another BLAS's last bits seldom change a store's fingerprint.
    filters = filters.reshape(count, *raw.shape[1:]).astype(np.float32)
    return np.concatenate([filters, filters[:, :, ::-1]])


def network_input(shape: tuple[int, ...], features: PatchFeatures | None) -> tuple[int, ...]:
    """The (H, W, C) that a network sees of such images, whether or not ``features`` is fitted."""
    if not isinstance(features, PatchFeatures):
        return shape
    if features.filters is not None:
        return features.output_shape(shape)
    return *(max(side - features.size + 1, 1) for side in shape[:2]), 4 * features.patches
