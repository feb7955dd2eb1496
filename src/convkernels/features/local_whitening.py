"""Whitening as a convolution, which suits images of any size."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._checks import real, whole
from .._images import as_images
from ..symmetry import GROUPS, view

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
        images, size = as_images(X, channel_axis), self.size
        shape = size, size, images.shape[3]
        if (length := int(np.prod(shape))) > _MOST_VALUES:
            raise ValueError(
                f"LocalZCA takes windows of at most {_MOST_VALUES:,} values, got {length:,}; pass "
                "a smaller size"
            )
        if min(images.shape[1:3]) < size:
            images = self._padded(images)
        windows = sliding_window_view(images, (size, size), axis=(1, 2))
        rng = np.random.default_rng(0)
        drawn = windows[tuple(rng.integers(n, size=_WINDOWS) for n in windows.shape[:3])]
        rows = np.moveaxis(drawn, 1, -1).reshape(_WINDOWS, length).astype(float)
        moments, places = rows.T @ rows, np.arange(length).reshape(1, *shape)
        orders = [view(places, which).ravel() for which in GROUPS["all"]]
        covariance = np.mean([moments[np.ix_(order, order)] for order in orders], 0) / _WINDOWS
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
        # A product with so few columns as channels would be slow, so each row gives a whole strip.
        span = _STRIP + self.size - 1
        shifted = np.zeros((self.size, span, channels, _STRIP, channels))
        for column in range(_STRIP):
            shifted[:, column : column + self.size, :, column] = self.matrix
        banded = shifted.reshape(-1, _STRIP * channels)
        result = np.empty(images.shape)
        step = max(_CHUNK_VALUES * _STRIP // (height * width * len(banded)), 1)
        for start in range(0, count, step):
            padded = self._padded(images[start : start + step].astype(float), -width % _STRIP)
            windows = sliding_window_view(padded, (self.size, span, channels), (1, 2, 3))
            strips = windows[:, :, ::_STRIP].reshape(-1, len(banded)) @ banded
            whole = strips.reshape(len(padded), height, -1, channels)
            result[start : start + step] = whole[:, :, :width]
        return result

    def _padded(self, images: np.ndarray, more_columns: int = 0) -> np.ndarray:
        reach = self.size // 2
        widths = (0, 0), (reach, reach), (reach, reach + more_columns), (0, 0)
        return np.pad(images, widths, "reflect")
