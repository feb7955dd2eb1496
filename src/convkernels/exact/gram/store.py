"""Gram matrices on disk: a Zarr group that knows its kernel, and fills in whatever it lacks."""

import copy
import errno
import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from ..._support.files import StrPath, replacing
from ..._support.progress import track
from . import fingerprint
from .stored import StoredMatrix, TileArray
from .tiles import Gram, Tile

__all__ = ["StoredMatrix", "fill", "remaining"]

FORMAT = "convkernels-store"
VERSION = 1

_METADATA = "zarr.json"
_LOCK = ".lock"
_UNFINISHED = ".*.partial.json"  # metadata, of a writer that was killed
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


def fill(
    path: StrPath, gram: Gram, name: str = "train", description: str = "Kernel"
) -> list[StoredMatrix]:
    """Compute what the store at ``path`` lacks of ``gram``, and return a reader for each output.

    A store belongs to one spec and one set of training images, ``gram.z``. It is created if need
    be. ``gram.side`` becomes the side that the matrix was begun with.
    """
    store = _Store(path, gram, name)
    # A complete matrix needs no lock, so it may be shared, or on a read-only disk.
    array = store.find()
    lacking = _lacking(array, gram.tiles) if array else None
    if array is None or lacking:
        with store.writing():
            array = store.find() or store.create()
            lacking = _lacking(array, lacking or gram.tiles)  # less any just written
            array.discard(lacking)
            with closing(gram.stream(lacking, description)) as stream:
                for tile, values in stream:
                    array.write(tile, values)
    return [StoredMatrix(array, output) for output in range(gram.shape[0])]


def remaining(path: StrPath, gram: Gram, name: str = "train") -> int:
    """How many entries `fill` would compute, unless it found damage. Nothing is changed."""
    gram = copy.copy(gram)
    array = _Store(path, gram, name).find()
    return sum(gram.entries(tile) for tile in gram.tiles if not (array and array.present(tile)))


def _lacking(array: TileArray, tiles: list[Tile]) -> list[Tile]:
    lacking = []
    with track("Checking the store", len(tiles)) as advance:
        for tile in tiles:
            if not array.intact(tile):
                lacking.append(tile)
            advance(1)
    return lacking


