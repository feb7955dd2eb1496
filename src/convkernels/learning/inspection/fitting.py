"""Learning an `Inspector` from good pictures, and giving it more of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._support.checks import MAX_SIDE, one_of, real, whole
from ..._support.progress import showing, track
from ..._support.runtime import Runtime
from ...data.pictures import Frame
from ...data.resizing import as_size, shrunk, stretched
from ...features import Pictures
from ...features.descriptions import Exposure, LocalRoots
from ...features.directions import principal
from ...features.landmarks import Landmarks, Resolution
from ...features.moments import Filter
from ...features.novelty import MemoryBank
from ...features.pretrained import Backbone
from ..model import Intake, conformal
from ..model.groups import digested, found_copies, joined
from .inspector import Inspector, blocks

_BANKS = {"low": 2000, "medium": 6000, "high": 20_000}  # places that each watch keeps
_CANDIDATES = 6  # for each of those
_ROUNDS = 6
_LEARNED_PIXELS = 1e6  # of the pictures that the features are learned from
_CALIBRATED = 1000  # pictures at most, unless the rate of false alarms needs more
_HELD_BYTES = 3e8  # of places that are kept between the two passes, and not made again
_DIMENSIONS = {LocalRoots: 63, Backbone: 191}  # with one more for the offset, a product is aligned


class Settings(NamedTuple):
    """See `KernelInspector`."""

    false_alarms: float = 0.05
    backbone: Any = None
    effort: str | None = None
    size: int | tuple[int, int] | None = None
    seed: int = 0

    @property
    def frame(self) -> Frame:
        """How to decode pictures."""
        size = None if self.size is None else as_size(self.size)
        return Frame(size, side_for=lambda count: MAX_SIDE, own_shape=True)


def learn(
    settings: Settings,
    images: np.ndarray,
    groups: Any,
    runtime: Runtime,
    sizes: np.ndarray | None = None,
) -> Inspector:
    """``sizes`` (N, 2) are those of the pictures' files, if they were read from files."""
    if not 0 < real("false_alarms", settings.false_alarms) < 1:
        raise ValueError(f"false_alarms must lie between 0 and 1, got {settings.false_alarms:g}")
    one_of("effort", settings.effort or "medium", tuple(_BANKS))
    rng = np.random.default_rng(whole("seed", settings.seed, 0))
    sizes = np.array([images.shape[1:3]]) if sizes is None else sizes
    size = shrunk(images.shape[1:], MAX_SIDE) if settings.size is None else as_size(settings.size)
    images = stretched(images, *size)
    pixels = max(math.prod(size), 224**2 * bool(settings.backbone))  # a backbone enlarges them
    count = max(math.ceil(_LEARNED_PIXELS / pixels), 4)
    sample = Pictures(images[rng.permutation(len(images))[:count]], runtime).on_cpu()
    with showing(runtime.progress):
        describers = _describers(settings, sample)
        watches = tuple(_projecting(each, sample, rng) for each in describers)
        ours = sum(isinstance(each, LocalRoots) for each in describers)
        shares = np.array([1 if isinstance(each, LocalRoots) else 2 * ours for each in describers])
        nothing = np.zeros(0, np.int64)
        empty = Inspector(
            intake=Intake.of(images, True, sizes),
            watches=watches,
            shares=tuple((shares / shares.sum()).tolist()),
            owners=(nothing,) * len(watches),
            exposure=_exposure(Pictures(images, runtime).on_cpu()),
            false_alarms=settings.false_alarms,
            left_out=np.zeros(0, np.float32),
            named=nothing,
            copies=nothing,
            digests=nothing,
            parameters=settings._asdict(),
        )
    return add(empty, images, groups, runtime)


def add(inspector: Inspector, images: np.ndarray, groups: Any, runtime: Runtime) -> Inspector:
    """Return an inspector that knows these good pictures too. Its features and units stay.

    The old pictures' left-out scores stay too. They can only be too high now, which is safe.
    """
    from ..copies import digests  # slow to import

    old, named, hashes = len(inspector.digests), digested(groups, len(images)), digests(images)
    if not (fresh := ~np.isin(hashes, inspector.digests)).all():
        images = images[fresh]
        hashes = hashes[fresh]
        named = None if named is None else named[fresh]
    if not len(images):
        return inspector
    pictures, rows = Pictures(images, runtime).on_cpu(), old + np.arange(len(images))
    rng = np.random.default_rng(inspector.parameters["seed"])
    named = -1 - rows if named is None else named
    with showing(runtime.progress):
        copies = old + found_copies(images, None)
        if not old and len(np.unique(joined(named, copies))) < 2:  # good parts may look that alike
            copies = joined(hashes)
        inspector = replace(
            inspector,
            named=np.r_[inspector.named, named],
            copies=np.r_[inspector.copies, copies],
            digests=np.r_[inspector.digests, hashes],
        )
        inspector, held = _with_banks(inspector, pictures, old, rng)
        return _calibrated(inspector, pictures, old, held, rng)


def _describers(settings: Settings, sample: Pictures) -> list[Any]:
    """A place for every 4, 8 and 16 pixels, and on, until a grid would be too coarse to matter."""
    backbone = settings.backbone and Backbone.learn(settings.backbone, sample, local=True)
    side, found = math.sqrt(math.prod(sample.size)), list[Any]()
    for factor in 2 ** np.arange(max(math.floor(math.log2(side / 24)) + 1, 1)):
        resolution = Resolution(shrunk(sample.size, side / factor), 9, 2, 64, 24)
        sample.keep(places := Landmarks.learn(resolution, sample, "float32", settings.seed, True))
        height, width = (math.ceil(each / 2) for each in places.shape[:2])
        found.append(LocalRoots(Filter.learn(places, sample, 16, cells=(height, width))))
    return found + [backbone] * bool(backbone)


