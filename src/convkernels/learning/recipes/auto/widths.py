"""The sizes of `auto`'s features, which grow with the effort and with the number of pictures.

The survey tries *narrow* features at every resolution. Beyond its sample, the best resolution gets
*wide* ones too, whose share of the kernel grows with the pictures. All these numbers were settled
by leave-one-out on training images.
"""

import math
from typing import NamedTuple

import numpy as np

from ...._support.checks import whole
from ...._support.symmetry import GROUPS
from ....data.resizing import shrunk
from ....features.landmarks import Resolution
from ...request import Request

SURVEYED = 600  # pictures
# The wide filters' sizes, dilations and shares.
WIDE_FILTERS = (3, 1, 0.5), (3, 2, 0.25), (1, 1, 0.25)

_SIDES, _PIXELS = (32, 256), 1e8  # the second in all the pictures together
_FULL_WIDTH_FROM = 5000  # pictures
_MOST_VALUES = 4.5e9  # in all the pictures' rows together
_COLUMNS_PER_VALUE = 96  # of a picture; tiny ones have no more to say
# The directions of the wide filters, from the cheapest up.
_LADDER = (
    *((16,), (32,), (32, 16, 16), (48, 32, 32), (48, 48, 32), (64, 48, 48)),
    *((80, 64, 48), (96, 64, 64), (112, 80, 64), (128, 96, 80)),
)


class Widths(NamedTuple):
    rank: int  # landmarks
    channels: int
    directions: int  # of a narrow filter, or the most of a wide one


_NARROW = {"low": Widths(64, 16, 32), "medium": Widths(128, 32, 48), "high": Widths(256, 64, 64)}
_WIDE = {"low": Widths(128, 32, 48), "medium": Widths(256, 64, 96), "high": Widths(512, 96, 128)}
_COLUMNS = {"low": 24_000, "medium": 72_000, "high": 132_000}


def finest_side(count: int) -> float:
    """The square root of the most pixels that each of so many pictures keeps."""
    return float(np.clip(math.sqrt(_PIXELS / count), *_SIDES))


def narrow(request: Request) -> Widths:
    return _as_given(request, _NARROW[request.effort or "medium"])


def resolutions(shape: tuple[int, ...], widths: Widths) -> list[Resolution]:
    """Each is left out if the pictures are too small for it to see anything new."""
    side, (rank, channels, _) = math.sqrt(shape[0] * shape[1]), widths
    half = max(rank // 32 * 16, 16), min(channels, max(rank // 32 * 16, 16))
    return [
        Resolution(shrunk(shape, 48), 9, 2, rank, channels),
        Resolution(shrunk(shape, 24), 0, 2, rank, channels),
        *[Resolution(shrunk(shape, 24), 7, 2, rank, channels)] * (side > 26),
        *[Resolution(shrunk(shape, 96), 9, 4, rank, channels)] * (side > 72),
        *[Resolution((shape[0], shape[1]), 5, math.ceil(side / 24), *half)] * (side > 48),
    ]


def wide_share(count: int) -> float:
    return max(1 - (SURVEYED / count) ** 0.7, 0.0)


def wide(
    request: Request, shape: tuple[int, ...], cells: int, symmetry: str
) -> tuple[Widths, tuple[int, ...]]:
    """For pictures of this (N, H, W, C): the first layer's widths, and each filter's directions."""
    effort, count = request.effort or "medium", shape[0]
    least, most, grown = _NARROW[effort], _WIDE[effort], min(count / _FULL_WIDTH_FROM, 1)
    columns = min(grown * _COLUMNS[effort], _COLUMNS_PER_VALUE * math.prod(shape[1:]))
    columns = min(columns, _MOST_VALUES * max(_COLUMNS[effort] / _COLUMNS["medium"], 1) / count)

    def fits(directions: tuple[int, ...]) -> bool:
        width = cells * sum(each * (each + 1) / 2 for each in directions) / len(GROUPS[symmetry])
        return width <= columns and directions[0] <= max(most.directions * grown**0.3, 16)

    directions = max(filter(fits, _LADDER), default=_LADDER[0])
    ends, part = [least.directions - 16, most.directions], directions[0]
    rank, channels = (16 * round(np.interp(part, ends, x) / 16) for x in zip(least, most[:2]))  # noqa: B905
    return _as_given(request, Widths(rank, channels, part)), directions


def _as_given(request: Request, widths: Widths) -> Widths:
    """``rank`` and ``components`` are the first layer's, or their first entries are."""
    rank, channels = (np.ravel(np.array(x, object))[0] for x in (request.rank, request.components))
    rank = widths.rank if rank is None else 16 * math.ceil(whole("rank", rank, 1) / 16)
    channels = widths.channels if channels is None else whole("components", channels, 1)
    return Widths(rank, min(channels, rank), widths.directions)
