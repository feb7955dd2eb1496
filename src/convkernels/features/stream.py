"""An array for each block of many pictures: made here or on a cluster, or read from a store."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._support import archive
from .._support.progress import track
from .._support.runtime import Runtime
from ..exact.gram import cluster
from ..exact.gram.fingerprint import of_array
from ..gp.matrix import spans
from .pictures import Pictures

STORE_FORMAT, STORE_VERSION = "convkernels-features", 3
STORE_HEAD = "landmarks.zip"

_BLOCK_IMAGES, _BLOCK_VALUES = 512, 2**25

Work = Callable[[Pictures], np.ndarray]


def block_size(width: int) -> int:
    """How many pictures are in a block, if each gives so many values."""
    return max(min(_BLOCK_IMAGES, _BLOCK_VALUES // width), 1)


@dataclass(frozen=True)
class Shelf:
    """The blocks that a store keeps for one array. Each is written whole or not at all."""

    folder: Path
    name: str

    @classmethod
    def of(cls, runtime: Runtime, subject: np.ndarray) -> "Shelf | None":
        """None without a store that has been begun. Blocks bear the token of its features."""
        if runtime.store is None or not (head := Path(runtime.store, STORE_HEAD)).is_file():
            return None
        token = archive.read_header(head)["token"]
        return cls(head.parent, f"{token}-{of_array(subject)['sha256'][:12]}")

    def file(self, *place: slice) -> Path:
        return self.folder / f"{self.name}{''.join(f'-{s.start}-{s.stop}' for s in place)}.zip"

    def read(self, *place: slice) -> np.ndarray | None:
        """None for a block that is missing or damaged."""
        with suppress(archive.Damaged, KeyError):
            return archive.read_arrays(self.file(*place))["rows"]
        return None

    def write(self, rows: np.ndarray, *place: slice) -> None:
        header = {"format": STORE_FORMAT, "version": STORE_VERSION}
        archive.write(self.file(*place), header, {"rows": rows})


def stream(work: Work, pictures: Pictures, size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each block's place and ``work``'s result for it, in any order."""
    shelf, lacking = Shelf.of(pictures.runtime, pictures.images), []
    with track("Features", len(pictures)) as advance:
        for place in spans(len(pictures), size):
            if shelf and (rows := shelf.read(place)) is not None:
                yield place, rows
                advance(len(rows))
            else:
                lacking.append(place)
        with closing(_made(work, pictures, lacking)) as made:
            for place, rows in made:
                if shelf:
                    shelf.write(rows, place)
                yield place, rows
                advance(len(rows))


def gathered(work: Work, pictures: Pictures, size: int, out: Any = None) -> np.ndarray:
    """Join `stream`'s blocks, in ``out`` if it is given."""
    for place, rows in stream(work, pictures, size):
        out = np.empty((len(pictures), *rows.shape[1:]), rows.dtype) if out is None else out
        out[place] = rows
    return out


def lacking(pictures: Pictures, size: int) -> int:
    """How many of the pictures have no block in the store."""
    shelf, places = Shelf.of(pictures.runtime, pictures.images), spans(len(pictures), size)
    return sum(at.stop - at.start for at in places if not (shelf and shelf.file(at).exists()))


def _made(work: Work, pictures: Pictures, places: list[slice]) -> Generator:
    if (client := pictures.runtime.client) is None:
        return ((place, work(pictures[place])) for place in places)
    cluster.check_client(client)
    remote = partial(_on_worker, work, replace(pictures.runtime, client=None, store=None))
    return cluster.stream(client, remote, places, lambda place: [pictures.images[place]])


def _on_worker(work: Work, runtime: Runtime, images: np.ndarray) -> np.ndarray:
    with cluster.turn(runtime) as own:
        return work(Pictures(images, own))
