"""Which pictures are most worth a label."""

import numpy as np

from .ridge import Ridge

_SHORTLIST = 20  # of the most doubtful, for each choice. From 10 to 30, simulated users did alike.
_REFERENCE = 512  # pictures that stand for the pool


def most_informative(
    ridge: Ridge, ranked: np.ndarray, pool: np.ndarray, pending: np.ndarray, count: int, doubt: bool
) -> list[int]:
    """Return up to ``count`` of the ``ranked`` pictures, whose labels tell most about the ``pool``.

    Each lowers the pool's posterior variance most, given labels for the ``pending`` pictures and
    for those chosen before it. So the choices are typical, and unlike one another. If they are
    ranked by ``doubt``, only the first few are considered.
    """
    candidates = ranked[: _SHORTLIST + 2 * count if doubt else _REFERENCE]
    rows = np.r_[pending, candidates]
    covariance = ridge.covariance(rows, np.r_[rows, pool[-_REFERENCE:]])
    is_open = np.arange(len(rows)) >= len(pending)

    def observe(k: int) -> None:
        variance = covariance[k, k] + ridge.noise[rows[k]]
        covariance[:] -= np.outer(covariance[:, k] / variance, covariance[k])

    for k in range(len(pending)):
        observe(k)
    chosen = []
    for _ in range(min(count, len(candidates))):
        explained = np.square(covariance[:, len(rows) :]).sum(axis=1)
        explained /= covariance.diagonal() + ridge.noise[rows]
        best = int(np.where(is_open, explained, -1).argmax())
        observe(best)
        is_open[best] = False
        chosen.append(int(rows[best]))
    return chosen
