"""Giving an `Inspector` more good pictures, and known defects."""

from dataclasses import replace

import numpy as np

from ..._support.progress import showing
from ..._support.runtime import Runtime
from ...features import Pictures
from ..relatives import Relatives, digests, joined, named_groups
from . import banks
from .calibration import GoodPictures, standing_out
from .defects import KnownDefects, probed
from .fitting import Batch, calibrated_count, held_bytes, shuffled
from .inspector import Inspector
from .reading import Tiles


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
        tiles = Tiles(inspector, pictures, shuffled(hashes, rng), held_bytes(runtime))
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


def _taught(inspector: Inspector, old: GoodPictures, tiles: Tiles, owners: np.ndarray) -> Inspector:
    """Score the added pictures, whose rows are ``owners``, and make the odd ones good."""
    good, rows = inspector.good, owners[tiles.order[: calibrated_count(inspector)]]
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
