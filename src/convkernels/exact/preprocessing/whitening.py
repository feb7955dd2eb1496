"""Regularised ZCA whitening, as for the Myrtle kernels (Shankar et al. 2020)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._support.checks import real
from ..._support.images import as_images

_CHUNK = 2048  # images at a time
_MOST_VALUES = 128 * 128  # in one image; the matrix has the square of this many


@dataclass(frozen=True)
class ZCA:
    """Centre each image, scale it to unit norm, and whiten it.

    The covariance is that of the training images together with their mirror images, so whitening
    commutes with the horizontal flip, and ``flip=True`` still means augmenting the raw images.

    Parameters
    ----------
    epsilon : float
        Added to the covariance's eigenvalues.
    matrix : ndarray, optional
        Set by `fit`.
    """

    epsilon: float = 1e-4
    matrix: np.ndarray | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", real("epsilon", self.epsilon, 1e-12))

    def fit(self, X: Any, *, channel_axis: int | str = "auto") -> "ZCA":
        """Return a copy that has learned the covariance of the images ``X``."""
        images = as_images(X, channel_axis)
        if images[0].size > _MOST_VALUES:
            raise ValueError(
                f"ZCA takes images of at most {_MOST_VALUES:,} values, got {images[0].size:,}; "
                "resize them"
            )
        covariance = np.zeros((images[0].size,) * 2)
        for start in range(0, len(images), _CHUNK):
            rows = unit_rows(images[start : start + _CHUNK])
            covariance += rows.T @ rows
        mirror = np.arange(images[0].size).reshape(images.shape[1:])[:, ::-1].ravel()
        covariance = (covariance + covariance[np.ix_(mirror, mirror)]) / (2 * len(images))
        eigenvalues, basis = np.linalg.eigh(covariance)
        matrix = basis / np.sqrt(np.maximum(eigenvalues, 0) + self.epsilon) @ basis.T
        return replace(self, matrix=matrix.astype(np.float32))

    def transform(self, X: Any, *, channel_axis: int | str = "auto") -> np.ndarray:
        """The whitened images, as (N, H, W, C) float64."""
        images = as_images(X, channel_axis)
        if self.matrix is None:
            raise ValueError("this ZCA has not been fitted; use ZCA(...).fit(X_train)")
        if images[0].size != len(self.matrix):
            raise ValueError(
                f"this ZCA was fitted on images of {len(self.matrix):,} values, and these have "
                f"{images[0].size:,}"
            )
        return (unit_rows(images) @ self.matrix).reshape(images.shape)


def unit_rows(images: np.ndarray) -> np.ndarray:
    """Each image as a row, with a mean of 0 and a length of 1."""
    rows = images.reshape(len(images), -1).astype(np.float64)
    noise = 1e-12 * np.abs(rows).max(axis=1, keepdims=True)  # what centring leaves of a flat image
    rows -= rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > noise, norms, np.inf)
