"""Turning what callers pass as images into one checked layout, (N, H, W, C)."""

from contextlib import suppress
from typing import Any

import numpy as np

from .checks import MAX_SIDE
from .warnings import warn

VECTORS, SIGNALS, IMAGES = 0, 1, 2  # the axes that each has, besides its channels

_USUAL_CHANNELS = (1, 2, 3, 4)
_CHECK_CHUNK = 1024  # images checked at a time, so that the check needs no large temporary


def as_inputs(
    axes: int,
    inputs: Any,
    channel_axis: int | str,
    name: str = "X",
    gpu: bool = False,
    any_size: bool = False,
) -> np.ndarray:
    """`as_images`, and also the vectors or signals that a network with so many ``axes`` takes."""
    array = as_array(inputs, name, gpu)
    if array.ndim == 2 and axes == IMAGES:
        raise ValueError(
            f"{name} is a table of shape {array.shape}, and this network has 2-D convolutions or "
            "pools; for vectors use one that has none, and for signals give Conv a size such as "
            f"(5,). For images, reshape flat rows to (N, H, W, C), or pass {name}[None] for one"
        )
    if array.ndim == 2 or (array.ndim == 3 and axes == SIGNALS):
        if array.ndim == 2:
            array = array[:, None] if axes == VECTORS else array[..., None]
        elif _signals_channel_axis(array.shape, channel_axis, name) == 1:
            array = array.swapaxes(1, 2)
        if array.shape[1] > MAX_SIDE:
            raise ValueError(
                f"{name}'s signals have {array.shape[1]:,} samples, and the limit is {MAX_SIDE:,}; "
                "resample them, or make each run of samples the channels of one"
            )
        return as_images(array[:, None], -1, name, gpu)
    if array.ndim == 4 and axes == SIGNALS and array.shape[1] == 1 and channel_axis == "auto":
        channel_axis = -1 if array.shape[2] > 1 else 1  # the reading that is one pixel high
    images = as_images(array, channel_axis, name, gpu, any_size)
    if array.ndim == 3 and axes == IMAGES and channel_axis == "auto" and _is_narrow(array.shape):
        warn(
            f"{name} of shape {array.shape} is read as grey images; if it holds (N, L, C) signals, "
            "give the layers sizes such as (5,), and if not, pass channel_axis=-1 to say so"
        )
    return images


def _is_narrow(shape: tuple[int, ...]) -> bool:
    return shape[1] >= 16 and shape[2] <= min(shape[1] / 4, 32)


def _signals_channel_axis(shape: tuple[int, ...], channel_axis: int | str, name: str) -> int:
    """1 or −1. "auto" is (N, L, C), unless that looks like PyTorch's (N, C, L) misread."""
    if channel_axis != "auto":
        return find_channel_axis(shape, -1 if channel_axis == 2 else channel_axis, name)
    if shape[1] in _USUAL_CHANNELS and _is_narrow((shape[0], shape[2], shape[1])):
        raise ValueError(
            f"{name} of shape {shape} would be signals of {shape[1]} samples with {shape[2]} "
            "channels; pass channel_axis=1 for (N, C, L), or channel_axis=-1 for (N, L, C)"
        )
    return -1


def as_images(
    images: Any,
    channel_axis: int | str = "auto",
    name: str = "X",
    gpu: bool = False,
    any_size: bool = False,
) -> np.ndarray:
    """Return ``images`` as a finite (N, H, W, C) array of its own dtype, a view where possible."""
    array = as_array(images, name, gpu)
    if array.ndim in (1, 3, 4) and len(array) == 0:
        raise ValueError(f"{name} holds no images")
    if array.ndim == 5:
        raise ValueError(
            f"{name} has the shape {array.shape}, and volumes are not supported; pass their slices "
            "as images, or as the channels of one image"
        )
    if array.ndim not in (3, 4):
        raise ValueError(
            f"{name} must have shape (N, H, W), (N, H, W, C) or (N, C, H, W), got {array.shape}; "
            f"use {name}[None] for a single image, and reshape flat rows"
        )
    axis = find_channel_axis(array.shape, channel_axis, name)
    array = array[..., None] if array.ndim == 3 else np.moveaxis(array, axis, -1)
    if array.size == 0:
        raise ValueError(f"{name}'s images have no pixels: their shape is {array.shape[1:]}")
    if max(array.shape[1:3]) > MAX_SIDE and not any_size:
        raise ValueError(
            f"{name}'s images are {array.shape[1]}×{array.shape[2]}, and a side may be at most "
            f"{MAX_SIDE}; resize them"
        )
    if array.dtype.kind == "f":
        _check_finite(array, name)
    return array


