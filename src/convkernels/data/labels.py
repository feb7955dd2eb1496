"""Which column of a table holds the labels, what its cells mean, and doubts about the classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from . import tags
from .errors import DataError, listing, warn
from .labelling import Labelling
from .measurements import MOST_GRADES, are_measurements, is_quantity
from .roles import words
from .table import clean

_LABEL_WORDS = {"label", "labels", "class", "category", "target", "y", "species", "breed", "digit"}
_QUALIFIERS = {"id", "idx", "index", "name", "code", "number", "no", "true", "train", "test"}
_INDEX_NAMES = ("", "id", "index", "row", "unnamed 0", "image id", "file", "filename", "path")
# Not 007, which is a name, nor 1,000, which has two readings.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17})([.,](?!\d{3}$)\d+)?([eE][-+]\d\d?)?", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_POINTED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_UNKNOWN = ("NA", "N/A", "n/a", "NaN", "NULL", "#N/A")
_FAULTS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!")  # of a spreadsheet's formula
_MISSING = ("", *_UNKNOWN, *_FAULTS)
_BLANK_NUMBERS = (*_UNKNOWN, "nan", "null", "None", "-", "?")
_TRUTHS = {"true": "1", "false": "0"}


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


def titled(titles: dict[int, str], title: str | None) -> list[int]:
    """The columns that have this title: exactly, or else in any case."""
    if title is None:
        return []
    wanted = clean(title)
    exact = [column for column, own in titles.items() if own == wanted]
    return exact or [k for k, own in titles.items() if own.casefold() == wanted.casefold()]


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


def parse(cells: dict[int, str], title: str, path: Path, labelling: Labelling) -> dict[int, Any]:
    """The label on each line of a table that has one: integers if all are, and else text."""
    if not (cells := _filled(cells, path, labelling)):
        return {}
    column = _typed(cells, path, labelling.classify or labelling.predicting)
    if column.dtype.kind == "i" and len(set(column)) > MOST_GRADES and is_quantity(title):
        column = column.astype(float)  # floats are taken as measurements
    elif not (labelling.predicting or labelling.classify or are_measurements(column)):
        unknown = {line: cell for line, cell in cells.items() if cell not in labelling.known}
        tags.refuse_lists(cells if unknown else {}, title, path)
    return dict(zip(cells, column.tolist(), strict=True))


def _filled(cells: dict[int, str], path: Path, labelling: Labelling) -> dict[int, str]:
    """Without the blank cells. Among numbers, marks such as NA are blank too."""
    cells = {line: cell for line, cell in cells.items() if cell}
    rest = {line: x for line, x in cells.items() if x not in _BLANK_NUMBERS}
    if rest and all(_DECIMAL.fullmatch(x) or x in _FAULTS for x in rest.values()):
        cells = rest
    marked = [line for line, x in cells.items() if x in _MISSING and x not in labelling.known]
    if labelling.predicting:
        return {line: cells[line] for line in sorted(cells.keys() - marked)}
    marked = [line for line in marked if cells[line] in _FAULTS or not labelling.classify]
    if marked:
        raise DataError(
            f"{path}, line {marked[0]}: the label is missing ({cells[marked[0]]!r}); fill it in, "
            "or empty the cell to leave the picture out. If that is a class, use fit --classify"
        )
    return cells


def _typed(cells: dict[int, str], path: Path, as_given: bool) -> np.ndarray:
    integers = {line: _integer(cell) for line, cell in cells.items()}
    others = [line for line in cells if integers[line] is None]
    for line in others:
        if "\n" in cells[line] or "\r" in cells[line]:
            raise DataError(f"{path}, line {line}: the label spans lines; close its quote")
    if not others:
        return np.array(list(integers.values()))
    graded = len(set(cells.values())) <= MOST_GRADES or not _DECIMAL.fullmatch(cells[others[0]])
    if len(others) == 1 and len(cells) > 3 and graded and not as_given:
        raise DataError(
            f"{path}, line {others[0]}: the label {cells[others[0]]!r} is the only one that isn't "
            "a whole number; mend it, or use fit --classify if it is a class"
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


def as_column(labels: list[Any], labelling: Labelling) -> np.ndarray | None:
    """Labels as an array. Only a caller who has asked for them gets some with None among them."""
    blanks = labels.count(None)
    if blanks and (blanks == len(labels) or not labelling.is_named):
        return None
    return np.array(labels, object if blanks else None)


def warn_of_blanks(lines: list[int], parsed: dict[int, Any], where: object) -> None:
    """Count the table's ``lines`` that `parse` gave no label."""
    if blank := [line for line in lines if line not in parsed]:
        warn(
            f"{where}: {len(blank):,} of the {len(lines):,} rows have no label, and are left out; "
            f"the first is line {blank[0]}"
        )


