"""Images in the forms that scikit-learn's tools pass them: as they are, or as flat rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._support.checks import MAX_SIDE, whole
from .._support.images import IMAGES, SIGNALS, as_images, as_inputs
from .._support.warnings import warn


def is_flat(X: Any) -> bool:
    try:
        return (X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim) < 3
    except ValueError:  # ragged, which as_images explains best
        return False


def unflatten(
    rows: np.ndarray, image_shape: Sequence[int] | None, channel_axis: int | str, axes: int = IMAGES
) -> np.ndarray:
    """Rows as (N, H, W, C) images, for a network with so many ``axes``.

    Without a shape, a row is a vector, a signal with one channel, or an image one pixel high.
    """
    length = rows.shape[1]
    if image_shape is None and axes != IMAGES:
        return as_inputs(axes, rows, -1)
    if image_shape is None:
        _check_is_signal(length)
        return as_images(rows[:, None, :, None], -1)
    if np.ndim(image_shape) != 1 or len(image_shape) not in (2, 3):
        raise ValueError(f"image_shape must be (H, W), (H, W, C) or (C, H, W), got {image_shape!r}")
    shape = tuple(whole("each entry of image_shape", side, 1) for side in image_shape)
    if math.prod(shape) != length:
        raise ValueError(
            f"image_shape {shape} holds {math.prod(shape)} values, but rows have {length}"
        )
    if axes == SIGNALS:
        return as_inputs(axes, rows.reshape(-1, *shape), channel_axis)
    return as_images(rows.reshape(-1, *shape), -1 if len(shape) == 2 else channel_axis)


def _check_is_signal(length: int) -> None:
    if length > MAX_SIDE:
        raise ValueError(f"X has flat rows of {length} values; pass image_shape=(H, W, C)")
    for channels in (1, 3):
        side = math.isqrt(length // channels)
        if side >= 8 and side * side * channels == length:
            warn(
                f"X's rows of {length} values are treated as images one pixel high; if they are "
                f"flattened pictures, pass image_shape=({side}, {side}, {channels})"
            )
