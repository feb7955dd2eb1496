"""The scores that training pictures get when their group is left out, and what they calibrate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...gp import Solution
from .examples import Examples

_FEW, _CHEAP = 100, 1000  # groups, among which one moves the mean; and pictures
_MANY = 200  # groups of a class, of which one more or less turns no vote
_EVEN = 0.25  # the chance of classes as equal in size, under which they seem to be made so
_FAINT = 0.1  # of the typical weight


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Left-out scores. Each array has an entry for each of ``rows``: all, or a sample of many."""

    rows: np.ndarray  # in ascending order
    scores: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    weights: np.ndarray  # with the classes' weights
    judged: np.ndarray  # `Examples.judged`
    certain: np.ndarray  # the groups without those that were only found

    @classmethod
    def of(
        cls,
        solution: Solution,
        examples: Examples,
        offset: np.ndarray,
        selection_bias: np.ndarray | None,
        rows: np.ndarray,
    ) -> Self:
        """``solution`` must leave out the groups of these ``examples``."""
        count, groups = len(examples), examples.groups
        weights, folds = 1 / examples.sampling.noise(count), _folds(examples, rows)
        leaving = (
            solution
            if folds is None
            else solution.regrouped(replace(examples.sampling, groups=folds))
        )
        scores = leaving.leave_one_out(rows) + offset
        if offset.any() and 1 < len(np.unique(groups)) < _FEW and count <= _CHEAP:
            # The prior mean knows each group's own targets too. This is its weight in a score.
            reliance = 1 - solution.left_out_influence(rows).sum(axis=1, keepdims=True)
            sums = _group_sums(np.c_[examples.targets, np.ones(count)], groups, weights)
            rest = sums.sum(axis=0) - sums[groups[rows]]
            scores += reliance * (rest[:, :-1] / np.maximum(rest[:, -1:], 1e-300) - offset)
        if selection_bias is not None:
            scores += selection_bias[rows]
        own = examples.targets, groups, weights, examples.judged(), examples.without_guesses.groups
        return cls(rows, scores, *(each[rows] for each in own))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def updated(self, some: Self) -> Self:
        """Return these rows, with what ``some`` of them get when only certain groups count."""
        scores, judged, at = (
            self.scores.copy(),
            self.judged.copy(),
            self.rows.searchsorted(some.rows),
        )
        scores[at], judged[at] = some.scores, some.judged
        return replace(self, scores=scores, judged=judged, groups=self.certain)

    def squared_errors(self) -> np.ndarray:
        """Each output's mean squared error."""
        return np.average(np.square(self.scores - self.targets), 0, self.loss_weights())

    def loss_weights(self) -> np.ndarray:
        """Each row's weight in an error. Groups count alike, unless they are all but masked."""
        _, index, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        faint = np.minimum(self.weights / (_FAINT * typical_weight(self.weights)), 1)
        return faint**2 / sizes[index]


@dataclass(frozen=True, eq=False)
class Calibration:
    """How far to trust a model's scores for one kind of new picture."""

    held: HeldOut | None = None  # what it was learned from. An older file has none.
    temperature: float = 1.0  # of a classifier's probabilities
    scales: np.ndarray | None = None  # of each output's variances; by default the likeliest
    closeness: float | None = None  # the kernel with some training picture that the kind exceeds
    variances: np.ndarray | None = None  # of a regressor's left-out errors, at a scale of 1


def _folds(examples: Examples, rows: np.ndarray) -> np.ndarray | None:
    """The groups of these rows, dealt into folds that have one of each class, if that matters.

    Where the classes were made equal, a group that is left out alone makes its own the rarest. That
    turns every doubtful vote against it, so labels that mean nothing score far under a half. Where
    their sizes fell by chance, as a new picture's class does, leaving it out alone has no bias.
    """
    from scipy.special import chdtr  # slow to import, and predicting has no need of it

    groups, strata, present = examples.groups, examples.strata, examples.present
    sizes = np.bincount(np.unique([groups[present], strata[present]], axis=1)[1])
    sizes = sizes[sizes > 0]
    # Groups that cut across the classes take about as much from each.
    is_mixed = sizes.sum() > 1.5 * len(np.unique(groups[present]))
    if len(np.unique(strata[rows])) < 2 or sizes.mean() > _MANY or is_mixed:
        return None
    if chdtr(len(sizes) - 1, len(sizes) * sizes.var() / sizes.mean()) > _EVEN:
        return None
    dealt, counts = np.full(len(groups), -1), np.zeros(strata.max() + 1, np.int64)
    rows = rows[examples.judged()[rows]]
    firsts = rows[np.unique(groups[rows], return_index=True)[1]]
    for row in np.random.default_rng(0).permutation(firsts):
        dealt[groups[row]] = counts[strata[row]]
        counts[strata[row]] += 1
    return np.where(dealt[groups] < 0, len(groups) + groups, dealt[groups])


def _group_sums(values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the rows of each group. The groups are numbered from 0."""
    return np.array([np.bincount(groups, weights * each) for each in values.T]).T


def typical_weight(weights: np.ndarray | None) -> float:
    """Neither many faint weights nor a few huge ones move it."""
    return 1.0 if weights is None else float(np.quantile(weights[weights > 0], 0.8))
