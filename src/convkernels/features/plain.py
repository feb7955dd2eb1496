"""What all the values in a graph of features share: they are data, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

STORED: dict[str, type] = {}  # the kinds of `Plain` value, by their names in a model file


@dataclass(frozen=True, eq=False)
class Plain:
    """A frozen value whose fields are all that a model file or a pickle keeps of it.

    A class that is renamed keeps its name in files with ``class New(Plain, stored_as="Old")``.
    """

    def __init_subclass__(cls, stored_as: str = "") -> None:
        STORED[stored_as or cls.__name__] = cls

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def remembered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cache a function of a `Plain` value and of other arguments, while the value lives."""

    @wraps(function)
    def cached(value: Plain, *others: Any) -> Any:
        known = vars(value).setdefault(function.__qualname__, {})
        if others not in known:
            known[others] = function(value, *others)
        return known[others]

    return cached
