"""Which pixels each layer reads, along one axis."""

import numpy as np

from ..._support.checks import MAX_SIDE
from ...layers import AvgPool, Conv, GaussianPool, GlobalAvgPool, LocalAvgPool, Pooling
from ..shapes import along

PADDING = -1


def conv_taps(layer: Conv, side: int, axis: int | None = None) -> np.ndarray:
    """The pixel under each tap, of shape (output side, size); `PADDING` where there is none."""
    size, stride, dilation = (along(n, axis) for n in (layer.size, layer.stride, layer.dilation))
    span = (size - 1) * dilation + 1
    if layer.padding in ("same", "circular"):
        outputs = -(-side // stride)
        before = max((outputs - 1) * stride + span - side, 0) // 2
    else:
        before = 0 if isinstance(layer.padding, str) else along(layer.padding, axis)
        outputs = (side + 2 * before - span) // stride + 1
    if outputs < 1:
        raise ValueError(
            f"the filter of {layer!r} spans {span} pixels, and is larger than the image, whose "
            f"side is {side} by then; use padding='same', a smaller filter or larger images"
        )
    if outputs > MAX_SIDE:
        raise ValueError(f"{layer!r} makes a side of {outputs}, and the limit is {MAX_SIDE}")
    starts = np.arange(outputs) * stride - before
    taps = starts[:, None] + np.arange(size) * dilation
    if layer.padding == "circular":
        return taps % side
    return np.where((taps >= 0) & (taps < side), taps, PADDING)


def pool_matrix(layer: Pooling, side: int, axis: int | None = None) -> np.ndarray:
    """The matrix B, of shape (output side, side), such that the pool is ``B @ pixels``."""
    match layer:
        case GlobalAvgPool():
            return np.full((1, side), 1 / side)
        case GaussianPool(stride, width):
            outputs = -(-side // along(stride, axis))
            # In half pixels times the outputs, which are whole numbers, so that it is symmetric.
            gaps = (2 * np.arange(outputs)[:, None] + 1) * side - (
                2 * np.arange(side) + 1
            ) * outputs
            distances = np.abs(gaps) / (2 * side * width)
            weights = np.where(distances <= 2 + 1e-9, np.exp(-(distances**2)), 0)
            return weights / weights.sum(axis=1).max()
        case AvgPool(size, stride):
            if along(size, axis) > side:
                raise ValueError(
                    f"the window of {layer!r} is larger than the image, whose side is {side} by "
                    "then; use fewer pools or larger images"
                )
            taps = conv_taps(Conv(size=size, stride=stride or size, padding="valid"), side, axis)
        case LocalAvgPool(radius, step, padding):
            radius, step = along(radius, axis), along(step, axis)
            reach = radius // step * step
            taps = np.arange(side)[:, None] + np.arange(-reach, reach + 1, step)
            if padding == "circular":
                taps %= side
        case _:
            raise TypeError(f"{type(layer).__name__} is not one of the library's pools")
    output, tap = np.nonzero((taps >= 0) & (taps < side))
    counts = np.zeros((len(taps), side))
    np.add.at(counts, (output, taps[output, tap]), 1)  # a wide circular blur reads pixels twice
    return counts / taps.shape[1]


def taps_are_mirrored(taps: np.ndarray, side: int) -> bool:
    """Whether mirroring the image mirrors the output, once the filter is mirrored too."""
    return np.array_equal(taps[::-1, ::-1], np.where(taps == PADDING, PADDING, side - 1 - taps))
