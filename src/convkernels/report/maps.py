"""A folder with each picture's heat map, or map of evidence."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, PngImagePlugin

from .._support.files import real_path, replacing
from .._support.progress import showing, track
from ..gp.matrix import spans
from ..learning.inspection import Inspection
from ..learning.review.prediction import Prediction
from .colours import Palette
from .pictures import Album

_PIXELS_AT_ONCE = 2**22
_MOST_AT_ONCE = 64
_LONGEST_NAME = 230  # bytes, which leaves room for a number and a suffix within the usual 255
_MARK = "Software", "convkernels"  # in a PNG's text, so that we replace only what we drew


def write_maps(folder: Path, found: Inspection | Prediction, names: np.ndarray) -> None:
    """Write a PNG for each picture, all on one scale of colour. That of a/b.jpg is a/b.jpg.png."""
    paths = drawing_paths(folder, names)
    model = found.inspector if isinstance(found, Inspection) else found.model
    album = Album(found.pictures.images, names, model.intake.peak)
    with showing(found.pictures.runtime.progress), track("Drawing maps", len(paths)) as advance:
        for rows, maps, palette in _batches(found):
            for row, values in zip(rows, maps, strict=True):
                save_drawing(album.under(row, values, palette), paths[row])
            advance(len(rows))


def drawing_paths(folder: Path, names: np.ndarray) -> list[Path]:
    """Return where each picture's drawing goes, having checked that nothing else would be lost."""
    paths, root = [folder / each for each in map_paths(names)], real_path(folder)
    for path in paths:
        if not real_path(path).is_relative_to(root):
            raise ValueError(f"a link leads {path} out of {folder}; name another folder")
        if path.exists() and not _is_drawing(path):
            raise ValueError(
                f"{path} would be overwritten, and is not marked as drawn by convkernels; name "
                "another folder, or empty this one"
            )
    return paths


def save_drawing(image: Image.Image, path: Path) -> None:
    """Write a marked PNG, whole or not at all."""
    text = PngImagePlugin.PngInfo()
    text.add_text(*_MARK)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        image.save(temporary, "PNG", compress_level=3, pnginfo=text)


def _is_drawing(path: Path) -> bool:
    if path.is_file():
        with (
            suppress(OSError, Image.DecompressionBombError),
            Image.open(path, formats=["PNG"]) as x,
        ):
            return _MARK in x.info.items()
    return False


def map_paths(names: np.ndarray) -> list[PurePosixPath]:
    """Return a relative path for each name. They differ even on a disk that ignores case."""
    wanted = [PurePosixPath(*_parts(str(name))) for name in names]
    taken, paths = {str(parent).casefold() for each in wanted for parent in each.parents}, []
    for path in wanted:
        stem, number = re.sub(r"(?i)(?<=[^/])\.png$", "", str(path)), 1
        name = f"{stem}.png"
        while name.casefold() in taken:
            number += 1
            name = f"{stem}-{number}.png"
        taken.add(name.casefold())
        paths.append(PurePosixPath(name))
    return paths


def _parts(name: str) -> list[str]:
    parts = [re.sub(r"^\.\.$|[:\0]", "_", each) for each in re.split(r"[/\\]", name)]
    kept = [os.fsencode(each)[:_LONGEST_NAME] for each in parts if each not in ("", ".")]
    return [each.decode(errors="replace") for each in kept] or ["_"]


def _batches(found: Inspection | Prediction) -> Iterator[tuple[np.ndarray, np.ndarray, Palette]]:
    """The first batch is a random sample, since it sets the scale of all the evidence."""
    order, palette = np.random.default_rng(0).permutation(len(found.pictures)), None
    size = int(np.clip(_PIXELS_AT_ONCE // math.prod(found.pictures.size), 1, _MOST_AT_ONCE))
    for rows in (order[each] for each in spans(len(order), size)):
        if isinstance(found, Inspection):
            yield rows, found.heat(rows), Palette.of_heat(found.inspector.threshold)
        else:
            maps = found.model.evidence(found.pictures[rows], found.outputs[rows])
            palette = palette or Palette.of_evidence(maps, found.model.classes is None)
            yield rows, maps, palette
