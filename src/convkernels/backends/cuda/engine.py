"""Put images on the device, cut the pairs into tasks, and put the tasks' results in order."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._progress import Advance
from ...plan import Plan
from .. import products
from ..engine import FeatureMap
from .device import Device
from .runner import Input, Runner


class Batch(NamedTuple):
    """On the device, and padded with a black image to whole couples."""

    images: Any  # (couples, C, H, W, 2), or with a feature map (couples, 2, H, W, C)
    summaries: Any  # (couples, summaries, 2 images × 2 numbers)
    size: int

    def couples(self, which: slice) -> "Batch":
        images = self.images[which]
        return Batch(images, self.summaries[which], 2 * len(images))


class CudaEngine:
    """The `Engine` for a GPU. Without a feature map, a value depends on its two images alone."""

    name = "cuda"
    working_memory = 0

    def __init__(
        self, plan: Plan, ntk: bool, dtype: str, features: FeatureMap | None = None
    ) -> None:
        self.plan, self.dtype, self.features = plan, dtype, features
        self.device = Device()
        self._kernels, self._variances = (
            Runner(self.device, plan, program, dtype, planes, features is not None)
            for program, planes in ((plan.kernels, 1 + ntk), (plan.variances, 1))
        )

    def prepare(self, images: np.ndarray) -> Batch:
        xp, couples = self.device.xp, -(-len(images) // 2)
        padded = np.zeros((2 * couples, *images.shape[1:]), self.dtype)
        padded[: len(images)] = images
        padded = padded.reshape(couples, 2, *images.shape[1:])
        if self.features is None:
            padded = np.ascontiguousarray(padded.transpose(0, 4, 2, 3, 1))
        summaries = xp.zeros((couples, self.plan.summary_size, 4), self.dtype)
        batch = Batch(xp.asarray(padded), summaries, len(images))
        if self.plan.summary_size:
            self._paired(self._variances, batch, batch, lambda tasks: None)
        return batch

    def paired(self, x: Batch, z: Batch, advance: Advance) -> np.ndarray:
        pairs_per_task = x.size / len(x.images)
        results = self._paired(self._kernels, x, z, lambda tasks: advance(tasks * pairs_per_task))
        values = np.einsum("jnpaa->npja", results).reshape(*results.shape[1:3], -1)
        return values[..., : x.size] * np.reshape(self.plan.scales, (-1, 1, 1))

    def _paired(self, runner: Runner, x: Batch, z: Batch, advance: Advance) -> np.ndarray:
        """Couple k with couple k. Two pairs of each four are wasted, but the cost is linear."""
        span = max(self._product_pairs(runner) // 2, 1) if self.features else len(x.images)
        results = []
        for first in range(0, len(x.images), span):
            left = x.couples(slice(first, first + span))
            right = left if z is x else z.couples(slice(first, first + span))
            tasks = np.arange(len(left.images)).repeat(2).reshape(-1, 2)
            results.append(self._run(runner, products.paired, left, right, tasks, advance))
        return np.concatenate(results)

    def cross(self, x: Batch, z: Batch, lower: bool, advance: Advance) -> np.ndarray:
        runner, grid = self._kernels, (len(x.images), len(z.images))
        wanted = np.tri(*grid, dtype=bool) if lower else np.ones(grid, bool)
        pairs = x.size * (x.size + 1) / 2 if lower else x.size * z.size
        pairs_per_task = pairs / int(wanted.sum())
        tall, wide = grid
        if self.features:
            pixels = x.images.shape[2] * x.images.shape[3]
            shape = products.block_shape(self._product_pairs(runner), pixels, (2, 2))
            tall, wide = shape[0] // 2, shape[1] // 2

        results = np.zeros((*grid, len(self.plan.scales), runner.planes, 2, 2))
        for top, left in product(range(0, grid[0], tall), range(0, grid[1], wide)):
            block = slice(top, top + tall), slice(left, left + wide)
            if len(tasks := np.argwhere(wanted[block])):
                sides = x.couples(block[0]), z.couples(block[1])
                results[block][wanted[block]] = self._run(
                    runner,
                    products.cross,
                    *sides,
                    tasks,
                    lambda done: advance(done * pairs_per_task),
                )
        values = results.transpose(2, 3, 0, 4, 1, 5).reshape(*results.shape[2:4], 2 * grid[0], -1)
        return values[..., : x.size, : z.size] * np.reshape(self.plan.scales, (-1, 1, 1, 1))

    def _product_pairs(self, runner: Runner) -> int:
        """How many pairs' products to hold at a time."""
        rows, cols = runner.program.input_links
        size = len(rows) * len(cols) * np.dtype(self.dtype).itemsize
        return self.device.free_bytes() // 4 // max(size, 1)

    def _run(
        self,
        runner: Runner,
        multiply: Callable[..., None],
        x: Batch,
        z: Batch,
        tasks: np.ndarray,
        advance: Advance,
    ) -> np.ndarray:
        if self.features is None:
            height, width, channels = self.plan.image_shape
            size = height * width * channels
            given = Input(x.images, z.images, size, size, 2 * height * width)
        else:
            xp, links = self.device.xp, runner.program.input_links
            left = x.images.reshape(x.size, *x.images.shape[2:])
            right = left if z is x else z.images.reshape(z.size, *z.images.shape[2:])
            if multiply is products.cross:
                shape, strides = [x.size, z.size], (z.size, 1, x.size * z.size)
            else:
                shape, strides = [x.size], (1, 0, x.size)
            cov = xp.zeros((*map(len, links), *shape), self.dtype)
            multiply(self.features, links, left, right, cov, map, xp)
            given = Input(cov, cov, *strides)
        return runner.run(tasks, given, (x.summaries, z.summaries), advance)
