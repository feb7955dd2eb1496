"""A CSV file that gives a label to each picture of a folder."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from . import table
from .errors import DataError, listing
from .pictures import is_picture
from .roles import role_of, words
from .table import Row


class NotLabelsError(DataError):
    """The file is no table of these pictures' labels, as opposed to one with a mistake in it."""


def read(path: Path, root: Path, names: list[str], *, asked: bool) -> dict[str, Any]:
    """The label of each picture that the file lists, in its order.

    ``names`` are the pictures under ``root``. Unless ``asked`` for by name, a file of
    predictions isn't taken for labels.
    """
    try:
        rows = [Row(line, list(map(table.clean, cells))) for line, cells in table.rows(path)]
    except DataError as error:
        raise NotLabelsError(str(error)) from None
    finder = _Finder(names, path, root)
    column = _file_column(rows, finder)
    if column is None:
        raise NotLabelsError(
            f"{path} names none of the pictures in {root}; it needs a column of file names, "
            f"such as {names[0]}, and one of labels"
        )

    def is_data(row: Row) -> bool:
        cell = _cell(row, column)
        return bool(finder.find(cell)) or is_picture(cell) or cell.isdigit()

    start = next(index for index, row in enumerate(rows) if is_data(row))
    header = next((row for row in reversed(rows[:start]) if len(row.cells) > 1), Row(0, []))
    rows = [row for row in rows[start:] if row.cells != header.cells]
    if not asked and {"probability", "submission"} & set(words(f"{header.cells} {path.name}")):
        raise NotLabelsError(f"{path} looks like predictions; pass it as the labels to use it")
    label = _label_column(header, rows, column, path)

    lines: dict[str, int] = {}
    cells = {}
    missing = []
    for row in rows:
        name, cells[row.line] = _cell(row, column), _cell(row, label)
        found = finder.find(name)
        if len(found) > 1:
            raise DataError(
                f"{path}, line {row.line}: {name!r} could be {listing(found)}; give its whole path"
            )
        if not found:
            missing.append(f"{name!r} (line {row.line})")
        elif cells[first := lines.setdefault(found[0], row.line)] != cells[row.line]:
            raise DataError(
                f"{path} gives {name} different labels on lines {first} and {row.line}; keep one"
            )
    if missing:
        raise DataError(
            f"{path} lists pictures that aren't in {root}: {listing(missing)}; "
            "add them, or remove those rows"
        )
    labels = table.parse_labels({line: cells[line] for line in lines.values()}, path)
    return dict(zip(lines, labels.tolist(), strict=True))


class _Finder:
    """Finds a picture by its path or the end of it, with or without the extension."""

    def __init__(self, names: list[str], path: Path, root: Path) -> None:
        self.role = role_of(path.name) or "train"
        self.folder = Path(os.path.relpath(path.parent, root)).as_posix()
        self.by_ending: dict[str, list[str]] = defaultdict(list)
        for name in names:
            whole = table.clean(name)
            for spelling in (whole, whole.rpartition(".")[0]):
                for ending in _endings(spelling.casefold()):
                    self.by_ending[ending].append(name)

    def find(self, cell: str) -> list[str]:
        cell = cell.replace("\\", "/").removeprefix("./")
        cell = re.sub(r"^(\d+)\.0+$", r"\1", cell)  # a number that was saved as a float
        ending = next((end for end in _endings(cell.casefold()) if end in self.by_ending), None)
        if ending is None:
            return []
        found = self.by_ending[ending]
        if ending != cell.casefold():  # extra folders may only be those above the data's own
            found = [name for name in found if name.count("/") == ending.count("/")]
        if len(found) > 1:
            for meant in (str(PurePosixPath(self.folder, cell)), cell):
                if exact := [name for name in found if table.clean(name) == meant]:
                    return exact
            return [name for name in found if role_of(name) == self.role] or found
        return found


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _file_column(rows: list[Row], finder: _Finder) -> int | None:
    """The column that names the most pictures.

    Row numbers and labels can match pictures called 0.png, 1.png…, so extensions count first.
    """
    found: dict[int, set[str]] = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell not in found[column] and finder.find(cell):
                found[column].add(cell)

    def merit(column: int) -> tuple[int, int, bool]:
        titled = bool(_cell(rows[0], column))
        return sum(map(is_picture, found[column])), len(found[column]), titled

    return max((column for column in found if found[column]), key=merit, default=None)


def _label_column(header: Row, rows: list[Row], file_column: int, path: Path) -> int:
    filled = sorted({index for row in rows for index, cell in enumerate(row.cells) if cell})
    titles = {column: _cell(header, column) for column in filled if column != file_column}
    for row in rows:
        if len(row.cells) > len(header.cells) > file_column and _cell(header, 0):
            raise DataError(
                f"{path}, line {row.line}: more values than the header has titles; "
                "put quotes round any that contain the separator"
            )
    columns = table.label_columns(titles) if header.cells else list(titles)
    if len(columns) != 1:
        choices = listing(titles[column] or f"column {column + 1}" for column in columns)
        cause = f"could have its labels in {choices}" if columns else "has no labels"
        raise NotLabelsError(f"{path} {cause}; give it a header with one column titled label")
    return columns[0]
