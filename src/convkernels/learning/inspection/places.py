"""How an inspector describes the places of a picture, and its exposure."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...data.resizing import shrunk
from ...features import Grid, Pictures, Stage
from ...features.descriptions import Exposure, LocalRoots
from ...features.directions import principal
from ...features.landmarks import Landmarks, Resolution
from ...features.moments import Filter
from ...features.novelty import MemoryBank
from ...features.pictures import resized
from ...features.pretrained import Backbone
from .heat import HeatBlend
from .settings import TUNING, Settings

# With one more for the offset, a product with the bank is aligned.
_DIMENSIONS, _BACKBONE_DIMENSIONS = 63, 191
_LEARNED_PLACES = 30_000  # for the principal components
_COARSEST = 18  # pixels a side
_WIDER = 1.5  # than the range of the few pictures that the features are learned from
_LEAST_SHADE = 0.01  # of the picture's mean; a spread below it is the camera's rounding


@dataclass(frozen=True, eq=False)
class RelativePlaces(Stage):
    """A grid, with half of each picture's own strength and half of its mean place taken out.

    A defect differs from the rest of its picture, and a paler or rougher batch does not. No more is
    taken out than good pictures vary by, or a glaring defect would warm the whole picture.
    """

    source: Stage
    strengths: tuple[float, float]  # the least and the most
    mean: np.ndarray  # of all the places
    reach: float  # from it, of a picture's mean place

    @classmethod
    def learn(cls, source: Stage, sample: Pictures) -> Self:
        grid = sample.keep(source)
        strengths, means = _strengths(grid) + 1e-12, grid.mean(axis=(1, 2))
        means = means / np.sqrt(strengths)[:, None]
        reach = _WIDER * float(np.linalg.norm(means - means.mean(axis=0), axis=1).max())
        bounds = float(strengths.min()) / _WIDER, float(strengths.max()) * _WIDER
        return cls(source, bounds, means.mean(axis=0), reach)

    def __str__(self) -> str:
        return str(self.source)

    def __call__(self, pictures: Pictures) -> Any:
        grid = pictures.of(self.source)
        grid = grid / np.sqrt(np.clip(_strengths(grid), *self.strengths))[:, None, None, None]
        shift = grid.mean(axis=(1, 2), keepdims=True) - self.mean
        length = np.linalg.norm(shift, axis=3, keepdims=True) + 1e-12
        return grid - (self.mean + shift * np.minimum(self.reach / length, 1)) / 2


@dataclass(frozen=True, eq=False)
class ShadedPlaces(Stage):
    """A grid, and beside each place its colour, less its picture's brightness if that is usual."""

    source: Stage
    brightness: tuple[float, float]  # the least and the most
    mean: np.ndarray  # of each channel
    gain: float

    @classmethod
    def learn(cls, source: Stage, sample: Pictures) -> Self:
        grid = sample.keep(source)
        shades = resized(sample.images, grid.shape[1:3])
        least = _LEAST_SHADE * float(np.abs(shades).mean()) or 1.0
        shades = shades - (brightness := shades.mean(axis=(1, 2, 3), keepdims=True))
        mean = shades.mean(axis=(0, 1, 2))
        spread = math.sqrt(np.square(shades - mean).sum(axis=3).mean()) + least
        return cls(
            source,
            (float(brightness.min()), float(brightness.max())),
            mean,
            TUNING.shade * _strength(grid) / spread,
        )

    def __str__(self) -> str:
        return str(self.source)

    def __call__(self, pictures: Pictures) -> Any:
        grid = pictures.of(self.source)
        shades = resized(pictures.images, grid.shape[1:3])
        shades = shades - np.clip(shades.mean(axis=(1, 2, 3), keepdims=True), *self.brightness)
        return np.concatenate([grid, (self.gain * (shades - self.mean)).astype(np.float32)], axis=3)


@dataclass(frozen=True, eq=False)
class UnitPlaces(Stage):
    """The last ``channels`` of a backbone's places, which omit any class token, at unit length."""

    source: Grid
    channels: int

    def __str__(self) -> str:
        return str(self.source)

    def __call__(self, pictures: Pictures) -> Any:
        grid = pictures.of(self.source)[..., -self.channels :]
        return grid / np.maximum(np.linalg.norm(grid, axis=3, keepdims=True), 1e-12)


