"""The recipe for a network's exact kernel, and the time that its entries take."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..._support.machine import thread_count
from ...exact.backends.cpu import CpuEngine
from ...exact.gram import Gram
from ..cost import Cost, check_disk, product_rate, timed
from ..kernels import Exact
from ..model import Examples, Method
from ..solvers import Problem, planner
from ..solvers.exact import footprint, stored_bytes
from .named import NamedRecipe

_CALIBRATION = 1.0  # seconds that a sample must last to be believed
_BEST_RATE = 1.6e10  # cells a second on one core: twice the best measured, so refusals are safe
_PATCH_EFFICIENCY = 0.55  # of the patch channels' products, against one large matrix product


class ExactRecipe(NamedRecipe):
    """A store of its tiles checks for itself that they are this job's."""

    @cached_property
    def kernel(self) -> Exact:
        learned = self._preprocessing()
        return Exact(replace(self.request.spec, features=learned.features), learned)

    def select(self, examples: Examples) -> Method:
        return self.method(self.kernel)

    def cost(self, solved: bool = True) -> Cost:
        (train, test), cost = self._grams(), Cost()
        if solved:
            cost = planner.plan(
                self.kernel, Problem.to_cost(self.train.images, train.runtime)
            ).cost()
        count = entries(train, test)
        return cost._replace(
            entries=count,
            kernel_seconds=count * seconds_per_entry(train),
            memory_bytes=max(cost.memory_bytes, train.tile_memory),
            disk_bytes=_disk_bytes(train, test, solved),
            model_bytes=train.x.size * solved,
        )

    def check(self, solved: bool = True) -> float:
        """The bound is 0 for a GPU or a cluster, whose speed is unknown."""
        train, test = self._grams()
        evaluator, runtime = train.evaluator, train.runtime
        check_disk(_disk_bytes(train, test, solved), runtime.store)
        if runtime.client is not None or evaluator.engine.name != "cpu":
            return 0.0
        cells = entries(train, test) * evaluator.plan.work * len(evaluator.terms)
        return cells / (_BEST_RATE * thread_count(runtime.n_jobs))

    def _grams(self) -> tuple[Gram, Gram | None]:
        gram = self.kernel.gram(self.train.images, self.train.runtime)
        if self.test is None:
            return gram, None
        inputs = self.kernel.preprocessing.apply(self.test.images, gram.spec.dtype)
        return gram, Gram(gram.spec, inputs, gram.x, gram.runtime)


def _disk_bytes(train: Gram, test: Gram | None, solved: bool) -> int:
    own = footprint(train)[1] if solved else stored_bytes(train)
    return own + (stored_bytes(test) if test and train.runtime.store else 0)


def entries(train: Gram, test: Gram | None) -> int:
    """Those that remain to be computed."""
    grams = {"train": train} | ({"test": test} if test else {})
    if (store := train.runtime.store) is None:
        return sum(sum(map(gram.entries, gram.tiles)) for gram in grams.values())
    from ...exact.gram.store import remaining

    return sum(remaining(store, gram, name) for name, gram in grams.items())


def seconds_per_entry(gram: Gram) -> float:
    """Time ever larger tiles, with their part of preparing the images."""
    evaluator, largest = gram.evaluator, min(gram.side, len(gram.x))
    if isinstance(evaluator.engine, CpuEngine) and evaluator.engine.features:
        return _with_many_patches(gram, evaluator.engine)
    side = min(8, largest)
    evaluator.tile(evaluator.prepare(gram.x[:side]), None)  # compiles
    while True:
        operand = evaluator.prepare(gram.x[:side])
        tile = partial(evaluator.tile, operand, operand)
        seconds = timed(tile)
        if seconds > _CALIBRATION / 2 or side == largest:
            break
        side = min(largest, 8 * math.ceil(side * min(math.sqrt(_CALIBRATION / seconds), 8) / 8))
    if seconds < 2 * _CALIBRATION:
        seconds = float(np.median([seconds, timed(tile), timed(tile)]))
    preparing = timed(lambda: evaluator.prepare(gram.x[:side], operand.diagonal))
    return seconds / side**2 + preparing / side / largest


def _with_many_patches(gram: Gram, engine: CpuEngine) -> float:
    """The sum of the parts. A tile large enough for BLAS's full speed would take minutes."""
    spec, plan, features = gram.spec, gram.evaluator.plan, engine.features
    assert features is not None
    (height, width, channels), count = plan.image_shape, min(gram.side, len(gram.x))
    images = np.random.default_rng(0).normal(size=(count, height, width, 1))
    plain = Gram(replace(spec, features=None), images, None, replace(gram.runtime, client=None))
    layers = seconds_per_entry(plain) / len(plain.evaluator.terms)

    links = math.prod(map(len, plan.kernels.input_links))
    products = 2 * channels * links / (_PATCH_EFFICIENCY * product_rate(gram.evaluator.dtype))

    # Each block of pairs makes its images' features again.
    chunk = partial(features.chunk, sample := gram.x[:8], 0)
    image = min(timed(chunk) for _ in range(3)) * features.chunk_count / len(sample)
    making = image * sum(
        1 / min(side, count) for side in engine.block_shape(gram.x[0, ..., 0].size)
    )
    return (layers + products + making / engine.threads) * len(gram.evaluator.terms)
