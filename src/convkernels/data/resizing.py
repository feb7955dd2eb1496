"""Changing the size and the channels of images."""

import math
from itertools import product

import numpy as np

from .._support.checks import MAX_SIDE, whole
from .errors import DataError, warn
from .streams import check_memory

Size = int | tuple[int, int]

NOTICED = 1.05  # the least ratio of two sides, or two shapes, that is worth a word

COLOUR_LOST = "colour is ignored"
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def as_size(size: Size) -> tuple[int, int]:
    """Return a side, or a height and a width, as (H, W)."""
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size must be a side or (height, width), got {size!r}")
    return whole("size", sides[0], 1, MAX_SIDE), whole("size", sides[1], 1, MAX_SIDE)


def shrunk(image_shape: tuple[int, ...], side: float) -> tuple[int, int]:
    """At most about side² pixels, in the same proportions."""
    height, width = image_shape[:2]
    factor = min(side / math.sqrt(height * width), MAX_SIDE / max(height, width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def mixed_sizes(sizes: np.ndarray | None, images: np.ndarray) -> str:
    """What to say of ``images`` that were made from pictures of these (N, 2) ``sizes``, or ""."""
    if sizes is None or (sizes.max(axis=0) <= NOTICED * sizes.min(axis=0)).all():
        return ""
    areas = sizes.prod(axis=1)
    order = np.lexsort((sizes[:, 0], areas))
    return "the pictures, of {}×{} to {}×{}, are all stretched to {}×{}".format(
        *sizes[order[0]], *sizes[order[-1]], *images.shape[1:3]
    )


def warn_of_mixed_sizes(sizes: np.ndarray | None, images: np.ndarray) -> None:
    """For measurements, which often depend on the scale."""
    if mixed := mixed_sizes(sizes, images):
        warn(f"{mixed}; to measure counts or sizes, crop them to one size at one scale")


def allocate(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """An empty array of images, if there is room for it."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    what = f"{shape[0]:,} images of {shape[1]}×{shape[2]} need"
    check_memory(size, what, "pass a smaller size= (or --size)")
    return np.empty(shape, dtype)


def resize(images: np.ndarray, size: Size) -> np.ndarray:
    """Stretch (N, H, W, C) images to ``size``, a side or (H, W), with antialiased bicubic weights.

    Nothing is cropped. The dtype is kept.
    """
    if images.ndim != 4:
        raise ValueError(f"images must have shape (N, H, W, C), got {images.shape}")
    return stretched(images, *as_size(size))


def stretched(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """`resize`, to a size that may be beyond a kernel's limit, as a photograph's own is."""
    if images.shape[1:3] == (height, width):
        return images
    from PIL import Image

    resized = allocate((len(images), height, width, images.shape[3]), images.dtype)
    is_bytes = images.dtype == np.uint8
    # Pillow takes three channels of bytes at once, which is quicker and gives the same.
    channels: list = [slice(3)] if is_bytes and images.shape[3] == 3 else [*range(images.shape[3])]
    for index, channel in product(range(len(images)), channels):
        plane = images[index, :, :, channel]
        picture = Image.fromarray(plane if is_bytes else plane.astype(np.float32))
        values = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
        if not is_bytes:  # bicubic weights overshoot at edges
            values = _cast(np.clip(values, float(plane.min()), float(plane.max())), images.dtype)
        resized[index, :, :, channel] = values
    return resized


def with_channels(images: np.ndarray, channels: int, where: object) -> np.ndarray:
    """Convert between grey and RGB, with a warning if colour is lost."""
    present = images.shape[3]
    if present == channels:
        return images
    if present == 1:
        return images.repeat(channels, axis=3)
    if present != 3:
        raise DataError(
            f"{where} has images of {present} channels, which can't be converted to {channels}; "
            "save them as grey or RGB"
        )
    if any((image != image[..., :1]).any() for image in images):
        warn(
            f"{COLOUR_LOST}: {where} has colour, and the training pictures were grey. If colour "
            "matters, fit on colour pictures"
        )
    grey = np.empty((*images.shape[:3], 1), images.dtype)
    for index, image in enumerate(images):  # all at once, they would take 8 bytes a pixel
        grey[index, ..., 0] = _cast(np.einsum("hwc,c->hw", image, LUMA), images.dtype)
    return grey


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)
