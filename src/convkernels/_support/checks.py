"""Checks on arguments, and the limits past which the library refuses to start."""

import math
import warnings
from collections.abc import Callable, Collection
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

MAX_SIDE = 1024  # pixels, of an image and of anything measured along one
MAX_LAYERS = 2000
MAX_NESTING = 32


def whole(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return ``value`` as an int within the given bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    if most is not None and number > most:
        raise ValueError(f"{name} must be at most {most:,}, got {number:,}")
    return number


def lengths(name: str, value: object, least: int) -> int | tuple[int, ...]:
    """Return ``value`` as a number of pixels, or as a tuple with one for each axis."""
    if not isinstance(value, tuple | list):
        return whole(name, value, least, MAX_SIDE)
    if len(value) not in (1, 2):
        raise ValueError(
            f"{name} must have one number for signals or two for images, got {value!r}"
            + ("; volumes are not supported" if value else "")
        )
    return tuple(whole(name, each, least, MAX_SIDE) for each in value)


def warns_of_width(first: str, instead: str, least: int) -> Callable[[Class], Class]:
    """Make a layer warn of a large whole number in first place, where others put the width."""

    def decorate(cls: Any) -> Any:
        build = cls.__init__

        @wraps(build)
        def checked(self: object, *args: Any, **kwargs: Any) -> None:
            if args and isinstance(args[0], Integral) and int(args[0]) >= least:
                warnings.warn(
                    f"{cls.__name__}'s first argument is its {first}, and {args[0]} looks like a "
                    f"width, but every layer is infinitely wide; write {instead}, or "
                    f"{first}={args[0]} if that is meant",
                    stacklevel=2,
                )
            build(self, *args, **kwargs)

        cls.__init__ = checked
        return cls

    return decorate


def real(name: str, value: object, least: float = -math.inf) -> float:
    """Return ``value`` as a finite float that is at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {number}")
    if number < least:
        raise ValueError(f"{name} must be at least {least:g}, got {number:g}")
    return number


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of the ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def flag(name: str, value: object) -> bool:
    """Return ``value`` as a bool. Text such as "false" is refused, not read as true."""
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)