class _Store:
    """The store at ``path``, which may not exist yet, as the home of one `Gram`."""

    def __init__(self, path: StrPath, gram: Gram, name: str) -> None:
        self.path, self.gram, self.name = Path(path).expanduser().absolute(), gram, name
        self.kernel = fingerprint.of_kernel(gram.spec, gram.z)
        self.rows = self.kernel["images"] if gram.symmetric else fingerprint.of_array(gram.x)
        self.about = {"symmetric": gram.symmetric, "rows": self.rows}

    def find(self) -> TileArray | None:
        """The Gram's array, if it was begun. The Gram takes on its side."""
        import zarr

        kernel = self._stored_kernel()
        if kernel is None or not ((folder := self._folder()) / _METADATA).exists():
            return None
        try:
            # Without the option, Zarr would compare each tile with the fill value before writing.
            with zarr.config.set({"array.write_empty_chunks": True}):
                array = TileArray(folder, zarr.open_array(folder, mode="r+"), kernel)
            expected = zarr.create_array({}, zarr_format=3, **self._layout(array.side))
        except _MALFORMED as error:
            raise _damaged(folder) from error
        # Zarr would convert the tiles to whatever the metadata says, and they would be sealed so.
        if _structure(array.array) != _structure(expected):
            raise _damaged(folder)
        self.gram.side = array.side
        return array

    def create(self) -> TileArray:
        import zarr

        if not (self.path / _METADATA).exists():
            for leftover in self.path.glob(_UNFINISHED):
                leftover.unlink()
            attributes = {"format": FORMAT, "version": VERSION, "kernel": self.kernel}
            attributes["checksum"] = fingerprint.checksum(self.kernel)
            _create_node(self.path, zarr.create_group, attributes=attributes)
        _create_node(self._folder(), zarr.create_array, **self._layout(self.gram.side))
        array = self.find()
        assert array is not None
        return array

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer. The system releases the lock when the process ends, in any way."""
        from filelock import FileLock, Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                try:
                    # A soft lock is a plain file, which would outlive a killed job.
                    lock = FileLock(self.path / _LOCK, timeout=0, fallback_to_soft=False)
                    stack.enter_context(lock)
                except (OSError, NotImplementedError) as error:
                    if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                        raise
                    warnings.warn(
                        f"the store {self.path} is on a file system without locks; see to it "
                        "that only one job at a time writes to it",
                        stacklevel=1,
                    )
                yield
        except Timeout:
            raise BlockingIOError(
                f"another job is writing to the store {self.path}; wait for it to end, or use "
                "another path"
            ) from None
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(
                error.errno,
                f"no room left for the store {self.path} ({error.strerror}). The finished tiles "
                "are safe: free some space or move the store, and run again to resume",
            ) from None

    def _layout(self, side: int) -> dict[str, Any]:
        """The arguments that make the Gram's array, with tiles of this side."""
        from zarr.codecs import Crc32cCodec

        return {
            "shape": self.gram.shape,
            "chunks": (1, *(min(side, count) for count in self.gram.shape[1:])),
            "dtype": self.gram.spec.dtype,
            "fill_value": float("nan"),
            "compressors": Crc32cCodec(),
            "chunk_key_encoding": {"name": "default", "separator": "/"},
            "attributes": {**self.about, "side": side},
        }

    def _stored_kernel(self) -> fingerprint.Record | None:
        """The store's record of this kernel, or None if there is no store. Others are refused."""
        foreign = ValueError(
            f"{self.path} exists and is not a convkernels store; give a new path or an empty folder"
        )
        if self.path.is_file():
            raise foreign
        # Listed first, because a writer adds nothing else until the metadata is there.
        contents = list(self.path.glob("*"))
        if (attributes := _attributes(self.path)) is None:
            if not all(entry.name == _LOCK or entry.match(_UNFINISHED) for entry in contents):
                raise foreign
            return None
        if attributes.get("format") != FORMAT:
            raise foreign
        if type(attributes.get("version")) is not int or attributes["version"] < 1:
            raise _damaged(self.path)
        if attributes["version"] != VERSION:
            raise ValueError(
                f"the store {self.path} has format version {attributes.get('version')!r}, and "
                f"this release reads version {VERSION}; upgrade convkernels"
            )
        try:
            differences = list(fingerprint.differences(attributes["kernel"], self.kernel))
        except _MALFORMED as error:
            raise _damaged(self.path) from error
        if attributes.get("checksum") not in (None, fingerprint.checksum(attributes["kernel"])):
            raise _damaged(self.path)
        if differences:
            raise ValueError(
                f"the store {self.path} holds another kernel: {'; '.join(differences)}. Give "
                "another path, or delete that store"
            )
        return attributes["kernel"]

    def _folder(self) -> Path:
        """The first images to come get the plain name, and others a suffix."""
        suffixed = self.path / f"{self.name}-{self.rows['sha256'][:12]}"
        found = {folder: _attributes(folder) for folder in (self.path / self.name, suffixed)}
        ours = [
            folder for folder, has in found.items() if has and self.about.items() <= has.items()
        ]
        free = [folder for folder, has in found.items() if has is None]
        if not ours + free:
            raise _damaged(suffixed)
        return (ours + free)[0]


def _attributes(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / _METADATA).read_bytes()).get("attributes", {}))
    except FileNotFoundError:
        return None
    except _MALFORMED as error:
        raise _damaged(folder) from error


def _structure(array: Any) -> str:
    """What decides how an array's chunks are read, as text, in which NaN equals NaN."""
    parts = array.shape, array.chunks, array.dtype, array.fill_value, array.metadata.codecs
    return repr((*parts, array.metadata.chunk_key_encoding))


def _damaged(folder: Path) -> ValueError:
    return ValueError(f"{folder / _METADATA} is damaged; restore it, or delete {folder}")


def _create_node(folder: Path, create: Any, **options: Any) -> None:
    """Zarr does not sync what it writes, and unlike a tile, metadata cannot be made again."""
    files: dict[str, Any] = {}
    create(files, zarr_format=3, **options)
    folder.mkdir(exist_ok=True)
    with replacing(folder / _METADATA) as temporary:
        temporary.write_bytes(files[_METADATA].to_bytes())
