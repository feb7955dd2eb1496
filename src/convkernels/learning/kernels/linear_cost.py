"""What a job on explicit features takes, and how it divides its memory."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._support.machine import available_memory, size_text, thread_count
from ..._support.runtime import Runtime
from ...features import Pictures
from ...features.maps import (
    FeatureMap,
    NetworkFeatures,
    batch_size,
    learning_flops,
    placeholder,
    working_bytes,
)
from ...features.stream import block_size, lacking
from ...gp import disk_needed, flops, memory_budget, memory_needed
from ...gp.products import cells
from ...gp.sampling import rows_to_leave_out
from .cost import BEST_RATE, Cost, check_disk, product_rate, solve_seconds, timed

_DEPTH = 4096  # rows in a product for the normal equations; adding it in then costs 3% more
_HELD = 0.8  # of the budget at most, since the solver needs some even if its factor is on disk


class Budget(NamedTuple):
    dual: bool
    depth: int  # rows that wait for the normal equations
    keeps_sample: bool  # whether the rows to be left out are kept, or made again
    held: int  # bytes, while solving
    solver: int


class Work(NamedTuple):
    train: int  # images
    total: int
    lacking: int  # those whose features are in no store

    @classmethod
    def of(cls, plan: FeatureMap, train: Pictures, test: Pictures | None) -> "Work":
        splits = [train] if test is None else [train, test]
        left = sum(lacking(each, block_size(plan.width)) for each in splits)
        return cls(len(train), sum(map(len, splits)), left)


def check_fits(plan: FeatureMap, count: int, runtime: Runtime) -> None:
    """Refuse a map that cannot be learned and run in this machine's memory."""
    needed, room = working_bytes(plan, count, thread_count(runtime.n_jobs)), available_memory()
    if needed > room:
        raise ValueError(
            f"these features need {size_text(needed)} of memory, and {size_text(room)} is "
            f"available; {min(room / needed, 0.9):.2g} times the rank, or the pixels, would fit"
        )


def divide(plan: FeatureMap, count: int, runtime: Runtime) -> Budget:
    """The cheaper form of the solve that fits in the memory budget."""
    check_fits(plan, count, runtime)
    budget, size = memory_budget(runtime.memory), np.dtype(plan.dtype).itemsize
    row, block = plan.width * size, min(block_size(plan.width), count)
    dual = count * row + cells(count) * size
    depth = min(max(budget // (16 * row), block), max(_DEPTH, block), count)
    primal = depth * row + cells(plan.width) * size
    if dual <= _HELD * budget and (count < plan.width or primal > _HELD * budget):
        return Budget(True, 0, False, dual, budget - dual)
    if primal > _HELD * budget:
        values = _HELD * budget / size
        images = int(math.sqrt(plan.width**2 + 2 * values) - plan.width)
        raise ValueError(
            f"solving for {count:,} images of {plan.width:,} features needs "
            f"{size_text(min(dual, primal) / _HELD)}, and the budget is {size_text(budget)}. About "
            f"{images:,} images would fit, or any number with {int(math.sqrt(values)):,} features: "
            "lower the last rank, or pool more"
        )
    sample = len(rows_to_leave_out(count)) * row
    keeps = primal + sample + memory_needed(plan.width) <= budget
    held = primal + keeps * sample
    return Budget(False, depth, keeps, held, budget - held)


def estimate(features: NetworkFeatures, train: Pictures, test: Pictures | None) -> Cost:
    """From a short run of the map with arbitrary landmarks, and the rates of matrix products."""
    plan, runtime, threads = features.map, train.runtime, train.renderer.threads
    work, budget = Work.of(plan, train, test), divide(plan, len(train), runtime)
    features = replace(features, map=placeholder(plan))
    sample = train[: batch_size(plan.steps, plan.dtype) * threads]
    each = min(timed(lambda: features.transform(sample)) for _ in range(3)) / len(sample)
    rate = product_rate(plan.dtype, train.renderer.xp)
    left_out, side = len(rows_to_leave_out(work.train)), _side(plan, work, budget)
    again = 0 if budget.dual or budget.keeps_sample else left_out
    learning = (work.lacking == work.total) * learning_flops(plan, work.train) / rate
    making = (work.lacking + again) * each + learning
    solving = _product_flops(plan, work, budget) / rate
    factoring = flops(side) + left_out * side**2 / (3 if budget.dual else 1)
    solving += solve_seconds(factoring, side, runtime)
    memory = budget.held + min(memory_needed(side), budget.solver)
    memory = max(memory, working_bytes(plan, work.train, threads))
    disk = _disk(plan, work, budget, runtime)
    return Cost(work.lacking * plan.width, making, solving, memory, disk, plan.size_bytes)


def check(plan: FeatureMap, train: Pictures, test: Pictures | None) -> float:
    runtime = train.runtime
    work, budget = Work.of(plan, train, test), divide(plan, len(train), runtime)
    check_disk(_disk(plan, work, budget, runtime), runtime.store)
    if runtime.client is not None or runtime.backend == "cuda":
        return 0.0
    operations = work.lacking * plan.flops + _product_flops(plan, work, budget)
    return 2 * operations / (BEST_RATE * thread_count(runtime.n_jobs))


def _side(plan: FeatureMap, work: Work, budget: Budget) -> int:
    return work.train if budget.dual else plan.width


def _product_flops(plan: FeatureMap, work: Work, budget: Budget) -> float:
    return work.train * plan.width * _side(plan, work, budget)


def _row_bytes(plan: FeatureMap) -> int:
    return plan.width * np.dtype(plan.dtype).itemsize


def _disk(plan: FeatureMap, work: Work, budget: Budget, runtime: Runtime) -> int:
    side = _side(plan, work, budget)
    factor = disk_needed(side) if memory_needed(side) > budget.solver else 0
    return factor + (0 if runtime.store is None else work.total * _row_bytes(plan))
