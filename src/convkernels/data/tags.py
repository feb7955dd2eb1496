"""Telling a cell that lists several tags from a class whose name has several parts."""

import re
from collections import defaultdict

from .errors import DataError, warn
from .roles import words


def refuse_lists(cells: dict[int, str], title: str, where: object) -> None:
    """Raise if the labels, given by line, are lists such as "cat;dog".

    "Corn, rust" and "big cat" are classes. A tag shows itself by also standing alone, or by
    standing at different places in different lists.
    """
    lines = {cell: line for line, cell in reversed(cells.items())}
    said = set(words(title))
    for mark in ";|, ":
        lists = {cell: _parts(cell, mark) for cell in reversed(lines)}
        places = defaultdict[str, set[int]](set)
        for parts in lists.values():
            for place, part in enumerate(parts):
                places[part] |= {place} if parts[1:] else {-1, place}
        # Commas and spaces are in names too.
        enough = any if mark in ";|" or "tags" in said else all
        for cell, parts in lists.items():
            is_literal = mark == "," and re.match(r"""[\[({]['"]|\[\d""", cell)  # a saved list
            if not (parts[1:] and (is_literal or enough(len(places[x]) > 1 for x in parts))):
                continue
            message = (
                f"{where}, line {lines[cell]}: {cell!r} looks like a list of tags (multi-label), "
                "and a picture must be in one class; keep one, or use fit --classify to take each "
                "cell as a class"
            )
            if mark != " " or said & {"tags", "labels"} or all(map(str.isdigit, parts)):
                raise DataError(message)
            return warn(message)  # "clay loam" is a class, beside "clay" and "loam"
    return None


def _parts(cell: str, mark: str) -> list[str]:
    if mark in ", " and re.fullmatch(r"[-+]?\d+(,\d+|( \d{3})+)", cell):  # 1,5 and 1 200
        return [cell]
    return list(dict.fromkeys(filter(None, (x.strip(" '\"[]{}") for x in cell.split(mark)))))
