"""Checks on arguments, and the limits past which the library refuses to start."""

import math
from collections.abc import Collection
from numbers import Integral, Real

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
