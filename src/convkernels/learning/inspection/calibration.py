"""The record of an inspector's good pictures, and the threshold that their scores give."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...features import Pictures
from ...features.plain import Plain
from ..model import conformal
from ..relatives import Relatives, joined, named_groups
from .settings import TUNING


@dataclass(frozen=True, eq=False)
class GoodPictures(Plain):
    """What an inspector remembers of its good pictures. Each array has an entry for each."""

    relatives: Relatives
    # Whether look-alikes are left out together, as further shots of one part. Or else they are
    # separate parts on a rig, and a picture that is like none of them is suspect.
    by_scenes: bool
    named: np.ndarray  # the groups that the user gave
    groups: np.ndarray  # equal for pictures that are left out together
    scores: np.ndarray  # without the picture's group, or NaN if that was not computed
    known_scores: np.ndarray  # with its look-alikes, in the units of `KnownScenes`, or NaN
    bonuses: np.ndarray  # from the `DefectProbe`, without its group
    counted: np.ndarray  # whether its score sets the threshold
    standing_out: np.ndarray  # whether it is so odd that it is kept out of the banks
    taught: np.ndarray  # whether it was added as good, and so is compared with itself too

    @classmethod
    def of(cls, relatives: Relatives, named: np.ndarray, by_scenes: bool) -> Self:
        """Return the record of pictures that have no scores yet."""
        groups = joined(named, relatives.families if by_scenes else relatives.digests)
        unknown, no = np.full(len(named), np.nan, np.float32), np.zeros(len(named), bool)
        zeros = np.zeros_like(unknown)
        return cls(relatives, by_scenes, named, groups, unknown, unknown, zeros, no, no, no)

    @classmethod
    def among(cls, pictures: Pictures, groups: Any, names: Any, find: bool) -> Self:
        """Return the record of the first pictures. A few scenes, each seen often, are a rig's."""
        relatives, named = Relatives.among(pictures, names, find), _named(groups, 0, len(pictures))
        scenes = len(np.unique(joined(named, relatives.families)))
        return cls.of(relatives, named, scenes >= TUNING.least_scenes or scenes**2 >= len(named))

    def extended(self, pictures: Pictures, groups: Any, names: Any) -> Self:
        """Return the record of these pictures too, whose groups may be those of old ones.

        The old pictures keep the groups that they were scored by. Beside something new they might
        all seem one scene.
        """
        relatives = self.relatives.extended(pictures, names)
        named = np.r_[self.named, _named(groups, len(self), len(pictures))]
        families = relatives.families
        is_kind = np.bincount(families)[families] > max(TUNING.kind * len(named), 1)
        families = np.where(is_kind | (not self.by_scenes), -1 - np.arange(len(named)), families)
        old_groups = np.r_[self.groups, len(self) + np.arange(len(pictures))]
        grown = self.of(relatives, named, self.by_scenes)
        grown = replace(grown, groups=old_groups[joined(named, relatives.digests, families)])
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        kept = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray)}
        return grown.having(np.arange(len(self)), **kept)

    def having(self, rows: np.ndarray, **values: Any) -> Self:
        """Return the record with these values in these rows of its arrays."""
        arrays = {name: getattr(self, name).copy() for name in values}
        for name, array in arrays.items():
            array[rows] = values[name]
        return replace(self, **arrays)

    def __len__(self) -> int:
        return len(self.named)

    def rows_of(self, digests: np.ndarray) -> np.ndarray:
        """Return the row of each picture that is among these, and −1 for any other."""
        index = dict(zip(self.relatives.digests.tolist(), range(len(self)), strict=True))
        return np.array([index.get(each, -1) for each in digests.tolist()], np.int64)

    @cached_property
    def parts(self) -> np.ndarray:
        """The groups that are certain: those that the user named, and exact copies."""
        return joined(self.named, self.relatives.digests)

    @property
    def left_out(self) -> np.ndarray:
        """Each picture's whole score without its group, or NaN."""
        return self.scores + self.bonuses

    @property
    def strangest(self) -> np.ndarray:
        """The rows, those with the highest left-out scores first."""
        return np.argsort(-self.left_out, kind="stable")

    @property
    def group_count(self) -> int:
        """The number of groups that set the threshold."""
        return len(np.unique(self.groups[self.counted]))

    def threshold(self, rate: float) -> float:
        """Return the score that at most this share of good pictures pass, of known scenes or new.

        Each group counts alike. It is never above the highest score that does not stand out.
        """
        found = []
        for scores, groups in (self.scores, self.groups), (self.known_scores, self.parts):
            rows, scores = self.counted & ~np.isnan(scores), scores + self.bonuses
            if (ordinary := rows & ~self.standing_out).any():
                highest = float(scores[ordinary].max())
                promised = conformal.threshold_by_group(scores[rows], groups[rows], rate)
                found.append(min(promised, highest))
        return max(found)

    def shortfall(self, rate: float) -> str | None:
        """What to tell the user if there are too few good pictures for the rate of false alarms."""
        count, needed = self.group_count, conformal.groups_needed(rate)
        if count >= needed:
            return None
        is_plain = count == self.counted.sum()
        unit = "good pictures" if is_plain else "separate groups of good pictures"
        there = "there are" if self.counted.all() else "the threshold comes from"
        return (
            f"false alarms on {100 * rate:g}% of good pictures need at least {needed} "
            f"{unit}, and {there} {count}; expect them on about {1 / (count + 1):.0%}"
        )

    def is_fair_sample(self, scores: np.ndarray, groups: np.ndarray, rate: float) -> bool:
        """Whether added pictures, with these left-out scores, may set the threshold too.

        False alarms that were picked out would raise it, and defects would then pass. Leaving it
        alone is safe, since more good places can only lower a score.
        """
        needed = 0 if self.shortfall(rate) else conformal.groups_needed(rate)
        expected = max(rate, 1 / (self.group_count + 1))
        is_usual = np.mean(scores > self.threshold(rate)) <= 2 * expected + TUNING.handpicked
        return bool(is_usual) and len(np.unique(groups)) >= max(needed, TUNING.least_sample)


def _named(groups: Any, start: int, count: int) -> np.ndarray:
    """A number for each picture's named group, or else one of its own."""
    named = named_groups(groups, count)
    return -1 - start - np.arange(count) if named is None else named


def standing_out(scores: np.ndarray) -> np.ndarray:
    """Return Booleans for the few scores that a wide gap parts from all the rest."""
    ranked = np.sort(scores)[::-1][: int(TUNING.most_standing_out * len(scores)) + 1]
    # Scores are in deviations of a place's heat, so one under 2 is never far out.
    gaps = np.flatnonzero(ranked[:-1] > TUNING.standing_out * np.maximum(ranked[1:], 2))
    return scores >= (ranked[gaps[-1]] if len(gaps) else np.inf)
