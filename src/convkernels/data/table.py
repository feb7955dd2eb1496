"""CSV files as spreadsheets and people save them: the rows, and a column of labels."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .errors import DataError, listing, warn
from .roles import words
from .streams import opened

SUFFIXES = (".csv", ".tsv")
PREVIEW = 50  # rows from which a file's layout is decided

_MAX_LINE = 1 << 24
_LABEL_WORDS = ("label", "labels", "class", "category", "target", "y", "species", "breed", "digit")
_INDEX_NAMES = ("", "id", "index", "row", "unnamed 0", "image id", "file", "filename", "path")
# Not 007, which is a name, nor 1,000, which has two readings.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})([.,](?!\d{3}$)\d+)?([eE][-+]\d\d?)?", re.ASCII)
_MISSING = ("", "NA", "N/A", "n/a", "NaN", "NULL", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_MISSING_NUMBER = ("nan", "null", "None", "-", "?")


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty ones at the end


def rows(path: Path) -> Iterator[Row]:
    """The rows that hold something, whatever the encoding and the separator."""
    lines = _lines(path)
    preview = list(islice(lines, PREVIEW))
    if preview and (hint := re.fullmatch(r'"?sep=(.)"?\s*', preview[0])):  # Excel's
        separator, preview[0] = hint[1], "\n"
    else:
        separator = _separator(preview)
    reader = csv.reader(chain(preview, lines), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells and not re.match(r"#(\s|$)", cells[0] if len(cells) < 3 else ""):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}; look for an unclosed quote") from None


def clean(cell: str) -> str:
    """A cell's text without padding or Excel's ="…", and with accents in one form."""
    cell = cell.strip().strip("\ufeff\u200b")
    return unicodedata.normalize("NFC", re.sub(r'^="(.*)"$', r"\1", cell))


def is_index(title: str) -> bool:
    """Whether a column with this title only numbers or names the rows."""
    return " ".join(words(title)) in _INDEX_NAMES


def label_columns(titles: dict[int, str]) -> list[int]:
    """Of columns by their titles, those that could be the labels. The plainest title wins."""
    said = {column: words(title) for column, title in titles.items()}
    return (
        [column for column in said if said[column] in (["label"], ["labels"])]
        or [column for column in said if len(said[column]) == 1 and said[column][0] in _LABEL_WORDS]
        or [column for column in said if set(said[column]) & set(_LABEL_WORDS)]
        or [column for column in said if not is_index(titles[column])]
    )


def parse_labels(cells: dict[int, str], path: Path) -> np.ndarray:
    """Labels, given by line: integers if all are, else text."""
    integers = {line: _integer(cell) for line, cell in cells.items()}
    others = [line for line in cells if integers[line] is None]
    numeric = len(others) < len(cells) and all(cells[line] in _MISSING_NUMBER for line in others)
    for line in others:
        if numeric or cells[line] in _MISSING:
            raise DataError(
                f"{path}, line {line}: the label is missing ({cells[line]!r}); "
                "fill it in, or remove the row"
            )
        if "\n" in cells[line] or "\r" in cells[line]:
            raise DataError(f"{path}, line {line}: the label spans lines; close its quote")
    if not others:
        return np.array(list(integers.values()))
    if len(others) == 1 and len(cells) > 3:
        raise DataError(
            f"{path}, line {others[0]}: the label {cells[others[0]]!r} is the only one that isn't "
            "a whole number; mend it, or remove the row"
        )
    labels = list(cells.values())
    if labels[-1].lower() in ("total", "grand total", "sum") and labels.count(labels[-1]) == 1:
        raise DataError(f"{path}, line {max(cells)} is a row of totals; remove it")
    _warn_of_twins(sorted(set(labels)), path)
    return np.array(labels)


def _integer(cell: str) -> int | None:
    """The whole number that a cell spells, as 3, 3.0 and 3e+00 do."""
    number = Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    return int(number) if number is not None and abs(number) < 2**63 and number % 1 == 0 else None


def _warn_of_twins(classes: list[str], path: Path) -> None:
    # Single letters are let through: "a" and "A" are rightly two classes.
    plain = {
        name: unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        for name in classes
        if len(name) > 1
    }
    counts = Counter(plain.values())
    if twins := [name for name in plain if counts[plain[name]] > 1]:
        warn(f"{path}: these labels look alike, but are separate classes: {listing(twins)}")


def _lines(path: Path) -> Iterator[str]:
    with opened(path) as stream:
        encoding = _encoding(stream.read(4))
        stream.seek(0)
        # Bytes that aren't UTF-8 survive as surrogates, to be decoded again below.
        errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
        warned = False
        with io.TextIOWrapper(stream, encoding, errors) as text:
            while line := text.readline(_MAX_LINE):
                if "\0" in line or len(line) == _MAX_LINE:
                    raise DataError(f"{path} is not a text table; save it as CSV in UTF-8")
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    line = line.encode("utf-8", errors).decode("cp1252", "replace")
                    if not warned:
                        warn(f"{path} is read as Windows-1252; save it as UTF-8 if that is wrong")
                    warned = True
                yield line.rstrip("\x1a")  # DOS's end-of-file mark


def _encoding(start: bytes) -> str:
    if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32"
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    return {1: "utf-16-le", 0: "utf-16-be"}.get(start.find(0), "utf-8-sig")


def _separator(lines: list[str]) -> str:
    """The mark on the most lines. The comma loses ties, since it may be a decimal mark."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip("\n ") for line in lines]
    bare = [line for line in bare if line and not line.startswith("#")]
    counts = {mark: sum(mark in line for line in bare) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    spaced = sum(" " in line for line in bare)
    return " " if 2 * counts[best] < len(bare) and spaced > counts[best] else best
