"""Masks of defects, however they were painted and saved."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .errors import DataError

_SAMPLED = 4096  # pixels of each mask, which show the background
_LEAST_BLACK = 0.25  # of the pixels, for black to be the background whatever else there is
_MOST_PAINTS = 16  # more colours come from compression or soft edges, unless they are all faint
_FAINT = 64


def painted(
    sources: Sequence[Any], size: tuple[int, ...], pixels: Callable[[Any], np.ndarray]
) -> np.ndarray:
    """Return (N, *size) Booleans: where the ``pixels`` of each source are not the background.

    That is black or transparent, or else the commonest colour of all the masks.
    """
    samples = []
    for source in sources:
        flat = (mask := pixels(source)).reshape(-1, mask.shape[2])
        samples.append(flat[np.random.default_rng(0).integers(len(flat), size=_SAMPLED)])
    colours, counts = np.unique(np.concatenate(samples), axis=0, return_counts=True)
    is_black = counts[~colours.any(axis=1)].sum() >= _LEAST_BLACK * counts.sum()
    background = 0 if is_black else colours[counts.argmax()].astype(np.float32)
    found = []
    for source in sources:
        contrast = np.abs(pixels(source).astype(np.float32) - background).max(axis=2)
        is_soft = contrast.max() > _FAINT and len(np.unique(contrast)) > _MOST_PAINTS
        found.append(resized_mask(contrast > (contrast.max() / 2 if is_soft else 0), size))
    return np.array(found)


def mask_pixels(path: Path) -> np.ndarray:
    """Return (H, W, 4): the colours times their opacity, and the opacity if it varies."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"the mask {path} can't be read ({error}); save it as PNG") from None
    if picture.mode.startswith(("I", "F")):  # deeper than bytes
        return np.asarray(picture, np.float32)[..., None] * np.array([1, 1, 1, 0], np.float32)
    pixels = np.array(picture.convert("RGBA"), np.float32)
    if np.ptp(pixels[..., 3]):
        pixels[..., :3] *= pixels[..., 3:] / 255
    else:
        pixels[..., 3] = 0
    return pixels


def resized_mask(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The pixels that are at least half covered or, if none is, those that are covered the most."""
    from PIL import Image

    picture = Image.fromarray(mask.astype(np.float32))
    cover = np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BILINEAR))
    return (cover > 0) & (cover >= min(cover.max(), 0.5))