def empty_banks(settings: Settings, sample: Pictures) -> tuple[tuple[MemoryBank, ...], HeatBlend]:
    """Learn a projection for each scale and for any backbone, and how to blend their heat."""
    backbone = settings.backbone and _backbone(settings.backbone, sample)
    scales = _scales(sample, settings.seed)
    banks = [_bank_of_scale(each, sample) for each in scales]
    grid = scales[0].shape[:2]
    if backbone:
        describe = RelativePlaces.learn(backbone, sample)
        rows = _some_places(sample.map(describe))
        banks.append(_empty(describe, rows, _components(rows, _BACKBONE_DIMENSIONS)))
        grid = max(grid, backbone.source.shape[:2])
    hottest = round(np.clip(TUNING.hottest * math.prod(grid), *TUNING.hottest_places))
    shares, of_backbone = (1 / len(scales),) * len(scales), TUNING.backbone_share * bool(backbone)
    return tuple(banks), HeatBlend(shares, of_backbone, grid, hottest)


def exposure_bank(rows: np.ndarray) -> MemoryBank:
    """Return a bank that holds the mean of these rows of `Exposure`.

    Its units are wider when few pictures have shown how much the exposure varies.
    """
    centre, count, units = rows.mean(axis=0), len(rows), np.ones(rows.shape[1])
    for own, least in (np.s_[:-1], 0.005), (np.s_[-1:], 0.02):  # the means; the contrast
        unit = np.linalg.norm(rows[:, own].std(axis=0)) * (1 + 3 / count)
        units[own] = unit + np.linalg.norm(centre[own]) * (least + 0.1 / count**2) or 1.0
    scaling = np.diag(1 / units).astype(np.float32)
    return MemoryBank(Exposure(), centre, scaling, 0 * scaling[:1], 0.0, math.sqrt(2))


def _scales(sample: Pictures, seed: int) -> list[LocalRoots]:
    """A place for every 4, 8 and 16 pixels, and on, until a grid would be too coarse to matter."""
    side, found = math.sqrt(math.prod(sample.size)), []
    for factor in 2 ** np.arange(max(math.floor(math.log2(side / _COARSEST)) + 1, 1)):
        resolution = Resolution(shrunk(sample.size, side / factor), 9, 2, 64, 24)
        sample.keep(places := Landmarks.learn(resolution, sample, "float32", seed, True))
        height, width = (math.ceil(each / 2) for each in places.shape[:2])
        found.append(LocalRoots(Filter.learn(places, sample, 16, cells=(height, width))))
    return found


def _backbone(name: str, sample: Pictures) -> UnitPlaces:
    """The last layer if its grid is as fine as the middle one's, as a plain transformer's is."""
    middle = Backbone.learn(name, sample, local=True)
    last = replace(middle, local=False)
    return UnitPlaces(last if last.shape[:2] == middle.shape[:2] else middle, middle.shape[2])


def _bank_of_scale(roots: LocalRoots, sample: Pictures) -> MemoryBank:
    from scipy.linalg import block_diag

    describe = ShadedPlaces.learn(RelativePlaces.learn(roots, sample), sample)
    rows, colours = _some_places(sample.map(describe)), len(describe.mean)
    texture = rows[:, :-colours]
    # The colours are all kept: one that no good picture varies in must still count.
    components = _components(texture, max(_DIMENSIONS - colours, _DIMENSIONS // 2))
    projection = block_diag(components, np.eye(colours, dtype=np.float32))
    return replace(_empty(describe, rows, projection), floor=TUNING.floor * _strength(texture))


def _empty(describe: Stage, rows: np.ndarray, projection: np.ndarray) -> MemoryBank:
    return MemoryBank(describe, rows.mean(axis=0), projection, projection[:0])


def _some_places(grid: np.ndarray) -> np.ndarray:
    rows = grid.reshape(-1, grid.shape[3])
    return rows[np.random.default_rng(0).permutation(len(rows))[:_LEARNED_PLACES]]


def _components(rows: np.ndarray, count: int) -> np.ndarray:
    return principal(rows - rows.mean(axis=0), min(count, rows.shape[1]))


def _strength(places: np.ndarray) -> float:
    return float(np.linalg.norm(places, axis=-1).mean()) or 1.0


def _strengths(grid: Any) -> Any:
    """The mean length of each picture's places."""
    return np.sqrt(np.einsum("nijc,nijc->nij", grid, grid)).mean(axis=(1, 2))
