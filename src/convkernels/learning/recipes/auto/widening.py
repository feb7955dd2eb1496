"""What "auto" does for more pictures than it surveys: wider features, and a smaller ridge."""

import math
from dataclasses import replace

import numpy as np

from ...._support.symmetry import GROUPS
from ....features import Pictures
from ....features.landmarks import Landmarks
from ....features.moments import CELLS, Filter, Moments, cells_of
from ....gp.solver import least_single_ridge
from ...kernels import Part
from ...request import Request
from . import widths
from .candidates import Candidate
from .survey import Sample

# A sample gains more from an invariance than the whole set does, which can learn what is ignored.
# So on many pictures each step towards one must lower the error by this much.
_CLEAR_GAIN = 0.05
_TIE = 0.01  # which the mirror wins: it halves a row, and so leaves room for wider features
_LEAST_SHARE = 0.05  # for a narrow part to be worth its time beside the wide ones
_RIDGE_TOLERANCE = 0.003  # of the error. The whole set wants a smaller ridge than a sample does.


def handicap(symmetry: str, share: float) -> float:
    """A factor for a symmetry's error on the sample, when the wide features have this share."""
    return 1 + share * {1: _TIE, 2: 0}.get(len(GROUPS[symmetry]), _CLEAR_GAIN)


def best_to_widen(
    candidates: list[Candidate], kernels: np.ndarray, known: Sample, share: float
) -> Candidate:
    """Coarse cells, lost pixels and raw contrast must each earn their place."""
    assert candidates[0].resolution
    errors, pixels = {}, math.prod(candidates[0].resolution.size)
    for index, (resolution, part) in enumerate(candidates):
        if resolution and isinstance(part.block, Moments):
            steps = math.log2(CELLS / part.block.cells) + (math.prod(resolution.size) < pixels)
            steps += 0.5 * (not part.normalize)
            error = known.error(known.residuals(kernels[index], 0.01 * known.unit))
            errors[index] = error * (1 + _CLEAR_GAIN * share) ** steps
    return candidates[min(errors, key=errors.__getitem__)]


def widened(
    request: Request, parts: list[Part], best: Candidate, sample: Pictures, count: int
) -> list[Part]:
    """The parts, with most of the narrow ones' share given to a wide form of the best."""
    resolution, block = best.resolution, best.part.block
    assert resolution
    assert isinstance(block, Moments)
    share, kept = widths.wide_share(count), []
    for part in parts:
        part = replace(part, share=part.share * (1 - share * isinstance(part.block, Moments)))
        kept += [part] * (part.share >= _LEAST_SHARE)
    if not (freed := share * sum(p.share for p in parts if isinstance(p.block, Moments))):
        return parts

    cells = math.prod(cells_of(block.filter.cells, block.cells))
    shape = count, *sample.images.shape[1:]
    (rank, channels, _), directions = widths.wide(request, shape, cells, block.symmetry)
    rank = rank * resolution.rank // widths.narrow(request).rank // 16 * 16
    resolution = resolution._replace(rank=rank, channels=min(channels, rank))
    sample.keep(places := Landmarks.learn(resolution, sample, request.dtype, request.seed))
    filters = widths.WIDE_FILTERS[: len(directions)]
    for number, (size, dilation, own) in zip(directions, filters, strict=True):
        wide = replace(block, filter=Filter.learn(places, sample, number, size, dilation))
        own *= freed / sum(each for *_, each in filters)
        kept.append(Part.fit(wide, sample.keep(wide), best.part.normalize, own))
    return kept


def ridge_for_many(kernel: np.ndarray, known: Sample, count: int) -> float:
    ridges, errors = known.errors(kernel, 8)
    # A little more error on the sample is worth a factor in float32, at twice the speed.
    single = ridges >= least_single_ridge(count) * known.unit
    single &= errors <= errors.min() * (1 + 10 * _RIDGE_TOLERANCE)
    if single.any():
        ridges, errors = ridges[single], errors[single]
    return float(ridges[errors <= errors.min() * (1 + _RIDGE_TOLERANCE)][0])
