"""Making features: batches of images go through a map's steps, on threads or on a GPU."""

import math
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from .._machine import thread_count
from .._progress import Advance
from ..backends import arrays
from ..backends.cuda import why_unavailable
from ..gram.evaluator import OutOfRange
from ..runtime import Runtime
from ..symmetry import GROUPS, view
from .feature_map import FeatureMap
from .operations import Operation, Way, operation
from .steps import Step, widest

# A batch is large enough for the last mix to run at BLAS's speed, and stays in the last cache.
_BATCH_BYTES, _MOST_IMAGES = 16e6, 64
_GPU_FACTOR = 16


class Runner:
    """A learned map, made ready for one back end. "reference" is the GPU's code, run by NumPy."""

    def __init__(self, feature_map: FeatureMap, runtime: Runtime) -> None:
        self.map, self.threads = feature_map, thread_count(runtime.n_jobs)
        self._use(_array_module(feature_map, runtime), fused=runtime.backend != "reference")

    def _use(self, xp: Any, fused: bool) -> None:
        self.xp, on_cpu = xp, xp is np
        way = Way(xp, self.map.dtype, fused and on_cpu, rounding=True)
        steps = [operation(step, way) for step in self.map.steps]
        self._each, self._once = steps[: self.map.linear_from], steps[self.map.linear_from :]
        self.batch = batch_size(self.map.steps, self.map.dtype) * (1 if on_cpu else _GPU_FACTOR)
        self.threads = self.threads if on_cpu else 1

    def rows(self, images: np.ndarray, advance: Advance = lambda count: None) -> Any:
        """The features of (N, H, W, C) images, as an array of ``xp``, of shape (N, width)."""
        out = self.xp.empty((len(images), self.map.width), self.map.dtype)
        in_batches(self._rows, images, out, self.batch, self.threads, advance)
        return out

    def _rows(self, images: np.ndarray) -> Any:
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
    function: Callable[[Any], Any],
    source: Any,
    out: Any,
    size: int,
    threads: int,
    advance: Advance = lambda count: None,
) -> None:
    """``out[batch] = function(source[batch])``. Each thread runs BLAS alone, on whole batches."""

    def run(start: int) -> int:
        out[start : start + size] = values = function(source[start : start + size])
        return len(values)

    rounds = max(math.ceil(len(source) / (size * threads)), 1)
    size = max(math.ceil(len(source) / (rounds * threads)), 1)  # so that no thread ends early
    starts = range(0, len(source), size)
    if min(threads, len(starts)) <= 1:
        with _blas().limit(limits=threads):
            for start in starts:
                advance(run(start))
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for count in pool.map(run, starts):  # on an error, the batches not begun are dropped
            advance(count)


def out_of_range(dtype: str) -> OutOfRange:
    wider = ", or pass dtype='float64'" if dtype == "float32" else ""
    return OutOfRange(
        f"the features are out of {dtype}'s range; rescale the images or the network's "
        f"variances{wider}"
    )


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")  # finding the libraries takes 10 ms


def _array_module(feature_map: FeatureMap, runtime: Runtime) -> Any:
    """CuPy if it is asked for, or if "auto" finds that it agrees with the CPU. Otherwise NumPy."""
    if runtime.backend not in ("auto", "cuda"):
        return np
    if reason := why_unavailable():
        if runtime.backend == "cuda":
            raise ValueError(f"backend='cuda' needs a GPU, but {reason}, or use backend='cpu'")
        return np
    import cupy

    if runtime.backend == "cuda":
        return cupy
    images = np.random.default_rng(0).normal(size=(2, *feature_map.image_shape))
    expected = Runner(feature_map, Runtime("reference")).rows(images)
    with suppress(Exception):  # from the driver, the compiler or cuBLAS
        actual = arrays.to_host(Runner(feature_map, Runtime("cuda")).rows(images))
        if np.linalg.norm(actual - expected) <= 1e-2 * np.linalg.norm(expected):
            return cupy
    warnings.warn(
        "the GPU failed a trial of these features, so the CPU is used; pass backend='cpu' to skip "
        "the trial, or backend='cuda' to see why",
        RuntimeWarning,
        stacklevel=2,
    )
    return np
