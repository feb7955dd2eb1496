"""A model of good pictures alone. It gives a new picture a heat map, a score and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._support.progress import showing, track
from ...features import Pictures
from ...features.novelty import MemoryBank
from ...features.pictures import enlarged
from ...features.renderer import in_batches
from ...gp.matrix import spans
from ..model import Intake, conformal
from ..model.groups import joined

_BLUR = 0.5  # of a place
_FINE = 2  # scales, at which a defect may be too small for the others to see
_HOTTEST = 4  # places of the finest grid, whose mean heat is the picture's score
_ODD_EXPOSURE = 3  # deviations
_PIXELS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False, kw_only=True)
class Inspector:
    intake: Intake
    watches: tuple[MemoryBank, ...]  # of places, the finest first
    shares: tuple[float, ...]
    owners: tuple[np.ndarray, ...]  # for each watch, the picture that each known place is from
    exposure: MemoryBank
    false_alarms: float
    # These have an entry for each good picture.
    left_out: np.ndarray  # its score without its group, or NaN if that was not computed
    named: np.ndarray  # as in `Examples`
    copies: np.ndarray
    digests: np.ndarray
    parameters: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        sources = "; ".join(str(watch.describe) for watch in self.watches)
        return f"Distances to the nearest good place, approximate, at: {sources}"

    def check(self) -> None:
        """Raise ValueError if these values, which come from a file, could not have been learned."""
        numbers = [self.false_alarms, *self.shares, *self.calibration]
        for each in (*self.watches, self.exposure):
            numbers += [each.mean, each.projection, each.bank, each.centre, each.spread]
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("some of its numbers are not finite")

    @cached_property
    def groups(self) -> np.ndarray:
        return joined(self.named, self.copies)

    @property
    def calibration(self) -> tuple[np.ndarray, np.ndarray]:
        """The left-out scores, and their groups."""
        known = ~np.isnan(self.left_out)
        return self.left_out[known], self.groups[known]

    @property
    def threshold(self) -> float:
        """A picture with a higher score is suspect. With too few good ones, it is their highest."""
        scores, groups = self.calibration
        return min(conformal.threshold(scores, groups, self.false_alarms), float(scores.max()))

    def shortfall(self) -> str | None:
        """What to tell the user if there are too few good pictures for the rate of false alarms."""
        scores, groups = self.calibration
        count, needed = len(np.unique(groups)), conformal.groups_needed(self.false_alarms)
        if count >= needed:
            return None
        unit = "good pictures" if count == len(scores) else "separate groups of good pictures"
        return (
            f"false alarms on {100 * self.false_alarms:g}% of good pictures need at least {needed} "
            f"{unit}, and there are {count}; expect them on about {1 / (count + 1):.0%}"
        )

    def __call__(self, pictures: Pictures, maps: bool = False) -> tuple[np.ndarray, Any]:
        """Return the pictures' scores, and on request their heat maps, of shape (N, H, W).

        A training picture is compared with the other groups alone, as it was for the threshold.
        """
        from ..copies import digests  # slow to import

        index = dict(zip(self.digests.tolist(), range(len(self.digests)), strict=True))
        own = np.array([index.get(each, -1) for each in digests(pictures.images).tolist()])
        scores, heats = np.empty(len(pictures), np.float32), []
        with showing(pictures.runtime.progress), track("Inspecting", len(pictures)) as advance:
            for block in blocks(pictures):
                batch, rows = pictures[block], own[block]
                skipped = np.where(rows < 0, -1, self.groups[rows])
                grids = self.distances(self.points(batch), skipped, batch)
                exposure = self.exposure(batch)
                scores[block] = self.scores(grids, exposure)
                if maps:
                    heats.append(self.heat(grids, exposure, pictures.size))
                advance(len(batch))
        known = np.where(own < 0, np.nan, self.left_out[own])
        return np.where(np.isnan(known), scores, known), np.concatenate(heats) if maps else None

    def points(self, batch: Pictures) -> list[np.ndarray]:
        """Each watch's points, (N, h, w, d)."""
        size = int(np.clip(_PIXELS_AT_ONCE // 32 // math.prod(batch.size), 1, 16))
        return [batch.on_cpu().map(watch.points, size) for watch in self.watches]

    def distances(
        self, points: list[np.ndarray], skipped: np.ndarray, batch: Pictures
    ) -> list[np.ndarray]:
        """Each watch's distances, (N, h, w), without the known places of each ``skipped`` group."""

        def of(watch: MemoryBank, owners: np.ndarray, own: np.ndarray) -> np.ndarray:
            def run(rows: range) -> np.ndarray:
                (row,) = rows
                return without(watch, own[row], owners != skipped[row])[None]

            return in_batches(run, range(len(own)), 1, batch.renderer.threads)

        each = zip(self.watches, self.owners, points, strict=True)
        return [of(watch, self.groups[owners], own) for watch, owners, own in each]

    def heat(self, grids: Sequence[np.ndarray], exposure: np.ndarray, size: Any) -> np.ndarray:
        """A picture that is suspect mainly for its exposure is hotter all over."""
        lift = self.scores(grids, exposure) - self._peaks(grids)
        return self._heat(grids, size) + lift[:, None, None]

    def _heat(self, grids: Sequence[np.ndarray], size: Any) -> np.ndarray:
        """The scales' weighted mean, or half the heat at a fine scale if that is more.

        The mean is geometric for large heats. Otherwise the coarsest scale, which is the surest,
        would spread a defect over half the picture.
        """
        both = zip(self.watches, grids, strict=True)
        heats = np.array([enlarged(watch.standardised(grid), size, _BLUR) for watch, grid in both])
        shares = np.array(self.shares, np.float32)[:, None, None, None]
        mean = np.sinh((shares * np.arcsinh(heats)).sum(axis=0))
        return np.maximum(mean, (shares / shares.max() * heats)[:_FINE].max(axis=0) / 2)

    def scores(self, grids: Sequence[np.ndarray], exposure: np.ndarray) -> np.ndarray:
        """The hottest places' heat, or else the exposure's novelty, if that is odd and is more."""
        odd = np.where(exposure[:, 0, 0] > _ODD_EXPOSURE, exposure[:, 0, 0], -np.inf)
        return np.maximum(self._peaks(grids), odd)

    def _peaks(self, grids: Sequence[np.ndarray]) -> np.ndarray:
        heat = self._heat(grids, grids[0].shape[1:]).reshape(len(grids[0]), -1)
        return np.sort(heat, axis=1)[:, -_HOTTEST:].mean(axis=1)


def without(watch: MemoryBank, points: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The distances from a grid of points to the ``allowed`` places of the watch.

    If none is allowed, there is one good picture. A place's closest hundredth, which holds
    itself and its neighbours, is then passed over instead.
    """
    if allowed.any():
        return watch.distances(points, None if allowed.all() else allowed)
    flat, bank = points.reshape(-1, points.shape[-1]), watch.bank[:2000]
    squares = np.square(flat).sum(axis=1)[:, None] + np.square(bank).sum(axis=1) - 2 * flat @ bank.T
    rank = min(max(len(bank) // 100, 1), len(bank) - 1)
    known = bank[np.argpartition(squares, rank)[:, rank]]
    return watch.relative(np.linalg.norm(flat - known, axis=1), known).reshape(points.shape[:-1])


def blocks(pictures: Pictures) -> list[slice]:
    size = int(np.clip(_PIXELS_AT_ONCE // math.prod(pictures.size), pictures.renderer.threads, 512))
    return spans(len(pictures), size)
