"""A zip of one JSON header and some .npy arrays. It holds no pickle, and is checked on reading."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from .files import StrPath, replacing

Arrays = dict[str, np.ndarray]

_HEADER = "header.json"


class Damaged(ValueError):
    """An archive could not be read, or what it holds makes no sense."""


@contextmanager
def reading() -> Iterator[None]:
    """Raise `Damaged` for any error inside. One wrong byte can make the parsers raise anything."""
    try:
        yield
    except Exception as error:
        raise Damaged(str(error) or type(error).__name__) from error


def write(path: StrPath, header: dict[str, Any], arrays: Arrays, compress: bool = False) -> None:
    compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", compression, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, default=lambda value: value.tolist()))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_header(file: StrPath | IO[bytes]) -> dict[str, Any]:
    """Return the header, which is empty for any other kind of zip."""
    with reading(), zipfile.ZipFile(file) as archive:
        header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
    return header if isinstance(header, dict) else {}


def read_arrays(file: StrPath | IO[bytes]) -> Arrays:
    arrays = {}
    with reading(), zipfile.ZipFile(file) as archive:
        # We write no comments. A damaged length makes one, which swallows the next entries.
        if any(entry.comment for entry in archive.infolist()):
            raise ValueError("its directory is garbled")
        for name in set(archive.namelist()) - {_HEADER}:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # the checksum is verified on reaching the end
            arrays[name.removesuffix(".npy")] = array
    return arrays
