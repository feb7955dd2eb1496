"""File names that say plainly which picture or video a file was made from."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

_COPY = re.compile(
    r"""(?x) (?:.*?_original_)? (?P<source>.+?) (?:
        \.rf\.[0-9a-f]{32}                              # Roboflow
      | \.\w+_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}  # Augmentor
      | [-_ ]+ (?:aug|augmented|copy) [-_ (]* \d* \)?   # scripts and file managers
    )"""
)
_FRAME = re.compile(r"(?P<clip>.*?)[-_ .]*(?<![a-z])frame[-_ ]?\d+")
_SPLITS = "train", "valid", "val", "test"


def sources(names: Iterable[object]) -> list[str]:
    """Return what each file was made from: a picture, a clip, or else the file itself."""
    return [_source(PureWindowsPath(str(name).lower())) for name in names]  # it takes either slash


def _source(path: PureWindowsPath) -> str:
    copy = _COPY.fullmatch(path.stem)
    stem = re.sub(r"_(jpe?g|png|bmp)$", "", copy["source"]) if copy else path.stem
    if frame := _FRAME.fullmatch(stem):
        return f"clip {frame['clip'] or path.parent}"
    # Pictures in other classes' folders may have the same name, and not be related.
    return f"{'' if path.parent.name in _SPLITS else path.parent.name}/{stem}"
