"""Where in a picture a blend's score comes from. The places' amounts add up to it exactly.

A part's score is f(u) = Σ aᵢ·exp(−s‖u − uᵢ‖²), for the picture's point u. Its gradient, averaged
along the line from the point of a blank picture, b, gives f(u) − f(b) = g·(u − b). That is linear
in the roots √t, each √t is t / √t, and each t is a sum over places and views.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import exprel

from ...backends.arrays import pool
from ...maps.steps import Flatten
from ...runtime import Runtime
from ...symmetry import GROUPS, unview
from ..scales import Scale, squared_distances
from .parts import SHARPNESS, Part


def evidence(
    scales: Sequence[Scale],
    parts: Sequence[Part],
    images: np.ndarray,
    weights: np.ndarray,
    runtime: Runtime,
) -> np.ndarray:
    """(M, H, W): each pixel's amount in the score that has these (M, training pictures) weights."""
    result = np.zeros(images.shape[:3])
    for index, scale in enumerate(scales):
        grids = scale.grids(images, runtime)
        own = [part for part in parts if part.scale == index]
        slopes = np.sum([_slopes(scale, part, grids, weights) for part in own], axis=0) / len(parts)
        if last := scale.embed.pool:
            slopes = pool(np, last.rows.T, last.cols.T, slopes)
        views = list(GROUPS[scale.featurizer.map.symmetry])
        seen = _unpooled(scale).of_views(images, views, runtime)
        for view, places in zip(views, seen, strict=True):
            amounts = unview(np.einsum("nijc,nijc->nij", slopes, places), view) / len(views)
            rows, cols = map(_spread, amounts.shape[1:], images.shape[1:3])
            result += rows @ amounts @ cols.T
    return result


def _slopes(scale: Scale, part: Part, grids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The array whose product with ``grids`` is the part's f(u) − f(b)."""
    rows, training = scale.rows(grids, part.cells).astype(float), part.training.astype(float)
    points, blank = part.points(rows), part.points(0 * rows[:1])
    here, there = (-SHARPNESS * squared_distances(each, training) for each in (points, blank))
    mean_kernel = weights * np.exp(np.maximum(here, there)) * exprel(-np.abs(here - there))
    towards = 2 * mean_kernel @ training - mean_kernel.sum(axis=1, keepdims=True) * (points + blank)
    norms = np.linalg.norm(rows, axis=1, keepdims=True) if part.normalize else np.ones(1)
    slopes = SHARPNESS * towards / part.spread / np.where(norms > 0, norms, 1)
    roots = scale.roots(grids, part.cells)
    slopes = slopes.reshape(roots.shape) @ scale.mix.T / np.where(roots > 0, roots, 1)
    down, across = scale.pools(part.cells)
    return pool(np, down.T, across.T, slopes)


def _unpooled(scale: Scale) -> Scale:
    (height, width, _), rank = scale.embed.inputs, scale.embed.shape[2]
    embed = replace(scale.embed, pool=None, shape=(height, width, rank))
    ending = embed, Flatten((1, 1, height * width * rank))
    return scale.with_map(steps=(*scale.featurizer.map.steps[:-2], *ending))


def _spread(places: int, pixels: int) -> np.ndarray:
    """(pixels, places): each place's amount is shared among the pixels around it."""
    distances = (np.arange(pixels)[:, None] + 0.5) * places / pixels - np.arange(places) - 0.5
    weights = np.exp(-(distances**2))
    return weights / weights.sum(axis=0)
