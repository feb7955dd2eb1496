"""A CSV file that gives a label to each picture of a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from . import json_table, labels, table
from .errors import DataError, listing, warn
from .finder import Finder
from .labelling import Labelling
from .pictures import is_picture
from .roles import words
from .table import Row

SUFFIXES = (*table.SUFFIXES, ".jsonl")  # of the tables that a folder is searched for

_TITLES = {"label", "class", "target"}
# What `predict` writes: the answer, and the columns about it.
_ANSWERS = {"label", "name", "value"}
_PREDICTED = re.compile(
    r"(probability|std|unfamiliar|flagged|low|high|set|error)(_\d+)?|(label|name|value)_\d+"
)
_FLAGS = {"0": False, "0.0": False, "0,0": False, "false": False, "": False}
_FLAGS |= {"1": True, "1.0": True, "1,0": True, "true": True}


class NotLabelsError(DataError):
    """The file is no table of these pictures' labels, as opposed to one with a mistake in it."""


class Listing:
    """A table with a column that names pictures under ``root``."""

    def __init__(
        self, path: Path, root: Path, finder: Finder, labelling: Labelling | None = None
    ) -> None:
        self.path, self.root, self._labelling = path, root, labelling or Labelling()
        self.title = ""  # of the labels' column, once `labelled` has found it
        try:
            place = PurePosixPath(Path(os.path.relpath(path, root)).as_posix())
        except ValueError:  # on Windows, it is on another drive
            place = PurePosixPath(path.name)
        self.find = cache(lambda cell: finder.find(cell, place))
        try:
            read = json_table.rows if path.suffix.lower() in json_table.SUFFIXES else table.rows
            rows = [Row(line, list(map(table.clean, cells))) for line, cells in read(path)]
        except DataError as error:
            raise NotLabelsError(str(error)) from None
        column = _file_column(rows, self.find)
        if column is None:
            raise NotLabelsError(
                f"{path} names none of the pictures in {root}; it needs a column of file names, "
                f"such as {finder.names[0]}, and one of labels"
            )
        cells = (_cell(row, column) for row in rows)
        start = next(i for i, x in enumerate(cells) if self.find(x) or is_picture(x) or x.isdigit())
        self.file_column = column
        above = [row for row in reversed(rows[:start]) if row.cells[1:]] or [Row(0, [])]
        # Titles and notes may stand above the header, and units below it.
        named = self._labelling.column, self._labelling.groups
        wanted = {*_TITLES, *(title.lower() for title in named if title)}
        titled = [x for x in above[:2] if wanted & {cell.lower() for cell in x.cells}]
        is_units = above[1:] and not _cell(above[0], column) and _cell(above[1], column)
        self.header = (titled or above[bool(is_units) :])[0]
        self.rows = [row for row in rows[start:] if row.cells != self.header.cells]

    @property
    def holds_predictions(self) -> bool:
        said = words(f"{self.header.cells} {self.path.name}")
        return (
            "probability" in said
            or "submission" in said
            or self.header.cells[:3] == ["file", "value", "std"]
        )

    @property
    def says_labels(self) -> bool:
        """Whether the file's name or a column's title says that it holds labels."""
        named = {"label", "labels", "classes"} & set(words(self.path.name))
        titles = dict(enumerate(self.header.cells))
        named |= {titles[k] for k in labels.titled(titles, self._labelling.column)}
        return bool(named) or any(labels.is_label(titles[i]) for i in labels.label_columns(titles))

    def labelled(self) -> dict[str, Any]:
        """Each listed picture's label, or None if its cell is blank, in the table's order."""
        self.title, cells = self._label_cells()
        lines: dict[str, int] = {}
        missing = []
        for row in self.rows:
            name, where = _cell(row, self.file_column), f"{self.path}, line {row.line}"
            found = self.find(name)
            if len(found) > 1:
                raise DataError(f"{where}: {name!r} could be {listing(found)}; give its whole path")
            if not found:
                if cells[row.line]:
                    missing.append(f"{name!r} (line {row.line})")
            elif found[0] not in lines or not cells[lines[found[0]]]:
                lines[found[0]] = row.line
            elif cells[row.line] not in ("", cells[first := lines[found[0]]]):
                raise DataError(
                    f"{self.path} gives {name} different labels on lines {first} and {row.line}; "
                    "keep one"
                )
        if missing:
            lack = f"{self.path} lists pictures that aren't in {self.root}: {listing(missing)}"
            if not self._labelling.predicting:
                raise DataError(f"{lack}; add them, or remove those rows")
            warn(lack)
        own = {line: cells[line] for line in lines.values()}
        parsed = labels.parse(own, self.title, self.path, self._labelling)
        if not self._labelling.predicting:
            if not parsed:
                raise NotLabelsError(f"{self.path} has no labels: its cells are all blank")
            labels.warn_of_blanks(list(lines.values()), parsed, self.path)
        return {name: parsed.get(line) for name, line in lines.items()}

    def column(self, title: str | None) -> dict[str, str]:
        """Each picture's cell under this title. None means "group", or the only other one."""
        titles = [cell.casefold() for cell in self.header.cells]
        others = {k for row in self.rows for k in range(len(row.cells))} - {self.file_column}
        if (wanted := table.clean(title or "group").casefold()) in titles:
            others = {titles.index(wanted)}
        elif title is not None or len(others) != 1:
            raise NotLabelsError(f"{self.path} has no column titled {wanted}")
        (column,) = others
        found: dict[str, str] = {}
        for row in self.rows:
            names, cell = (
                self.find(_cell(row, self.file_column)),
                labels.as_group(_cell(row, column)),
            )
            if len(names) != 1 or labels.is_missing(cell):
                continue
            if found.setdefault(names[0], cell) != cell:
                raise DataError(f"{self.path}, line {row.line}: {names[0]} has a second group")
        return found

    def _label_cells(self) -> tuple[str, dict[int, str]]:
        """The title of the column of labels, and its cells by line."""
        header, rows = self.header, self.rows
        for row in rows:
            if len(row.cells) > len(header.cells) > self.file_column and _cell(header, 0):
                raise DataError(
                    f"{self.path}, line {row.line}: more values than the header has titles; "
                    "put quotes round any that contain the separator"
                )
        if self._labelling.column is None:
            return self._guessed_cells()
        titles = dict(enumerate(header.cells))
        if len(columns := labels.titled(titles, self._labelling.column)) != 1:
            raise NotLabelsError(
                f"{self.path} must have one column titled {self._labelling.column}, and has "
                f"{listing(header.cells) or 'no header'}"
            )
        return titles[columns[0]], {row.line: _cell(row, columns[0]) for row in rows}

    def _guessed_cells(self) -> tuple[str, dict[int, str]]:
        header, rows = self.header, self.rows
        filled = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
        # A column that is titled as the labels is the labels, even if it is empty.
        empty = {k: title for k, title in enumerate(header.cells) if title and k not in filled}
        meant = [column for column, title in empty.items() if labels.is_label(title)]
        titles = {k: _cell(header, k) for k in sorted(filled + meant) if k != self.file_column}
        if len(titles) > 1:
            for column in labels.titled(titles, self._labelling.groups)[:1]:
                del titles[column]
        if self.holds_predictions and _cell(header, 0) == "file" and _ANSWERS & {*titles.values()}:
            titles = {k: x for k, x in titles.items() if not _PREDICTED.fullmatch(x)}
            if {"label", "name"} <= {*titles.values()}:
                self._check_names()
        columns = labels.label_columns(titles) if header.cells else list(titles)
        others = {column: title for column, title in titles.items() if not labels.is_index(title)}
        if not {"label", "class"} & {text.lower() for text in others.values()}:
            flags = all(_cell(row, column).lower() in _FLAGS for row in rows for column in others)
            flags = flags and len(others) > 1
            if flags and (columns[1:] or all(len(_marked(row, others)) == 1 for row in rows)):
                return "", {row.line: self._one_hot(row, others) for row in rows}
            if len(columns) == 1 and len(rivals := others | empty) > 1:
                warn(
                    f"{self.path}: of the columns {listing(rivals.values())}, the labels are taken "
                    f"from {titles[columns[0]]}; --label-column chooses another"
                )
        if len(columns) != 1:
            choices = listing(titles[column] or f"column {column + 1}" for column in columns)
            cause = f"could have its labels in {choices}" if columns else "has no labels"
            raise NotLabelsError(
                f"{self.path} {cause}; name their column with --label-column (label_column= in "
                "Python), or give it a header with one column titled label"
            )
        if (column := columns[0]) in empty:
            raise NotLabelsError(f"{self.path} has no labels: its column {empty[column]} is empty")
        return titles[column], {row.line: _cell(row, column) for row in rows}

    def _check_names(self) -> None:
        """`predict` writes a class and its name. If only one was corrected, nothing says which."""
        columns = [self.header.cells.index(title) for title in ("label", "name")]
        first: dict[tuple[int, str], Row] = {}
        for row in self.rows:
            for column in columns:
                earlier = first.setdefault((column, _cell(row, column)), row)
                if any(_cell(row, k) != _cell(earlier, k) for k in columns):
                    raise DataError(
                        f"{self.path}: lines {earlier.line} and {row.line} pair label and name "
                        "differently; correct both columns, or delete the one that you left alone"
                    )

    def _one_hot(self, row: Row, classes: dict[int, str]) -> str:
        if len(marked := _marked(row, classes)) > 1:
            raise NotLabelsError(
                f"{self.path} is multi-label: line {row.line} marks {listing(marked)}, and a "
                "picture must be in one class; name the column to learn with --label-column"
            )
        return marked[0] if marked else ""


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _marked(row: Row, classes: dict[int, str]) -> list[str]:
    return [name for column, name in classes.items() if _FLAGS[_cell(row, column).lower()]]


def _file_column(rows: list[Row], find: Callable[[str], list[str]]) -> int | None:
    """The column that names the most pictures.

    Row numbers and labels can match pictures called 0.png, 1.png…, so extensions count first.
    """
    found: dict[int, set[str]] = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if find(cell):
                found[column].add(cell)

    def merit(column: int) -> tuple[int, int, bool]:
        titled = bool(_cell(rows[0], column))
        return sum(map(is_picture, found[column])), len(found[column]), titled

    return max(sorted(found), key=merit, default=None)
