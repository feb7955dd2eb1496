"""The kernels that "auto" chooses among: each source of places, pooled and scaled in each way."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._support.progress import track
from ...._support.symmetry import check_fits
from ....features import Block, Pictures
from ....features.landmarks import Landmarks, Resolution
from ....features.moments import CELLS, Filter, Moments, cells_of
from ....features.pretrained import Backbone, Means
from ...kernels import Part
from ...request import Request
from . import widths


class Source(NamedTuple):
    resolution: Resolution | None  # None for a backbone
    blocks: dict[str, list[Block]]  # for each symmetry, the coarsest first


class Candidate(NamedTuple):
    resolution: Resolution | None
    part: Part


def symmetries_for(request: Request, pictures: Pictures) -> list[str]:
    """Those to try, with the fewest views first."""
    if isinstance(request.symmetry, str):
        check_fits(request.symmetry, pictures.size)
        return [request.symmetry]
    height, width = pictures.size
    return ["none", "mirror", "mirrors"] + ["all"] * (height == width)


def learn_sources(request: Request, sample: Pictures, symmetries: list[str]) -> list[Source]:
    """Learn each source of places. The sample keeps their grids."""
    if request.backbone is not None:  # first, so that a wrong name stops the fit at once
        backbone = Backbone.learn(request.backbone, sample, False, str(request.symmetry or "none"))
    narrow, found = widths.narrow(request), []
    resolutions = widths.resolutions(sample.images.shape[1:], narrow)
    with track("Learning features", len(resolutions)) as advance:
        for resolution in resolutions:
            places = Landmarks.learn(resolution, sample, request.dtype, request.seed)
            sample.keep(places)
            own = Filter.learn(places, sample, narrow.directions)
            cells = {cells_of(own.cells, each): each for each in (1, 2, CELLS)}.values()
            blocks = {g: list[Block](Moments(own, c, g) for c in cells) for g in symmetries}
            found.append(Source(resolution, blocks))
            advance(1)
    if request.backbone is not None:
        means = Means(backbone, sample.keep(backbone, f"Running {backbone}").shape[3])
        found.append(Source(None, {group: [means] for group in symmetries}))
    return found


def tried(
    request: Request, sample: Pictures
) -> tuple[dict[str, list[Candidate]], dict[str, np.ndarray]]:
    """For each symmetry, the candidates and their kernels on the sample."""
    symmetries = symmetries_for(request, sample)
    sources = learn_sources(request, sample, symmetries)
    normalizing = (True, False) if request.normalize is None else (request.normalize,)
    count = sum(len(b[symmetries[0]]) * (len(normalizing) if r else 1) for r, b in sources)
    candidates: dict[str, list[Candidate]] = {group: [] for group in symmetries}
    kernels = {g: np.empty((count, len(sample), len(sample)), request.dtype) for g in symmetries}
    with track("Trying features", len(sources)) as advance:
        for resolution, blocks in sources:
            listed = [(group, block) for group in symmetries for block in blocks[group]]
            joined = sample.map(partial(_side_by_side, [block for _, block in listed]))
            ends = np.cumsum([block.width for _, block in listed])
            for (group, block), rows in zip(listed, np.split(joined, ends[:-1], 1), strict=True):
                for normalize in normalizing if resolution else (False,):
                    part = Part.fit(block, rows, normalize)
                    kernels[group][len(candidates[group])] = part.among(rows)
                    candidates[group].append(Candidate(resolution, part))
            advance(1)
    return candidates, kernels


def prior_shares(candidates: list[Candidate]) -> np.ndarray:
    """A backbone starts with as large a share as all the other candidates together."""
    ours = np.array([each.resolution is not None for each in candidates])
    shares = np.where(ours, 1, ours.sum())
    return shares / shares.sum()


def _side_by_side(blocks: list[Block], batch: Pictures) -> Any:
    return np.concatenate([block(batch) for block in blocks], axis=1)
