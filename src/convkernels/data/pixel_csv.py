"""A CSV file with a row of pixels per image, and perhaps a label, as on Kaggle."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from . import labels, table
from .arrays import checked_images, square_shape
from .dataset import Dataset, numbered, of_splits
from .errors import DataError, listing
from .labelling import Labelling
from .roles import choose_splits, role_of
from .streams import check_memory
from .table import Row

_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+([eE][-+]?\d+)?")
_CHECK_EVERY = 1024  # rows between looks at the free memory


class NoSuchColumnError(DataError):
    """The header lacks the title that was given for the labels."""


def read(path: Path, channel_axis: int | str, labelling: Labelling) -> Dataset:
    parts: dict[int, str] = {}
    rows = _spread(table.rows(path), parts)
    header, preview = _find_header(list(islice(rows, table.PREVIEW)), path)
    if header:
        width = len(header.cells)
        columns, label = _titled_columns(header, path, labelling.column)
    elif labelling.column is not None:
        raise DataError(f"{path} has no header, so no column is titled {labelling.column}")
    else:
        width = Counter(len(row.cells) for row in preview).most_common(1)[0][0]
        columns, label = _untitled_columns(preview, width, path)

    pixels: list[np.ndarray] = []
    cells_by_line = {}
    for line, cells in chain(preview, rows):
        if header and cells == header.cells:  # files joined end to end
            continue
        if not max(columns[-1], label or 0) < len(cells) <= width:
            raise DataError(
                f"{path}, line {line}: {len(cells):,} values where {width:,} are expected; "
                "mend or remove the row, or copy the file again if it is truncated"
            )
        pixels.append(_pixels(cells, columns, f"{path}, line {line}"))
        cells_by_line[line] = "" if label is None else table.clean(cells[label])
        if len(pixels) % _CHECK_EVERY == 0:
            check_memory(len(pixels) * pixels[-1].nbytes, f"{path} needs over", "split the file")

    array = np.stack(pixels)
    if label is not None and not header:
        _check_label_is_first(array, list(cells_by_line.values()), label, path)
    images = checked_images(array, channel_axis, str(path))
    title = table.clean(header.cells[label]) if header and label is not None else ""
    usage = np.array([parts.get(line, "") for line in cells_by_line])
    parsed, lines = labels.parse(cells_by_line, title, path, labelling), np.array([*cells_by_line])
    whole, splits = numbered(images, None, path), []
    for name in choose_splits(dict.fromkeys(usage.tolist()), path):
        rows_of = np.flatnonzero(usage == name)
        column = [parsed.get(line) for line in lines[rows_of].tolist()]
        filled = [label is not None for label in column]
        if any(filled) and not labelling.predicting:
            labels.warn_of_blanks(lines[rows_of].tolist(), parsed, path)
            rows_of, column = rows_of[filled], [label for label in column if label is not None]
        split = whole if len(rows_of) == len(whole) else whole[rows_of]
        splits.append(replace(split, labels=labels.as_column(column, labelling)))
    return replace(of_splits(splits), label_title=title)


def _spread(rows: Iterator[Row], parts: dict[int, str]) -> Iterator[Row]:
    """Give each pixel a column, where one titled pixels holds them all, as in FER2013.

    ``parts`` receives each line's split, if a column titled usage says it.
    """
    preview = list(islice(rows, table.PREVIEW))
    for index, header in enumerate(preview[:-1]):
        titles = [table.clean(title).lower() for title in header.cells]
        if "pixels" in titles[: len(preview[index + 1].cells)]:
            packed = titles.index("pixels")
            if (count := len(preview[index + 1].cells[packed].split())) > 3:
                break
    else:
        yield from chain(preview, rows)
        return
    usage = titles.index("usage") if "usage" in titles else None
    rest = [column for column in range(len(titles)) if column not in (packed, usage)]
    yield Row(header.line, [*(titles[i] for i in rest), *(f"pixel{i}" for i in range(count))])
    for line, cells in chain(preview[index + 1 :], rows):
        if cells != header.cells:
            cells += [""] * (len(titles) - len(cells))
            if usage is not None:
                part = table.clean(cells[usage])
                parts[line] = "val" if part == "PublicTest" else role_of(part) or part
            yield Row(
                line, [*(cells[i] for i in rest), *cells[packed].split(), *cells[len(titles) :]]
            )


def _find_header(rows: list[Row], path: Path) -> tuple[Row | None, list[Row]]:
    """The header, if any, and the rows after it. Titles and notes above it are passed over."""
    widest = max((len(row.cells) for row in rows), default=0)
    header = None
    for index, row in enumerate(rows):
        numbers = [number for number in map(_number, row.cells) if number is not None]
        counting = len(numbers) > 3 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
        if 2 * len(numbers) > len(row.cells) > 3 and (header or not counting):
            return header, rows[index:]
        if 2 * sum(map(bool, row.cells)) > widest:  # pandas's default titles are 0, 1, 2…
            if header:
                return header, rows[index:]
            header = row if counting or len(row.cells) > 3 else None
    raise DataError(
        f"{path} has no rows of pixels, one value to a column; if it lists file names and "
        "labels, pass the pictures' folder, with this file as the labels"
    )


def _titled_columns(header: Row, path: Path, wanted: str | None) -> tuple[list[int], int | None]:
    """The pixels' columns in their order, and the label's."""
    titles = dict(enumerate(map(table.clean, header.cells)))
    if not (named := labels.titled(titles, wanted)) and wanted is not None:
        raise NoSuchColumnError(
            f"{path} has no column titled {wanted}; it has {listing(titles.values())}"
        )
    numbers = {
        column: re.findall(r"\d{1,9}", title)
        for column, title in titles.items()
        if re.search(r"\d", title) and not labels.is_index(title) and column not in named
    }
    others = {column: title for column, title in titles.items() if column not in numbers}
    found = named or labels.label_columns(others)
    if len(found) > 1 or not numbers:
        raise DataError(
            f"{path}, line {header.line}: it isn't clear which of the columns "
            f"{listing(others.values())} are labels and pixels; title them label, pixel0, "
            "pixel1…, or pass --label-column"
        )
    columns = list(numbers)
    if len({re.sub(r"\d+", "", titles[column], count=1).lower() for column in columns}) == 1:
        columns.sort(key=lambda column: int(numbers[column][0]))
    return columns, found[0] if found else None


def _untitled_columns(rows: list[Row], width: int, path: Path) -> tuple[list[int], int | None]:
    if square_shape(width) or not square_shape(width - 1):
        return list(range(width)), None
    if all(_number(row.cells[-1]) is None for row in rows):
        return list(range(width - 1)), width - 1
    return list(range(1, width)), 0


def _check_label_is_first(pixels: np.ndarray, cells: list[str], column: int, path: Path) -> None:
    """A pixel resembles its neighbour and a label doesn't, which gives away a label at the end."""
    first = [number for number in map(_number, cells) if number is not None]
    if column == 0 and len(first) == len(cells):
        first_gap = np.abs(np.array(first) - pixels[:, 0]).mean()
        last_gap = np.abs(pixels[:, -1].astype(float) - pixels[:, -2]).mean()
        if last_gap > 3 * first_gap:
            raise DataError(
                f"{path} has no header, and its labels may be in the last column rather than the "
                "first; add a header with the titles label, pixel0, pixel1…"
            )


def _pixels(cells: list[str], columns: list[int], where: str) -> np.ndarray:
    """One row's pixels, as bytes if they fit, which keeps a large file small in memory."""
    try:
        chosen = [cells[column] for column in columns]
    except IndexError:
        raise DataError(f"{where}: the row is cut short; mend or remove it") from None
    try:
        return np.frombuffer(bytes(map(int, chosen)), np.uint8)
    except ValueError:
        numbers = [_number(cell) for cell in chosen]
    if None in numbers:
        column = columns[numbers.index(None)]
        raise DataError(
            f"{where}, column {column + 1}: {cells[column][:40]!r} isn't a finite number with "
            "one reading; write it like 1234 or 1.234"
        )
    values = np.array(numbers, np.float64)
    fits = ((values >= 0) & (values <= 255) & (values % 1 == 0)).all()
    return values.astype(np.uint8) if fits else values


def _number(cell: str) -> float | None:
    try:
        number = float(cell)
    except ValueError:
        cell = table.clean(cell).replace("−", "-")
        try:
            number = float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
        except ValueError:
            return None
    return number if math.isfinite(number) else None
