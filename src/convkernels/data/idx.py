"""The idx format of MNIST and its relatives: one file of images and one of labels per split."""

import re
import struct
from pathlib import Path
from typing import IO

import numpy as np

from .arrays import checked_images, checked_labels
from .dataset import Dataset, numbered, of_splits
from .errors import DataError, damaged, listing, warn
from .roles import choose_splits
from .streams import Parser, opened, plain_name, read_array

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(?!\.).*(idx\d-\w+|[-.]ubyte|\.idx\d?)", re.IGNORECASE)
_QMNIST_COLUMNS = 8  # the class, and then the writer and other facts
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
    parts = {}
    for file in (path, *labels_beside(path)):
        if file.is_file() and plain_name(file) not in parts:
            with opened(file) as stream:
                parts[plain_name(file)] = parse(stream, str(file))
    return assemble(parts, path, channel_axis)


def labels_beside(path: Path) -> list[Path]:
    """Where the labels of a file of images may be."""
    names = _labels_names(plain_name(path))
    return [path.with_name(name + ending) for name in names for ending in ("", ".gz")]


def assemble(parts: dict[str, np.ndarray], where: Path, channel_axis: int | str) -> Dataset:
    """Pair the parsed files, which ``parts`` holds by name."""
    names = [name for name, array in parts.items() if array.ndim > 1]
    tables = {each for name in names for each in _labels_names(name)}
    names = [name for name in names if name not in tables]
    strays = sorted(name for name in parts.keys() - tables if name not in names or _is_labels(name))
    if strays:
        raise DataError(
            f"{where} has labels without images: {listing(strays)}; pass a folder with pairs "
            "named like train-images-idx3-ubyte and train-labels-idx1-ubyte"
        )
    splits = []
    for name in choose_splits(names, where):
        place = str(where) if plain_name(where) == name else f"{name} in {where}"
        images = checked_images(parts[name], channel_axis, place)
        if name.lower().startswith("emnist"):
            warn(f"{place}: EMNIST stores its pictures transposed, so they are turned back")
            images = np.ascontiguousarray(images.swapaxes(1, 2))
        labels = next((parts[each] for each in _labels_names(name) if each in parts), None)
        if labels is not None and labels.shape[1:] == (_QMNIST_COLUMNS,) and labels.max() > 1:
            labels = labels[:, 0]
        labels = None if labels is None else checked_labels(labels, place)
        splits.append(numbered(images, labels, place))
    # The files hold no class names, and only the folder's name tells Fashion-MNIST from MNIST.
    is_fashion = _FASHION_PATH.search(where.absolute().as_posix())
    return of_splits(splits, _FASHION_CLASSES if is_fashion else ())


def _labels_names(images_name: str) -> list[str]:
    name = images_name.replace("images", "labels")
    endings = {r"idx\d": "idx1", r"idx\d-\w+": "idx2-int"}  # MNIST's, QMNIST's
    names = (re.sub(old, new, name) for old, new in endings.items())
    return [each for each in dict.fromkeys(names) if each != images_name]


def _is_labels(name: str) -> bool:
    return "labels" in name and "images" not in name
