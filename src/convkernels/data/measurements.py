"""Labels that are quantities: telling them from classes, and reading them as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .errors import DataError, listing
from .roles import words

MOST_GRADES = 10  # more different numbers than this may be measurements
_RARE = 5  # pictures, of which a class that is named by a code should have no fewer
_TITLES = {"age", "count", "total", "score", "value", "price", "cost", "weight", "mass", "area"}
_TITLES |= {"length", "width", "height", "depth", "volume", "angle", "temperature", "days", "years"}
_CELL = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF)? ?)"
    r"(?P<digits>[-+]?[.,]?\d(?:[\d.,'’ ]*[\d.])?(?:[eE][-+]?\d{1,3})?) ?"
    r"(?P<unit>(?:[^\d\s.,_+:–-](?:[^\s_–]| \D){0,11})?)"
)


class _Number(NamedTuple):
    """A cell that holds a number, perhaps with a unit."""

    unit: str
    readings: dict[str, float]  # by the decimal mark: 1,234 has two, and 1,234.5 has one

    @property
    def is_doubtful(self) -> bool:
        return len(set(self.readings.values())) > 1


def is_quantity(title: str) -> bool:
    """Whether a column's title says that its whole numbers are measurements, as "age" does."""
    said = set(words(title))
    return bool(said & _TITLES) and not said & {"class", "group", "category", "id", "code"}


def are_measurements(labels: np.ndarray, may_be_codes: bool = True) -> bool | None:
    """Whether the labels look like measurements rather than classes. None if they may be either.

    Whole numbers ``may_be_codes`` for classes unless their column has a title of its own.
    """
    different, counts = np.unique(labels, return_counts=True)
    numbers = [number for text in different.astype(str) if (number := _read(text))]
    units = {number.unit for number in numbers}
    # A few odd cells don't make classes of the rest. "1 cat", "2 dog"… have too many units.
    if len(numbers) < max(0.7 * len(different), 3 * len(units)):
        return False
    values = [value for number in numbers for value in number.readings.values()]
    has_fractions = labels.dtype.kind == "f" or any(value % 1 for value in values)
    if has_fractions or (len(units) == 1 and any(units)):
        return len(different) > MOST_GRADES or len(different) == len(labels) >= _RARE
    are_names = labels.dtype.kind == "U" and all(map(str.isdigit, different))  # folders, or 007
    if len(different) <= MOST_GRADES or are_names:
        return False
    if 2 * len(different) > len(labels):  # most would be a class of one picture
        return True
    if len(units) > 2:  # as the wells 1A to 12H have
        return False
    are_numbered = min(values) in (0, 1) and max(values) - min(values) == len(different) - 1
    return False if may_be_codes and (are_numbered or counts.min() >= _RARE) else None


def as_numbers(
    labels: np.ndarray, names: Sequence[str] | np.ndarray | None = None, where: object = "labels"
) -> np.ndarray:
    """Return labels such as "12,5 kg", "$1,200" or "40%" as floats, in the unit that they share.

    A `DataError` names any that is no number, has another unit, or has two readings. It calls them
    by their pictures' ``names``, or else by their rows.
    """
    if (labels := np.asarray(labels)).dtype.kind in "biuf":
        return labels.astype(float)
    texts = labels.astype(str).tolist()
    read = [_read(text) for text in texts]

    def refuse(faults: list[bool], remedy: str) -> None:
        if rows := np.flatnonzero(faults).tolist():
            named = (f"{f'row {k}' if names is None else names[k]} is {texts[k]!r}" for k in rows)
            raise DataError(f"{where}: the measurement of {listing(named)}; {remedy}")

    refuse([number is None for number in read], "write it as a number, such as 1234.5")
    numbers = [number for number in read if number]
    usual = Counter(number.unit for number in numbers).most_common(1)[0][0]
    refuse(
        [number.unit != usual and any(number.readings.values()) for number in numbers],
        f"give all the same unit (most have {usual or 'none'})",
    )
    mark = _decimal_mark(numbers)
    refuse(
        [number.is_doubtful and not mark for number in numbers],
        "that mark may be for decimals or for thousands, so write it like 1234 or 1.2340",
    )
    return np.array([x.readings.get(mark, next(iter(x.readings.values()))) for x in numbers])


def unit_of(labels: np.ndarray, title: str = "") -> str:
    """The unit that most labels have, or else that of a title such as "Weight (kg)", or ""."""
    numbers = filter(None, map(_read, labels.tolist() if labels.dtype.kind == "U" else ()))
    if units := Counter(number.unit for number in numbers if number.unit):
        return units.most_common(1)[0][0]
    bracketed = re.search(r"[(\[]([^()\[\]]+)[)\]]$", title)
    return number.unit if bracketed and (number := _read(f"1 {bracketed[1]}")) else ""


def check_unit(unit: str, fitted: str) -> None:
    """Refuse measurements in another unit than a model's. Bare numbers are in the model's."""
    if unit and fitted and unit != fitted:
        raise DataError(
            f"these measurements have the unit {unit}, and the model's have {fitted}; convert them"
        )


def _decimal_mark(numbers: list[_Number]) -> str:
    """The mark by which to read 1,234 and 1.234 in this column, or "" if nothing shows it."""
    if shown := {mark for x in numbers if len(x.readings) == 1 for mark in x.readings}:
        return shown.pop() if len(shown) == 1 else ""
    commas = any(x.is_doubtful and abs(x.readings["."]) > abs(x.readings[","]) for x in numbers)
    # Beside 987, or with a dollar sign, 1,234 is over a thousand. So 1.234 may be, beside 987.
    hundreds = any(not x.is_doubtful and abs(x.readings["."]) >= 100 for x in numbers)
    if commas:
        return "." if hundreds or any(x.unit.endswith(("$", "£", "¥")) for x in numbers) else ""
    return "" if hundreds else "."


def _read(text: str) -> _Number | None:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    if not (cell := _CELL.fullmatch(re.sub(r"^\((.+)\)$", r"-\1", text))):  # (5) in accounts is −5
        return None
    digits, readings = cell["sign"] + cell["digits"], dict[str, float]()
    for mark, other in (".,", ",."):
        # Thousands are in threes, or in India's 12,34,567.
        grouped = rf"[1-9]\d{{0,2}}(([{other}'’ ])\d{{2,3}})*[{other}'’ ]\d{{3}}"
        if re.fullmatch(rf"[-+]?({grouped}|\d*)([{mark}]\d*)?([eE].+)?", digits):
            value = float(re.sub(f"[{other}'’ ]", "", digits).replace(",", "."))
            readings |= {mark: value} if np.isfinite(value) else {}
    unit = re.sub(r"(?<=\w\w)s$", "", cell["currency"].strip() + cell["unit"].casefold())  # days
    return _Number(unit, readings) if readings else None