def warn_of_doubts(train: np.ndarray | None, test: np.ndarray | None, where: object) -> None:
    """Name the classes that may not be what was meant, whatever the source of the labels."""
    if train is None or train.dtype.kind == "f":  # these are plainly no classes
        return
    classes = [str(label) for label in np.unique(train)]
    if are_measurements(train):
        warn(
            f"{where}: the labels are {len(classes):,} different numbers, each taken as a class; "
            "if they are measurements, regress (fit --regress, or data.as_numbers)"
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


def as_known(
    labels: np.ndarray, classes: np.ndarray, class_names: Sequence[str] | None = None
) -> np.ndarray:
    """Return ``labels`` spelt as a model's ``classes`` are. Any that is no class is a new one.

    A label is the class that it spells or names, or else the only one that it resembles, as "Cat"
    does "cat" and 1.0 does 1. The result has the classes' dtype, widened if a new label needs it.
    If a new label is of another type, all are text.
    """
    if any(x is None or x != x for x in np.ravel(labels)):
        raise ValueError("some labels are missing (None or NaN); fill them in, or leave those out")
    texts, own = np.ravel(labels).astype(str).tolist(), classes.astype(str).tolist()
    given = set(texts)
    spellings = [own, [*map(str, class_names)]] if class_names is not None else [own]
    spellings.sort(key=lambda names: -len(given.intersection(names)))  # a name may be a number
    index: dict[str, int] = {}
    for key in (str, clean, likeness):
        for names in spellings:
            alike = defaultdict(list)
            for place, name in enumerate(names):
                alike[key(name)].append(place)
            for text in given - index.keys():
                found = alike[key(text)]
                if len(found) == 1 and not _is_twin(text, given, names):
                    index[text] = found[0]
    new = {text: clean(text) for text in given - index.keys()}
    if classes.dtype.kind in "iuf" and None not in map(_integer, new.values()):
        values = [classes[index[x]].item() if x in index else _integer(new[x]) for x in texts]
        fitted = np.array(values).astype(classes.dtype)
        spelt = fitted if fitted.tolist() == values else np.array(values)
    elif not new:
        spelt = classes[[index[text] for text in texts]]
    else:
        spelt = np.array([own[index[text]] if text in index else new[text] for text in texts])
        if classes.dtype == object and all(isinstance(each, str) for each in classes):
            spelt = spelt.astype(object)
    return spelt.reshape(np.shape(labels))


def likeness(label: str) -> object:
    """What a label has in common with other spellings of it."""
    text = clean(label).casefold()
    return text if _TWO_READINGS.fullmatch(text) else _plain(_TRUTHS.get(text, text))


def _is_twin(text: str, given: set[str], names: list[str]) -> bool:
    """Someone who gives both "a" and "A" means two letters."""
    return len(text) == 1 and text not in names and text.swapcase() in given - {text}


def _integer(cell: str) -> int | None:
    """The whole number that a cell spells, as 3, 3.0 and 3e+00 do."""
    number = Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    return int(number) if number is not None and abs(number) < 2**63 and number % 1 == 0 else None


def _as_decimals(cells: dict[int, str]) -> dict[int, str]:
    """A column of fractions spelt as 0.5, for 0,5 and 5.0E-01 too. Any other stays as it is."""
    plain = {line: unicodedata.normalize("NFKC", cell) for line, cell in cells.items()}
    if not all(_DECIMAL.fullmatch(x) and not _TWO_READINGS.fullmatch(x) for x in plain.values()):
        return cells
    if any("," in x for x in plain.values()) and any(map(_POINTED.fullmatch, plain.values())):
        return cells  # beside 2,5, the point of 1.234 is for thousands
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
