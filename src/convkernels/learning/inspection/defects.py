"""Known defects: they show how many are caught, and can improve the score."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from ...features.plain import Plain
from .calibration import GoodPictures
from .settings import TUNING


@dataclass(frozen=True, eq=False)
class KnownDefects(Plain):
    """What an inspector remembers of the defective pictures. Each array has an entry for each."""

    digests: np.ndarray
    groups: np.ndarray
    scores: np.ndarray  # without the probe
    left_out: np.ndarray  # the whole score, as if its group had not been known

    @classmethod
    def none(cls) -> Self:
        numbers, scores = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(numbers, numbers, scores, scores)

    def __len__(self) -> int:
        return len(self.digests)


@dataclass(frozen=True, eq=False)
class DefectProbe(Plain):
    """A ridge regression from a picture's summary to whether it is defective."""

    weights: np.ndarray
    offset: float

    def __call__(self, summaries: Any) -> Any:
        """Return what to add to the scores. It is never negative, so no other defect is hidden."""
        return np.maximum(summaries @ self.weights + self.offset, 0)


def probed(
    good: GoodPictures, defects: KnownDefects, summaries: np.ndarray, of_defects: np.ndarray
) -> tuple[DefectProbe | None, GoodPictures, KnownDefects]:
    """Return a probe if cross-validation shows a gain, and the records with its left-out scores.

    ``summaries`` are those of the good pictures that have a score.
    """
    good = replace(good, bonuses=np.zeros_like(good.bonuses))
    without = None, good, replace(defects, left_out=defects.scores)
    rows = np.flatnonzero(~np.isnan(good.scores))
    rows, summaries = rows[kept := ~good.standing_out[rows]], summaries[kept]
    if min(len(np.unique(x)) for x in (good.groups[rows], defects.groups)) < TUNING.least_defects:
        return without
    groups = np.r_[good.groups[rows], -1 - np.unique(defects.groups, return_inverse=True)[1]]
    weights, offset, outputs = _ridge(np.r_[summaries, of_defects], len(rows), groups)

    counted = good.counted[rows]
    plain, usual = good.scores[rows][counted], outputs[: len(rows)][counted]
    gain = TUNING.probe_weight * plain.std() / max(usual.std(), 1e-3)
    bonuses = np.maximum(gain * (outputs - usual.mean()), 0).astype(np.float32)
    better, left_out = plain + bonuses[: len(rows)][counted], defects.scores + bonuses[len(rows) :]
    changes = _ordered(left_out, better) - _ordered(defects.scores, plain)
    if not _is_gain(changes, defects.groups):
        return without

    # A defect on which the choice hangs must not vouch for it, so it keeps its plain rank.
    same_rank = np.interp(defects.scores, np.sort(plain), np.sort(better), right=better.max() + 1)
    for group in np.unique(defects.groups):
        if not _is_gain(changes[(rest := defects.groups != group)], defects.groups[rest]):
            left_out[~rest] = same_rank[~rest]
    probe = DefectProbe((gain * weights).astype(np.float32), float(gain * (offset - usual.mean())))
    return (
        probe,
        good.having(rows, bonuses=bonuses[: len(rows)]),
        replace(defects, left_out=left_out),
    )


def _ridge(rows: np.ndarray, good: int, groups: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Fit 0 for the first ``good`` rows and 1 for the rest. The outputs are of left-out groups."""
    centre = rows[:good].mean(axis=0, dtype=float)
    spreads = rows[:good].std(axis=0, dtype=float)
    # Each column counts alike, and a good row is about 1 long, as the ridge is.
    unit = (spreads + (spreads.mean() / 100 or 1.0)) * np.sqrt(len(spreads))
    x, targets = np.c_[(rows - centre) / unit, np.ones(len(rows))], np.arange(len(rows)) >= good
    solved = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T)
    weights = solved @ targets
    residuals = targets - x @ weights
    for own in (groups == each for each in np.unique(groups)):  # (I − H_gg)⁻¹ r_g
        leverage = x[own] @ solved[:, own]
        residuals[own] = np.linalg.solve(np.eye(len(leverage)) - leverage, residuals[own])
    slopes = weights[:-1] / unit
    return slopes, weights[-1] - centre @ slopes, targets - residuals


def _ordered(defective: np.ndarray, good: np.ndarray) -> np.ndarray:
    """(defective, good): how surely each pair is in the right order. Its mean is a smooth AUROC.

    A few defects that are all caught can still show a gain, by a wider margin.
    """
    return expit((defective[:, None] - good) / (good.std() + 1e-3))


def _is_gain(changes: np.ndarray, groups: np.ndarray) -> bool:
    """Whether these changes in `_ordered` are above 0, beyond the chance of which defects came."""
    error = changes.mean(axis=1).std(ddof=1) / np.sqrt(len(np.unique(groups)))
    return bool(changes.mean() > TUNING.least_gain * error)
