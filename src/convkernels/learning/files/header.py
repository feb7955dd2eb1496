"""Checking the numbers in the header of a model or of a store of features."""

import hashlib
import json
import math
import types
import typing
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np


def checksum(entry: Any) -> str:
    """A digest of the numbers in an encoded value. Text, such as a folder's path, may be edited."""
    return hashlib.sha256(json.dumps(sorted(_numbers(entry, ""))).encode()).hexdigest()


def check_numbers(entry: Any, recorded: str | None) -> None:
    """Raise unless the numbers are those that were written. Older files recorded no checksum."""
    for place, number in _numbers(entry, ""):
        if math.isnan(number) or (math.isinf(number) and recorded is None):
            raise ValueError(f"its {place.rpartition('/')[2]} is {number}")
    if recorded is not None and recorded != checksum(entry):
        raise ValueError("a number in its header has been changed")


def check_fields(value: Any) -> None:
    """Raise if a dataclass's field that should hold numbers holds anything else."""
    for field in fields(value):
        if field.init and not _fits(own := getattr(value, field.name), field.type):
            raise ValueError(f"its {field.name} is {own!r}")


def _numbers(entry: Any, place: str) -> Iterator[tuple[str, float]]:
    """Each number under ``entry``, with the path of keys that leads to it."""
    if isinstance(entry, dict):
        for key, each in entry.items():
            yield from _numbers(each, f"{place}/{key}")
    elif isinstance(entry, list):
        for index, each in enumerate(entry):
            yield from _numbers(each, f"{place}[{index}]")
    elif isinstance(entry, int | float):
        yield place, float(entry)


def _fits(value: Any, kind: Any) -> bool:
    """Anything fits a type that is no number, nor a tuple or a union of numbers."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind in (int, float):
        return isinstance(value, int | float | np.ndarray)
    if kind is types.NoneType:
        return value is None
    if origin is types.UnionType:
        return any(_fits(value, part) for part in parts)
    if origin is tuple and parts[0] in (int, float):
        if not isinstance(value, tuple | list):
            return False
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return True
