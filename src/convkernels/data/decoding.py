"""Decoding one picture. Pillow does it, unless it would lose shades or channels."""

import io
import os
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from . import dicom, heic, png, tiff
from .shades import Picture, check_size, opaque, scaled, upright

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

# Pillow's other formats include some that hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_DRAFT_MARGIN = 4  # JPEGs decode at no less than this many times the final size
_PHOTOGRAPH = 4_000_000  # pixels
_ORIENTATION, _COLOUR_MAP = 274, 320  # tags
_MAGIC = 132  # bytes that tell the formats apart


def is_source(value: object) -> bool:
    """Whether `decode` takes it: a path, an open file, a file's bytes or a PIL image."""
    is_open = hasattr(value, "read") or hasattr(value, "getbands")
    return is_open or isinstance(value, str | os.PathLike | bytes | bytearray)


def decode(source: Any, side: float, eight_bits: bool) -> Picture:
    """``side`` is the largest that it will be resized to. See `Frame` for ``eight_bits``."""
    if hasattr(source, "getbands") and not _is_unread(source):
        source.load()
        picture = _upright(_shades(source), source)
    else:
        with _opened(source) as file:
            picture = _of_file(file, side, eight_bits)
    if eight_bits and picture.pixels.dtype != np.uint8:
        values = np.rint(picture.pixels)
        if 0 <= values.min() <= values.max() <= 255:
            return picture._replace(pixels=values.astype(np.uint8))
    return picture


def _is_unread(image: Any) -> bool:
    """Whether a PIL image still is just its file, which may hold more than Pillow would read."""
    has_file = getattr(image, "tile", None) and getattr(image, "fp", None)
    return bool(has_file) and image.format in (*_FORMATS, "MPO") and image.tell() == 0


def _opened(source: Any) -> IO[bytes]:
    """The caller's own file is left open, and where it was if it can seek."""
    if isinstance(source, str | os.PathLike):
        if not Path(source).is_file():  # opening a pipe would wait for ever
            raise ValueError("it is missing, a broken link, or no ordinary file")
        return Path(source).open("rb")
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    file = source.fp if hasattr(source, "getbands") else source
    if isinstance(file, io.TextIOBase):
        raise ValueError("it is open as text; open it with the mode 'rb'")
    if not (hasattr(file, "seekable") and file.seekable()):
        return io.BytesIO(file.read())
    place = file.tell()
    file.seek(0)
    content = file.read()
    file.seek(place)
    return io.BytesIO(content)


def _of_file(file: IO[bytes], side: float, eight_bits: bool) -> Picture:
    start = file.read(_MAGIC)
    file.seek(0)
    if dicom.has_magic(start):  # first, since its preamble may be a TIFF's header
        return dicom.decode(file)
    if heic.has_magic(start):
        return heic.decode(file, eight_bits)
    found = tiff.decode(file, eight_bits) if start[:2] in (b"II", b"MM") else tiff.Page(0, "")
    return _with_pillow(file, side, eight_bits, *found) if isinstance(found, tiff.Page) else found


def _with_pillow(file: IO[bytes], side: float, eight_bits: bool, page: int, remark: str) -> Picture:
    from PIL import Image

    Image.init()
    length = file.seek(0, os.SEEK_END)
    with Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
        image.seek(page)
        width, height = image.size
        check_size(height, width)
        # libjpeg pads missing data with grey, but no 8×8 block takes less than a bit.
        if image.format == "JPEG" and width * height > 64 * 8 * length:
            raise ValueError(f"its header claims {width}×{height} pixels, more than it holds")
        if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
            remark = tiff.FIRST_ONLY
        # A JPEG's draft is four times as quick. It is within a shade or two of what `resize` gives
        # only if the sides are whole blocks, and saves time that matters only in a large one.
        if width * height > _PHOTOGRAPH and width % 8 == height % 8 == 0 and side < width:
            image.draft(None, (round(_DRAFT_MARGIN * side),) * 2)
        picture = _upright(_loaded(file, image, eight_bits), image)
    reduction = max(width, height) // max(picture.pixels.shape[:2])
    return picture._replace(remark=picture.remark or remark, reduction=reduction)


def _loaded(file: IO[bytes], image: "ImageFile", eight_bits: bool) -> Picture:
    """Decode an open image, with the bits and the checks that Pillow would leave out."""
    if image.format == "PNG":
        stream = png.Stream(file)
        image.load()
        stream.check_complete(image)
        if stream.bits == 16 and stream.samples > 1 and not eight_bits:
            return stream.deep_colour(image)
        top = 2**stream.bits - 1
        if image.mode == "L" and image.info.get("transparency", 256) <= top:
            image.info["transparency"] *= 255 // top  # as the pixels have been widened
    if image.format == "PPM" and image.mode == "RGB" and not eight_bits:
        match image.tile[0]:
            case (codec, _, start, (_, int(white))) if white > 255:
                file.seek(start)
                samples = _deep_ppm(file.read(), codec == "ppm", (image.height, image.width, 3))
                return Picture(scaled(samples / white, 32), 3)
    image.load()
    if image.format == "TIFF" and image.mode in ("P", "PA"):
        _widen_palette(image)
    return _shades(image)


def _deep_ppm(content: bytes, is_binary: bool, shape: tuple[int, int, int]) -> np.ndarray:
    samples = np.frombuffer(content, ">u2", len(content) // 2) if is_binary else content.split()
    if len(samples) < (count := int(np.prod(shape))):
        raise ValueError("it is truncated")
    return np.array(samples[:count]).astype(np.uint16).reshape(shape)


def _widen_palette(image: "ImageFile") -> None:
    """A TIFF's palette should run to 65,535. As libtiff does, take one that stops at 255."""
    colours = np.reshape(image.getexif()[_COLOUR_MAP], (3, -1))
    if colours.max() <= 255:
        image.putpalette(colours.T.astype(np.uint8).tobytes())


def _shades(image: "Image") -> Picture:
    from PIL import Image

    if image.mode[0] in "IF":
        samples = np.asarray(image)[..., None]
        shades = scaled(samples, 16)
        if "transparency" in image.info:  # one shade stands for transparent
            shades[samples == image.info["transparency"]] = 255
        return Picture(shades, 1)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if np.asarray(image.getchannel("A")).max() <= 1:
            return opaque(np.asarray(image))
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    pixels = np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))
    return Picture(pixels, pixels.shape[2])


def _upright(picture: Picture, image: "Image") -> Picture:
    if image.format == "TIFF":  # which Pillow has turned already
        return picture
    try:
        return picture._replace(pixels=upright(picture.pixels, image.getexif().get(_ORIENTATION)))
    except SyntaxError:
        return picture._replace(remark="the EXIF data is damaged, so any rotation is unknown")
