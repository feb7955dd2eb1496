"""Predictions as a CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def render_csv(columns: Mapping[str, Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")  # so that either character gets quoted
    writer.writerow(columns)
    writer.writerows(map(inert, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue()


def render_set(names: Iterable[str]) -> str:
    """Names between bars. One that has a bar itself is quoted, as a cell of a CSV would be."""

    def quoted(name: str) -> str:
        is_plain = "|" not in name and not name.startswith('"')
        return name if is_plain else '"{}"'.format(name.replace('"', '""'))

    return "|".join(map(quoted, names))


def inert(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show the rest as it is."""
    if not isinstance(value, str) or value.removeprefix("-").isdigit():
        return value
    return f"'{value}" if value.lstrip(" ").startswith(_STARTS_A_FORMULA) else value
