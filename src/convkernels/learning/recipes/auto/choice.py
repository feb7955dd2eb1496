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
from . import widths
from .candidates import Candidate, learn_sources, prior_shares, symmetries_for, tried
from .survey import Sample, Survey
from .widening import best_to_widen, handicap, ridge_for_many, widened

BYTES_PER_PICTURE = 1.2e6  # of the survey's sample

_LEAST_SURVEYED = 40
_PER_CLASS = 5  # with fewer in the sample, it takes only some of the classes
_MOST_UNROUNDED = 16e6  # bytes of points; a smaller model gains nothing from 8 bits
_ROUNDING = 0.05  # of the left-out errors: the most that 8 bits may move the predictions


def choose(request: Request, pictures: Pictures, examples: Examples) -> Method:
    """Survey a sample of the pictures, and settle all that the request leaves open."""
    rows, count = _sampled(pictures, examples, request.seed), len(examples.present)
    sample = pictures if len(rows) == len(pictures) else pictures[rows]
    known = Sample.of(examples, rows, units := examples.task.units(examples.targets[rows]))
    alpha = None if request.alpha in (None, "auto") else float(request.alpha)

    candidates, kernels = tried(request, sample)
    wide_share = widths.wide_share(count)
    handicaps = {group: handicap(group, wide_share) for group in kernels}
    survey = Survey(kernels, prior_shares(next(iter(candidates.values()))), handicaps, alpha)
    with blas_limit(1):  # on matrices this small, NumPy's and SciPy's threads collide
        symmetry, shares, ridge = verdict = survey.judge(known)
        selection_bias = np.zeros(examples.targets.shape, np.float32)
        selection_bias[rows] = (1 - wide_share) * survey.selection_bias(
            verdict, examples, rows, units
        )
    both = zip(candidates[symmetry], shares.tolist(), strict=True)
    parts = [replace(each.part, share=share) for each, share in both if share]

    if wide_share:
        best = best_to_widen(candidates[symmetry], kernels[symmetry], known, wide_share)
        del survey, kernels
        parts = widened(request, parts, best, sample, count)
    kernel = _kernel(parts, symmetry)
    if wide_share or count * kernel.record.itemsize > _MOST_UNROUNDED:
        plain = _matrix(kernel, sample)
        if wide_share and alpha is None:
            ridge = ridge_for_many(plain, known, count)
        kernel = _rounded_if_harmless(kernel, plain, sample, known, ridge)
    return Method(kernel, ridge, centred=True, noisy=True, selection_bias=selection_bias)


def unlabelled(request: Request, pictures: Pictures) -> Gaussian:
    """Features for when no label can choose: every resolution, and the first in fine cells too."""
    rows = np.random.default_rng(request.seed).permutation(len(pictures))[: widths.SURVEYED]
    sample, symmetry, chosen = pictures[rows], symmetries_for(request, pictures)[0], []
    for index, (resolution, blocks) in enumerate(learn_sources(request, sample, [symmetry])):
        own = blocks[symmetry]
        normalize = bool(resolution and resolution.window)  # a plain one keeps the brightness
        for block in [own[len(own) // 2]] if index else own[::2]:
            chosen.append(Candidate(resolution, Part.fit(block, sample.map(block), normalize)))
    both = zip(chosen, prior_shares(chosen).tolist(), strict=True)
    return _kernel([replace(each.part, share=share) for each, share in both], symmetry)


def sketch(request: Request, pictures: Pictures) -> Gaussian:
    """A kernel that costs about what `choose`'s will. It is learned from a few pictures."""
    sample, symmetry = pictures[:32], request.symmetry or "mirror"
    (symmetry,) = symmetries_for(replace(request, symmetry=symmetry), sample)
    sources = learn_sources(request, sample, [symmetry])
    blocks = [source.blocks[symmetry][-1] for source in sources]
    parts = [Part.fit(each, sample.map(each), True, 1 / len(blocks)) for each in blocks]
    if widths.wide_share(len(pictures)):
        best = Candidate(sources[0].resolution, parts[0])
        parts = widened(request, parts, best, sample, len(pictures))
    kernel = _kernel(parts, symmetry)
    is_large = len(pictures) * kernel.record.itemsize > _MOST_UNROUNDED
    return kernel.in_eight_bits() if is_large else kernel


def _sampled(pictures: Pictures, examples: Examples, seed: int) -> np.ndarray:
    room = memory_budget(pictures.runtime.memory) / BYTES_PER_PICTURE
    most, rng = int(np.clip(room, _LEAST_SURVEYED, widths.SURVEYED)), np.random.default_rng(seed)
    rows = rng.permutation(examples.present)
    if (count := examples.strata.max() + 1) > most // _PER_CLASS:
        turns = rng.permutation(count) // (most // _PER_CLASS)
        rows = rows[np.argsort(turns[examples.strata[rows]], kind="stable")]
    return np.sort(rows[:most])


def _kernel(parts: list[Part], symmetry: str) -> Gaussian:
    total = sum(part.share for part in parts)
    parts = [replace(part, share=part.share / total) for part in parts]
    return Gaussian(tuple(sorted(parts, key=lambda part: -part.share)), symmetry)


def _matrix(kernel: Gaussian, sample: Pictures) -> np.ndarray:
    for part in kernel.parts:
        sample.keep(part.block)
    return kernel.prior(kernel.of_pictures(sample), sample.runtime, True) - CONSTANT


def _rounded_if_harmless(
    kernel: Gaussian, plain: np.ndarray, sample: Pictures, known: Sample, alpha: float
) -> Gaussian:
    """The kernel in 8 bits, unless that moves the sample's left-out predictions."""
    rounded = kernel.in_eight_bits()
    exact, moved = (known.residuals(each, alpha) for each in (plain, _matrix(rounded, sample)))
    harmless = known.error(moved - exact) <= _ROUNDING**2 * known.error(exact) > 0
    return rounded if harmless else kernel
