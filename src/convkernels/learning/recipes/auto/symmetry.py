"""Keeping a symmetry from erasing a class, as the turns erase a 9 beside a 6.

The survey's error is a sum over pictures, in which a rare class hardly counts. And a class that is
added later had no say at all, so a model keeps a *reserve*: a part with no symmetry and no share.
"""

import math
from dataclasses import replace

import numpy as np

from ...._support.runtime import Runtime
from ....features import Pictures
from ....features.moments import Filter, Moments
from ...kernels import Gaussian, Part
from ...kernels.gaussian import CONSTANT
from ...model import Examples
from . import settings
from .sample import Sample, stratified


def erases(sample: Sample, symmetric: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether some class is predicted far worse with this kernel matrix than with another."""
    if sample.classes is None or not others or not (judged := sample.loss_weights > 0).any():
        return False
    errors = np.array([np.square(sample.residuals(k)).sum(axis=1) for k in (symmetric, *others)])
    rises = (errors[0] - errors[1:])[:, judged]
    return any(_harms_a_class(each, sample.classes[judged]) for each in rises)


def _harms_a_class(rises: np.ndarray, classes: np.ndarray) -> bool:
    _, index, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.bincount(index, rises) / sizes
    scatter = math.sqrt(np.sum(np.square(rises - means[index])) / max(len(rises) - len(sizes), 1))
    # The largest of n standard normal values is seldom above √(2 log n).
    needed = math.sqrt(2 * math.log(len(sizes))) + settings.SYMMETRY.evidence
    return bool(np.any(means > np.maximum(settings.SYMMETRY.harm, needed * scatter / sizes**0.5)))


def with_reserve(kernel: Gaussian, usual: Part, sample: Pictures) -> Gaussian:
    """Add a reserve on the kernel's first coarse grid, or else on the ``usual`` part's."""
    filters = [p.block.filter for p in (*kernel.parts, usual) if isinstance(p.block, Moments)]
    places = next((each for each in filters if each.cells != (1, 1)), filters[-1]).places
    own = Filter.learn(places, sample, settings.SYMMETRY.reserve_directions)
    block = Moments(own, settings.SYMMETRY.reserve_cells, "none")
    spare = Part.fit(block, sample.keep(block), normalize=True, share=0.0)
    return replace(kernel, parts=(*kernel.parts, spare))


def woken_if_needed(
    kernel: Gaussian, points: np.ndarray, examples: Examples, runtime: Runtime
) -> Gaussian:
    """Return the kernel, with a share for its reserve if a class is erased without it."""
    *active, spare = kernel.parts
    if spare.share:
        return kernel

    def sharing(share: float) -> Gaussian:
        parts = [replace(part, share=part.share * (1 - share)) for part in active]
        return Gaussian((*parts, replace(spare, share=share)), "none")

    rows = stratified(examples, settings.SAMPLE.most, 0)
    sample, shares = Sample.of(examples, rows), settings.SYMMETRY.reserve_shares
    now, alone = (k.prior(points[rows], runtime, True) - CONSTANT for k in (kernel, sharing(1)))

    def matrix(share: float) -> np.ndarray:
        return now + share * (alone - now)

    if not erases(sample, now, [matrix(shares[0])]):
        return kernel
    return sharing(min(shares, key=lambda share: sample.error(sample.residuals(matrix(share)))))
