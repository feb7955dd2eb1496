"""The kernels that "auto" chooses among: each source of places, pooled and scaled in each way."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ...._support.progress import track
from ...._support.symmetry import check_fits
from ....features import Block, Pictures
from ....features.extremes import Extremes
from ....features.landmarks import Landmarks, Resolution
from ....features.moments import CELLS, Filter, Moments, cells_of
from ....features.pictures import BYTES_PER_PIXEL
from ....features.pixels import channel_deviations
from ....features.pretrained import Backbone, Means
from ....gp import memory_budget
from ...kernels import Part
from ...model import Examples
from ...request import Request
from . import settings, widths
from .sample import Sample, stratified

Family = Literal["coarse", "fine", "backbone"]

_EVEN = 100.0  # a window so many cells wide weighs all places alike, as a count must


class Source(NamedTuple):
    """One grid of places, and the ways to pool it."""

    family: Family
    resolution: Resolution | None  # None for a backbone
    blocks: dict[str, list[Block]]  # for each symmetry, the coarsest first


class Candidate(NamedTuple):
    """A part that the kernel may take."""

    source: Source
    part: Part


@dataclass
class Trials:
    """For each symmetry, the candidates so far and their kernel matrices on a sample."""

    request: Request
    sample: Pictures
    candidates: dict[str, list[Candidate]] = field(default_factory=dict)
    kernels: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def add(self, source: Source) -> None:
        listed = [(group, block) for group, blocks in source.blocks.items() for block in blocks]
        joined = self.sample.map(partial(_side_by_side, [block for _, block in listed]))
        ends = np.cumsum([block.width for _, block in listed])
        for (group, block), rows in zip(listed, np.split(joined, ends[:-1], 1), strict=True):
            if source.family == "fine":  # its rows are short, and its grid too large to keep
                self.sample.remember(block, rows)
            for normalize in self._normalizing(block):
                part = Part.fit(block, rows, normalize)
                self.kernels.setdefault(group, []).append(part.among(rows))
                self.candidates.setdefault(group, []).append(Candidate(source, part))

    def _normalizing(self, block: Block) -> tuple[bool, ...]:
        if not isinstance(block, Moments):
            return (False,)
        return (True, False) if self.request.normalize is None else (self.request.normalize,)

    def unexplained(self, known: Sample, rows: np.ndarray | slice = slice(None)) -> float:
        """The share of these rows' variance that the best candidate of the most views leaves."""
        *_, kernels = self.kernels.values()
        error = min(known.error(known.residuals(kernel[rows][:, rows])) for kernel in kernels)
        return error / (known.error(known.targets - known.targets.mean(axis=0)) or math.inf)


def tried(
    request: Request, sample: Pictures, examples: Examples
) -> tuple[dict[str, list[Candidate]], dict[str, np.ndarray]]:
    """For each symmetry, the candidates and their kernels on the sample and its examples."""
    symmetries, trials = symmetries_for(request, sample), Trials(request, sample)
    sources = learn_sources(request, sample, symmetries)
    fine = _balanced_too(widths.fine_resolutions(sample.size, widths.narrow(request)), sample)
    with track("Trying features", len(sources) + len(fine)) as advance:
        for source in sources:
            trials.add(source)
            advance(1)
        for resolution in fine:
            learn = partial(_learn_fine, request, resolution, sample, symmetries)
            if widths.is_cheap(resolution):
                trials.add(learn())
            elif source_that_gains := _piloted(learn, trials, examples):
                trials.add(source_that_gains)
            advance(1)
    return trials.candidates, {g: np.stack(trials.kernels.pop(g)) for g in symmetries}


def symmetries_for(request: Request, pictures: Pictures) -> list[str]:
    """Those to try, with the fewest views first."""
    if isinstance(request.symmetry, str):
        check_fits(request.symmetry, pictures.size)
        return [request.symmetry]
    height, width = pictures.size
    return ["none", "mirror", "mirrors"] + ["all"] * (height == width)


