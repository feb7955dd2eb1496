"""A folder's pictures: which there are, their points for learning, and how to show one."""

import hashlib
import io
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from .._support import archive
from .._support.progress import track
from .._support.runtime import Runtime
from .._support.version import __version__
from .._support.warnings import warn
from ..data import DataError, pictures
from ..data.decoding import decode
from ..data.errors import listing, reading
from ..estimators import KernelFeatures
from ..features import Pictures
from ..gp import memory_budget
from ..learning.fitting import Request
from ..learning.fitting.job import frame_for
from ..learning.labelling import embed
from ..learning.relatives import Relatives

_CACHE_VERSION = 1
_SAMPLE = 40, 300  # the fewest and the most pictures that the features are learned from
_BYTES_PER_SAMPLED = 4e6  # of the budget, for each of those
_MOST_LOSSLESS = 256  # pixels a side


@dataclass(frozen=True)
class Settings:
    """How to learn. These are the estimators' arguments of the same names."""

    backbone: str | None = None
    find_copies: bool = True
    n_jobs: int | None = None
    memory: int | None = None


class Features(NamedTuple):
    """What is computed once from the distinct pictures."""

    is_readable: np.ndarray  # the other arrays leave out the pictures that are not
    points: np.ndarray
    families: np.ndarray  # equal for look-alikes
    shades: np.ndarray  # the values to draw as black and as white


class Folder:
    """The pictures ``names`` under ``root``. A *row* is a distinct picture, with all its files.

    The rows are in the order of the files' hashes. That is random, and the same at every start.
    The features are kept in the file ``cache``, for as long as the pictures stay the same.
    """

    def __init__(self, root: Path, names: list[str], settings: Settings, cache: Path) -> None:
        self.root = root
        by_hash = _by_hash(root, names)
        files = [by_hash[key] for key in sorted(by_hash)]
        # Names count too, since they can show that two pictures are related.
        digest = hashlib.sha256(repr(sorted(by_hash.items())).encode()).hexdigest()
        header = {"format": "convkernels-labelling", "version": _CACHE_VERSION, "pictures": digest}
        header |= asdict(settings) | {"n_jobs": None, "convkernels": __version__}
        self.features = _cached(cache, header) or _kept(
            cache, header, _computed(root, [each[0] for each in files], settings)
        )
        self.files = list(compress(files, self.features.is_readable))
        if lost := [name for each in compress(files, ~self.features.is_readable) for name in each]:
            warn(f"{root}: pictures that can't be read are left out: {listing(lost)}")

    def paths(self, rows: np.ndarray) -> list[Path]:
        return [self.root / self.files[row][0] for row in rows]

    def picture(self, row: int, side: int) -> tuple[bytes, str]:
        """Return a picture as a browser can show it, of at most ``side`` pixels, and its type."""
        pixels, colours = decode(self.root / self.files[row][0], side / 4, False)[:2]
        black, white = self.features.shades
        if pixels.dtype != np.uint8:
            pixels = np.clip((pixels - black) * (255 / (white - black or 1)), 0, 255)
        image = Image.fromarray((pixels[..., :3] if colours == 3 else pixels[..., 0]).astype("u1"))
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        kind = "png" if max(image.size) <= _MOST_LOSSLESS else "jpeg"
        image.save(buffer := io.BytesIO(), kind, quality=92)
        return buffer.getvalue(), f"image/{kind}"


def _computed(root: Path, names: list[str], settings: Settings) -> Features:
    images, _, failures = pictures.read_some(root, names, frame_for(Request("auto")), len(names))
    if len(images) < 2:
        pictures.refuse(root, failures, len(names))
        raise DataError(f"{root} has only one distinct picture, so there is nothing to learn")
    is_readable = np.array([name not in failures for name in names])
    together = Pictures(images, Runtime(n_jobs=settings.n_jobs))
    families = Relatives.among(
        together, np.array(names)[is_readable], settings.find_copies
    ).families

    budget = memory_budget(settings.memory)
    sample = images[-int(np.clip(budget / _BYTES_PER_SAMPLED, *_SAMPLE)) :]
    maker = KernelFeatures("auto", backbone=settings.backbone, n_jobs=settings.n_jobs)
    width = maker.fit(sample).n_features_out_
    points = embed(lambda rows: maker.transform(images[rows]), len(images), width, budget)
    return Features(is_readable, points, families, np.array([images.min(), images.max()], float))


def _by_hash(root: Path, names: list[str]) -> dict[bytes, list[str]]:
    """Only identical files share a label unseen. Pictures may differ in what shrinking removes."""
    files = defaultdict(list)
    with track("Listing pictures", len(names)) as advance:
        for name in names:
            with reading(path := root / name), path.open("rb") as file:
                files[hashlib.file_digest(file, "sha256").digest()].append(name)
            advance(1)
    return files


def _cached(cache: Path, header: dict) -> Features | None:
    with suppress(archive.Damaged):
        if archive.read_header(cache) == header:
            return Features(**archive.read_arrays(cache))
    return None


def _kept(cache: Path, header: dict, features: Features) -> Features:
    try:
        archive.write(cache, header, features._asdict())
    except OSError as error:
        warn(f"the next start must compute the features again: {cache}: {error.strerror}")
    return features
