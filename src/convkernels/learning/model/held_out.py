"""The scores that training pictures get when their group is left out, and what they calibrate."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...gp import Solution, fit_temperature
from ...gp.sampling import rows_to_leave_out
from .examples import Examples

_UNCALIBRATED = 0.15  # a temperature typical of calibrated models
_FEW, _CHEAP = 100, 1000  # groups, among which one moves the mean; and pictures
_FAINT = 0.1  # of the typical weight


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each array has an entry for each of ``rows``: all the pictures, or a sample of many."""

    rows: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    weights: np.ndarray  # with the classes' weights
    judged: np.ndarray  # `Examples.judged`

    @classmethod
    def of(
        cls,
        solution: Solution,
        examples: Examples,
        offset: np.ndarray,
        selection_bias: np.ndarray | None,
        among: np.ndarray | None = None,
    ) -> Self:
        among = examples.present if among is None else among
        rows, count = among[rows_to_leave_out(len(among))], len(examples)
        scores, numbers = solution.leave_one_out(rows) + offset, examples.sampling.numbers(count)
        weights = 1 / examples.sampling.noise(count)
        if offset.any() and 1 < len(np.unique(numbers[rows])) < _FEW and count <= _CHEAP:
            # The prior mean knows each group's own targets too. This is its weight in a score.
            reliance = 1 - solution.left_out_influence(rows).sum(axis=1, keepdims=True)
            scores += reliance * (
                _others(examples.targets[rows], numbers[rows], weights[rows]) - offset
            )
        if selection_bias is not None:
            scores += selection_bias[rows]
        own = examples.targets, numbers, weights, examples.judged()
        return cls(rows, scores, *(each[rows] for each in own))

    def rebalanced(self) -> np.ndarray:
        """A classifier's scores, as if leaving a group out did not make its class rarer.

        Where the classes' sizes were fixed, that turns every doubtful vote against the group. This
        removes the bias if the labels mean nothing, and otherwise flatters, so it is only a bound.
        """
        lost = np.average(self.targets, 0, self.weights) - _others(
            self.targets, self.groups, self.weights
        )
        return self.scores + self.judged[:, None] * self.scores.sum(axis=1, keepdims=True) * lost

    def temperature(self) -> float:
        """See `fit_temperature`."""
        if not (use := self.judged).any():
            return _UNCALIBRATED
        labels, count = self.targets[use].argmax(axis=1), len(np.unique(self.groups[use]))
        return fit_temperature(self.scores[use], labels, self.weights[use], count)

    def scales(self, solution: Solution, noise: float) -> np.ndarray | None:
        """Each output's factor for its variances, so that with ``noise`` they cover these errors.

        A new picture has no weight, so the errors are measured against one noise for all. The
        factor allows for being estimated from few groups, as Student's t does, and for heavy tails.
        """
        from scipy.special import stdtrit

        if (count := len(np.unique(self.groups))) < 2:
            return None
        own = (solution.alpha + solution.jitter) / self.weights
        variances = np.maximum(solution.left_out_variances(self.rows) - own, 0) + noise
        squares = np.square(self.scores - self.targets) / np.maximum(variances, 1e-300)[:, None]
        loss_weights, order = self.loss_weights(), np.argsort(squares, axis=0)
        beyond = np.cumsum(loss_weights[order], axis=0) >= 0.95 * loss_weights.sum()
        tail = np.where(beyond, np.sort(squares, axis=0), np.inf).min(axis=0)
        bulk = stdtrit(count - 1, 0.975) ** 2 * np.average(squares, axis=0, weights=loss_weights)
        # Errors on few groups flatter the ridge that they chose; see benchmarks/honesty.py.
        return np.maximum(bulk, tail) * ((1 + 0.5 / count**0.5) / 1.96) ** 2

    def loss_weights(self) -> np.ndarray:
        """Each row's weight in an error. Groups count alike, unless they are all but masked."""
        _, index, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        faint = np.minimum(self.weights / (_FAINT * typical_weight(self.weights)), 1)
        return faint**2 / sizes[index]


def _others(targets: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the mean target of all the other groups."""
    index, weighted = (
        np.unique(groups, return_inverse=True)[1],
        np.vstack([targets.T * weights, weights]),
    )
    sums = np.array([np.bincount(index, each) for each in weighted]).T
    rest = sums.sum(axis=0) - sums[index]
    return np.asarray(rest[:, :-1] / np.maximum(rest[:, -1:], 1e-300))


def typical_weight(weights: np.ndarray | None) -> float:
    """Neither many faint weights nor a few huge ones move it."""
    return 1.0 if weights is None else float(np.quantile(weights[weights > 0], 0.8))
