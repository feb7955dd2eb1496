"""How a regressor's errors vary with the size of its predictions."""

from typing import NamedTuple, Self

import numpy as np

from .held_out import HeldOut
from .warp import Warp, encoded

# Errors may rise, fall or peak with the prediction, so they are averaged among neighbours in rank.
_LEVELS = np.linspace(0, 1, 21)  # the quantiles at which they are averaged
_BANDWIDTH = 0.15  # in rank. At 0.25, a hump in the errors was covered under 80% of the time.
_PRIOR = 2.0  # groups' worth of the overall mean in each average, since few errors say little


class Spread(NamedTuple):
    """Factors for a prediction's deviation, which are about 1 overall. Columns are outputs."""

    quantiles: np.ndarray  # of the left-out predictions
    factors: np.ndarray  # at each of those
    # Each left-out error over its deviation, and over the factor that the other errors give it.
    ratios: np.ndarray

    @classmethod
    def of(cls, held: HeldOut, variances: np.ndarray | None, warp: Warp | None) -> Self:
        """``variances`` are the left-out predictions', at any scale. By default they are equal."""
        errors = np.abs(encoded(warp, held.scores) - encoded(warp, held.targets))
        if variances is not None:
            errors /= np.sqrt(variances)[:, None]
        weights = held.loss_weights()
        each = [_smoothed(*both, weights) for both in zip(held.scores.T, errors.T, strict=True)]
        factors, own = (np.stack(column, axis=1) for column in zip(*each, strict=True))
        return cls(np.quantile(held.scores, _LEVELS, axis=0), factors, errors / own)

    def at(self, predictions: np.ndarray) -> np.ndarray:
        """Return the factors for (M, outputs) predictions."""
        columns = zip(predictions.T, self.quantiles.T, self.factors.T, strict=True)
        return np.stack([np.interp(*each) for each in columns], axis=1)


def _smoothed(
    predictions: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The relative error at each level, and at each picture's level without that picture."""
    if not (mean := np.average(errors, weights=weights)):
        return np.ones(len(_LEVELS)), np.ones(len(errors))
    ordered = np.sort(predictions)
    # Equal predictions, as at a floor, all take the last of their ranks, as `np.interp` does.
    ranks = (ordered.searchsorted(predictions, "right") - 1) / max(len(ordered) - 1, 1)
    levels, relative = np.rint(ranks * (len(_LEVELS) - 1)).astype(int), errors / mean
    near = np.exp(-np.square((_LEVELS[:, None] - _LEVELS[levels]) / _BANDWIDTH) / 2) * weights
    sums, counts = near @ relative + _PRIOR, near.sum(axis=1) + _PRIOR
    return sums / counts, (sums[levels] - weights * relative) / (counts[levels] - weights)
