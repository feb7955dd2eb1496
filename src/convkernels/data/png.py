"""What Pillow passes over in a PNG: checksums, data that stops short, and 16-bit colour."""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np

from .shades import Picture, opaque, scaled

if TYPE_CHECKING:
    from PIL.Image import Image

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by the header's colour type
# Adam7's passes: the first row and column, and the steps down and across.
_PASSES = (
    *((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)),
    *((2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)),
)


class Stream:
    """A PNG's header and its compressed pixels, whose checksums hold."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        chunks = list(_chunks(file.read()))
        header = struct.unpack(">IIBBxxB", chunks[0][1])
        self.width, self.height, self.bits, kind, self.interlaced = header
        self.samples = _SAMPLES[kind]
        self.data = b"".join(body for name, body in chunks if name == b"IDAT")

    def check_complete(self, image: "Image") -> None:
        """Pillow leaves black whatever the data doesn't reach."""
        last_row = image.crop((0, self.height - 1, self.width, self.height))
        if not self.interlaced and any(last_row.tobytes()):
            return
        needed = 0
        for top, left, down, across in _PASSES if self.interlaced else [(0, 0, 1, 1)]:
            rows, columns = len(range(top, self.height, down)), len(range(left, self.width, across))
            if columns:  # each row starts with the number of its filter
                needed += rows * (1 + math.ceil(columns * self.samples * self.bits / 8))
        if len(zlib.decompressobj().decompress(self.data, needed)) < needed:
            raise ValueError("it is truncated or damaged: some of its rows are missing")

    def deep_colour(self, image: "Image") -> Picture:
        """All 16 bits of a picture of several channels, of which Pillow keeps the high byte."""
        if self.samples == 2:  # grey and alpha have as many bytes as 8-bit RGBA
            samples = self._decoded("RGBA", "RGBA").view(">u2").astype(np.uint16)
        else:  # the other byte order keeps the other byte
            low = self._decoded(image.mode, f"{image.mode};16L")
            samples = np.asarray(image).astype(np.uint16) << 8 | low
        if "transparency" in image.info:  # one colour stands for transparent
            samples[(samples == image.info["transparency"]).all(axis=2)] = 65535
        shades = scaled(samples, 16)
        return Picture(shades, 3) if self.samples == 3 else opaque(shades)

    def _decoded(self, mode: str, layout: str) -> np.ndarray:
        from PIL import Image

        size = self.width, self.height
        return np.asarray(Image.frombytes(mode, size, self.data, "zip", layout, self.interlaced))


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A chunk is a length, a name, its data and a checksum. These are those that make pixels."""
    place = 8
    while place + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, place)
        if name == b"IEND":
            return
        body, place = content[place + 8 : place + 8 + length], place + 12 + length
        if name in (b"IHDR", b"PLTE", b"tRNS", b"IDAT"):
            if zlib.crc32(body, zlib.crc32(name)).to_bytes(4) != content[place - 4 : place]:
                raise ValueError("it is truncated or damaged: its pixels fail their checksum")
            yield name, body
