"""A model of good pictures. It gives a new picture a heat map, a score and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...data.errors import listing
from ...features import Pictures
from ...features.novelty import MemoryBank
from ...gp.matrix import spans
from ..model import Intake
from ..relatives import digests
from .calibration import GoodPictures
from .defects import DefectProbe, KnownDefects
from .heat import HeatBlend, KnownScenes
from .settings import TUNING, checked_rate
from .tiling import Tiling

PIXELS_AT_ONCE = 2**21
_SHARPNESS = 12  # the power of the distances that weighs a summary towards the hottest places


class Reading(NamedTuple):
    """Pictures as compared with the memory banks. Each array starts with (pictures, tiles)."""

    distances: Sequence[Any]  # for each bank, of each place
    exposure: Any  # the rows of `Exposure`
    summaries: Any  # for each bank, the hottest places' point and the mean point

    def of(self, rows: np.ndarray | slice) -> "Reading":
        distances = [each[rows] for each in self.distances]
        return Reading(distances, self.exposure[rows], self.summaries[rows])


@dataclass(frozen=True, eq=False, kw_only=True)
class Inspector:
    """Memory banks of good places, the rule that scores a picture by them, and its calibration."""

    intake: Intake
    tiling: Tiling
    banks: tuple[MemoryBank, ...]  # the finest first
    owners: tuple[np.ndarray, ...]  # for each bank, the good picture that each place is from
    blend: HeatBlend
    exposure: MemoryBank
    good: GoodPictures
    false_alarms: float
    known_scenes: KnownScenes | None = None
    defects: KnownDefects = field(default_factory=KnownDefects.none)
    probe: DefectProbe | None = None
    # Of the good pictures that have a score, and then of the defects. Older files have none.
    summaries: np.ndarray | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        sources = "; ".join(str(bank.describe) for bank in self.banks)
        tiles = f", in {len(self.tiling)} tiles" * (len(self.tiling) > 1)
        probe = f", and a probe of {len(self.defects):,} known defects" * (self.probe is not None)
        return f"Distances to the nearest good place, approximate, at: {sources}{tiles}{probe}"

    def check(self) -> None:
        """Raise ValueError if these values, which come from a file, could not have been learned."""
        banks = *self.banks, self.exposure
        numbers = [*self.blend.shares, self.good.left_out[self.good.counted]]
        for each in banks:
            numbers += [each.mean, each.projection, each.bank, each.centre, each.spread]
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("some of its numbers are not finite")
        if min(*self.blend.shares, *(each.spread for each in banks)) <= 0:
            raise ValueError("some of its units are not positive")
        if [len(each.bank) for each in self.banks] != [len(each) for each in self.owners]:
            raise ValueError("its arrays do not fit together")
        checked_rate(self.false_alarms)

    def at_rate(self, false_alarms: float) -> Self:
        """Return the inspector with the threshold for another share of false alarms."""
        if (rate := checked_rate(false_alarms)) == self.false_alarms:
            return self
        return replace(self, false_alarms=rate, parameters=self.parameters | {"false_alarms": rate})

    @cached_property
    def threshold(self) -> float:
        """A picture with a higher score is suspect."""
        return self.good.threshold(self.false_alarms)

    def shortfall(self) -> str | None:
        return self.good.shortfall(self.false_alarms)

    def doubts(self, images: np.ndarray, names: np.ndarray) -> list[str]:
        """What to tell the user who has just given these good pictures."""
        rows = self.good.rows_of(digests(images))
        found = [self.shortfall()]
        if len(odd := names[(rows >= 0) & self.good.standing_out[rows]]):
            verb, them = ("stands", "it") if len(odd) == 1 else ("stand", "them")
            found.append(
                f"{listing(odd)} {verb} out far from the other good pictures, as a defect would, "
                f"so the inspector has not learned from {them}; if that is wrong, add {them} alone"
            )
        taught = self.good.left_out[rows[(rows >= 0) & ~self.good.counted[rows]]]
        share = np.mean(taught > self.threshold) if len(taught) * self.false_alarms >= 1 else 0
        if share > 2 * self.false_alarms + TUNING.handpicked:
            found.append(
                f"{share:.0%} of these pictures are unlike even each other, so they are taken as "
                "false alarms that were picked out, and the threshold stays; if they are the "
                "line's ordinary parts now, fit again with them"
            )
        return [each for each in found if each]

    def judge(self, batch: Pictures) -> tuple[Any, Any]:
        """Return the scores and heat maps of a batch of new pictures, as one array formula."""
        readings = []
        for rows, columns in self.tiling.windows:
            tile = Pictures(batch.images[:, rows, columns], batch.runtime).on(batch.renderer)
            points = [bank.points(tile) for bank in self.banks]
            distances = [bank.distances(x) for bank, x in zip(self.banks, points, strict=True)]
            readings.append(self.reading(tile, points, distances))
        reading = gathered(readings, lambda arrays: np.stack(arrays, axis=1))
        return self.scores(reading), self.heat(reading)

    def reading(self, tiles: Pictures, points: list[Any], distances: list[Any]) -> Reading:
        """Return the reading of some tiles, whose arrays start with (tiles,)."""
        parts = []
        for own, grid in zip(points, distances, strict=True):
            weights = (grid / (grid.max(axis=(1, 2), keepdims=True) + 1e-12)) ** _SHARPNESS + 1e-12
            weights = weights / weights.sum(axis=(1, 2), keepdims=True)
            parts += [np.einsum("nij,nijd->nd", weights, own), own.mean(axis=(1, 2))]
        exposure = self.exposure.describe(tiles)[:, 0, 0]
        return Reading(distances, exposure, np.concatenate(parts, axis=1))

    def scores(self, reading: Reading) -> Any:
        """Return each picture's score."""
        scores, summaries = self.plain_scores(reading)
        return scores if self.probe is None else scores + self.probe(summaries)

    def plain_scores(self, reading: Reading) -> tuple[Any, Any]:
        """Return the score and the summary of each picture's worst tile, without the probe."""
        scores = np.maximum(self._peaks(reading), self._odd_exposure(reading))
        highest = scores.max(axis=1, keepdims=True)
        worst = (scores == highest).astype(np.float32)[..., None]
        return highest[:, 0], (worst * reading.summaries).sum(axis=1) / worst.sum(axis=1)

    def heat(self, reading: Reading) -> Any:
        """Return (N, H, W) maps. What the exposure or the probe adds to a score warms it all."""
        maps = self.tile_heat(reading, self.tiling.tile)
        lift = np.maximum(self._odd_exposure(reading) - self._peaks(reading), 0)
        if self.probe is not None:
            lift = lift + self.probe(self.plain_scores(reading)[1])[:, None]
        return self.tiling.joined(
            maps.reshape(*lift.shape, *maps.shape[1:]) + lift[..., None, None]
        )

    def tile_heat(self, reading: Reading, size: tuple[int, int]) -> Any:
        """Return the places' heat, of shape (pictures × tiles, *size)."""
        both = zip(self.banks, reading.distances, strict=True)
        novelties = [bank.standardised(x.reshape(-1, *x.shape[2:])) for bank, x in both]
        heat = self.blend(novelties, size)
        if self.known_scenes is None:
            return heat
        centre, spread = self.known_scenes.units(self.blend(novelties, self.blend.grid))
        return (heat - centre) / spread

    def exposure_novelty(self, reading: Reading) -> Any:
        """Return how odd each tile's exposure is, in deviations."""
        bank = self.exposure
        return bank.standardised(bank.distances(bank.projected(reading.exposure)))

    def _odd_exposure(self, reading: Reading) -> Any:
        novelty = self.exposure_novelty(reading)
        return np.where(novelty > TUNING.odd_exposure, novelty, np.float32(-np.inf))

    def _peaks(self, reading: Reading) -> Any:
        peaks = []
        for rows in spans(len(reading.exposure), PIXELS_AT_ONCE // math.prod(self.tiling.size) + 1):
            peaks.append(self.blend.peaks(self.tile_heat(reading.of(rows), self.blend.grid)))
        return np.concatenate(peaks).reshape(-1, len(self.tiling))


def gathered(readings: list[Reading], join: Any) -> Reading:
    """Return one reading, whose arrays are ``join`` of these readings' arrays."""
    distances, exposure, summaries = zip(*readings, strict=True)
    return Reading(list(map(join, zip(*distances, strict=True))), join(exposure), join(summaries))
