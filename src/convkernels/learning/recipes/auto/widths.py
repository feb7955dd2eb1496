"""The sizes of `auto`'s features, which grow with the effort and with the number of pictures.

The survey tries *narrow* features at every resolution. Beyond its sample, the best resolution gets
*wide* ones too, whose share of the kernel grows with the pictures.
"""

import math

import numpy as np

from ...._support.checks import whole
from ...._support.symmetry import GROUPS
from ....data.resizing import shrunk
from ....features.landmarks import Resolution
from ...request import Request
from . import settings
from .settings import EFFORTS, Widths


def finest_side(count: int) -> float:
    """The square root of the most pixels that each of so many pictures keeps."""
    return float(np.clip(math.sqrt(settings.CANDIDATES.pixels / count), *settings.CANDIDATES.sides))


def narrow(request: Request) -> Widths:
    return _as_given(request, EFFORTS[request.effort or "medium"].narrow)


def resolutions(size: tuple[int, int], widths: Widths) -> list[Resolution]:
    """The coarse resolutions, of 24×24 places at most. Each must see something new at this size."""
    side, (rank, channels, _) = math.sqrt(math.prod(size)), widths
    found = [
        Resolution(shrunk(size, 48), 9, 2, rank, channels),
        Resolution(shrunk(size, 24), 0, 2, rank, channels),
    ]
    if side > 26:
        found.append(Resolution(shrunk(size, 24), 7, 2, rank, channels))
    if side > settings.CANDIDATES.fine_from:
        found.append(Resolution(shrunk(size, 96), 9, 4, rank, channels))
    elif side > 48:
        half = max(rank // 32 * 16, 16)
        found.append(Resolution(size, 5, math.ceil(side / 24), half, min(channels, half)))
    return found


def fine_resolutions(size: tuple[int, int], widths: Widths) -> list[Resolution]:
    """Those whose places lie two pixels apart, from the smallest up. The first two are cheap."""
    side = math.sqrt(math.prod(size))
    if side <= settings.CANDIDATES.fine_from:
        return []
    cheap, larger = min(side, settings.CANDIDATES.fine_up_to), list[float]()
    while side > 1.25 * cheap:  # nearer than that, it would see nothing new
        larger.insert(0, side)
        side /= 2
    sides = cheap / 2, cheap, *larger
    return [Resolution(shrunk(size, each), 9, 2, widths.rank, widths.channels) for each in sides]


def is_cheap(resolution: Resolution) -> bool:
    """Whether a fine resolution is tried without a pilot."""
    return math.sqrt(math.prod(resolution.size)) < 1.1 * settings.CANDIDATES.fine_up_to


def wide_share(count: int) -> float:
    return max(1 - (settings.SAMPLE.most / count) ** settings.WIDENING.growth, 0.0)


def wide(
    request: Request, shape: tuple[int, ...], cells: int, symmetry: str
) -> tuple[Widths, tuple[int, ...]]:
    """For pictures of this (N, H, W, C): the first layer's widths, and each filter's directions."""
    (least, most, allowed, _), own = EFFORTS[request.effort or "medium"], settings.WIDENING
    grown = min(shape[0] / own.full_width_from, 1)
    columns = min(grown * allowed, own.columns_per_value * math.prod(shape[1:]))
    columns = min(columns, own.most_values * max(allowed / EFFORTS["medium"].columns, 1) / shape[0])

    def fits(directions: tuple[int, ...]) -> bool:
        width = cells * sum(each * (each + 1) / 2 for each in directions) / len(GROUPS[symmetry])
        return width <= columns and directions[0] <= max(most.directions * grown**0.3, 16)

    directions = max(filter(fits, own.ladder), default=own.ladder[0])
    ends, part = [least.directions - 16, most.directions], directions[0]
    rank, channels = (16 * round(np.interp(part, ends, x) / 16) for x in zip(least, most[:2]))  # noqa: B905
    return _as_given(request, Widths(rank, channels, part)), directions


def _as_given(request: Request, widths: Widths) -> Widths:
    """``rank`` and ``components`` are the first layer's, or their first entries are."""
    rank, channels = (np.ravel(np.array(x, object))[0] for x in (request.rank, request.components))
    rank = widths.rank if rank is None else 16 * math.ceil(whole("rank", rank, 1) / 16)
    channels = widths.channels if channels is None else whole("components", channels, 1)
    return Widths(rank, min(channels, rank), widths.directions)
