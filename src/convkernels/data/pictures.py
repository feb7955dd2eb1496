"""Reading picture files, one at a time, into one array of images."""

import logging
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._support.progress import track
from .decoding import decode
from .errors import DataError, listing, warn
from .resizing import allocate, as_size, shrunk, stretched, with_channels
from .shades import TOO_LARGE, Picture

DEFAULT_SIDE = 32
_PROBED = 9  # pictures whose shapes stand for them all

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic", ".heif", ".hif", ".dcm", ".dicom"),
)
_TOO_BRIGHT = (
    "values go far beyond white, which is 1.0 in floating point and 65,535 in deep integers, "
    "unlike the 8-bit pictures'; save all pictures alike"
)


def is_picture(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


@dataclass(frozen=True)
class Frame:
    """The size and channels to bring images to.

    By default, pictures that share a size of at most 32×32 keep it, and others become 32×32.
    """

    size: tuple[int, int] | None = None
    channels: int | None = None
    # Without a size, the side for large or mixed pictures, given how many there are to train on.
    side_for: Callable[[int], float] = lambda count: DEFAULT_SIDE
    # Whether they keep their typical shape instead, with at most as many pixels as that square.
    own_shape: bool = False
    # Round deep pictures before resizing them, for a model that has only ever seen bytes.
    eight_bits: bool = False


FULL_SIZE = Frame(side_for=lambda count: math.inf, own_shape=True)  # nothing is shrunk unasked


def read_files(files: Sequence[Any], frame: Frame) -> tuple[np.ndarray, ...]:
    """Decode paths, open files or PIL images as the commands would. The results are `read`'s."""
    if len(files) == 0:
        raise DataError("the list of picture files is empty")
    sources = [Path(x).expanduser() if isinstance(x, str | os.PathLike) else x for x in files]
    names = [str(x) if isinstance(x, Path) else f"X[{k}]" for k, x in enumerate(sources)]
    images, sizes, failures = read_some(Path(), names, frame, len(names), sources)
    refuse(Path(), failures, len(names))
    return images, sizes


def read(root: Path, names: list[str], frame: Frame, training: int) -> tuple[np.ndarray, ...]:
    """The pictures ``names`` under ``root``, (N, H, W, C), and the sizes that they had, (N, 2).

    The first ``training`` of them are for training.
    """
    images, sizes, failures = read_some(root, names, frame, training)
    refuse(root, failures, len(names))
    return images, sizes


def refuse(root: Path, failures: dict[str, str], total: int) -> None:
    """Raise if there are any ``failures``, which are causes by the pictures' names."""
    if failures:
        causes = listing((f"{root / name}: {cause}" for name, cause in failures.items()), "\n  ")
        raise DataError(
            f"{len(failures):,} of {total:,} pictures can't be read; remove them, or save them "
            f"again as PNG or JPEG:\n  {causes}"
        )


def read_some(
    root: Path, names: list[str], frame: Frame, training: int, sources: Sequence[Any] = ()
) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """`read` for those that can be read, and the cause for each of the others.

    ``sources`` take the place of the files of those names.
    """
    own = dict(zip(names, sources, strict=False))

    def decoded(name: str, side: float) -> Picture:
        return decode(own.get(name, root / name), side, frame.eight_bits)

    side, early = frame.side_for(training), dict[str, Picture]()
    if frame.own_shape and frame.size is None:
        with _quietly():
            for name in names[: training : -(-training // _PROBED)]:
                with suppress(Exception):  # it will fail again below, and be reported with the rest
                    early[name] = decoded(name, 2 * side)
    target = frame.size or _typical([each.pixels.shape for each in early.values()], side)
    resized: list[Picture] = []
    small: list[Picture] = []  # at their own size, in case all turn out to share it
    failures, sizes, widest = {}, [], 0
    with track("Reading pictures", len(names)) as advance, _quietly():
        for name in names:
            try:
                picture = early.pop(name, None) or decoded(name, max(target))
            except Exception as error:  # decoders raise many kinds
                failures[name] = _cause(error)
            else:
                sizes.append(tuple(picture.reduction * n for n in picture.pixels.shape[:2]))
                pixels = stretched(picture.pixels[None], *target)[0]
                if pixels.nbytes > widest:  # is there room for the list, and then the array?
                    widest = pixels.nbytes
                    allocate((len(names), *target, 2 * pixels.shape[2]), pixels.dtype)
                resized.append(picture._replace(pixels=pixels))
                if frame.size is None and max(sizes[-1]) <= DEFAULT_SIDE:
                    small.append(picture)
            advance(1)
    if not resized:
        refuse(root, failures, len(names))
    names = [name for name in names if name not in failures]
    shared = len(small) == len(names) and len(set(sizes)) == 1
    return _stacked(names, small if shared else resized, frame, root), np.array(sizes), failures


def _typical(shapes: list[tuple[int, ...]], side: float) -> tuple[int, int]:
    """Mixed shapes that are not far from square become square, which lets them be turned."""
    if not shapes:
        return as_size(DEFAULT_SIDE if side == math.inf else round(side))
    heights, widths = np.array(shapes).T[:2]
    area, aspect = np.median(heights * widths), np.median(heights / widths)
    if np.ptp(heights / widths) > 0.02 * aspect and 2 / 3 < aspect < 3 / 2:
        aspect = 1
    size = max(round((area * aspect) ** 0.5), 1), max(round((area / aspect) ** 0.5), 1)
    return size if side == math.inf else shrunk(size, side)


def _stacked(names: list[str], pictures: list[Picture], frame: Frame, root: Path) -> np.ndarray:
    """Further bands are kept if all pictures have the same, and grey or RGB wasn't asked for."""
    counts = {picture.pixels.shape[2] for picture in pictures}
    has_bands = any(picture.pixels.shape[2] > picture.colours for picture in pictures)
    keeps_bands = has_bands and len(counts) == 1 and frame.channels in (None, *counts)
    why = "not all pictures have as many" if len(counts) > 1 else f"{frame.channels} are wanted"
    has_bytes = any(picture.pixels.dtype == np.uint8 for picture in pictures)
    arrays, remarks = [], defaultdict(list)
    for name, (pixels, colours, remark, _) in zip(names, pictures, strict=True):
        arrays.append(pixels if keeps_bands else pixels[..., :colours])
        if remark:
            remarks[remark].append(name)
        if has_bytes and pixels.max() > 2 * 255:
            remarks[_TOO_BRIGHT].append(name)
        if arrays[-1].shape != pixels.shape:
            lost = f"only the first {colours} of {pixels.shape[2]} channels are read, since {why}"
            remarks[lost].append(name)
    for remark, affected in remarks.items():
        warn(f"in {listing(root / name for name in affected)}, {remark}")

    shape = np.broadcast_shapes(*{array.shape for array in arrays})
    images = allocate((len(arrays), *shape), np.result_type(*{array.dtype for array in arrays}))
    for index, array in enumerate(arrays):
        images[index] = array
    if keeps_bands:
        return images
    is_grey = all((image == image[..., :1]).all() for image in images)
    if is_grey and frame.channels is None:
        return np.ascontiguousarray(images[..., :1])
    return with_channels(images, frame.channels or 3, root)


@contextmanager
def _quietly() -> Iterator[None]:
    """The decoders remark on metadata, and on sizes that are checked here."""
    logger, handler = logging.getLogger("tifffile"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL|pydicom")
            yield
    finally:
        logger.removeHandler(handler)


def _cause(error: Exception) -> str:
    from PIL import Image, UnidentifiedImageError

    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged or in an unsupported format"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
