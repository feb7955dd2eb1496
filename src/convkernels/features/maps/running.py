"""Making features: batches of images go through a map's steps."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..._support.symmetry import GROUPS, view
from ..._support.threads import blas_limit
from ...exact.gram.evaluator import OutOfRange
from .feature_map import FeatureMap
from .operations import Operation, Way, operation
from .steps import Step, widest

# A batch is large enough for the last mix to run at BLAS's speed, and stays in the last cache.
_BATCH_BYTES, _MOST_IMAGES = 16e6, 64


class Runner:
    """A learned map, made ready to take a batch of (N, H, W, C) images to (N, width) rows."""

    def __init__(self, feature_map: FeatureMap, way: Way) -> None:
        self.map, self.xp = feature_map, way.xp
        steps = [operation(step, way) for step in feature_map.steps]
        self._each, self._once = steps[: self.map.linear_from], steps[self.map.linear_from :]

    def __call__(self, images: np.ndarray) -> Any:
        xp, views = self.xp, GROUPS[self.map.symmetry]
        images = xp.asarray(images, self.map.dtype)
        with np.errstate(all="ignore"):
            total = through(self._each, first_features(self.map, view(images, 0), xp))
            for which in views[1:]:
                total += through(self._each, first_features(self.map, view(images, which), xp))
            total *= 1 / len(views)
            rows = through(self._once, total).reshape(len(images), -1)
            norms = xp.sqrt(xp.einsum("ij,ij->i", rows, rows))
        if not xp.isfinite(norms).all():
            raise out_of_range(self.map.dtype)
        if self.map.normalize:  # an image whose kernel is 0 stays at 0
            rows /= xp.where(norms > 0, norms, 1)[:, None]
        return rows


def first_features(feature_map: FeatureMap, images: Any, xp: Any = np) -> Any:
    if (features := feature_map.features) is None:
        return images
    return xp.concatenate([features.chunk(images, k, xp) for k in range(features.chunk_count)], -1)


def through(operations: Sequence[Operation], values: Any) -> Any:
    for each in operations:
        values = each(values)
    return values


def batch_size(steps: Sequence[Step], dtype: str) -> int:
    return int(np.clip(_BATCH_BYTES / (widest(steps) * np.dtype(dtype).itemsize), 1, _MOST_IMAGES))


def in_batches(
    function: Callable[[Any], np.ndarray], source: Any, size: int, threads: int
) -> np.ndarray:
    """Join the results of ``function`` for batches of ``source``. Each thread runs BLAS alone."""
    rounds = max(math.ceil(len(source) / (size * threads)), 1)
    size = max(math.ceil(len(source) / (rounds * threads)), 1)  # so that no thread ends early
    starts, out = range(0, len(source), size), None
    batches = (source[start : start + size] for start in starts)
    with blas_limit(1), ThreadPoolExecutor(threads) as pool:
        # On an error, the pool drops the batches that it has not begun.
        results = (pool.map if min(threads, len(starts)) > 1 else map)(function, batches)
        for start, values in zip(starts, results, strict=True):
            if len(starts) == 1:
                return values
            out = np.empty((len(source), *values.shape[1:]), values.dtype) if out is None else out
            out[start : start + size] = values
    assert out is not None
    return out


def out_of_range(dtype: str) -> OutOfRange:
    wider = ", or pass dtype='float64'" if dtype == "float32" else ""
    return OutOfRange(
        f"the features are out of {dtype}'s range; rescale the images or the network's "
        f"variances{wider}"
    )
