"""Which pictures belong together: from a table's column, a level of folders, or their names."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from . import label_csv
from .errors import DataError, listing
from .finder import Finder
from .label_csv import Listing, NotLabelsError
from .layout import list_files

_WAYS = (
    "a CSV file, a column's title, folder, a folder's level such as 2, or a pattern such as '(.*)_'"
)


def groups_of(names: np.ndarray, rule: str, source: str, labels: Path | None) -> np.ndarray:
    """A group for each of the pictures ``names``, which are paths within ``source``."""
    root, files = Path(source).expanduser(), names.tolist()
    found: dict[str, str] | None
    if rule.lower().endswith(label_csv.SUFFIXES):
        found = Listing(Path(rule).expanduser(), root, Finder(files)).column(None)
    else:
        found = _from_column(rule, root, labels, files) or _from_names(rule, files)
    if lacking := [name for name in files if not (found or {}).get(name)]:
        raise DataError(f"--groups {rule} gives no group to {listing(lacking)}; it takes {_WAYS}")
    assert found is not None
    return np.array([found[name] for name in files])


def _from_column(title: str, root: Path, labels: Path | None, files: list[str]) -> dict[str, str]:
    inside = list_files(root) if root.is_dir() else []
    tables = [root / name for name in inside if name.lower().endswith(label_csv.SUFFIXES)]
    finder, found = Finder(files), dict[str, str]()
    for path in [labels.expanduser()] if labels else tables:
        try:
            found |= Listing(path, root, finder).column(title)
        except NotLabelsError:  # reading the labels has told of it
            continue
    return found


def _from_names(rule: str, files: list[str]) -> dict[str, str]:
    if rule == "folder" or re.fullmatch(r"-?[1-9]\d?", rule):
        level = -1 if rule == "folder" else int(rule) - (int(rule) > 0)
        folders = {name: PurePosixPath(name).parent.parts for name in files}
        return {name: at[level] for name, at in folders.items() if -len(at) <= level < len(at)}
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise DataError(f"--groups {rule} is no pattern ({error}); it takes {_WAYS}") from None
    # The folders are usually the classes, so a pattern sees them only if it asks to.
    matches = {x: pattern.search(x if "/" in rule else PurePosixPath(x).name) for x in files}
    return {x: match.group(min(pattern.groups, 1)) for x, match in matches.items() if match}
