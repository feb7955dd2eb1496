"""What a job will take on this machine, from its plan and a short calibration."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._files import StrPath
from .._machine import size_text, thread_count
from .._progress import duration
from ..gram import Gram
from ..solve import flops
from . import fitting
from .base import KernelEstimator

_CALIBRATION = 1.0  # seconds that a sample must last to be believed
_SOLVER_EFFICIENCY = 0.85  # against a matrix product, as benchmarks/solver.py measures it
_BEST_RATE = 1.6e10  # cells a second on one core: twice the best measured, so refusals are safe
_LONGEST_UNSAVED = 86_400  # seconds


class Cost(NamedTuple):
    entries: int
    kernel_seconds: float
    solve_seconds: float
    memory_bytes: int
    disk_bytes: int

    @property
    def seconds(self) -> float:
        return self.kernel_seconds + self.solve_seconds


class Job(NamedTuple):
    """A training kernel, perhaps solved, and perhaps a test kernel."""

    train: Gram
    test: Gram | None = None
    store: StrPath | None = None
    solved: bool = True

    @classmethod
    def of(
        cls, model: KernelEstimator, images: np.ndarray, test: np.ndarray | None = None
    ) -> "Job":
        """What fitting ``model`` to checked ``images``, and predicting ``test``, amounts to."""
        steps, train = model._training_gram(images)
        if test is None:
            return cls(train, None, model.store)
        inputs = steps.apply(test, train.spec.dtype)
        return cls(train, Gram(train.spec, inputs, train.x, train.runtime), model.store)

    @property
    def entries(self) -> int:
        """Those that remain to be computed."""
        grams = {"train": self.train} | ({"test": self.test} if self.test else {})
        if self.store is None:
            return sum(sum(map(gram.entries, gram.tiles)) for gram in grams.values())
        from ..gram.store import remaining

        return sum(remaining(self.store, gram, name) for name, gram in grams.items())

    def footprint(self) -> tuple[int, int]:
        """Bytes of memory and of disk."""
        if self.solved:
            memory, disk, _ = fitting.footprint(self.train, self.store)
        else:
            memory, disk = self.train.tile_memory, fitting.stored_bytes(self.train)
        if self.test and self.store is not None:
            disk += fitting.stored_bytes(self.test)
        return memory, disk

    def estimate(self) -> Cost:
        """Takes a few seconds."""
        outputs, n, _ = self.train.shape
        # Leaving out m rows costs m/n of a factorisation.
        work = outputs * flops(n) * (1 + len(fitting.rows_to_leave_out(n)) / n)
        solve_seconds = work / solver_flops_per_second() if self.solved else 0.0
        entries = self.entries
        return Cost(
            entries, entries * seconds_per_entry(self.train), solve_seconds, *self.footprint()
        )

    @property
    def least_seconds(self) -> float:
        """A bound from the plan alone. It is 0 for a GPU or a cluster, whose speed is unknown."""
        evaluator, runtime = self.train.evaluator, self.train.runtime
        if runtime.client is not None or evaluator.engine.name != "cpu":
            return 0.0
        cells = self.entries * evaluator.plan.work * evaluator.flip_terms
        return cells / (_BEST_RATE * thread_count(runtime.n_jobs))

    def check(self) -> None:
        """Refuse a job that cannot fit on the disk, or would lose days of work to one crash."""
        fitting.check_disk(self.footprint()[1], self.store)
        if self.store is None and (least := self.least_seconds) > _LONGEST_UNSAVED:
            raise ValueError(
                f"this job would take more than {duration(least)} here, with nothing saved on the "
                "way. It would fit with a --step, a smaller --radius, a smaller --size or fewer "
                f"images (--train); or keep its {size_text(fitting.stored_bytes(self.train))} in a "
                "--store, so that it can resume. --dry-run gives the time"
            )


def seconds_per_entry(gram: Gram) -> float:
    """Time ever larger tiles, with their share of preparing the images."""
    evaluator, largest = gram.evaluator, min(gram.side, len(gram.x))
    side = min(8, largest)
    evaluator.tile(evaluator.prepare(gram.x[:side]), None)  # compiles
    while True:
        operand = evaluator.prepare(gram.x[:side])
        tile = partial(evaluator.tile, operand, operand)
        seconds = _timed(tile)
        if seconds > _CALIBRATION / 2 or side == largest:
            break
        side = min(largest, 8 * math.ceil(side * min(math.sqrt(_CALIBRATION / seconds), 8) / 8))
    seconds = np.median([seconds, _timed(tile), _timed(tile)])
    preparing = _timed(lambda: evaluator.prepare(gram.x[:side], operand.diagonal))
    return float(seconds) / side**2 + preparing / side / largest


def solver_flops_per_second() -> float:
    square = np.ones((1500, 1500))
    seconds = min(_timed(lambda: square @ square) for _ in range(3))
    return _SOLVER_EFFICIENCY * 2 * len(square) ** 3 / seconds


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