def as_array(values: Any, name: str, gpu: bool = False) -> np.ndarray:
    """Return an array, a nested list or a tensor as an array of real numbers.

    One on a CUDA device is copied to the host. With ``gpu`` it stays there, as CuPy's.
    """
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(each, name) for each in values]
    if hasattr(values, "detach"):  # a PyTorch tensor, recognised without importing PyTorch
        if values.device.type not in ("cpu", "cuda"):
            raise TypeError(f"{name} is on the device {values.device}; pass {name}.cpu()")
        values = values.detach()
        if hasattr(values, "to_dense"):
            values = values.to_dense()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()  # NumPy has no bfloat16
        if values.device.type == "cuda":
            values = _from_cuda(values, gpu)
    if hasattr(values, "__cuda_array_interface__") and hasattr(values, "get"):  # CuPy's
        if gpu and values.dtype.kind in "buif":
            return values
        values = values.get()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked pixels; fill them first")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name}'s images differ in shape; resize them to one size") from None
    if array.dtype.kind not in "buif":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array


def without_tensors(values: Any, name: str) -> Any:
    """A PyTorch tensor, or a list of them, as a NumPy array. Anything else is returned as it is."""
    first = values[0] if isinstance(values, list | tuple) and values else values
    return as_array(values, name) if hasattr(type(first), "detach") else values


def _from_cuda(tensor: Any, gpu: bool) -> Any:
    if gpu:
        with suppress(ImportError):
            from cupy import from_dlpack

            return from_dlpack(tensor)  # which waits for PyTorch's stream
    return tensor.cpu()


def find_channel_axis(shape: tuple[int, ...], channel_axis: int | str, name: str) -> int:
    """1 or −1. "auto" decides only where one reading alone is plausible, or both are the same."""
    if channel_axis != "auto":
        if isinstance(channel_axis, bool) or channel_axis not in (1, -3, 3, -1):
            raise ValueError(f"channel_axis must be 'auto', 1 or -1, got {channel_axis!r}")
        return 1 if channel_axis in (1, -3) else -1
    if len(shape) == 3:
        if shape[2] == 3 and min(shape[:2]) > 8:
            raise ValueError(
                f"{name} of shape {shape} could be one colour image or {shape[0]} narrow grey "
                f"ones; pass {name}[None] for the first, or channel_axis=-1 for the second. "
                "Signals of shape (N, L, C) need layers with sizes such as (5,)"
            )
        return -1
    first, last = shape[1] in _USUAL_CHANNELS, shape[3] in _USUAL_CHANNELS
    square_if_first, square_if_last = shape[2] == shape[3], shape[2] == shape[1]
    if (first and last) or square_if_first != square_if_last:
        # (N, 4, 4, 3) is colour. (N, 4, 4, 16) is open: its square reading is plausible too.
        both = first and last
        first = square_if_first and shape[1] in ((1, 3) if both else _USUAL_CHANNELS)
        last = square_if_last and shape[3] in ((1, 3) if both else _USUAL_CHANNELS)
    if first != last:
        return 1 if first else -1
    if shape[1:] == (1, 1, 1):
        return -1
    raise ValueError(
        f"the channel axis of {name}, of shape {shape}, is ambiguous; pass channel_axis=-1 for "
        "(N, H, W, C) or channel_axis=1 for (N, C, H, W)"
    )


def _check_finite(array: np.ndarray, name: str) -> None:
    for start in range(0, len(array), _CHECK_CHUNK):
        finite = np.isfinite(array[start : start + _CHECK_CHUNK]).all(axis=(1, 2, 3))
        if not finite.all():
            index = start + int(np.argmin(finite))
            what = "NaN" if np.isnan(array[index]).any() else "infinite"
            raise ValueError(f"{name}[{index}] has {what} pixels; remove or fill that image")
