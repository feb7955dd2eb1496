"""Learning an `Inspector` from good pictures, and giving it more pictures."""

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
from ..relatives import Relatives, digests, joined, named_groups
from . import banks, places
from .calibration import GoodPictures, standing_out
from .defects import KnownDefects, probed
from .heat import KnownScenes
from .inspector import Inspector, Reading
from .reading import Tiles
from .settings import TUNING, Settings
from .tiling import Tiling

_LEARNED_PIXELS = 1e6  # of the tiles that the features are learned from
_CALIBRATED = 1000  # pictures at most, unless the rate of false alarms needs more
_HELD_BYTES = 3e8  # of points that are kept between the passes, and not made again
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
        order, tiling = _shuffled(record.relatives.digests, rng), Tiling.of(pictures.size)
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


def add(inspector: Inspector, good: Batch, runtime: Runtime) -> Inspector:
    """Return an inspector to which these pictures are good too. Its features and units stay.

    Of the pictures that it has, only suspect ones are taught again, and only if no other comes
    with them. So giving a whole folder again does not make good a defect that stood out in it.
    """
    hashes, old = digests(good.images), inspector.good
    if np.isin(hashes, inspector.defects.digests).any():
        raise ValueError("some of these good pictures are known defects; fit again without those")
    rows = old.rows_of(hashes)
    are_suspect = (old.left_out[rows[rows >= 0]] > inspector.threshold).all()
    wanted = np.flatnonzero((rows < 0) | (are_suspect & ~old.taught[rows]))
    wanted = np.sort(wanted[np.unique(hashes[wanted], return_index=True)[1]])
    good, hashes, is_new = good.of(wanted), hashes[wanted], rows[wanted] < 0
    if not len(wanted):
        return inspector
    pictures, new = Pictures(good.images, runtime).on_cpu(), good.of(np.flatnonzero(is_new))
    rng = np.random.default_rng(inspector.parameters["seed"])
    with showing(runtime.progress):
        record = old.extended(Pictures(new.images, runtime), new.groups, new.names)
        owners = record.rows_of(hashes)
        tiles = Tiles(inspector, pictures, _shuffled(hashes, rng), held_bytes(runtime))
        grown = banks.covering(replace(inspector, good=record), tiles, owners, rng)
        return _probed(_taught(grown, old, tiles, owners))


def with_defects(inspector: Inspector, defects: Batch, runtime: Runtime) -> Inspector:
    """Return an inspector that knows these defective pictures too."""
    hashes, old, good = digests(defects.images), inspector.defects, inspector.good
    if np.isin(hashes, good.relatives.digests[~good.standing_out]).any():
        raise ValueError(
            "some pictures are given as good and as defective; fit again without those"
        )
    wanted = np.unique(hashes, return_index=True)[1]  # in an order that is not the user's
    wanted = wanted[~np.isin(hashes[wanted], old.digests)]
    if not len(wanted):
        return inspector
    defects, count = defects.of(wanted), len(wanted)
    pictures = Pictures(defects.images, runtime).on_cpu()
    with showing(runtime.progress):
        find = inspector.parameters.get("find_copies", True)
        families = Relatives.among(pictures, defects.names, find).families
        tiles = Tiles(inspector, pictures, np.arange(count))
        reading = tiles.read(inspector, good.groups, np.full(count, -1), "Known defects")
    # A group has the number of its first picture's name, which later pictures of it may join.
    named = named_groups(defects.groups, count)
    named = hashes[wanted] if named is None else named
    scores, summaries = inspector.plain_scores(reading)
    known = KnownDefects(
        np.r_[old.digests, hashes[wanted]],
        np.r_[old.groups, named[joined(named, families)]],
        np.r_[old.scores, scores],
        np.r_[old.scores, scores],
    )
    if inspector.summaries is not None:
        inspector = replace(inspector, summaries=np.r_[inspector.summaries, summaries])
    return _probed(replace(inspector, defects=known))


def sample_of(
    settings: Settings, tiling: Tiling, pictures: Pictures, order: np.ndarray, rng: Any
) -> Pictures:
    """Return the tiles that the features are learned from."""
    pixels = max(math.prod(tiling.tile), 224**2 * bool(settings.backbone))  # it enlarges them
    count = max(math.ceil(_LEARNED_PIXELS / pixels), 4)
    rows, indices = np.divmod(rng.permutation(len(order) * len(tiling))[:count], len(tiling))
    return Pictures(tiling.cut(pictures.images, order[rows], indices), pictures.runtime).on_cpu()


def _shuffled(hashes: np.ndarray, rng: Any) -> np.ndarray:
    """Return a random order that depends on the pictures, and not on how they were listed."""
    return np.argsort(hashes, kind="stable")[rng.permutation(len(hashes))]


def held_bytes(runtime: Runtime) -> float:
    return min(_HELD_BYTES, (runtime.memory or math.inf) / 4)


def _calibrating(inspector: Inspector) -> int:
    return max(_CALIBRATED, 5 * conformal.groups_needed(inspector.false_alarms))


def _calibrated(inspector: Inspector, tiles: Tiles) -> tuple[Inspector, Reading]:
    """Set the units and the left-out scores, without the places of pictures that stand out."""
    good, rows = inspector.good, tiles.order[: _calibrating(inspector)]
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


def _taught(inspector: Inspector, old: GoodPictures, tiles: Tiles, owners: np.ndarray) -> Inspector:
    """Score the added pictures, whose rows are ``owners``, and make the odd ones good."""
    good, rows = inspector.good, owners[tiles.order[: _calibrating(inspector)]]
    reading = tiles.read(inspector, good.groups, good.groups[owners], "Scoring", len(rows))
    scores, summaries = inspector.plain_scores(reading)
    is_new, odd = rows >= len(old), np.zeros(len(rows), bool)
    whole, rate = inspector.scores(reading), inspector.false_alarms
    is_sample = is_new.all() and old.is_fair_sample(whole, good.groups[rows], rate)
    if is_sample:
        odd = standing_out(np.r_[scores, old.scores[old.counted & ~old.standing_out]])[: len(rows)]
        inspector = banks.without(inspector, rows[odd])
    inspector = banks.taught(
        inspector, tiles, owners, reading, ~odd & (whole > inspector.threshold)
    )
    # One that stood out would raise the threshold once it is ordinary.
    good = good.having(rows[good.standing_out[rows]], counted=False)
    good = good.having(rows[is_new], scores=scores[is_new])
    if is_sample:
        # Shots of known parts, or only pictures that passed, would lower the threshold unsafely.
        counting = good.having(rows, counted=True, standing_out=odd)
        if old.shortfall(rate) or counting.threshold(rate) >= old.threshold(rate):
            good = counting
    good = good.having(owners, taught=True, standing_out=False)
    good = good.having(rows[odd], taught=False, standing_out=True)
    if (known := inspector.summaries) is not None:
        end, new = len(known) - len(inspector.defects), summaries[is_new][np.argsort(rows[is_new])]
        inspector = replace(inspector, summaries=np.r_[known[:end], new, known[end:]])
    return replace(inspector, good=good)


def _probed(inspector: Inspector) -> Inspector:
    if inspector.summaries is None or not len(inspector.defects):
        return inspector
    summaries = np.split(inspector.summaries, [-len(inspector.defects)])
    probe, good, defects = probed(inspector.good, inspector.defects, *summaries)
    return replace(inspector, probe=probe, good=good, defects=defects)
