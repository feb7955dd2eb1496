"""A store for the linear-time engine: a folder that keeps the landmarks, and blocks of features.

Every file is written whole or not at all, so a killed job loses one block, and needs no lock.
"""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..features import Preprocessing
from ..gram.fingerprint import of_array
from ..maps import FeatureMap
from ..maps.feature_map import decode, encode
from ..maps.steps import Step
from ..network_file import encode as encode_network
from ..solve.matrix import spans
from . import archive
from .method import Method

FORMAT = "convkernels-features"
VERSION = 1

_MAP = "landmarks.zip"
_BLOCK_IMAGES, _BLOCK_VALUES = 512, 2**25


def block_size(feature_map: FeatureMap) -> int:
    return max(min(_BLOCK_IMAGES, _BLOCK_VALUES // feature_map.width), 1)


class RowStore:
    """It belongs to one method, less its ridge, and one set of training images."""

    def __init__(self, path: Path, method: Method, images: np.ndarray) -> None:
        self.path, self._token = path, ""
        network, _, symmetry = method.outputs[0]
        plain = "rank", "components", "seed", "normalize", "dtype", "standardize", "rescale"
        given = [
            getattr(method.whitening, "matrix", None),
            getattr(method.features, "filters", None),
        ]
        self._identity = {name: np.asarray(getattr(method, name)).tolist() for name in plain} | {
            "network": encode_network(network),
            "symmetry": symmetry,
            "whitening": repr(method.whitening),
            "features": repr(method.features),
            "filters": [of_array(array) for array in given if array is not None],
            "training images": of_array(images),
        }

    def read_map(self) -> tuple[Preprocessing, tuple[Step, ...]] | None:
        """What was learned, if the store was begun. Any other folder is refused."""
        file = self.path / _MAP
        if not file.is_file():
            if self.path.is_file() or any(not e.name.startswith(".") for e in self.path.glob("*")):
                raise ValueError(
                    f"{self.path} exists and is not a store of features; give a new path or an "
                    "empty folder"
                )
            return None
        try:
            header, arrays = archive.read_header(file), archive.read_arrays(file)
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                problem = f"is not of format version {VERSION}; upgrade convkernels"
            elif others := [k for k, v in self._identity.items() if header["identity"][k] != v]:
                problem = f"holds features with other {' and '.join(others)}; give another path"
            else:
                self._token = header["token"]
                return archive.decode_preprocessing(header, arrays), decode(header["steps"], arrays)
        except archive.DAMAGE:
            problem = "is damaged; delete it"
        raise ValueError(f"the store {self.path} {problem}")

    def write_map(self, preprocessing: Preprocessing, steps: tuple[Step, ...]) -> None:
        # Rounding can change the landmarks, so blocks bear the token of those that made them.
        self._token = uuid.uuid4().hex[:8]
        header, arrays = archive.encode_preprocessing(preprocessing)
        header |= {"format": FORMAT, "version": VERSION, "token": self._token}
        header |= {"identity": self._identity, "steps": encode(steps, arrays)}
        self.path.mkdir(parents=True, exist_ok=True)
        archive.write(self.path / _MAP, header, arrays, compress=False)

    def shelf(self, images: np.ndarray) -> "Shelf":
        return Shelf(self.path, f"{self._token}-{of_array(images)['sha256'][:12]}")

    def lacking(self, images: np.ndarray, plan: FeatureMap) -> int:
        """How many of these images have no block yet."""
        shelf, places = self.shelf(images), spans(len(images), block_size(plan))
        return sum(at.stop - at.start for at in places if not shelf.file(at).exists())


@dataclass(frozen=True)
class Shelf:
    """The blocks of one set of images."""

    folder: Path
    name: str

    def file(self, place: slice) -> Path:
        return self.folder / f"{self.name}-{place.start}-{place.stop}.zip"

    def read(self, place: slice) -> np.ndarray | None:
        """None for a block that is missing or damaged."""
        with suppress(*archive.DAMAGE):
            return archive.read_arrays(self.file(place))["rows"]
        return None

    def write(self, place: slice, rows: np.ndarray) -> None:
        header = {"format": FORMAT, "version": VERSION}
        archive.write(self.file(place), header, {"rows": rows}, compress=False)
