"""The CSV file of labels. It is the only record of the work, and `fit` reads it."""

import csv
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._support.files import replacing
from ..data import DataError, json_table, labels, table
from ..data.finder import Finder
from ..data.label_csv import Listing
from ..data.labelling import Labelling
from ..learning.files.model_file import locked
from ..learning.labelling import How
from ..report.table import inert

_OWN_TITLES = "how", "step", "reviewed"
_HOW = {how.name.lower(): how for how in How}


class Entry(NamedTuple):
    """What the table says of one picture."""

    label: str = ""
    how: How = How.GIVEN
    step: int = 0  # counts the answers. It is 0 for a label that came with the pictures.
    reviewed: bool = False

    @property
    def version(self) -> int:
        """Changes with the entry, so that a tab can say which one it saw."""
        return zlib.crc32(repr(tuple(self)).encode())


class Sheet:
    """The table at ``path``, or until that exists, the one at ``start``.

    Rows and columns that aren't the page's are written back as they were. ``title`` is that of the
    labels' column, if it must be named.
    """

    def __init__(
        self,
        path: Path,
        root: Path,
        names: list[str],
        start: Path | None = None,
        title: str | None = None,
    ) -> None:
        self.path, self._root, self._finder, self._title = path, root, Finder(names), title
        self.entries: dict[str, Entry] = {}
        self.strays: list[str] = []  # rows that name no picture
        self._rows: list[list[str]] = [["file", title or "label", *_OWN_TITLES]]
        self._columns = list(range(5))  # of those five titles
        self._places: dict[str, list[int]] = {}  # each picture's rows
        self._is_foreign = False
        self._stamp = _stamp(path)
        if source := path if path.exists() else start:
            self._read(source)

    @contextmanager
    def current(self) -> Iterator[bool]:
        """Keep other writers out, and yield whether the file had changed and was read again."""
        with locked(self.path):
            has_changed = (stamp := _stamp(self.path)) not in (self._stamp, None)
            if has_changed:
                self._read(self.path)
                self._stamp = stamp
            yield has_changed

    def write(self, changes: dict[str, Entry]) -> None:
        """Replace the file with one that has these entries. If that fails, nothing has changed."""
        rows, places = self._rows.copy(), {}
        for name, (label, how, step, reviewed) in changes.items():
            if name not in self._places:
                places[name] = [len(rows)]
                rows.append(_with([], {self._columns[0]: inert(name)}))
            own = inert(label), how.name.lower() * (how != How.GIVEN), step, "yes" * reviewed
            for place in places.get(name) or self._places[name]:
                rows[place] = _with(rows[place], dict(zip(self._columns[1:], own, strict=True)))
        if self._is_foreign and self.path.exists():  # its comments and its format would be lost
            with replacing(self.path.with_name(f".{self.path.name}.original")) as temporary:
                shutil.copyfile(self.path, temporary)
        with replacing(self.path) as temporary:
            with temporary.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter=",\t"[self.path.suffix == ".tsv"]).writerows(rows)
            stamp = _stamp(temporary)
        self._rows, self._stamp, self._is_foreign = rows, stamp, False
        self._places |= places
        self.entries |= changes

    def _read(self, path: Path) -> None:
        reader = json_table if path.suffix.lower() in json_table.SUFFIXES else table
        if not (cells := dict(reader.rows(path))):
            return
        listing = Listing(path, self._root, self._finder, Labelling(column=self._title))
        titles = _with(listing.header.cells, {max(map(len, cells.values())): ""})[:-1]
        columns = self._columns_of(titles, listing.file_column, path)
        header = _with(cells.get(listing.header.line, []), {max(len(titles), *columns): ""})
        own_titles = "file", self._title or "label", *_OWN_TITLES
        for column, title in zip(columns, own_titles, strict=True):
            header[column] = header[column] or title
        header = header if header[-1] else header[:-1]
        cells = dict(sorted((cells | {listing.header.line: header}).items()))
        index = {line: place for place, line in enumerate(cells)}

        entries: dict[str, Entry] = {}
        places: dict[str, list[int]] = {}
        strays = []
        # A model's own guesses must not pass for checks of it.
        usual = How.CONFIRMED if listing.holds_predictions else How.GIVEN
        for line, row in listing.rows:
            cell, *values = (row[k] if k < len(row) else "" for k in columns)
            found, entry = listing.find(cell), _entry(values, usual)
            if len(found) > 1:
                raise DataError(f"{path}, line {line}: {cell!r} could be several pictures")
            if not found:
                strays.append(cell)
                continue
            earlier = entries.get(found[0], entry)
            if entry.label and earlier.label not in ("", entry.label):
                raise DataError(f"{path}, line {line}: {cell} has a second label; keep one")
            entries[found[0]] = entry if entry.label else earlier
            places.setdefault(found[0], []).append(index[line])
        self._rows = [row + [""] * (len(header) - len(row)) for row in cells.values()]
        self._columns, self._places = columns, places
        self._is_foreign = columns[-1] >= len(titles)
        self.entries, self.strays = entries, strays

    def _columns_of(self, titles: list[str], files: int, path: Path) -> list[int]:
        """The columns of the files, the labels and `_OWN_TITLES`. Missing ones go at the end."""
        others = {k: x for k, x in enumerate(titles) if k != files and x not in _OWN_TITLES}
        if self._title:
            found = labels.titled(others, self._title)
        elif any(titles):
            found = labels.label_columns(others)
        else:
            found = list(others)
        # The page writes in this column, so a guess won't do.
        is_guess = (
            any(titles) and not self._title and not all(labels.is_label(titles[k]) for k in found)
        )
        if len(found) > 1 or is_guess:
            raise DataError(
                f"{path} has no single column titled label; name the labels' column with "
                "--label-column, which adds it if it is new"
            )
        label = found[0] if found else len(titles)
        if set(_OWN_TITLES) <= set(titles):
            return [files, label, *map(titles.index, _OWN_TITLES)]
        if taken := set(_OWN_TITLES) & set(titles):
            raise DataError(
                f"{path} has a column {min(taken)}, a title that the page needs; rename it"
            )
        end = max(len(titles), label + 1)
        return [files, label, *range(end, end + len(_OWN_TITLES))]


def _entry(cells: list[str], usual: How) -> Entry:
    """A person may have filled in or emptied the label of any row."""
    label, how, step, reviewed = cells
    label, way = "" if labels.is_missing(label) else label, _HOW.get(how, usual)
    way = way if label or way == How.SKIPPED else How.GIVEN
    return Entry(
        label, way, int(step) if step.isdecimal() and len(step) < 10 else 0, bool(reviewed)
    )


def _with(row: list[str], cells: dict[int, object]) -> list[str]:
    """A copy of ``row`` with these cells, made longer if it must be."""
    row = row + [""] * (max(cells) + 1 - len(row))
    for column, value in cells.items():
        row[column] = str(value)
    return row


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
