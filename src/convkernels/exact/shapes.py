"""Networks for vectors and signals, as networks for images.

A vector is one pixel with many channels, and a signal is an image one pixel high. So everything
below the public functions knows images alone.
"""

from dataclasses import replace

from .._support.images import IMAGES, SIGNALS, VECTORS
from ..layers import (
    LENGTHS,
    Conv,
    Layer,
    PerAxis,
    Pooling,
    Residual,
    Sequential,
    leaves,
    named_axes,
)


def axes_of(network: object) -> int:
    """What a network is meant for. Whatever is not a layer, such as "auto", is for images."""
    if not isinstance(network, Layer):
        return IMAGES
    if not any(isinstance(layer, Conv | Pooling) for layer in leaves(network)):
        return VECTORS
    return SIGNALS if named_axes(network) == {1} else IMAGES


def for_images(network: Layer, height: int) -> Layer:
    """The network for images of this height, with a 1-D one's layers leaving the rows alone."""
    if axes_of(network) != SIGNALS:
        return network
    if height != 1:
        raise ValueError(
            f"the network is for 1-D signals, and these are images {height} pixels high; give "
            "signals the shape (N, 1, L, C), or give the layers one number for each of two axes"
        )
    return _flat(network)


def _flat(layer: Layer) -> Layer:
    if isinstance(layer, Sequential):
        return Sequential(*map(_flat, layer))
    if isinstance(layer, Residual):
        return Residual(_flat(layer.body), layer.shortcut and _flat(layer.shortcut))
    pairs = {
        name: (neutral, *value) if isinstance(value, tuple) else (neutral, value)
        for name, neutral in LENGTHS.items()
        if isinstance(value := getattr(layer, name, None), int | tuple)
    }
    return replace(layer, **pairs) if pairs else layer


def along(value: PerAxis, axis: int | None) -> int:
    """A layer's number for the rows (0) or the columns (1). With None, it must have only one."""
    if isinstance(value, int):
        return value
    if axis is None or len(value) != 2:
        raise ValueError(f"{value} is for a signal or an oblong window, which is not taken here")
    return value[axis]
