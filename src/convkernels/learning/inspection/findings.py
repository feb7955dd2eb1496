"""What an inspector says of pictures, and how well it does where the defects are known."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..._support.progress import showing
from ...data.masks import resized_mask
from ...features import Pictures
from ...gp.matrix import spans
from ..model import conformal
from ..relatives import digests
from ..review.intervals import interval
from .heat import mask_of
from .inspector import PIXELS_AT_ONCE, Inspector, Reading
from .reading import Tiles

_MOST_PIXELS = 5e6  # that the pixels' AUROC is taken from
_RATES = 0.01, 0.02, 0.05, 0.1, 0.2

CHOICE_HEADER = "False alarms", "95% interval", "Threshold", "Caught", "95% interval"


@dataclass(frozen=True, eq=False)
class Inspection:
    """An inspector's verdicts on some pictures, and the truth where that is known."""

    inspector: Inspector
    pictures: Pictures
    defective: np.ndarray | None = None  # Booleans
    true_masks: np.ndarray | None = None  # (N, H, W) Booleans: where the defects are
    # The groups of the good pictures and then of these. Each is compared with the other groups.
    groups: np.ndarray | None = None

    def among_strangers(self, groups: Any = None, names: Any = None) -> Self | None:
        """Return the inspection without each picture's relatives, or None if none has any.

        ``groups`` are those that the user gave these pictures, and ``names`` their files'.
        """
        good = self.inspector.good
        found = good.extended(self.pictures, groups, names).groups
        if found[len(good) :].min() >= len(good):  # the good pictures' groups are rows of theirs
            return None
        return replace(self, groups=found)

    @cached_property
    def _own(self) -> np.ndarray:
        """The row of each picture that the inspector was fitted on, and −1 for any other."""
        rows = self.inspector.good.rows_of(digests(self.pictures.images))
        return np.where(self.inspector.good.taught[rows], -1, rows)

    @cached_property
    def _reading(self) -> Reading:
        groups = self.inspector.good.groups
        skipped = np.where(self._own < 0, -1, groups[self._own])
        if self.groups is not None:
            groups, skipped = np.split(self.groups, [len(groups)])
        tiles = Tiles(self.inspector, self.pictures, np.arange(len(self.pictures)))
        with showing(self.pictures.runtime.progress):
            return tiles.read(self.inspector, groups, skipped, "Inspecting")

    @cached_property
    def scores(self) -> np.ndarray:
        """Higher for a stranger picture. One that was fitted on has its left-out score."""
        if not np.isfinite(scores := self.inspector.scores(self._reading)).all():
            raise ValueError("some scores are not finite; the inspector's file may be damaged")
        known = np.where(self._own < 0, np.nan, self.inspector.good.left_out[self._own])
        return np.where(np.isnan(known), scores, known).astype(np.float32)

    @property
    def suspect(self) -> np.ndarray:
        return self.scores > self.inspector.threshold

    def heat(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return these pictures' heat maps, (n, H, W), at the inspector's size."""
        return self.inspector.heat(self._reading.of(rows))

    def maps(self) -> Iterator[np.ndarray]:
        """Yield each picture's heat map."""
        for rows in spans(len(self.pictures), PIXELS_AT_ONCE // math.prod(self.pictures.size) + 1):
            yield from self.heat(rows)

    def masks(self, sizes: np.ndarray | None) -> Iterator[np.ndarray]:
        """Yield where each picture's defects are, at its own of the (N, 2) ``sizes``."""
        for row, suspect in enumerate(self.suspect):
            size = self.pictures.size if sizes is None else tuple(sizes[row])
            if suspect:
                heat = self.heat(slice(row, row + 1))[0]
                yield resized_mask(mask_of(heat, self.inspector.threshold), size)
            else:
                yield np.zeros(size, bool)

    def columns(self) -> dict[str, list]:
        scores = self.scores.astype(float).round(3)
        verdicts = np.where(self.suspect, "suspect", "good")
        return {"score": scores.tolist(), "verdict": verdicts.tolist()}

    @property
    def _test_groups(self) -> np.ndarray:
        count = len(self.pictures)
        return np.arange(count) if self.groups is None else self.groups[-count:]

    def choices(self) -> "list[Choice]":
        """Return how many of these defects each rate of false alarms catches."""
        assert self.defective is not None
        return choices(
            self.inspector, self.scores[self.defective], self._test_groups[self.defective]
        )

    def summary(self) -> dict[str, Any]:
        """The figures against the known defects. One that the pictures can't give is None."""
        assert self.defective is not None
        groups = self._test_groups
        found = figures(self.scores, self.defective, groups, self.inspector.threshold)
        found["pixel_auroc"] = None
        if self.true_masks is not None:
            step = int(self.true_masks.size // _MOST_PIXELS) | 1
            heat = np.concatenate([each.ravel()[::step].copy() for each in self.maps()])
            truth = self.true_masks.reshape(len(groups), -1)[:, ::step]
            found["pixel_auroc"] = _auroc(truth.ravel(), heat)
        return found


def figures(
    scores: np.ndarray, defective: np.ndarray, groups: np.ndarray, threshold: float
) -> dict[str, Any]:
    """Return the AUROC, and the shares of defects caught and of false alarms, with intervals."""
    found: dict[str, Any] = {"auroc": _auroc(defective, scores)}
    for name, own in (("caught", defective), ("false_alarms", ~defective)):
        flags = scores[own] > threshold
        found[name] = float(flags.mean()) if own.any() else None
        found[f"{name}_interval"] = interval(flags, groups[own]) if own.any() else None
    counts = {"defective": int(defective.sum()), "good": int((~defective).sum())}
    return found | counts | {"threshold": threshold}


class Choice(NamedTuple):
    """A rate of false alarms that the user can ask for, and the share of defects then caught."""

    false_alarms: float
    false_alarms_interval: tuple[float, float]  # 95%, for the rate that this threshold really has
    threshold: float
    caught: float
    caught_interval: tuple[float, float]

    def cells(self) -> list[str]:
        """Return a table's row, under `CHOICE_HEADER`."""
        ranges = [
            f"{low:.1%} to {high:.1%}"
            for low, high in (self.false_alarms_interval, self.caught_interval)
        ]
        rate = f"{100 * self.false_alarms:g}%"
        return [rate, ranges[0], f"{self.threshold:.2f}", f"{self.caught:.1%}", ranges[1]]


def choices(inspector: Inspector, scores: np.ndarray, groups: np.ndarray) -> list[Choice]:
    """Return the inspector's own rate and the usual ones that its good pictures allow.

    ``scores`` and ``groups`` are those of defects that it did not learn from.
    """
    from scipy.stats import beta

    if not len(scores):
        return []
    good, found = inspector.good, []
    rates = {x for x in _RATES if conformal.groups_needed(x) <= good.group_count}
    for rate in sorted(rates | {inspector.false_alarms}):
        threshold = good.threshold(rate)
        # The k-th highest of n scores is passed with a chance that is Beta(k, n + 1 − k).
        rank = max(math.floor(rate * (good.group_count + 1) + 1e-9), 1)
        low, high = beta.ppf([0.025, 0.975], rank, good.group_count + 1 - rank).tolist()
        caught = scores > threshold
        share = float(caught.mean())
        found.append(Choice(rate, (low, high), threshold, share, interval(caught, groups)))
    return found


def _auroc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(positive, scores)) if 0 < positive.sum() < len(positive) else None
