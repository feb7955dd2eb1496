"""Predictions as a CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Mapping, Sequence

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def render_csv(columns: Mapping[str, Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")  # so that either character gets quoted
    writer.writerow(columns)
    writer.writerows(map(inert, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue()


def inert(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show the rest as it is."""
    if not isinstance(value, str) or value.removeprefix("-").isdigit():
        return value
    return f"'{value}" if value.lstrip(" ").startswith(_STARTS_A_FORMULA) else value
