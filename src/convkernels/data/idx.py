"""The idx format of MNIST and its relatives: one file of images and one of labels per split."""

import re
import struct
from pathlib import Path
from typing import IO

import numpy as np

from .arrays import checked_images, checked_labels
from .dataset import Dataset, numbered, of_splits
from .errors import DataError, damaged, listing
from .roles import choose_splits
from .streams import Parser, opened, plain_name, read_array

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(?!\.).*(idx\d-\w+|[-.]ubyte|\.idx\d?)", re.IGNORECASE)
_FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_FASHION_PATH = re.compile(r"fashion.?(mnist|sample)[^/]*(/raw)?(/[^/]*ubyte[^/]*)?$", re.I)


def parser_for(name: str) -> Parser | None:
    return parse if _NAME.fullmatch(name) else None


def has_magic(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and 1 <= start[3] <= 4


def parse(stream: IO[bytes], where: str) -> np.ndarray:
    magic = stream.read(4)
    if not has_magic(magic):
        raise damaged(where, "it doesn't start as an idx file does")
    sides = stream.read(4 * magic[3])
    if len(sides) < 4 * magic[3]:
        raise damaged(where, "it ends inside its header")
    shape = struct.unpack(f">{magic[3]}I", sides)
    return read_array(stream, shape, np.dtype(_DTYPES[magic[2]]), where).reshape(shape)


def read_file(path: Path, channel_axis: int | str) -> Dataset:
    """Read one file of images, with the labels that lie beside it if there are any."""
    labels = _labels_name(plain_name(path))
    parts = {}
    for file in (path, path.with_name(labels), path.with_name(f"{labels}.gz")):
        if file.is_file() and plain_name(file) not in parts:
            with opened(file) as stream:
                parts[plain_name(file)] = parse(stream, str(file))
    return assemble(parts, path, channel_axis)


def assemble(parts: dict[str, np.ndarray], where: Path, channel_axis: int | str) -> Dataset:
    """Pair the parsed files, which ``parts`` holds by name."""
    names = [name for name, array in parts.items() if array.ndim > 1]
    strays = sorted(parts.keys() - {*names, *map(_labels_name, names)})
    if strays:
        raise DataError(
            f"{where} has labels without images: {listing(strays)}; pass a folder with pairs "
            "named like train-images-idx3-ubyte and train-labels-idx1-ubyte"
        )
    splits = []
    for name in choose_splits(names, where):
        place = str(where) if plain_name(where) == name else f"{name} in {where}"
        labels = parts.get(_labels_name(name))
        labels = checked_labels(labels, place) if labels is not None and labels.ndim == 1 else None
        splits.append(numbered(checked_images(parts[name], channel_axis, place), labels, place))
    # The files hold no class names, and only the folder's name tells Fashion-MNIST from MNIST.
    is_fashion = _FASHION_PATH.search(where.absolute().as_posix())
    return of_splits(splits, _FASHION_CLASSES if is_fashion else ())


def _labels_name(images_name: str) -> str:
    return re.sub(r"idx\d", "idx1", images_name.replace("images", "labels"))
