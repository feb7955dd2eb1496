"""Learned values as JSON and arrays, field by field, under their names in `names`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from ..._support.archive import Arrays
from ...exact import network_file
from ...features.checkpoints import Checkpoint
from ...layers import Layer
from .header import check_fields
from .names import FIELDS, TYPES

_BY_CLASS = "targets", "allowance"  # arrays of pictures × classes, which are mostly 0


class Encoder:
    """A value that is met twice is stored once, and is one value again after decoding."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._kinds = {each: kind for kind, each in TYPES.items()}
        self._seen: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any, name: str = "array") -> Any:
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if name in _BY_CLASS and isinstance(value, np.ndarray) and _is_sparse(value):
            places = np.flatnonzero(value)
            both = {"places": self(places, "places"), "values": self(value.flat[places], "values")}
            return {"sparse": list(value.shape)} | both
        if isinstance(value, np.ndarray):
            name = f"{name}-{len(self.arrays)}" if name in self.arrays else name
            # Labels from pandas are objects, which only a pickle could hold.
            self.arrays[name] = np.array(value.tolist()) if value.dtype == object else value
            self._seen[id(value)] = value, {"array": name}
            return {"array": name}
        if kind := self._kinds.get(type(value)):
            self._seen[id(value)] = value, {"same": (number := len(self._seen))}
            renamed = {ours: theirs for theirs, ours in FIELDS.get(kind, {}).items()}
            names = {renamed.get(f.name, f.name): f.name for f in fields(value) if f.init}
            own = {theirs: self(getattr(value, ours), theirs) for theirs, ours in names.items()}
            return {"type": kind, "number": number, "fields": own}
        match value:
            case Layer():
                return {"layer": network_file.encode(value)}
            case tuple():
                return [self(each, name) for each in value]
            case list():
                return {"list": [self(each, name) for each in value]}
            case dict():
                return {"dict": [[self(key), self(each)] for key, each in value.items()]}
            case np.generic():
                return value.item()
            case np.dtype() | type():  # the parameter dtype
                return np.dtype(value).name
            case os.PathLike():
                return os.fspath(value)
            case None | bool() | int() | float() | str():
                return value
        raise ValueError(f"a model file cannot hold a {type(value).__name__}; pickle the model")


def _is_sparse(array: np.ndarray) -> bool:
    """Whether the entries that are not 0, with their places, take less room than the array."""
    return int(np.count_nonzero(array)) * (8 + array.itemsize) < array.nbytes


class Decoder:
    """Builds the values that `Encoder` stored. ``upgrades`` build an older version's types."""

    def __init__(self, arrays: Arrays, upgrades: Mapping[str, Callable[..., Any]]) -> None:
        self.arrays, self.values, self._upgrades = arrays, dict[int, Any](), upgrades

    def __call__(self, entry: Any) -> Any:
        match entry:
            case {"array": name}:
                return self.arrays[name]
            case {"sparse": shape, "places": places, "values": values}:
                array = np.zeros(shape, self(values).dtype)
                array.flat[self(places)] = self(values)
                return array
            case {"same": number}:
                return self.values[number]
            case {"type": kind, "number": number, "fields": own}:
                self.values[number] = self._built(kind, {name: self(x) for name, x in own.items()})
                check_fields(self.values[number])
                return self.values[number]
            case {"layer": layer}:
                return network_file.decode(layer)
            case {"list": values}:
                return list(map(self, values))
            case {"dict": pairs}:
                return {self(key): self(each) for key, each in pairs}
            case list():
                return tuple(map(self, entry))
        return entry

    def verify_backbones(self) -> None:
        """Raise unless every backbone that has been decoded still has its recorded files."""
        for each in self.values.values():
            if isinstance(each, Checkpoint):
                each.verify()

    def _built(self, kind: str, stored: dict[str, Any]) -> Any:
        if kind in self._upgrades:
            return self._upgrades[kind](**stored)
        renamed = FIELDS.get(kind, {})
        return TYPES[kind](**{renamed.get(name, name): each for name, each in stored.items()})
