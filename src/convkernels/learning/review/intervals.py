"""The 95% intervals for an accuracy, and for a root mean square error."""

import numpy as np

# Left-out predictions share nearly all their training pictures, so their mistakes are not
# independent. They vary about as much as this share of as many test pictures would, as
# benchmarks/honesty.py shows. With labels that mean nothing, two neighbours err together, for 1/2.
_LEFT_OUT_WORTH = 0.6
# Squared errors are worth less again, since a sample tends to miss the rare large ones. With 0.6,
# the interval held the true error in 74% of fits on synthetic counts and areas, and with this, 89%.
_ERRORS_WORTH = 0.35


def interval(
    correct: np.ndarray,
    groups: np.ndarray,
    lost: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> tuple[float, float]:
    """For left-out pictures, ``lost`` is the share of each one's class that was left out with it.

    The whole model has more of each class to go by. If each picture of a class is an independent
    chance to be right, the error e becomes e^(1 / (1 − lost)), which sets the upper end.
    """
    if lost is None:
        return _wilson(correct, groups, weights, 1)
    low, high = _wilson(correct, groups, weights, _LEFT_OUT_WORTH)
    return low, 1 - (1 - high) ** (1 / (1 - float(np.average(lost, weights=weights))))


def error_interval(squares: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """For these left-out squared errors. Their mean is taken for a χ² of the same variance."""
    from scipy.special import chdtri  # slow to import, and predicting has no need of it

    if not (mean := float(squares.mean())):
        return 0.0, 0.0
    index = np.unique(groups, return_inverse=True)[1]
    variance = np.sum(np.bincount(index, squares / mean - 1) ** 2) / len(squares) ** 2
    # However alike the errors happen to be, a group counts for one normal error at most.
    freedom = max(2 / max(variance, 2 / (index.max() + 1)) * _ERRORS_WORTH, 1)
    low, high = np.sqrt(mean * freedom / chdtri(freedom, [0.025, 0.975]))
    return float(low), float(high)


def _wilson(
    correct: np.ndarray, groups: np.ndarray, weights: np.ndarray | None, share: float
) -> tuple[float, float]:
    """Wilson's interval, for as many independent pictures as would vary as much as these groups."""
    weights = np.ones(len(correct)) if weights is None else weights
    index, weights = np.unique(groups, return_inverse=True)[1], weights / weights.sum()
    accuracy = float(np.clip(weights @ correct, 0, 1))
    # Kish's effective numbers of groups and of pictures.
    least, most = (1 / np.sum(each**2) for each in (np.bincount(index, weights), weights))
    variance = np.sum(np.bincount(index, weights * (correct - accuracy)) ** 2)
    # Few groups show little of how they vary, so each is then taken for one picture.
    trust = max(1 - 5 / (index.max() + 1), 0) ** 2
    worth = accuracy * (1 - accuracy) / variance * trust if variance > 1e-12 else 0
    count = float(np.clip(worth, least, most)) * share
    z = 1.959963984540054**2 / count
    centre, reach = accuracy + z / 2, np.sqrt(z * accuracy * (1 - accuracy) + z * z / 4)
    return max(float(centre - reach) / (1 + z), 0.0), min(float(centre + reach) / (1 + z), 1.0)
