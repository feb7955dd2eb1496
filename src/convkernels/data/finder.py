"""Finding the picture that a cell of a table names."""

import re
from collections import defaultdict
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote

from .roles import role_of
from .table import clean


class Finder:
    """Finds one of ``names`` by its path or the end of it, with or without the extension."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for name in names:
            whole = clean(name)
            for spelling in (whole, whole.rpartition(".")[0]):
                self._by_path[spelling].append(name)
                for ending in _endings(spelling.casefold()):
                    self._by_ending[ending].append(name)

    def find(self, cell: str, table: PurePosixPath) -> list[str]:
        """The pictures that ``cell`` could name, in the table at this path from the root."""
        for spelling in _spellings(cell):
            if found := self._find(spelling, table):
                return found
        return []

    def _find(self, cell: str, table: PurePosixPath) -> list[str]:
        cell = cell.replace("\\", "/").removeprefix("./")
        cell = re.sub(r"^(\d+)\.0+$", r"\1", cell)  # a number that was saved as a float
        ending = next((end for end in _endings(cell.casefold()) if end in self._by_ending), None)
        if ending is None:
            return []
        found = self._by_ending[ending]
        if ending != cell.casefold():  # extra folders may only be those above the data's own
            found = [name for name in found if name.count("/") == ending.count("/")]
        if len(found) > 1:
            for meant in (str(table.parent / cell), cell):
                if exact := self._by_path.get(meant):
                    return exact
            role = role_of(table.name) or "train"
            return [name for name in found if role_of(name) == role] or found
        return found

    def has(self, path: str) -> bool:
        """Whether there is a picture at this path, which may lack the extension."""
        return clean(path) in self._by_path


def _spellings(cell: str) -> list[str]:
    """The paths that a cell may mean, the likeliest first. It may be a URL."""
    path, _, query = cell.partition("?")
    if local := parse_qs(query).get("d"):  # Label Studio's /data/local-files/?d=PATH
        return [clean(local[0])]
    if not re.search("[%?]|/upload/", cell):
        return [cell]
    path = clean(unquote(path))
    # Label Studio puts eight hexadecimal digits before the name of an uploaded file.
    return [cell, path, re.sub(r"^.*/upload/\d+/[0-9a-f]{8}-", "", path)]


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
