"""Opening files, gzipped or in a tar archive, without trusting what they say of their size."""

import gzip
import math
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import numpy as np

from .._support.machine import available_memory, size_text
from .errors import DataError, damaged, reading

Parser = Callable[[IO[bytes], str], Any]  # takes a stream, and its name for messages

_CHUNK = 1 << 22
_MAX_SIZELESS = 1 << 28  # bytes of a file with no header; CIFAR-100's largest has 155 MB


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, unzipping it if it is gzipped, whatever its name says."""
    with reading(path), path.open("rb") as file:
        is_zipped = file.peek(2)[:2] == b"\x1f\x8b"
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_zipped else file


def plain_name(path: Path | str) -> str:
    """A file's name without its folders and without ".gz"."""
    return Path(path).name.removesuffix(".gz").removesuffix(".GZ")


def check_memory(size: int, what: str, remedy: str) -> None:
    if size > _CHUNK and size > (free := available_memory()):
        needed = size_text(min(size, 10**18))
        raise DataError(f"{what} {needed}, and {size_text(free)} of memory is free; {remedy}")


def read_array(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, where: str
) -> np.ndarray:
    """Read the rest of ``stream`` as the flat array that its header describes."""
    size = math.prod(shape) * dtype.itemsize
    if size <= 0:
        raise DataError(f"{where} is empty: its shape is {shape}; check how it was saved")
    check_memory(size, f"{where} has a header that claims", "it is damaged, or needs splitting")
    content = _read(stream, size + 1)
    if len(content) != size:
        held = "more" if len(content) > size else f"{len(content):,}"
        raise damaged(where, f"its header claims {size:,} bytes of data, and it holds {held}")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False)


def read_all(stream: IO[bytes], where: str) -> bytearray:
    """Read the whole of a file that has no header to give its size."""
    content = _read(stream, _MAX_SIZELESS + 1)
    if len(content) > _MAX_SIZELESS:
        raise DataError(f"{where} holds over {size_text(_MAX_SIZELESS)}; split it into batches")
    return content


def parse_tar(path: Path, parser_for: Callable[[str], Parser | None]) -> dict[str, Any]:
    """Parse the members that have a parser, by file name, in one pass that writes nothing."""
    parts = {}
    with opened(path) as stream, tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            name, where = PurePosixPath(member.name).name, f"{member.name} in {path}"
            check_memory(member.size, f"{where} claims", "the archive is damaged or too large")
            parser = parser_for(plain_name(name))
            if parser is None or not member.isfile():
                continue
            if plain_name(name) in parts:
                raise DataError(f"{path} holds {name} twice; unpack it and pass one folder")
            with reading(where):
                content: Any = archive.extractfile(member)
                if name != plain_name(name):
                    content = gzip.GzipFile(fileobj=content, mode="rb")
                parts[plain_name(name)] = parser(content, where)
        stream.read(_CHUNK)  # gzip verifies its checksum on reaching the end
    return parts


def _read(stream: IO[bytes], most: int) -> bytearray:
    """Read in chunks, so that memory goes only to bytes that are really there."""
    content = bytearray()
    while chunk := stream.read(min(_CHUNK, most - len(content))):
        content += chunk
    return content
