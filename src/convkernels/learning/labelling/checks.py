"""What the random checks say: an accuracy with its interval, and whether labels still help."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import betaincinv

_TAIL = 0.025  # on each side of a 95% interval
# Shares of the guesses that the last doubling of the answers changed. On six real sets they
# foretold the gain from the next doubling. The checks' own gain is far noisier, and did not.
_SETTLED, _MOVING = 0.05, 0.2


class Figure(NamedTuple):
    """An accuracy on pictures like the pool's, from checks that were drawn at random."""

    accuracy: float
    low: float  # the ends of a 95% interval, rounded outwards to whole points
    high: float
    checks: int
    skipped: int  # checks without an answer, which only widen the interval
    with_relatives: float  # the accuracy where the labels of a picture's relatives may help
    baseline: float  # the accuracy of always guessing the checks' commonest class


class Trend(NamedTuple):
    """The model now, against the one that had half of the answers."""

    verdict: Literal["unproven", "helping", "slowing", "settled"]
    labels: int  # that came since
    changed: float  # the share of the guesses. Accuracy cannot have moved by more.

    @classmethod
    def of(cls, labels: int, changed: float, figure: Figure) -> Self:
        """Guesses also change, or settle, when there is nothing to learn. The figure shows that."""
        is_moving = changed >= _MOVING
        if (figure.low if is_moving else figure.accuracy) <= figure.baseline:
            return cls("unproven", labels, changed)
        if is_moving:
            return cls("helping", labels, changed)
        return cls("settled" if changed < _SETTLED else "slowing", labels, changed)


class Checks(NamedTuple):
    """Pictures that were drawn at random, with labels that no guess has swayed."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray  # equal for relatives
    revised: np.ndarray  # whether the label was changed later, with the guess in view
    skipped: int

    def figure(self, alone: np.ndarray, with_relatives: np.ndarray) -> Figure:
        """Judge two guesses for each check: without its group's labels, and without only its own.

        Whatever is unknown counts against the model at the interval's low end, and for it at the
        high end: a skipped check, a revised one, and the help of relatives.
        """
        right = (alone == self.labels) & ~self.revised
        helped = (with_relatives == self.labels) & ~self.revised
        at_best = max(right.sum(), helped.sum()) + self.revised.sum()
        drawn = len(right) + self.skipped
        # Relatives may all be right or wrong together. This is Kish's effective number of groups.
        sizes = np.unique(self.groups, return_counts=True)[1]
        worth = drawn**2 / (np.sum(sizes**2) + self.skipped)
        low = _least_rate(right.sum() / drawn, worth)
        high = 1 - _least_rate((len(right) - at_best) / drawn, worth)
        return Figure(
            accuracy=float(right.mean()),
            low=math.floor(100 * low) / 100,
            high=math.ceil(100 * high) / 100,
            checks=len(right),
            skipped=self.skipped,
            with_relatives=float(helped.mean()),
            baseline=float(np.bincount(self.labels).max() / len(right)),
        )


def _least_rate(observed: float, trials: float) -> float:
    """The low end of Clopper and Pearson's interval."""
    hits = observed * trials
    return float(betaincinv(hits, trials - hits + 1, _TAIL)) if hits else 0.0
