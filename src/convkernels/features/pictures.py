"""Pictures on their way down the layers. They remember each resizing and each grid."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from .._support.progress import track
from .._support.runtime import Runtime
from ..gp import memory_budget
from ..gp.matrix import spans
from .gpu import renderer_for
from .renderer import Renderer

Size = tuple[int, int]
OfBatch = Callable[["Pictures"], Any]  # a `Stage`, or any other function of a batch

_BATCH_PIXELS = 16_384  # so that a batch's arrays stay in the cache
_LARGE = 40_000  # pixels, from which one picture is a batch, and the memory limits the threads
BYTES_PER_PIXEL = 500  # of a picture, while it goes through layers with places two pixels apart
_KEPT_AT_ONCE = 64  # between two reports of progress


class Pictures:
    """Checked (N, H, W, C) images, and where to work on them. Indexing keeps what is remembered."""

    def __init__(self, images: np.ndarray, runtime: Runtime) -> None:
        self.images, self.runtime = images, runtime
        self._known: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | np.ndarray) -> "Pictures":
        result = Pictures(self.images[rows], self.runtime)
        result._known = {key: values[rows] for key, values in self._known.items()}
        result.renderer = self.renderer
        return result

    @cached_property
    def renderer(self) -> Renderer:
        return renderer_for(self.runtime)

    @property
    def size(self) -> Size:
        return self.images.shape[1], self.images.shape[2]

    def at(self, size: Size) -> np.ndarray:
        """The images at another size, on the host."""
        if size == self.size:
            return self.images
        if size not in self._known:
            self._known[size] = self.on_cpu().map(lambda batch: resized(batch.images, size))
        return self._known[size]

    def of(self, stage: OfBatch) -> Any:
        """``stage(self)``, which is computed only once. It is for a batch inside `map`."""
        if stage not in self._known:
            self._known[stage] = stage(self)
        return self.renderer.upload(self._known[stage])

    def keep(self, stage: OfBatch, title: str = "Features") -> np.ndarray:
        """Compute ``stage`` for all the pictures, and remember it for every later batch."""
        if stage not in self._known:
            blocks = []
            with track(title, len(self)) as advance:
                for rows in spans(len(self), _KEPT_AT_ONCE):
                    blocks.append(self[rows].map(stage))
                    advance(len(blocks[-1]))
            self._known[stage] = np.concatenate(blocks)
        return self._known[stage]

    def forget(self) -> None:
        """Free the grids and the resized images."""
        self._known.clear()

    def remember(self, stage: OfBatch, values: np.ndarray) -> None:
        """Take these for what `keep` would compute."""
        self._known[stage] = values

    def unstored(self) -> "Pictures":
        """The same pictures, for work that a store should not keep."""
        return Pictures(self.images, replace(self.runtime, store=None))

    def on(self, renderer: Renderer) -> "Pictures":
        """The same pictures, for another renderer."""
        result = self[:]
        result.renderer = renderer
        return result

    def on_cpu(self) -> "Pictures":
        return self.on(self.renderer.on_cpu)

    def map(self, function: OfBatch, batch: int | None = None, trial: OfBatch | None = None) -> Any:
        """Join the results of ``function`` for batches, which go to the threads or to the GPU.

        A GPU must first agree with the CPU on one picture, in ``trial`` or else in ``function``.
        """

        def run(of_batch: OfBatch, renderer: Renderer, rows: slice) -> Any:
            return of_batch(self[rows].on(renderer))

        pixels = math.prod(self.size)
        batch = batch or int(np.clip(_BATCH_PIXELS // pixels, 4 if pixels < _LARGE else 1, 128))
        work, test = partial(run, function), partial(run, trial or function)
        renderer = self.renderer
        if pixels >= _LARGE and renderer.threads > 1:
            room = memory_budget(self.runtime.memory) // (2 * BYTES_PER_PIXEL * pixels)
            renderer = replace(renderer, threads=int(np.clip(room, 1, renderer.threads)))
        return renderer.map(work, len(self), batch, test)


def resized(images: np.ndarray, size: Size) -> np.ndarray:
    """Resize with antialiased bicubic weights. Nothing is rounded, so it commutes with views."""
    dtype = np.result_type(images.dtype, np.float32)
    rows, cols = (
        _bicubic(*each).astype(dtype) for each in zip(images.shape[1:], size, strict=False)
    )
    down = rows @ images.astype(dtype, copy=False).reshape(len(images), images.shape[1], -1)
    planes = down.reshape(len(images), size[0], -1, images.shape[3]).swapaxes(2, 3)
    across = planes.reshape(-1, images.shape[2]) @ cols.T
    return across.reshape(*planes.shape[:3], -1).swapaxes(2, 3).copy()


@lru_cache(maxsize=64)
def _bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): the kernel of Keys (1981), widened when shrinking."""
    x = np.abs(_gaps(new, old)) / max(old / new, 1)
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - x / 2) * x - 4) * x + 2) * (
        x < 2
    )
    return weights / weights.sum(axis=1, keepdims=True)


def spread(amounts: np.ndarray, size: Size) -> np.ndarray:
    """Share the amounts of (N, h, w) places among the pixels around each. The sums stay."""
    rows, cols = (
        np.exp(-((_gaps(new, old) / max(old / new, 1)) ** 2))
        for new, old in zip(size, amounts.shape[1:], strict=True)
    )
    return rows / rows.sum(axis=0) @ amounts @ (cols / cols.sum(axis=0)).T


def enlarged(values: np.ndarray, size: Size, blur: float) -> np.ndarray:
    """Interpolate (N, h, w) values with a Gaussian whose deviation is ``blur`` places."""
    gaps = (_gaps(*each) / blur for each in zip(size, values.shape[1:], strict=True))
    rows, cols = (np.exp(-(each**2) / 2).astype(values.dtype) for each in gaps)
    rows, cols = (each / each.sum(axis=1, keepdims=True) for each in (rows, cols))
    return rows @ values @ cols.T


def _gaps(new: int, old: int) -> np.ndarray:
    """(new, old): the distances between the centres of two divisions of a side, in old steps."""
    return (np.arange(new)[:, None] + 0.5) * old / new - np.arange(old) - 0.5
