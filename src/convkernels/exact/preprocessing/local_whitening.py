"""Whitening as a convolution, which suits images of any size."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._support.checks import real, whole
from ..._support.images import as_images
from ..._support.symmetry import GROUPS, view

_WINDOWS = 50_000  # sampled for the covariance
_MOST_VALUES = 4096  # in one window
_STRIP = 16  # output columns from one row of a matrix product
_CHUNK_VALUES = 2**21


@dataclass(frozen=True)
class LocalZCA:
    """Replace each pixel by the centre of its whitened window.

    The covariance is that of the training images' windows in all eight turns and mirrorings, so
    whitening commutes with every ``symmetry``. Edges are reflected.

    Parameters
    ----------
    size : int
        The window's side, which is odd.
    epsilon : float
        Added to the covariance's eigenvalues, as a fraction of their mean.
    matrix : ndarray of shape (size, size, channels, channels), optional
        The filters. Set by `fit`.
    """

    size: int = 9
    epsilon: float = 0.03
    matrix: np.ndarray | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", whole("LocalZCA's size", self.size, 1, 63))
        object.__setattr__(self, "epsilon", real("epsilon", self.epsilon, 1e-12))
        if self.size % 2 == 0:
            raise ValueError(f"LocalZCA's size must be odd, to have a centre; got {self.size}")

    def fit(self, X: Any, *, channel_axis: int | str = "auto") -> "LocalZCA":
        """Return a copy that has learned the covariance of the windows of the images ``X``."""
        return self.learned(as_images(X, channel_axis), 0.0, 1.0, _WINDOWS)

    def learned(self, images: np.ndarray, mean: Any, deviation: Any, count: int = 0) -> "LocalZCA":
        """`fit`, on ``count`` windows of ``(images - mean) / deviation``. 0 is a quick estimate."""
        size = self.size
        shape = size, size, images.shape[3]
        if (length := int(np.prod(shape))) > _MOST_VALUES:
            raise ValueError(
                f"LocalZCA takes windows of at most {_MOST_VALUES:,} values, got {length:,}; pass "
                "a smaller size"
            )
        count = count or min(max(40 * length, 2000), images[..., 0].size, _WINDOWS // 4)
        if min(images.shape[1:3]) < size:
            images = np.pad(images, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)), "reflect")
        windows = sliding_window_view(images, (size, size), axis=(1, 2))
        rng = np.random.default_rng(0)
        drawn = windows[tuple(rng.integers(n, size=count) for n in windows.shape[:3])]
        rows = ((np.moveaxis(drawn, 1, -1).astype(float) - mean) / deviation).reshape(count, -1)
        moments, places = rows.T @ rows, np.arange(length).reshape(1, *shape)
        orders = [view(places, which).ravel() for which in GROUPS["all"]]
        covariance = np.mean([moments[np.ix_(order, order)] for order in orders], 0) / count
        values, basis = np.linalg.eigh(covariance)
        floor = self.epsilon * values.mean() or 1.0  # blank images have no scale
        matrix = basis / np.sqrt(np.maximum(values, 0) + floor) @ basis.T
        filters = matrix.reshape(*shape, *shape)[..., size // 2, size // 2, :]
        return replace(self, matrix=filters.astype(np.float32))

    def transform(self, X: Any, *, channel_axis: int | str = "auto") -> np.ndarray:
        """The whitened images, as (N, H, W, C) float64."""
        images = as_images(X, channel_axis)
        if self.matrix is None:
            raise ValueError("this LocalZCA has not been fitted; use LocalZCA(...).fit(X_train)")
        count, height, width, channels = images.shape
        if channels != self.matrix.shape[2]:
            raise ValueError(
                f"this LocalZCA was fitted on {self.matrix.shape[2]} channels, and these images "
                f"have {channels}"
            )
        whiten = convolution(self.matrix, (height, width), np.dtype(float), np)
        result = np.empty(images.shape)
        step = max(_CHUNK_VALUES // (2 * self.size * images[0].size), 1)
        for start in range(0, count, step):
            result[start : start + step] = whiten(images[start : start + step].astype(float))
        return result


def convolution(
    filters: np.ndarray, shape: tuple[int, int], dtype: np.dtype, xp: Any
) -> Callable[[Any], Any]:
    """The function that applies `LocalZCA.matrix` to images of this (H, W), as arrays of ``xp``."""
    (size, _, channels, _), (height, width) = filters.shape, shape
    # A product with so few columns as channels would be slow, so each row gives a whole strip.
    span, reach = _STRIP + size - 1, size // 2
    shifted = np.zeros((size, span, channels, _STRIP, channels), dtype)
    for column in range(_STRIP):
        shifted[:, column : column + size, :, column] = filters
    banded = xp.asarray(shifted.reshape(size, -1, _STRIP * channels))
    pixels = np.arange(height * width).reshape(shape)
    padded = np.pad(pixels, ((reach, reach), (reach, reach + -width % _STRIP)), "reflect")
    places = xp.asarray(sliding_window_view(padded, span, 1)[:, ::_STRIP].copy())

    def apply(images: Any) -> Any:
        count, strips = len(images), places.shape[1]
        rows = images.reshape(count, -1, channels).take(places, axis=1)
        rows = rows.reshape(count, -1, span * channels)
        total = xp.matmul(rows[:, : height * strips], banded[0])
        for k in range(1, size):
            total += xp.matmul(rows[:, k * strips : (k + height) * strips], banded[k])
        return total.reshape(count, height, -1, channels)[:, :, :width]

    return apply
