"""One array of a store: a Zarr chunk for each tile and output, and readers of its matrices.

Zarr's own checksum shows that a chunk is whole, but not that it is the right one. So each chunk
also has a *seal*, in a file of their own, which ties its values to its place, kernel and images.
"""

import hashlib
import json
import zlib
from itertools import groupby, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._support.checks import whole
from ..._support.files import StrPath, replacing
from ..._support.progress import track
from .fingerprint import Record
from .tiles import Tile

if TYPE_CHECKING:
    import zarr

_SEAL_BYTES = 8
_CRC_BYTES = 4
_EXPORT_SIDE = 2048  # a multiple of any default tile's side, so that no tile is cut


class TileArray:
    """The Zarr array in ``folder``, of shape (outputs, M, N), for the kernel with that record."""

    def __init__(self, folder: Path, array: "zarr.Array[Any]", kernel: Record) -> None:
        self.folder, self.array = folder, array
        about: Record = {key: array.attrs[key] for key in ("symmetric", "rows", "side")}
        self.side = whole("side", about["side"], 1, 2**31)
        self.symmetric: bool = about["symmetric"]
        self._identity = hashlib.sha256(json.dumps([kernel, about], sort_keys=True).encode())
        self._seals = folder / "seals"

    def write(self, tile: Tile, values: np.ndarray) -> None:
        self._seals.touch()
        for output, plane in enumerate(values):
            self.array[self._region(output, tile)] = plane
            with self._seals.open("rb+") as file:
                file.seek(self._seal_offset(output, tile))
                file.write(self._seal(output, tile, plane))

    def read(self, output: int, tile: Tile) -> np.ndarray | None:
        """One output of a tile, or None if it is missing or damaged."""
        seal = self._recorded_seal(output, tile)
        if seal is None:
            return None
        try:
            plane = np.asarray(self.array[self._region(output, tile)])
        except ValueError:  # Zarr's checksum
            return None
        return plane if self._seal(output, tile, plane) == seal else None

    def intact(self, tile: Tile) -> bool:
        return all(self.read(output, tile) is not None for output in self._outputs)

    def present(self, tile: Tile) -> bool:
        """Whether the tile was written to the end. Its values are not read."""
        return all(self._recorded_seal(output, tile) for output in self._outputs)

    def discard(self, tiles: list[Tile]) -> None:
        """Remove these tiles, and any file that a killed writer left unfinished."""
        for output, tile in product(self._outputs, tiles):
            self._chunk(output, tile).unlink(missing_ok=True)
        for leftover in self.folder.rglob("*.partial*"):
            leftover.unlink()

    @property
    def _outputs(self) -> range:
        return range(self.array.shape[0])

    def _region(self, output: int, tile: Tile) -> tuple[int | slice, ...]:
        return output, *(slice(index * self.side, (index + 1) * self.side) for index in tile)

    def _chunk(self, output: int, tile: Tile) -> Path:
        return self.folder / f"c/{output}/{tile[0]}/{tile[1]}"

    def _seal_offset(self, output: int, tile: Tile) -> int:
        return _SEAL_BYTES * int(np.ravel_multi_index((output, *tile), self.array.cdata_shape))

    def _seal(self, output: int, tile: Tile, plane: np.ndarray) -> bytes:
        checksum = zlib.crc32(np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data)
        digest = self._identity.copy()
        digest.update(f"{output} {tile[0]} {tile[1]} {checksum}".encode())
        return digest.digest()[:_SEAL_BYTES]

    def _recorded_seal(self, output: int, tile: Tile) -> bytes | None:
        """None unless the chunk has a seal and the right size."""
        try:
            size = self._chunk(output, tile).stat().st_size
            with self._seals.open("rb") as file:
                file.seek(self._seal_offset(output, tile))
                seal = file.read(_SEAL_BYTES)
        except FileNotFoundError:
            return None
        is_whole = size == np.prod(self.array.chunks) * self.array.dtype.itemsize + _CRC_BYTES
        return seal if is_whole and any(seal) else None


class StoredMatrix:
    """One matrix of a store. ``matrix[rows, cols]``, for two slices, reads and checks a block."""

    def __init__(self, tiles: TileArray, output: int) -> None:
        self._tiles, self._output = tiles, output
        self.shape: tuple[int, ...] = tiles.array.shape[1:]
        self.dtype: np.dtype = tiles.array.dtype

    def __getitem__(self, block: tuple[slice, slice], /) -> np.ndarray:
        if not isinstance(block, tuple) or [type(part) for part in block] != [slice, slice]:
            raise TypeError(f"index a stored matrix with two slices, as in [:5, :], got {block!r}")
        rows, cols = (range(count)[part] for count, part in zip(self.shape, block, strict=True))
        result = np.empty((len(rows), len(cols)), self.dtype)
        pieces = product(_pieces(rows, self._tiles.side), _pieces(cols, self._tiles.side))
        for (i, to_rows, from_rows), (j, to_cols, from_cols) in pieces:
            result[to_rows, to_cols] = self._tile(i, j)[from_rows, from_cols]
        return result

    def export(self, path: StrPath) -> None:
        """Write the whole matrix as a ``.npy`` file, which appears only once it is complete."""
        height, width = self.shape
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        # Plain writes: a memory map would grow resident, and die of a signal on a full disk.
        with (
            replacing(path) as temporary,
            temporary.open("wb") as file,
            track("Exporting", height * width) as advance,
        ):
            np.lib.format.write_array_header_1_0(file, header)
            start = file.tell()
            for top, left in product(*(range(0, count, _EXPORT_SIDE) for count in self.shape)):
                block = self[top : top + _EXPORT_SIDE, left : left + _EXPORT_SIDE]
                for row, values in enumerate(block, top):
                    file.seek(start + (row * width + left) * self.dtype.itemsize)
                    file.write(values.data)
                advance(block.size)

    def _tile(self, i: int, j: int) -> np.ndarray:
        if self._tiles.symmetric and j > i:
            return self._tile(j, i).T
        plane = self._tiles.read(self._output, (i, j))
        if plane is None:
            raise OSError(
                f"tile ({i}, {j}) of {self._tiles.folder} has been damaged or removed; run the "
                "same job again to recompute it"
            )
        return plane


def _pieces(indices: range, side: int) -> list[tuple[int, slice, slice]]:
    """For each block that the indices meet: its number, which indices, and where in it they are."""
    pieces, done = [], 0
    for block, members in groupby(indices, lambda index: index // side):
        within = [index % side for index in members]
        stop = within[-1] + indices.step
        source = slice(within[0], stop if stop >= 0 else None, indices.step)
        pieces.append((block, slice(done, done + len(within)), source))
        done += len(within)
    return pieces
