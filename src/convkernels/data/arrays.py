"""Checking the arrays that a file held, and giving flat rows of pixels their shape."""

import math

import numpy as np

from .._support.images import as_images
from .errors import DataError


def checked_images(array: np.ndarray, channel_axis: int | str, where: str) -> np.ndarray:
    """Return images, or flat rows of square ones, as (N, H, W, C)."""
    if array.ndim == 2:
        array, channel_axis = _unflatten(array, channel_axis, where)
    deep = array.ndim == 4 and channel_axis == "auto" and array.shape[1] == array.shape[3] > 4
    if deep or array.ndim == 5:
        raise DataError(
            f"{where} has the shape {array.shape}, of 3-D volumes, and only 2-D images are read; "
            "save one slice of each, or pass channel_axis=1 to take (N, D, H, W) slices as channels"
        )
    try:
        return as_images(array, channel_axis)
    except (TypeError, ValueError) as error:
        raise DataError(f"{where}, read as the array X: {error}") from None


def checked_labels(array: np.ndarray, where: str) -> np.ndarray:
    """Return a column of labels, or one-hot rows, as shape (N,). Whole numbers become int64."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "buif" and np.isin(array, (0, 1)).all():
        if (counts := array.sum(axis=1)).min() != 1 or counts.max() != 1:
            row = int(np.argmax(counts != 1))
            raise DataError(
                f"{where} is multi-label: row {row} is in {counts[row]:g} of {array.shape[1]} "
                "classes, and an image must be in one; save one column as the labels"
            )
        array = array.argmax(axis=1)
    if array.ndim != 1 or array.dtype.kind not in "buifSU":
        raise DataError(
            f"{where} has labels of shape {array.shape} and dtype {array.dtype}; "
            "save one number or string per image"
        )
    if array.dtype.kind in "SU":
        return array if array.dtype.kind == "U" else np.char.decode(array, "utf-8", "replace")
    if not (finite := np.isfinite(array)).all():
        raise DataError(f"{where} has no finite label in row {finite.argmin()}; mend that row")
    whole = (array % 1 == 0).all() and int(np.abs(array).max()) < 2**63
    return array.astype(np.int64) if whole else array


def square_shape(count: int) -> tuple[int, int] | None:
    """The side and channels of a square image of ``count`` values. No count has two answers."""
    for channels in (1, 3):
        side = math.isqrt(count // channels)
        if side > 1 and channels * side**2 == count:
            return side, channels
    return None


def _unflatten(rows: np.ndarray, channel_axis: int | str, where: str) -> tuple[np.ndarray, int]:
    shape = square_shape(rows.shape[1])
    if shape is None:
        raise DataError(
            f"{where} has rows of {rows.shape[1]:,} pixels, which make no square grey or colour "
            "image; save the images in a .npz file with shape (N, H, W) or (N, H, W, C)"
        )
    side, channels = shape
    if channels == 3 and channel_axis == "auto":
        raise DataError(
            f"{where} has rows of {side}×{side} colour images, in an order that is ambiguous; "
            "pass channel_axis=-1 for RGBRGB… or channel_axis=1 for RR…GG…BB…"
        )
    if channel_axis in (1, -3):
        return rows.reshape(-1, channels, side, side), 1
    return rows.reshape(-1, side, side, channels), -1