def _projecting(describe: Callable[[Pictures], Any], sample: Pictures, rng: Any) -> MemoryBank:
    """A watch on the descriptions' principal components, with nothing in its bank yet."""
    rows = sample.map(describe, 1)
    rows = rows.reshape(-1, rows.shape[3])
    rows = rows[rng.permutation(len(rows))[:30_000]]
    mean, count = rows.mean(axis=0), min(_DIMENSIONS[type(describe)], rows.shape[1])
    floor = float(np.linalg.norm(rows, axis=1).mean()) or 1.0
    empty = np.zeros((0, count), np.float32)
    return MemoryBank(describe, mean, principal(rows - mean, count), empty, floor=floor)


def _exposure(pictures: Pictures) -> MemoryBank:
    """Its units are wider when few pictures have shown how much the exposure varies."""
    rows = pictures.map(describe := Exposure())[:, 0, 0]
    centre, count, units = rows.mean(axis=0), len(rows), np.ones(rows.shape[1])
    for own, least in (np.s_[:-1], 0.005), (np.s_[-1:], 0.02):  # the means; the contrast
        unit = np.linalg.norm(rows[:, own].std(axis=0)) * (1 + 3 / count)
        units[own] = unit + np.linalg.norm(centre[own]) * (least + 0.1 / count**2) or 1.0
    scaling = np.diag(1 / units).astype(np.float32)
    return MemoryBank(describe, centre, scaling, 0 * scaling[:1], 0.0, math.sqrt(2))


Held = dict[int, list[np.ndarray]]  # each watch's points, by the first row of their block


def _with_banks(
    inspector: Inspector, pictures: Pictures, old: int, rng: Any
) -> tuple[Inspector, Held]:
    size = _BANKS[inspector.parameters["effort"] or "medium"]
    drawn = [
        [(w.bank, owners)] for w, owners in zip(inspector.watches, inspector.owners, strict=True)
    ]
    held, room = Held(), min(_HELD_BYTES, (pictures.runtime.memory or math.inf) / 4)
    with track("Good places", len(pictures)) as advance:
        for block in blocks(pictures):
            points = inspector.points(pictures[block])
            if (room := room - sum(each.nbytes for each in points)) > 0:
                held[block.start] = points
            for found, own in zip(drawn, points, strict=True):
                flat, places = own.reshape(-1, own.shape[3]), own[0, ..., 0].size
                wanted = math.ceil(_CANDIDATES * size * len(own) / len(pictures))
                rows = rng.permutation(len(flat))[:wanted]
                found.append((flat[rows], old + block.start + rows // places))
            advance(block.stop - block.start)
    watches, owners = [], []
    for watch, found in zip(inspector.watches, drawn, strict=True):
        bank, whose = map(np.concatenate, zip(*found, strict=True))
        # The old places stay, so that their left-out scores remain on the safe side.
        more = size * len(pictures) // (old + len(pictures)) + 1
        kept = _covering(watch, bank, len(watch.bank), more, rng)
        watches.append(replace(watch, bank=bank[kept]))
        owners.append(whose[kept])
    return replace(inspector, watches=tuple(watches), owners=tuple(owners)), held


def _covering(watch: MemoryBank, points: np.ndarray, first: int, more: int, rng: Any) -> np.ndarray:
    """The ``first`` points, and ``more`` that are drawn in rounds, the far ones the likelier.

    So a rare kind of good place is kept, as in k-means‖ (Bahmani et al. 2012, arXiv 1203.6402).
    """
    if len(points) <= first + more:
        return np.arange(len(points))
    kept, squares = [np.arange(first)], np.full(len(points), 1e30)
    for count in map(len, np.array_split(np.arange(more), min(_ROUNDS, more))):
        if len(kept[-1]):
            distances = replace(watch, bank=points[kept[-1]]).distances(points)
            squares = np.minimum(squares, distances**2)
        kept.append(np.argsort(rng.exponential(size=len(points)) / (squares + 1e-30))[:count])
    return np.unique(np.concatenate(kept))


def _calibrated(
    inspector: Inspector, pictures: Pictures, old: int, held: Held, rng: Any
) -> Inspector:
    """With the new pictures' left-out scores. The first pictures also set each watch's unit."""
    groups = inspector.groups
    wanted = max(_CALIBRATED, 5 * conformal.groups_needed(inspector.false_alarms))
    chosen, found = rng.permutation(len(pictures)) < wanted, []
    with track("Setting the threshold", len(pictures)) as advance:
        for block in blocks(pictures):
            if len(rows := np.flatnonzero(chosen[block])):
                batch, kept = pictures[block][rows], held.pop(block.start, None)
                points = inspector.points(batch) if kept is None else [x[rows] for x in kept]
                grids = inspector.distances(points, groups[old + block.start + rows], batch)
                found.append((grids, inspector.exposure(batch)))
            advance(block.stop - block.start)
    if not old:
        inspector = _with_units(inspector, [grids for grids, _ in found])
    scores = np.full(len(pictures), np.nan, np.float32)
    scores[chosen] = np.concatenate([inspector.scores(*each) for each in found])
    return replace(inspector, left_out=np.r_[inspector.left_out, scores])


def _with_units(inspector: Inspector, found: list[list[np.ndarray]]) -> Inspector:
    watches = []
    for watch, grids in zip(inspector.watches, zip(*found, strict=True), strict=True):
        values = np.concatenate(grids)
        spread = float(values.std()) + 1e-3  # the pictures may be all alike
        watches.append(replace(watch, centre=float(values.mean()), spread=spread))
    return replace(inspector, watches=tuple(watches))
