"""The time, memory and disk that an exact kernel will take."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..._support.machine import thread_count
from ...exact.backends.cpu import CpuEngine
from ...exact.gram import Gram
from ...gp import disk_needed, memory_budget, memory_needed
from .cost import Cost, check_disk, product_rate, solve_flops, solve_seconds, timed

_CALIBRATION = 1.0  # seconds that a sample must last to be believed
_BEST_RATE = 1.6e10  # cells a second on one core: twice the best measured, so refusals are safe
_PATCH_EFFICIENCY = 0.55  # of the patch channels' products, against one large matrix product


def estimate(train: Gram, test: Gram | None, solved: bool) -> Cost:
    """From the plan and a short calibration on this machine."""
    outputs, n, _ = train.shape
    solving = outputs * solve_seconds(solve_flops(n), n, train.runtime) if solved else 0.0
    count = entries(train, test)
    seconds, model = count * seconds_per_entry(train), train.x.size * solved
    return Cost(count, seconds, solving, *footprint(train, test, solved), model)


def check(train: Gram, test: Gram | None, solved: bool) -> float:
    """Refuse work that cannot fit on the disk.

    Returns the least seconds that it can take: 0 for a GPU or a cluster, whose speed is unknown.
    """
    evaluator, runtime = train.evaluator, train.runtime
    check_disk(footprint(train, test, solved)[1], runtime.store)
    if runtime.client is not None or evaluator.engine.name != "cpu":
        return 0.0
    cells = entries(train, test) * evaluator.plan.work * len(evaluator.terms)
    return cells / (_BEST_RATE * thread_count(runtime.n_jobs))


def entries(train: Gram, test: Gram | None) -> int:
    """Those that remain to be computed."""
    grams = {"train": train} | ({"test": test} if test else {})
    if (store := train.runtime.store) is None:
        return sum(sum(map(gram.entries, gram.tiles)) for gram in grams.values())
    from ...exact.gram.store import remaining

    return sum(remaining(store, gram, name) for name, gram in grams.items())


def footprint(train: Gram, test: Gram | None = None, solved: bool = True) -> tuple[int, int]:
    """Bytes of memory, beyond the images, and of disk. The factor has the first claim on memory."""
    (outputs, n, _), store = train.shape, train.runtime.store
    disk = _stored_bytes(train) + (_stored_bytes(test) if test and store else 0)
    if not solved:
        return train.tile_memory, disk
    budget, factor = memory_budget(train.runtime.memory), memory_needed(n)
    matrices = outputs * n * n * np.dtype(train.spec.dtype).itemsize
    if store is None and matrices + factor <= budget:
        return matrices + max(factor, train.tile_memory), 0
    disk += disk_needed(n) if factor > budget else 0
    return max(min(factor, budget), train.tile_memory), disk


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


def _stored_bytes(gram: Gram) -> int:
    outputs, m, n = gram.shape
    count = m * (m + min(gram.side, m)) // 2 if gram.symmetric else m * n
    return outputs * count * np.dtype(gram.spec.dtype).itemsize
