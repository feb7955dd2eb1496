"""What "auto" does for more pictures than it surveys: wider features, and a smaller ridge."""

import math
from dataclasses import replace

import numpy as np

from ...._support.symmetry import GROUPS
from ....features import Pictures
from ....features.centred import Centred
from ....features.compression import Compressed
from ....features.landmarks import Landmarks, Resolution
from ....features.moments import CELLS, Filter, Moments, cells_of
from ....gp.solver import least_single_ridge
from ...kernels import Part
from ...request import Request
from . import settings, widths
from .candidates import Candidate
from .sample import Sample


def handicap(symmetry: str, share: float) -> float:
    """A factor for a symmetry's error on the sample, when the wide features have this share."""
    own = settings.WIDENING
    return 1 + share * {1: own.tie, 2: 0}.get(len(GROUPS[symmetry]), own.clear_gain)


def best_to_widen(
    candidates: list[Candidate], kernels: np.ndarray, known: Sample, share: float
) -> Candidate:
    """Return the coarse candidate with the least penalised leave-one-out error.

    Fewer cells, fewer pixels and raw contrast each add to the penalty.
    """
    first = candidates[0].source.resolution
    assert first
    errors, pixels = {}, math.prod(first.size)
    for index, ((family, resolution, _), part) in enumerate(candidates):
        if family == "coarse" and resolution and isinstance(part.block, Moments):
            steps = math.log2(CELLS / part.block.cells) + (math.prod(resolution.size) < pixels)
            steps += 0.5 * (not part.normalize)
            error = known.error(known.residuals(kernels[index]))
            errors[index] = error * (1 + settings.WIDENING.clear_gain * share) ** steps
    return candidates[min(errors, key=errors.__getitem__)]


def widened(
    request: Request, chosen: list[Candidate], best: Candidate, sample: Pictures, count: int
) -> list[Part]:
    """The chosen parts, with most of the coarse ones' share given to a wide form of the best."""
    resolution, block = best.source.resolution, best.part.block
    assert resolution
    assert isinstance(block, Moments)
    freed, kept = 0.0, []
    for source, part in chosen:
        given = part.share * widths.wide_share(count) * (source.family == "coarse")
        freed += given
        if part.share - given >= settings.WIDENING.least_share:
            kept.append(replace(part, share=part.share - given))
    if not freed:
        return [each.part for each in chosen]

    filters = _wide_filters(request, resolution, block, sample, count)
    is_large = count >= settings.WIDENING.full_width_from
    compresses = is_large and _lie_far_apart(replace(block, filter=filters[0][0]), sample)
    for each, share in filters:
        wide = replace(block, filter=each)
        if compresses:
            wide = Compressed.learn(wide, sample, *settings.WIDENING.kept)
        part = Part.fit(wide, sample.keep(wide), best.part.normalize, freed * share)
        kept.append(replace(part, sharpness=best.part.sharpness))
    return kept


def _lie_far_apart(block: Moments, sample: Pictures) -> bool:
    """Whether even neighbours differ much. If not, they differ in what compression would drop."""
    rows = sample.map(block)
    part = Part.fit(block, rows, normalize=True)
    nearest = (part.among(rows) - np.eye(len(rows))).max(axis=1)
    return bool(np.median(nearest) <= math.exp(-part.sharpness * settings.WIDENING.least_apart))


def _wide_filters(
    request: Request, resolution: Resolution, block: Moments, sample: Pictures, count: int
) -> list[tuple[Filter, float]]:
    """The wide forms of a block's filter, with shares that add up to 1."""
    own, cells = settings.WIDENING, math.prod(cells_of(block.filter.cells, block.cells))
    shape = count, *sample.images.shape[1:]
    (rank, channels, _), directions = widths.wide(request, shape, cells, block.symmetry)
    rank = rank * resolution.rank // widths.narrow(request).rank // 16 * 16
    resolution = resolution._replace(rank=rank, channels=min(channels, rank))
    sample.keep(places := Landmarks.learn(resolution, sample, request.dtype, request.seed))
    found = [
        (Filter.learn(places, sample, number, size, dilation), share)
        for number, (size, dilation, share) in zip(directions, own.filters, strict=False)
    ]
    if settings.EFFORTS[request.effort or "medium"].deep:
        found += _deep_filters(request, resolution, found[0][0], sample)
    total = sum(share for _, share in found)
    return [(each, share / total) for each, share in found]


def _deep_filters(
    request: Request, resolution: Resolution, widest: Filter, sample: Pictures
) -> list[tuple[Filter, float]]:
    """A filter on a third layer, and one on plain pixels, whose broad shapes whitening hides."""
    own, seed, rank = settings.WIDENING, request.seed, resolution.rank
    half, third = (16 * math.ceil(widest.basis.shape[1] / 16 / each) for each in (2, 3))
    source, channels = Centred.learn(widest, sample), min(2 * third, 2 * rank)
    deeper = Landmarks.after(source, sample, 2, 2 * rank, channels, seed, 0, 1, own.deep_gamma)
    found = [Filter.learn(deeper, sample, half)]
    if resolution.window:
        rank = 16 * math.ceil(rank / 32)
        plain = resolution._replace(window=0, rank=rank, channels=min(third, rank))
        found += [Filter.learn(Landmarks.learn(plain, sample, request.dtype, seed), sample, third)]
    return list(zip(found, own.deep_shares, strict=False))


def ridge_for_many(kernel: np.ndarray, known: Sample, count: int) -> float:
    """Return the least ridge whose error on the sample is close to the best."""
    (ridges, errors), tolerance = known.errors(kernel, 8), settings.WIDENING.ridge_tolerance
    # A little more error on the sample is worth a factor in float32, at twice the speed.
    single = ridges >= least_single_ridge(count) * known.unit
    single &= errors <= errors.min() * (1 + 10 * tolerance)
    if single.any():
        ridges, errors = ridges[single], errors[single]
    return float(ridges[errors <= errors.min() * (1 + tolerance)][0])