def learn_sources(request: Request, sample: Pictures, symmetries: list[str]) -> list[Source]:
    """Learn the coarse sources, and the backbone's. The sample keeps their grids."""
    if request.backbone is not None:  # first, so that a wrong name stops the fit at once
        backbone = Backbone.learn(request.backbone, sample, False, str(request.symmetry or "none"))
    narrow, found = widths.narrow(request), []
    resolutions = _balanced_too(widths.resolutions(sample.size, narrow), sample)
    with track("Learning features", len(resolutions)) as advance:
        for resolution in resolutions:
            places = Landmarks.learn(resolution, sample, request.dtype, request.seed)
            sample.keep(places)
            own = Filter.learn(places, sample, narrow.directions)
            cells = {cells_of(own.cells, each): each for each in (1, 2, CELLS)}.values()
            blocks = {g: list[Block](Moments(own, c, g) for c in cells) for g in symmetries}
            found.append(Source("coarse", resolution, blocks))
            advance(1)
    if request.backbone is not None:
        means = Means(backbone, sample.keep(backbone, f"Running {backbone}").shape[3])
        found.append(Source("backbone", None, {group: [means] for group in symmetries}))
    return found


def prior_shares(candidates: list[Candidate], without: Family | None = None) -> np.ndarray:
    """The shares to start from. A backbone's is as large as all the others' together."""
    families = np.array([each.source.family for each in candidates])
    usual = {"coarse": 1.0, "fine": settings.CANDIDATES.fine_prior}
    totals = {name: x * (name in families and name != without) for name, x in usual.items()}
    totals["backbone"] = sum(totals.values())
    shares = np.array([totals[family] / np.sum(families == family) for family in families])
    return shares / shares.sum()


def _balanced_too(resolutions: list[Resolution], sample: Pictures) -> list[Resolution]:
    """If a channel is faint, also each with balanced channels. It may be noise, or be the key."""
    deviations = channel_deviations(sample.images[:: max(sample.images.size // 4_000_000, 1)])
    if not np.any((deviations > 0) & (deviations < settings.CANDIDATES.faint * deviations.max())):
        return resolutions
    return resolutions + [each._replace(balanced=True) for each in resolutions]


def _learn_fine(
    request: Request, resolution: Resolution, sample: Pictures, symmetries: list[str]
) -> Source:
    room = memory_budget(sample.runtime.memory) / 2 / BYTES_PER_PIXEL
    count = max(int(min(settings.CANDIDATES.fine_learning, room) / math.prod(resolution.size)), 2)
    rows = np.random.default_rng(request.seed).permutation(len(sample))[:count]
    few = Pictures(sample.images[rows], sample.runtime)
    places = Landmarks.learn(resolution, few, request.dtype, request.seed)
    own = Filter.learn(places, few, widths.narrow(request).directions, cells=(1, 1))
    extremes = Extremes.learn(replace(own, window=_EVEN), few, "none")
    blocks: dict[str, list[Block]] = {
        group: [Moments(extremes.filter, 1, group), replace(extremes, symmetry=group)]
        for group in symmetries
    }
    return Source("fine", resolution, blocks)


def _piloted(learn: "partial[Source]", trials: Trials, examples: Examples) -> Source | None:
    """Return the source, if on a few pictures it clearly beats all the candidates so far."""
    rows = stratified(examples, settings.CANDIDATES.pilot, trials.request.seed)
    known = Sample.of(examples, rows)
    to_beat = min(trials.unexplained(known, rows), 1) - settings.CANDIDATES.pilot_gain
    if to_beat <= 0:
        return None
    pilot, source = Trials(trials.request, trials.sample[rows]), learn()
    pilot.add(source)
    return source if pilot.unexplained(known) < to_beat else None


def _side_by_side(blocks: list[Block], batch: Pictures) -> Any:
    return np.concatenate([block(batch) for block in blocks], axis=1)
