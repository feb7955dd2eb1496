"""From each bank's distances to one heat map, and from a heat map to a mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...features.pictures import Size, enlarged
from ...features.plain import Plain
from .settings import TUNING

# Saved inspectors depend on these.
_BLUR = 0.5  # of a place
_BACKBONE_BLUR = 0.2  # its places are large, and a defect may lie in only one
_FINE = 2  # scales


@dataclass(frozen=True, eq=False)
class HeatBlend(Plain):
    """One heat from the banks' standardised distances.

    It is the scales' weighted mean, or half the heat at a fine scale if that is more, since a speck
    is too small for the others to see. The mean is geometric for large heats, or else the coarsest
    scale would spread a defect over half the picture. A backbone's heat is then mixed in.
    """

    shares: tuple[float, ...]  # of the scales
    backbone_share: float  # if it is not 0, the last bank is the backbone's
    grid: Size  # on which a picture is scored
    hottest: int  # places of that grid, whose mean heat is the score

    def __call__(self, novelties: Sequence[Any], size: Size) -> Any:
        """Return (n, *size) heat, from an (n, h, w) array for each bank."""
        heats = np.stack([enlarged(x, size, _BLUR) for x in novelties[: len(self.shares)]])
        shares = np.array(self.shares, np.float32)[:, None, None, None]
        mean = np.sinh((shares * np.arcsinh(heats)).sum(axis=0))
        heat = np.maximum(mean, (shares / shares.max() * heats)[:_FINE].max(axis=0) / 2)
        if not self.backbone_share:
            return heat
        return heat + self.backbone_share * (enlarged(novelties[-1], size, _BACKBONE_BLUR) - heat)

    def peaks(self, heat: Any) -> Any:
        return np.sort(heat.reshape(len(heat), -1), axis=1)[:, -self.hottest :].mean(axis=1)


@dataclass(frozen=True, eq=False)
class KnownScenes(Plain):
    """Finer units of heat, for a picture that has look-alikes among the good ones.

    Nearly all its places then have close matches, so a fainter defect shows than in a new scene.
    The lower quartile of its heat tells the two cases apart, since a local defect hardly moves it.
    """

    limit: float  # of that quartile
    centre: float
    spread: float

    @classmethod
    def learn(cls, known: np.ndarray, new: np.ndarray, blend: HeatBlend) -> Self | None:
        """``known`` and ``new`` are heat maps with and without the pictures' look-alikes.

        Returns None if the quartile can't tell them apart, or the look-alikes don't help.
        """
        usual, least = float(np.quantile(_bulk(known), 0.9)), float(_bulk(new).min())
        if usual + TUNING.scenes_apart > least:
            return None
        centre = float(known.mean())
        # The two cases share a threshold, so known scenes must not score higher than new ones.
        high, allowed = (np.quantile(blend.peaks(each), 0.9) for each in (known, new))
        spread = float(max(known.std(), (high - centre) / max(allowed, 1))) + 1e-3
        return cls(least - TUNING.scenes_apart, centre, spread) if spread < 1 else None

    def units(self, heat: Any) -> tuple[Any, Any]:
        """Return the centre and the spread for each of the (n, h, w) maps, as (n, 1, 1)."""
        is_known = (_bulk(heat) < self.limit)[:, None, None]
        centre = np.where(is_known, np.float32(self.centre), np.float32(0))
        return centre, np.where(is_known, np.float32(self.spread), np.float32(1))


def mask_of(heat: np.ndarray, threshold: float) -> np.ndarray:
    """Return where a suspect picture's defects are, from its (H, W) heat. It is never empty.

    A glaring defect warms its surroundings. So a region must pass the threshold by the picture's
    general warmth, and is cut back to half its own peak. Holes are filled.
    """
    from scipy import ndimage

    warmth, peak = max(float(np.quantile(heat, 0.25)), 0), float(heat.max())
    regions, count = ndimage.label(heat >= min(threshold + warmth, peak - abs(peak) / 4))
    peaks = np.r_[np.inf, ndimage.maximum(heat, regions, np.arange(count) + 1)]
    levels = np.minimum(peaks / 2, peaks).astype(heat.dtype)  # a peak may be negative
    return ndimage.binary_fill_holes(heat >= levels[regions])


def _bulk(heat: Any) -> Any:
    return np.quantile(heat.reshape(len(heat), -1), 0.25, axis=1)
