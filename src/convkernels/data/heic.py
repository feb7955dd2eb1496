"""HEIC, which phones save, through pillow-heif."""

from importlib.util import find_spec
from typing import IO

import numpy as np

from .shades import Picture, check_size, opaque, scaled
from .tiff import FIRST_ONLY

_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"


def has_magic(start: bytes) -> bool:
    """AVIF shares the container, and Pillow reads it."""
    return start[4:8] == b"ftyp" and start[8:12] in _BRANDS and b"avif" not in start[:32]


def decode(file: IO[bytes], eight_bits: bool) -> Picture:
    """The main picture, which the library has turned upright."""
    if not find_spec("pillow_heif"):
        raise ValueError('HEIC needs an extra: pip install "convkernels[heic]"')
    from pillow_heif import open_heif

    heif = open_heif(file, convert_hdr_to_8bit=eight_bits)
    check_size(*heif.size)
    samples = np.atleast_3d(np.array(heif))  # a copy, since the library owns the memory
    shades = scaled(samples, 8 * samples.itemsize)
    if heif.has_alpha:
        picture = opaque(shades, heif.premultiplied_alpha)
    else:
        picture = Picture(shades, shades.shape[2])
    return picture._replace(remark=FIRST_ONLY) if len(heif) > 1 else picture
