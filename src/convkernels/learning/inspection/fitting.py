"""Learning an `Inspector` from good pictures."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._support.progress import showing
from ..._support.runtime import Runtime
from ...data.resizing import as_size, stretched
from ...features import Pictures
from ...features.descriptions import Exposure
from ..model import Intake, conformal
from ..relatives import named_groups
from . import banks, places
from .calibration import GoodPictures, standing_out
from .heat import KnownScenes
from .inspector import Inspector, Reading
from .reading import Tiles
from .settings import TUNING, Settings
from .tiling import Tiling

_LEARNED_PIXELS = 1e6  # of the tiles that the features are learned from
_CALIBRATED = 1000  # pictures at most, unless the rate of false alarms needs more
_HELD_BYTES = 3e8
_TRIED = 32  # pictures, which show what their look-alikes do for them
_PASSES = 3  # for pictures that stand out, since two with one defect partly hide each other


class Batch(NamedTuple):
    """(N, H, W, C) images, with any groups that the user gave and the names of their files."""

    images: np.ndarray
    groups: Any = None
    names: Any = None

    def of(self, rows: np.ndarray) -> "Batch":
        named_groups(self.groups, len(self.images))  # checks their number
        groups, names = (x if x is None else np.asarray(x, object)[rows] for x in self[1:])
        return Batch(self.images[rows], groups, names)


def learn(
    settings: Settings, good: Batch, runtime: Runtime, sizes: np.ndarray | None = None
) -> Inspector:
    """Return an inspector of these pictures. ``sizes`` (N, 2) are those of their files, if any."""
    settings.check()
    sizes = np.array([good.images.shape[1:3]]) if sizes is None else sizes
    images = good.images
    if settings.size is not None:
        images = stretched(images, *as_size(settings.size))
    pictures, rng = Pictures(images, runtime).on_cpu(), np.random.default_rng(settings.seed)
    nothing = np.zeros(0, np.int64)
    with showing(runtime.progress):
        record = GoodPictures.among(pictures, good.groups, good.names, settings.find_copies)
        order, tiling = shuffled(record.relatives.digests, rng), Tiling.of(pictures.size)
        sample = sample_of(settings, tiling, pictures, order, rng)
        memory_banks, blend = places.empty_banks(settings, sample)
        inspector = Inspector(
            intake=Intake.of(images, True, sizes),
            tiling=tiling,
            banks=memory_banks,
            owners=(nothing,) * len(memory_banks),
            blend=blend,
            exposure=places.exposure_bank(Exposure()(sample)[:, 0, 0]),  # until all are read
            good=record,
            false_alarms=settings.false_alarms,
            parameters=settings._asdict(),
        )
        del sample
        tiles = Tiles(inspector, pictures, order, held_bytes(runtime))
        inspector = banks.covering(inspector, tiles, np.arange(len(order)), rng)
        return _for_look_alikes(inspector, tiles)


def sample_of(
    settings: Settings, tiling: Tiling, pictures: Pictures, order: np.ndarray, rng: Any
) -> Pictures:
    """Return the tiles that the features are learned from."""
    pixels = max(math.prod(tiling.tile), 224**2 * bool(settings.backbone))  # it enlarges them
    count = max(math.ceil(_LEARNED_PIXELS / pixels), 4)
    rows, indices = np.divmod(rng.permutation(len(order) * len(tiling))[:count], len(tiling))
    return Pictures(tiling.cut(pictures.images, order[rows], indices), pictures.runtime).on_cpu()


def shuffled(hashes: np.ndarray, rng: Any) -> np.ndarray:
    """Return a random order that depends on the pictures, and not on how they were listed."""
    return np.argsort(hashes, kind="stable")[rng.permutation(len(hashes))]


def held_bytes(runtime: Runtime) -> float:
    """Return the room for points that are kept between the passes, and not made again."""
    return min(_HELD_BYTES, (runtime.memory or math.inf) / 4)


def calibrated_count(inspector: Inspector) -> int:
    """Return how many of a batch of good pictures get a left-out score, at most."""
    return max(_CALIBRATED, 5 * conformal.groups_needed(inspector.false_alarms))


def _calibrated(inspector: Inspector, tiles: Tiles) -> tuple[Inspector, Reading]:
    """Set the units and the left-out scores, without the places of pictures that stand out."""
    good, rows = inspector.good, tiles.order[: calibrated_count(inspector)]
    odd = np.zeros(len(rows), bool)
    for turn in range(_PASSES):
        reading = tiles.read(
            inspector, good.groups, good.groups, "Setting the threshold", len(rows)
        )
        inspector = _with_units(inspector, reading.of(~odd))
        scores, summaries = inspector.plain_scores(reading)
        if turn + 1 == _PASSES or not (found := standing_out(scores) & ~odd).any():
            break
        odd |= found
        inspector = banks.without(inspector, rows[found])
    good = good.having(rows, scores=scores, counted=True, standing_out=odd)
    return replace(inspector, good=good, summaries=summaries[np.argsort(rows)]), reading


def _with_units(inspector: Inspector, reading: Reading) -> Inspector:
    memory_banks = []
    for bank, values in zip(inspector.banks, reading.distances, strict=True):
        spread = float(values.std()) + 1e-3  # the pictures may be all alike
        memory_banks.append(replace(bank, centre=float(values.mean()), spread=spread))
    exposure = places.exposure_bank(reading.exposure.reshape(-1, reading.exposure.shape[2]))
    return replace(inspector, banks=tuple(memory_banks), exposure=exposure)


def _for_look_alikes(inspector: Inspector, tiles: Tiles) -> Inspector:
    """Calibrate so that look-alikes neither raise the false alarms nor weaken the inspector.

    Leaving them out together gives the threshold for a new scene. That is kept if `KnownScenes`
    can make up for it, if it costs little, or if the pictures look like repeated shots. Otherwise
    they are poses on a rig, and a new pose can't be told from a defect.
    """
    cautious, as_new = _calibrated(inspector, tiles)
    good, blend, rows = cautious.good, cautious.blend, tiles.order[: len(as_new.exposure)]
    alike = np.isin(good.groups, good.groups[good.groups != good.parts])[rows]
    if not (alike := alike & ~good.standing_out[rows]).any():
        return cautious
    tried = alike[: np.flatnonzero(alike)[:_TRIED][-1] + 1]
    as_known = tiles.read(cautious, good.parts, good.parts, "Look-alikes", len(tried)).of(tried)
    known, new = (cautious.tile_heat(each, blend.grid) for each in (as_known, as_new))
    if known_scenes := KnownScenes.learn(known, new, blend):
        cautious = replace(cautious, known_scenes=known_scenes)
        as_known = tiles.read(cautious, good.parts, good.parts, "Known scenes", len(rows))
        scores = cautious.plain_scores(as_known.of(alike))[0]
        return replace(cautious, good=good.having(rows[alike], known_scores=scores))
    apart, together = cautious.plain_scores(as_known)[0], good.scores[rows[: len(tried)][tried]]
    is_cheap = np.quantile(together, 0.9) <= TUNING.caution * max(np.quantile(apart, 0.9), 1)
    sizes = np.unique(good.groups, return_counts=True)[1]
    if is_cheap or (sizes.min() > 1 and sizes.mean() <= TUNING.least_scenes):
        return cautious
    on_a_rig = GoodPictures.of(good.relatives, good.named, by_scenes=False)
    return _calibrated(replace(inspector, good=on_a_rig), tiles)[0]
