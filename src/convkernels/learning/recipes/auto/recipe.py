"""The recipe for "auto": the size that it takes pictures at, and what it will cost."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...._support.machine import thread_count
from ...._support.runtime import Runtime
from ....data.pictures import Frame
from ....data.resizing import shrunk
from ....exact.gram.fingerprint import of_array
from ....features.checkpoints import Checkpoint
from ....features.stream import lacking
from ...cost import BEST_RATE, Cost, product_rate, timed
from ...kernels import Gaussian
from ...model import Examples, Method
from ...request import Request
from ...solvers import Problem, plan
from ..base import Recipe
from . import choice, settings, widths
from .measurements import reined_in, without_absurd
from .symmetry import woken_if_needed

_SURVEY_FLOPS = 3e9, 1.5e3  # for each picture, and for each cubed, at the rate of a product
_FINE_FLOPS = 500  # for each pixel and landmark of a fine resolution, at that rate
_BACKBONE_BYTES = 700_000_000  # PyTorch, the weights and a batch
_LEAST_FLOPS = 1e10  # for each of many pictures, as if all ran at the best rate


class AutoRecipe(Recipe):
    """It surveys a sample of the pictures. See `choice`."""

    cheaper = "a lower --effort"
    caveat = "Auto chooses its features as it fits, so this is an estimate."

    @classmethod
    def frame(cls, request: Request, most: int | None = None) -> Frame:
        def side_for(count: int) -> float:
            return widths.finest_side(min(count, most or count))

        return Frame(super().frame(request).size, side_for=side_for, own_shape=True)

    @classmethod
    def size_for(cls, shape: tuple[int, ...]) -> tuple[int, int]:
        return shrunk(shape[1:], widths.finest_side(shape[0]))

    @classmethod
    def screened(cls, examples: Examples, names: Any) -> Examples:
        return without_absurd(examples, names) if examples.task.has_deviations else examples

    def select(self, examples: Examples) -> Method:
        choose = partial(choice.choose, self.request, self.train, examples)
        return self._kept(partial(self._identity, examples), choose, None)

    @classmethod
    def readjusted(
        cls, method: Method, examples: Examples, points: np.ndarray, runtime: Runtime
    ) -> Method:
        assert isinstance(method.kernel, Gaussian)
        kernel = woken_if_needed(method.kernel, points, examples.for_choosing, runtime)
        warp = method.warp and method.warp.admitting(examples.targets[examples.present])
        return replace(method, kernel=reined_in(kernel, points), warp=warp)

    def features(self) -> Gaussian:
        return choice.unlabelled(self.request, self.train)

    def cost(self, solved: bool = True) -> Cost:
        """From a few pictures, with a kernel that costs about what the chosen one will."""
        self._check_store()
        train, runtime, kernel = (
            self.train,
            self.train.runtime,
            choice.sketch(self.request, self.train),
        )
        n, m, sample = len(train), len(self.test or ()), train[:32]
        embedding = min(timed(partial(kernel.of_pictures, sample)) for _ in range(2)) / len(sample)
        points = np.resize(kernel.of_pictures(sample), min(n, 512))
        comparing = timed(partial(kernel.cross, points, points, runtime)) / len(points) ** 2

        solver = plan(kernel, Problem.to_cost(train.images, runtime))
        cost, surveyed = solver.cost(), min(n, settings.SAMPLE.most)
        entries = cost.entries + m * (n if solver.landmarks is None else len(solver.landmarks))
        left = sum(lacking(each, kernel.block_size) for each in (train, self.test) if each)
        survey = _SURVEY_FLOPS[0] * surveyed + _SURVEY_FLOPS[1] * surveyed**3
        fine = widths.fine_resolutions(train.size, narrow := widths.narrow(self.request))
        pixels = sum(math.prod(each.size) for each in fine if widths.is_cheap(each))
        survey += _FINE_FLOPS * narrow.rank * pixels * surveyed
        seconds = survey / product_rate("float32") + left * embedding + entries * comparing
        memory = max(cost.memory_bytes, int(settings.SAMPLE.bytes_per_picture * surveyed))
        memory += _BACKBONE_BYTES * (self.request.backbone is not None)
        size = n * kernel.record.itemsize
        disk = 0 if kernel.is_resident(n, runtime) else size
        disk += 0 if runtime.store is None else size + size * m // n + 4 * entries
        return Cost(entries, seconds, cost.solve_seconds, memory, disk, size)

    def check(self, solved: bool = True) -> float:
        self._check_store()
        return (
            _LEAST_FLOPS * len(self.train) / (BEST_RATE * thread_count(self.train.runtime.n_jobs))
        )

    def _check_store(self) -> None:
        runtime = self.train.runtime
        if runtime.store and Path(runtime.store, "zarr.json").is_file():
            raise ValueError(
                f"the store {runtime.store} holds an exact kernel, and the network here is auto. "
                "Name the store's network (that of gram is --network lap by default), or give "
                "another --store"
            )

    def _identity(self, examples: Examples) -> dict[str, Any]:
        request, count, sampling = self.request, len(examples), examples.sampling
        chosen = "network", "symmetry", "normalize", "alpha", "effort", "backbone"
        identity: dict[str, Any] = {name: str(getattr(request, name)) for name in chosen}
        if request.backbone is not None:
            identity["backbone weights"] = Checkpoint.named(request.backbone).digest
        labels = np.c_[examples.targets, sampling.numbers(count), sampling.noise(count)]
        return identity | {"labels": of_array(labels)}
