"""Decoding picture files, one at a time, into small grey or RGB images."""

import struct
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._progress import track
from .errors import DataError, listing
from .resizing import allocate, as_size, resize, with_channels

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_SIDE = 32
MAX_PIXELS = 80_000_000

# Pillow's other formats include some that hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# HEIC is listed so that a phone's pictures are named as unreadable, not left out.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic", ".heif"),
)
_DRAFT_MARGIN = 4  # JPEGs decode at no less than this many times the final size
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # per pixel, by colour type


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


@dataclass(frozen=True)
class Frame:
    """The size and channels to bring images to. See `load` for what None means."""

    size: tuple[int, int] | None = None
    channels: int | None = None
    # Without a size, the side for large or mixed pictures, given how many there are to train on.
    side_for: Callable[[int], int] = lambda count: DEFAULT_SIDE


def read(root: Path, names: list[str], frame: Frame, training: int) -> np.ndarray:
    """Decode the pictures ``names`` under ``root`` into one uint8 array, (N, H, W, C).

    The first ``training`` of them are for training.
    """
    size, channels = frame.size, frame.channels
    target = size or as_size(frame.side_for(training))
    images = allocate((len(names), *target, 3), np.uint8)
    small: list[np.ndarray] = []  # at their own size, in case all turn out to share it
    failures = []
    with track("Reading pictures", len(names)) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # on metadata, and on sizes checked here
        for index, name in enumerate(names):
            try:
                picture = _decode(root / name, max(target))
            except Exception as error:  # decoders raise many kinds
                failures.append(f"{root / name}: {_cause(error)}")
            else:
                images[index] = resize(picture[None], target)[0]
                if size is None and max(picture.shape[:2]) <= DEFAULT_SIDE:
                    small.append(picture)
            advance(1)
    if failures:
        raise DataError(
            f"{len(failures):,} of {len(names):,} pictures can't be read; remove them, or save "
            "them again as PNG or JPEG:\n  " + listing(failures, "\n  ")
        )
    if len(small) == len(names) and len({picture.shape[:2] for picture in small}) == 1:
        images = np.stack([np.broadcast_to(one, (*one.shape[:2], 3)) for one in small])
    if channels is None:
        channels = 1 if (images == images[..., :1]).all() else 3
    return with_channels(images, channels, root)


def _decode(path: Path, side: int) -> np.ndarray:
    """One picture, upright, as (H, W, 1) or (H, W, 3)."""
    from PIL import Image, ImageOps

    if not path.is_file():  # opening a pipe would wait for ever
        raise ValueError("it is a broken link, or no ordinary file")
    Image.init()
    with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as picture:
        width, height = picture.size
        if width * height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # libjpeg pads missing data with grey, but no 8×8 block takes less than a bit.
        if picture.format == "JPEG" and width * height > 64 * 8 * path.stat().st_size:
            raise ValueError(f"its header claims {width}×{height} pixels, more than it holds")
        picture.draft(None, (_DRAFT_MARGIN * side, _DRAFT_MARGIN * side))
        picture.load()
        # Pillow leaves the rows black that a PNG's data stops short of.
        if picture.format == "PNG" and not any(
            picture.crop((0, height - 1, width, height)).tobytes()
        ):
            _check_png_length(path.read_bytes())
        ImageOps.exif_transpose(picture, in_place=True)
        return np.atleast_3d(_to_bytes(picture))


def _to_bytes(picture: "Image") -> np.ndarray:
    from PIL import Image

    if picture.mode[0] in "IF":
        values, white = np.asarray(picture, np.float32), 1 if picture.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values are not all between 0 and {white}")
        return np.rint(values * (255 / white)).astype(np.uint8)
    if picture.has_transparency_data:
        backdrop = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
    return np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB"))


def _check_png_length(content: bytes) -> None:
    width, height, depth, colour = struct.unpack_from(">IIBB", content, 16)
    missing = height * (1 + (width * depth * _PNG_SAMPLES[colour] + 7) // 8)
    inflater, offset = zlib.decompressobj(), 8
    while missing > 0 and offset + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, offset)
        if kind == b"IDAT":
            missing -= len(inflater.decompress(content[offset + 8 : offset + 8 + length], missing))
        offset += length + 12
    if missing > 0:
        raise ValueError(f"its header claims {width}×{height} pixels, more than it holds")


def _cause(error: Exception) -> str:
    from PIL import Image, UnidentifiedImageError

    if isinstance(error, Image.DecompressionBombError):
        return f"it claims over {MAX_PIXELS:,} pixels, and may be a decompression bomb"
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged or in an unsupported format"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
