"""Choosing the good places that an inspector's memory banks keep."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...features.novelty import MemoryBank
from .heat import HeatBlend
from .inspector import Inspector, Reading
from .reading import Tiles
from .settings import BANK_SIZES, TUNING

_CANDIDATES = 6  # for each place that is kept
_ROUNDS = 6

Places = list[tuple[np.ndarray, np.ndarray]]  # points, and their owners


def covering(inspector: Inspector, tiles: Tiles, owners: np.ndarray, rng: Any) -> Inspector:
    """Return the inspector with places that cover these pictures, whose rows are ``owners``.

    The old places stay, so that no score can rise, and the old left-out scores remain safe.
    """
    sizes, total = _sizes(inspector), len(tiles.order) * len(inspector.tiling)
    drawn: list[Places] = [[] for _ in inspector.banks]
    for rows, _, points in tiles.blocks("Good places"):
        for found, own, size in zip(drawn, points, sizes, strict=True):
            flat, places = own.reshape(-1, own.shape[3]), own[0, ..., 0].size
            chosen = rng.permutation(len(flat))[: math.ceil(_CANDIDATES * size * len(own) / total)]
            found.append((flat[chosen], owners[rows[chosen // places]]))
    share = len(tiles.order) / len(inspector.good)
    return _with_places(inspector, drawn, [math.ceil(share * each) for each in sizes], rng)


def taught(
    inspector: Inspector, tiles: Tiles, owners: np.ndarray, reading: Reading, wanted: np.ndarray
) -> Inspector:
    """Return the inspector with the exposure and the hot places of the ``wanted`` pictures.

    ``reading`` is of the first of the tiles' pictures, and ``wanted`` has a Boolean for each of
    those. No place of theirs is then hotter than half the threshold, so their like pass too.
    """
    level, per_picture, start = inspector.threshold / 2, len(inspector.tiling), 0
    both = zip(inspector.banks, reading.distances, strict=True)
    hot = [(bank.standardised(x) > level) & wanted[:, None, None, None] for bank, x in both]
    hot = [each.reshape(len(wanted) * per_picture, *each.shape[2:]) for each in hot]
    drawn: list[Places] = [[] for _ in inspector.banks]
    for rows, _, points in tiles.blocks("Learning the odd places", len(wanted)):
        for found, own, marks in zip(drawn, points, hot, strict=True):
            chosen = marks[start : start + len(rows)]
            found.append((own[chosen], owners[rows[np.nonzero(chosen)[0]]]))
        start += len(rows)
    grown = _with_places(inspector, drawn, _sizes(inspector), np.random.default_rng(0))
    exposure = inspector.exposure
    odd = (inspector.exposure_novelty(reading) > TUNING.odd_exposure / 2) & wanted[:, None]
    known = np.r_[exposure.bank, exposure.projected(reading.exposure)[odd]]
    return replace(grown, exposure=replace(exposure, bank=known))


def without(inspector: Inspector, rows: np.ndarray) -> Inspector:
    """Return the inspector without the places of these good pictures."""
    kept = [~np.isin(owners, rows) for owners in inspector.owners]
    banks = (replace(x, bank=x.bank[own]) for x, own in zip(inspector.banks, kept, strict=True))
    owners = (x[own] for x, own in zip(inspector.owners, kept, strict=True))
    return replace(inspector, banks=tuple(banks), owners=tuple(owners))


def _sizes(inspector: Inspector) -> list[int]:
    return bank_sizes(inspector.parameters["effort"], inspector.blend)


def bank_sizes(effort: str | None, blend: HeatBlend) -> list[int]:
    """Return how many places each bank keeps. Beside a backbone, the scales count for less."""
    size, scales = BANK_SIZES[effort or "medium"], len(blend.shares)
    return [size // 3] * scales + [size] if blend.backbone_share else [size] * scales


def _with_places(
    inspector: Inspector, drawn: list[Places], sizes: list[int], rng: Any
) -> Inspector:
    """Return the inspector with at most so many of the ``drawn`` places more in each bank."""
    banks, owners = [], []
    for bank, old, found, size in zip(inspector.banks, inspector.owners, drawn, sizes, strict=True):
        points, whose = map(np.concatenate, zip(*found, strict=True))
        kept = _far_first(bank, points, size, rng)
        banks.append(replace(bank, bank=np.r_[bank.bank, points[kept]]))
        owners.append(np.r_[old, whose[kept]])
    return replace(inspector, banks=tuple(banks), owners=tuple(owners))


def _far_first(bank: MemoryBank, points: np.ndarray, count: int, rng: Any) -> np.ndarray:
    """Return the rows of ``count`` points, drawn in rounds, those far from the bank the likelier.

    So a rare kind of good place is kept, as in k-means‖ (Bahmani et al. 2012, arXiv 1203.6402).
    """
    if len(points) <= count:
        return np.arange(len(points))
    kept, latest, squares = [], bank.bank, np.full(len(points), 1e30)
    for size in map(len, np.array_split(np.arange(count), min(_ROUNDS, count))):
        if len(latest):
            squares = np.minimum(squares, replace(bank, bank=latest).distances(points) ** 2)
        kept.append(np.argsort(rng.exponential(size=len(points)) / (squares + 1e-30))[:size])
        latest = points[kept[-1]]
    return np.unique(np.concatenate(kept))
