"""Which column of a table holds the labels, what its cells mean, and doubts about the classes."""

import re
import unicodedata
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import numpy as np

from .errors import DataError, listing, warn
from .roles import words

_LABEL_WORDS = {"label", "labels", "class", "category", "target", "y", "species", "breed", "digit"}
_QUALIFIERS = {"id", "idx", "index", "name", "code", "number", "no", "true", "train", "test"}
_INDEX_NAMES = ("", "id", "index", "row", "unnamed 0", "image id", "file", "filename", "path")
# Not 007, which is a name, nor 1,000, which has two readings.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})([.,](?!\d{3}$)\d+)?([eE][-+]\d\d?)?", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_MISSING = ("", "NA", "N/A", "n/a", "NaN", "NULL", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_MISSING_NUMBER = ("nan", "null", "None", "-", "?")
_MOST_GRADES = 10  # more different numbers than this may be measurements


class MissingLabelError(DataError):
    """Some rows have no label, which matters for fitting and not for predicting."""


def is_index(title: str) -> bool:
    """Whether a column with this title only numbers or names the rows."""
    return " ".join(words(title)) in _INDEX_NAMES


def is_missing(cell: str) -> bool:
    return cell in _MISSING


def as_group(cell: str) -> str:
    """One spelling for 1, 1.0 and a full-width 1. Other numbers are names: 1.10 is not 1.1."""
    number = _integer(cell := unicodedata.normalize("NFKC", cell))
    return cell if number is None else str(number)


def is_label(title: str) -> bool:
    """As "tumour class" and "class_id" are, and "label_source" and "y_min" are not."""
    said = [word for word in words(title) if word not in _QUALIFIERS and not word.isdigit()]
    return bool(said) and said[-1] in _LABEL_WORDS and (said[-1] != "y" or len(said) == 1)


def label_columns(titles: dict[int, str]) -> list[int]:
    """Of columns by their titles, those that could be the labels. The plainest title wins."""
    said = {column: words(title) for column, title in titles.items() if not is_index(title)}
    if ["x"] in said.values() and ["y"] in said.values():  # coordinates
        said = {column: title for column, title in said.items() if title not in (["x"], ["y"])}
    return (
        [column for column in said if said[column] in (["label"], ["labels"])]
        or [column for column in said if len(said[column]) == 1 and is_label(titles[column])]
        or [column for column in said if is_label(titles[column])]
        or list(said)
    )


def parse(cells: dict[int, str], path: Path) -> np.ndarray:
    """Labels, given by line: integers if all are, else text."""
    integers = {line: _integer(cell) for line, cell in cells.items()}
    others = [line for line in cells if integers[line] is None]
    numeric = len(others) < len(cells) and all(cells[line] in _MISSING_NUMBER for line in others)
    for line in others:
        if numeric or cells[line] in _MISSING:
            raise MissingLabelError(
                f"{path}, line {line}: the label is missing ({cells[line]!r}); "
                "fill it in, or remove the row"
            )
        if "\n" in cells[line] or "\r" in cells[line]:
            raise DataError(f"{path}, line {line}: the label spans lines; close its quote")
    if not others:
        return np.array(list(integers.values()))
    graded = len(set(cells.values())) <= _MOST_GRADES or not _DECIMAL.fullmatch(cells[others[0]])
    if len(others) == 1 and len(cells) > 3 and graded:
        raise DataError(
            f"{path}, line {others[0]}: the label {cells[others[0]]!r} is the only one that isn't "
            "a whole number; mend it, or remove the row"
        )
    cells = _as_decimals(cells)
    spelt: dict[object, str] = {}  # 1 and 1.0 are one class, spelt as it is first
    labels = [
        cell if integers[line] is None else spelt.setdefault(integers[line], cell)
        for line, cell in cells.items()
    ]
    if labels[-1].lower() in ("total", "grand total", "sum") and labels.count(labels[-1]) == 1:
        raise DataError(f"{path}, line {max(cells)} is a row of totals; remove it")
    return np.array(labels)


def warn_of_doubts(train: np.ndarray | None, test: np.ndarray | None, where: object) -> None:
    """Name the classes that may not be what was meant, whatever the source of the labels."""
    if train is None or train.dtype.kind == "f":  # these are plainly no classes
        return
    classes = [str(label) for label in np.unique(train)]
    are_numbers = len(classes) > _MOST_GRADES and all(map(_DECIMAL.fullmatch, classes))
    if are_numbers and (2 * len(classes) > len(train) or None in map(_integer, classes)):
        warn(
            f"{where}: the labels are {len(classes):,} different numbers, each taken as a class; "
            "if they are measurements, bin them, or regress (fit --regress)"
        )
        return
    if train.dtype.kind != "U":  # numbers have one spelling
        return
    unseen = [] if test is None else np.setdiff1d(test, train).tolist()
    alike = defaultdict(list)
    for name in classes + unseen:
        alike[_plain(name)].append(name)
    if twins := [" and ".join(map(repr, names)) for names in alike.values() if len(names) > 1]:
        warn(
            f"{where}: these labels look alike, but are separate classes: {listing(twins)}; "
            "spell them the same if they are one"
        )
    if unseen:
        warn(f"{where}: the test split has classes that training lacks: {listing(unseen)}")


def are_measurements(labels: np.ndarray) -> bool:
    """Whether they are over ten different numbers, with fractions among them."""
    different = [str(label) for label in np.unique(labels)]
    are_numbers = len(different) > _MOST_GRADES and all(map(_DECIMAL.fullmatch, different))
    return are_numbers and any(float(each.replace(",", ".")) % 1 for each in different)


def as_numbers(labels: np.ndarray, names: np.ndarray, where: object) -> np.ndarray:
    texts = [str(label) for label in labels.tolist()]
    for name, text in zip(names, texts, strict=True):
        if (
            not _DECIMAL.fullmatch(text)
            or _TWO_READINGS.fullmatch(text)
            or not np.isfinite(float(text.replace(",", ".")))
        ):
            raise DataError(
                f"{where}: the measurement of {name} is {text!r}; write it as a plain number, "
                "such as 1234.5"
            )
    return np.array([float(text.replace(",", ".")) for text in texts])


def _integer(cell: str) -> int | None:
    """The whole number that a cell spells, as 3, 3.0 and 3e+00 do."""
    number = Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    return int(number) if number is not None and abs(number) < 2**63 and number % 1 == 0 else None


def _as_decimals(cells: dict[int, str]) -> dict[int, str]:
    """A column of fractions spelt as 0.5, for 0,5 and 5.0E-01 too. Any other stays as it is."""
    plain = {line: unicodedata.normalize("NFKC", cell) for line, cell in cells.items()}
    if not all(_DECIMAL.fullmatch(x) and not _TWO_READINGS.fullmatch(x) for x in plain.values()):
        return cells
    pointed = {line: cell.replace(",", ".") for line, cell in plain.items()}
    return {
        line: f"{Decimal(x):f}" if re.search("[eE][-+]", x) else x for line, x in pointed.items()
    }


def _plain(name: str) -> object:
    """What labels that look alike have in common. "a" and "A" are rightly two classes."""
    if _DECIMAL.fullmatch(name):
        return Decimal(name.replace(",", "."))
    text = unicodedata.normalize("NFKC", name).strip()
    text = re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", text)
    return text.casefold().rstrip(".") if len(text) > 1 else text
