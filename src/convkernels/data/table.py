"""The rows of CSV files, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from .errors import DataError, warn
from .streams import opened

SUFFIXES = (".csv", ".tsv")
PREVIEW = 50  # rows from which a file's layout is decided

_MAX_LINE = 1 << 24
_SAMPLE = 1 << 15  # characters from which the separator is decided
_SEPARATORS = "\t;|,"  # the comma loses ties, since it may be a decimal mark
_QUOTED = re.compile(r'(?<!\w)"(?:[^"]|"")*"')
_JOINED = re.compile(r"\t|\d *;|; *-?\d|\.[A-Za-z]{3,4} *[,;|]")  # a cell that is really two
_NAME_ENDS = re.compile(r'\.(?:png|jpe?g|tiff?|bmp|webp)"? *([\t;|,])', re.IGNORECASE)
# Unicode, and the Windows code pages that a few words can tell apart.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "gb18030", "big5hkscs", "cp949"),
)


class Row(NamedTuple):
    """One row of a table, and its line in the file."""

    line: int
    cells: list[str]  # without empty ones at the end


def rows(path: Path) -> Iterator[Row]:
    """The rows that hold something, whatever the encoding and the separator."""
    lines = _lines(path)
    preview = list(islice(lines, PREVIEW))
    reader = csv.reader(chain(preview, lines), delimiter=_separator(preview), skipinitialspace=True)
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
    """A cell's text without padding or the guards in ="007" and '+ve, with accents in one form."""
    cell = cell.strip().strip("\ufeff\u200b")
    cell = re.sub(r"^'\s*(?=[-+=@])", "", re.sub(r'^="(.*)"$', r"\1", cell))
    return unicodedata.normalize("NFC", cell)


def _lines(path: Path) -> Iterator[str]:
    with opened(path) as stream:
        encoding = _encoding(stream.read(_MAX_LINE))
        if not encoding.lower().startswith("utf"):
            warn(f"{path} is read in the encoding {encoding}; save it as UTF-8 if that is wrong")
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding) as text:
            try:
                while line := text.readline(_MAX_LINE):
                    if "\0" in line or len(line) == _MAX_LINE:
                        raise DataError(f"{path} is not a text table; save it as CSV in UTF-8")
                    yield line.rstrip("\x1a")  # DOS's end-of-file mark
            except UnicodeError:
                raise DataError(f"{path} is in an unknown encoding; save it as UTF-8") from None


def _encoding(start: bytes) -> str:
    import chardet

    # Figures, file names and repeats would drown the few words that show the encoding.
    lines = (line for line in start.splitlines() if not line.isascii())
    cells = {cell: 0 for line in lines for cell in re.split(b"[,;\t]", line) if not cell.isascii()}
    sample = start if b"\0" in start else b" ".join(cells)
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _separator(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    sample = "".join(lines)[:_SAMPLE]
    # Other marks may fill a cell, but they don't end a picture's name, or reach the header.
    ending = [found[1] for line in lines if (found := _NAME_ENDS.search(line))]
    if len(set(ending)) == 1 and 2 * len(ending) >= len(lines):
        return ending[0]
    bare = _QUOTED.sub("x", sample).splitlines()
    if len(everywhere := [mark for mark in _SEPARATORS if all(mark in x for x in bare)]) == 1:
        return everywhere[0]
    # Names and labels are full of spaces, so a space separates only where nothing else could.
    is_marked = 2 * sum(any(mark in line for mark in _SEPARATORS) for line in lines) >= len(lines)
    marks = [mark for mark in _SEPARATORS + " " * (not is_marked) if mark in sample] or [","]
    return max(marks, key=lambda mark: _fit(sample, mark))


def _fit(sample: str, mark: str) -> float:
    """High if ``mark`` cuts the lines into rows of few lengths, and into cells that look whole."""
    found = [line.split(mark) for line in _QUOTED.sub("x", sample).splitlines()] or [[""]]
    lengths = {len(row) for row in found}  # a row of one cell may be a title, so it counts half
    cuts = sum(1 - 1 / len(row) for row in found) / (len(lengths) - (1 in lengths) / 2)
    joined = [1 if _JOINED.search(cell) else (";" in cell) / 4 for row in found for cell in row]
    return cuts * (1.01 - sum(joined) / len(joined))
