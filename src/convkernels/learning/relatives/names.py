"""File names that say plainly which picture or video a file was made from."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-f]{32}")
_COPIES = (
    re.compile(r".*?_original_(.+)\.\w+_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),  # Augmentor
    re.compile(
        r"(.+?)(?:_aug|[-_ ]+augmented|[-_ ]+copy)[-_ (]*\d{0,3}\)?"
    ),  # scripts, file managers
)
_FRAME = re.compile(r"(.*?[^-_ .])[-_ .]*(?<![a-z])frame[-_ ]?\d+")
_SPLITS = "train", "valid", "val", "test"


def sources(names: Iterable[object]) -> list[str]:
    """Return what each file was made from: a picture, a clip, or else the file itself."""
    return [_source(PureWindowsPath(str(name).lower())) for name in names]  # it takes either slash


def _source(path: PureWindowsPath) -> str:
    folders, stem = path.parent.parts, path.stem
    if exported := _ROBOFLOW.fullmatch(stem):  # its copies may be in any split
        folders, stem = tuple(each for each in folders if each not in _SPLITS), exported[1]
    for pattern in _COPIES:
        stem = copy[1] if (copy := pattern.fullmatch(stem)) else stem
    if frame := _FRAME.fullmatch(re.sub(r"_(jpe?g|png|bmp)$", "", stem)):
        return f"clip {frame[1]}"  # whose frames may be in any class
    return "/".join([*folders, stem])
