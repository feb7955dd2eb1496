"""Trying every candidate kernel on a sample of the pictures, and allowing for having done so."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ..._progress import track
from ...runtime import Runtime
from ...solve import Sampling
from ...solve.spectrum import Spectrum, left_out_residuals
from ...symmetry import GROUPS
from ..scales import GRID, Scale
from .parts import CONSTANT, Choice, Part, gaussian

_CELLS = 1, 2, 3, GRID
_PARTS = 5
_WORST = 1.25  # times the best candidate's error, for one that is still blended in
_TRIAL_ALPHA = 0.007
_ALPHAS = tuple(np.logspace(-5, 0.5, 12).tolist())
_FOLDS = 8
_SHORTLIST = 32  # candidates that are tried again without each fold


class Verdict(NamedTuple):
    choices: tuple[Choice, ...]
    alpha: float
    # What each picture's left-out scores gain if it has no say in the choice either. On the
    # whole that makes them worse, by as much as the choosing flatters them.
    allowance: np.ndarray


def candidates(
    scales: Sequence[Scale],
    groups: Sequence[str],
    normalizing: Sequence[bool],
    images: np.ndarray,
    runtime: Runtime,
) -> dict[Choice, np.ndarray]:
    views, kernels = sorted({view for group in groups for view in GROUPS[group]}), {}
    with track("Trying scales", len(scales)) as advance:
        for index, scale in enumerate(scales):
            of_view = dict(zip(views, scale.of_views(images, views, runtime), strict=True))
            distinct = {tuple(map(len, scale.pools(cells))): cells for cells in _CELLS}
            for group in groups:
                grids = np.mean([of_view[view] for view in GROUPS[group]], axis=0)
                rows = {cells: scale.rows(grids, cells) for cells in distinct.values()}
                for cells, normalize in product(rows, normalizing):
                    choice = Choice(group, index, cells, normalize)
                    kernel = gaussian(Part.fit(choice, rows[cells]).training)
                    kernels[choice] = kernel.astype(np.float32)
            advance(1)
    return kernels


@threadpool_limits.wrap(limits=1)  # on matrices this small, NumPy's and SciPy's threads collide
def judge(
    kernels: dict[Choice, np.ndarray], targets: np.ndarray, sampling: Sampling, alpha: float | None
) -> Verdict:
    """By leave-one-out squared error, which is steadier than accuracy. None leaves alpha open."""
    weights = 1 / sampling.noise(len(targets))
    unit = float(np.median(weights[weights > 1e-9 * weights.max()]))

    def errors(residuals: np.ndarray) -> np.ndarray:
        return weights * np.square(residuals).sum(axis=1)

    @cache
    def blended(choices: tuple[Choice, ...]) -> dict[float, np.ndarray]:
        kernel = np.mean([kernels[choice] for choice in choices], axis=0, dtype=float) + CONSTANT
        spectrum = Spectrum(kernel, targets, sampling)
        tried = [unit * each for each in _ALPHAS] if alpha is None else [alpha]
        least = max(-2 * spectrum.values[0], 1e-8 * unit)  # above the rounding
        return {max(each, least): spectrum.residuals(max(each, least)) for each in tried}

    def ranked(choices: Iterable[Choice], rows: np.ndarray) -> dict[Choice, float]:
        """The candidates' errors, the least first, as if there were no other pictures."""
        found, own = {}, (targets[rows], unit * _TRIAL_ALPHA, sampling[rows])
        for choice in choices:
            kernel = kernels[choice][rows][:, rows] + CONSTANT
            found[choice] = weights[rows] @ np.square(left_out_residuals(kernel, *own)).sum(axis=1)
        return dict(sorted(found.items(), key=lambda item: item[1]))

    def ridge_for(choices: tuple[Choice, ...], rows: np.ndarray) -> float:
        by_alpha = blended(choices)
        return min(by_alpha, key=lambda each: errors(by_alpha[each])[rows].sum())

    everyone, folds = np.arange(len(targets)), _folds(sampling, len(targets))
    ranking = ranked(kernels, everyone)
    choices = _best(ranking)
    ridge = ridge_for(choices, everyone)
    allowance = blended(choices)[ridge].copy()
    for fold in np.unique(folds):
        rest = everyone[folds != fold]
        others = _best(ranked(list(ranking)[:_SHORTLIST], rest)) if len(rest) else choices
        allowance[folds == fold] -= blended(others)[ridge_for(others, rest)][folds == fold]
    return Verdict(choices, ridge if alpha is None else alpha, allowance)


def _best(ranking: dict[Choice, float]) -> tuple[Choice, ...]:
    """The best few that share the very best's symmetry, so that the blend has it exactly."""
    first = next(iter(ranking))
    kept = [each for each in ranking if each.symmetry == first.symmetry][:_PARTS]
    return tuple(sorted(each for each in kept if ranking[each] <= _WORST * ranking[first]))


def _folds(sampling: Sampling, count: int) -> np.ndarray:
    groups = np.arange(count) if sampling.groups is None else sampling.groups
    places = np.unique(groups, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(count)[places] % _FOLDS
