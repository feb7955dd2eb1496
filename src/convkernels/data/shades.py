"""A decoded picture: upright, opaque, and on the one scale of all pictures, with white at 255."""

from typing import NamedTuple

import numpy as np

MAX_PIXELS = 80_000_000
TOO_LARGE = f"it claims over {MAX_PIXELS:,} pixels, and may be a decompression bomb"

# By EXIF's orientation, the steps along the stored rows and columns. From 5 the axes swap too.
_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 5: (1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}


class Picture(NamedTuple):
    """One decoded picture file."""

    pixels: np.ndarray  # (H, W, C): uint8, or float32 if the file has more than 8 bits
    colours: int  # 1 or 3. Any channels after these are further bands or stains.
    remark: str = ""  # what was lost or is in doubt
    reduction: int = 1  # how many times smaller than the file's the sides are


def check_size(height: int, width: int, channels: int = 1) -> None:
    if height * width * max(channels, 4) > 4 * MAX_PIXELS:
        raise ValueError(TOO_LARGE)


def scaled(samples: np.ndarray, bits: int) -> np.ndarray:
    """White is 1.0 in floating point, and 65,535 in integers of more than 8 bits.

    The scale never depends on the values, so a picture is the same in any company.
    """
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            values = samples.astype(np.float32) * 255
        if not np.isfinite(values).all():
            raise ValueError("it has NaN, infinite or huge values; fill those pixels")
        return values
    if bits > 8 or samples.dtype.kind == "i":
        return samples.astype(np.float32) / (257 if bits > 8 else 1)
    return np.rint(samples * np.float32(255 / (2**bits - 1))).astype(np.uint8)


def opaque(shades: np.ndarray, premultiplied: bool = False) -> Picture:
    """Lay a picture whose last channel is alpha over white.

    Some programs leave alpha at 0 throughout, and then the colours are the picture.
    """
    pixels, alpha, remark = shades[..., :-1], shades[..., -1:], ""
    if alpha.max() <= 1:
        if (pixels != pixels[0, 0]).any():
            return Picture(pixels, pixels.shape[2])
        remark = "every pixel is transparent, so the picture is blank"
    cover = alpha / np.float32(255)
    values = (pixels if premultiplied else pixels * cover) + 255 * (1 - cover)
    if pixels.dtype == np.uint8:
        values = np.rint(values).clip(0, 255).astype(np.uint8)
    return Picture(values, pixels.shape[2], remark)


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    if not isinstance(orientation, int) or orientation not in _STEPS:
        return pixels
    down, across = _STEPS[orientation]
    pixels = pixels[::down, ::across]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels
