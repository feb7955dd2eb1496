"""What "auto" chooses: which features, in what shares, and with what symmetry and ridge."""

from dataclasses import replace

import numpy as np

from ...._support.threads import blas_limit
from ....features import Pictures
from ....gp import memory_budget
from ...kernels import Gaussian, Part
from ...kernels.gaussian import CONSTANT
from ...model import Examples, Method
from ...request import Request
from . import settings, symmetry, widths
from .candidates import Candidate, learn_sources, prior_shares, symmetries_for, tried
from .measurements import reined_in, warp_for
from .sample import Sample, stratified
from .survey import Start, Survey
from .widening import best_to_widen, handicap, ridge_for_many, widened


def choose(request: Request, pictures: Pictures, examples: Examples) -> Method:
    """Survey a sample of the pictures, and settle all that the request leaves open."""
    rows, count = stratified(examples, _room(pictures), request.seed), len(examples.present)
    sample = pictures if len(rows) == len(pictures) else pictures[rows]
    candidates, kernels = tried(request, sample, examples[rows])
    wide_share, warp = widths.wide_share(count), None
    survey = _survey(request, candidates, kernels, examples.task.has_deviations, wide_share)
    with blas_limit(1):  # on matrices this small, NumPy's and SciPy's threads collide
        if examples.task.has_deviations:
            warp = warp_for(examples, rows, survey.at_the_start())
            examples = replace(examples, targets=warp.encode(examples.targets))
        known = Sample.of(examples, rows)
        group, shares, flattening, ridge = verdict = survey.judge(known)
        selection_bias = np.zeros(examples.targets.shape, np.float32)
        selection_bias[rows] = (1 - wide_share) * survey.selection_bias(verdict, examples, rows)
    options = [
        Candidate(source, replace(part, share=float(share), sharpness=float(flat * part.sharpness)))
        for (source, part), share, flat in zip(candidates[group], shares, flattening, strict=True)
    ]
    chosen = [each for each in options if each.part.share]
    parts = [each.part for each in chosen]

    if wide_share:
        best = best_to_widen(options, kernels[group], known, wide_share)
        del survey, kernels
        parts = widened(request, chosen, best, sample, count)
    kernel = _kernel(parts, group)
    if known.classes is not None and request.symmetry is None and group != "none":
        kernel = symmetry.with_reserve(kernel, candidates[group][0].part, sample)
    if wide_share or count * kernel.record.itemsize > settings.WIDENING.most_unrounded:
        plain = _matrix(kernel, sample)
        if wide_share and request.alpha in (None, "auto"):
            ridge = ridge_for_many(plain, known, count)
        kernel = _rounded_if_harmless(kernel, plain, sample, known, ridge)
    if warp is not None:
        kernel = reined_in(kernel, _points(kernel, sample))
    return Method(kernel, ridge, centred=True, noisy=True, selection_bias=selection_bias, warp=warp)


def unlabelled(request: Request, pictures: Pictures) -> Gaussian:
    """Features for when no label can choose: every resolution, and the first in fine cells too."""
    rows = np.random.default_rng(request.seed).permutation(len(pictures))[: settings.SAMPLE.most]
    sample, group, chosen = pictures[rows], symmetries_for(request, pictures)[0], []
    for index, source in enumerate(learn_sources(request, sample, [group])):
        own, resolution = source.blocks[group], source.resolution
        normalize = bool(resolution and resolution.window)  # a plain one keeps the brightness
        for block in [own[len(own) // 2]] if index else own[::2]:
            chosen.append(Candidate(source, Part.fit(block, sample.map(block), normalize)))
    both = zip(chosen, prior_shares(chosen).tolist(), strict=True)
    return _kernel([replace(each.part, share=share) for each, share in both], group)


def sketch(request: Request, pictures: Pictures) -> Gaussian:
    """A kernel that costs about what `choose`'s will. It is learned from a few pictures."""
    sample, group = pictures[:32], request.symmetry or "mirror"
    (group,) = symmetries_for(replace(request, symmetry=group), sample)
    sources, chosen = learn_sources(request, sample, [group]), []
    for source in sources:
        block = source.blocks[group][-1]
        chosen.append(Candidate(source, Part.fit(block, sample.map(block), True, 1 / len(sources))))
    parts = [each.part for each in chosen]
    if widths.wide_share(len(pictures)):
        parts = widened(request, chosen, chosen[0], sample, len(pictures))
    kernel = _kernel(parts, group)
    is_large = len(pictures) * kernel.record.itemsize > settings.WIDENING.most_unrounded
    return kernel.in_eight_bits() if is_large else kernel


def _room(pictures: Pictures) -> int:
    """How many pictures the memory budget lets the survey take."""
    own = settings.SAMPLE
    room = memory_budget(pictures.runtime.memory) / own.bytes_per_picture
    return int(np.clip(room, own.least, own.most))


def _survey(
    request: Request,
    candidates: dict[str, list[Candidate]],
    kernels: dict[str, np.ndarray],
    measures: bool,
    wide_share: float,
) -> Survey:
    listed = next(iter(candidates.values()))
    handicaps = {group: handicap(group, wide_share) for group in kernels}
    costly = 1 + wide_share * settings.WIDENING.clear_gain
    priors = [(prior_shares(listed), costly)]
    if any(each.source.family == "fine" for each in listed):
        priors += [(prior_shares(listed, "fine"), 1), (prior_shares(listed, "coarse"), costly)]
    # Plain pixels follow the stain and the light, on which a flat kernel extrapolates wildly.
    plain = [bool(r and not r.window) for r in (each.source.resolution for each in listed)]
    starts = [
        Start(shares, np.where(plain, 1.0, factor), penalty)
        for factor in (settings.SURVEY.flattenings if measures else [1.0])
        for shares, penalty in priors
    ]
    alpha = None if request.alpha in (None, "auto") else float(request.alpha)
    return Survey(kernels, starts, handicaps, alpha)


def _kernel(parts: list[Part], group: str) -> Gaussian:
    total = sum(part.share for part in parts)
    parts = [replace(part, share=part.share / total) for part in parts]
    return Gaussian(tuple(sorted(parts, key=lambda part: -part.share)), group)


def _points(kernel: Gaussian, sample: Pictures) -> np.ndarray:
    for part in kernel.parts:
        sample.keep(part.block)
    return kernel.of_pictures(sample)


def _matrix(kernel: Gaussian, sample: Pictures) -> np.ndarray:
    return kernel.prior(_points(kernel, sample), sample.runtime, True) - CONSTANT


def _rounded_if_harmless(
    kernel: Gaussian, plain: np.ndarray, sample: Pictures, known: Sample, alpha: float
) -> Gaussian:
    """The kernel in 8 bits, unless that moves the sample's left-out predictions."""
    rounded = kernel.in_eight_bits()
    exact, moved = (known.residuals(each, alpha) for each in (plain, _matrix(rounded, sample)))
    harmless = known.error(moved - exact) <= settings.WIDENING.rounding**2 * known.error(exact) > 0
    return rounded if harmless else kernel
