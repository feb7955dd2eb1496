"""The time, memory and disk that work will take: for dry runs, refusals and choices alike."""

import math
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._files import StrPath
from .._machine import size_text, thread_count
from .._progress import duration
from ..backends.arrays import to_host
from ..gram import Gram, KernelSpec
from ..maps import plan_map
from ..plan import make_plan
from ..presets import lap_net
from ..runtime import Runtime
from ..solve import disk_needed, flops, memory_budget, memory_needed
from ..solve.device import LEAST_FOR_AUTO, allocate_on_device
from ..symmetry import GROUPS
from .method import Method, network_input

_CALIBRATION = 1.0  # seconds that a sample must last to be believed
_SOLVER_EFFICIENCY = 0.85  # against a matrix product, as benchmarks/solver.py measures it
_DEVICE_EFFICIENCY = 0.6  # a guess for a GPU, where a product and its subtraction are two steps
_DEVICE_SIDE = 4096  # of a matrix that keeps a GPU busy
_BEST_RATE = 1.6e10  # cells a second on one core: twice the best measured, so refusals are safe
_LONGEST_UNSAVED = 86_400  # seconds
_MOST_LEFT_OUT = 5000  # more would cost as much as the fit, and tell little more


class Cost(NamedTuple):
    entries: int
    kernel_seconds: float
    solve_seconds: float
    memory_bytes: int
    disk_bytes: int

    @property
    def seconds(self) -> float:
        return self.kernel_seconds + self.solve_seconds


def estimate(train: Gram, test: Gram | None, solved: bool) -> Cost:
    """From the plan and a short calibration on this machine."""
    outputs, n, _ = train.shape
    solving = outputs * solve_seconds(_solve_flops(1, n), n, train.runtime) if solved else 0.0
    count = entries(train, test)
    return Cost(count, count * seconds_per_entry(train), solving, *footprint(train, test, solved))


def check(train: Gram, test: Gram | None, solved: bool) -> float:
    """Refuse work that cannot fit on the disk, or would lose days to one crash.

    Returns the least seconds that it can take: 0 for a GPU or a cluster, whose speed is unknown.
    """
    evaluator, runtime = train.evaluator, train.runtime
    check_disk(footprint(train, test, solved)[1], runtime.store)
    if runtime.client is not None or evaluator.engine.name != "cpu":
        return 0.0
    cells = entries(train, test) * evaluator.plan.work * len(evaluator.terms)
    least = cells / (_BEST_RATE * thread_count(runtime.n_jobs))
    remedy = "a --step, a smaller --radius"
    return check_time(least, runtime, remedy, _stored_bytes(train))


def check_time(least: float, runtime: Runtime, remedy: str, stored_bytes: int) -> float:
    if runtime.store is None and least > _LONGEST_UNSAVED:
        raise ValueError(
            f"this job would take more than {duration(least)} here, with nothing saved on the "
            f"way. It would fit with {remedy}, a smaller --size or fewer images (--train); or keep "
            f"its {size_text(stored_bytes)} in a --store, so that it can resume. --dry-run gives "
            "the time"
        )
    return least


def entries(train: Gram, test: Gram | None) -> int:
    """Those that remain to be computed."""
    grams = {"train": train} | ({"test": test} if test else {})
    if (store := train.runtime.store) is None:
        return sum(sum(map(gram.entries, gram.tiles)) for gram in grams.values())
    from ..gram.store import remaining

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


def check_disk(size: int, store: StrPath | None) -> None:
    """Refuse work that would fill the disk. What is already in ``store`` counts as room."""
    folder = Path(tempfile.gettempdir() if store is None else store).absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    room = shutil.disk_usage(existing).free
    if size > room and store is not None and folder.is_dir():
        room += sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if size > room:
        raise ValueError(
            f"this job needs {size_text(size)} of disk, and {existing} has {size_text(room)} free; "
            "use fewer images or settings, or a store on a larger disk"
        )


def rows_to_leave_out(n: int) -> np.ndarray:
    """All rows, or a fixed random sample of them if there are many."""
    return np.sort(np.random.default_rng(0).permutation(n)[:_MOST_LEFT_OUT])


class Forecast:
    """Rough times for work whose images are not at hand, from one calibration."""

    def __init__(self, runtime: Runtime) -> None:
        images = np.random.default_rng(0).normal(size=(256, 28, 28, 1))
        self.rate, self.seconds_per_cell = solver_rate(_solver_module(LEAST_FOR_AUTO, runtime)), {}
        for kind in ("nngp", "ntk"):
            gram = Gram(KernelSpec((lap_net(5, 1),), (kind,)), images, None, runtime)
            self.seconds_per_cell[kind] = seconds_per_entry(gram) / gram.evaluator.plan.work

    def seconds(self, method: Method, shape: tuple[int, ...], test: int) -> float:
        """``shape`` is the training images' (N, H, W, C), and ``test`` a number of images."""
        if method.rank is not None:  # float32 is twice as quick as the solver's float64
            mapped = plan_map(method.kernels(None), shape, method.rank, method.components)
            products = (shape[0] + test) * mapped.flops + shape[0] * mapped.width**2
            return (products / 2 + _solve_flops(1, mapped.width)) / self.rate
        height, width, channels = network_input(shape[1:], method.features)
        plan = make_plan(method.networks, (height, width, 1))
        rows, cols = plan.kernels.input_links
        # The channels' product is in float32, which is twice as quick as the solver's float64.
        product = (channels - 1) * len(rows) * len(cols) / self.rate
        cell = self.seconds_per_cell["ntk" if "ntk" in method.kinds else "nngp"]
        entry = (plan.work * cell + product) * max(len(GROUPS[g]) for g in method.symmetries)
        solving = _solve_flops(len(method.outputs), shape[0]) / self.rate
        return shape[0] * (shape[0] / 2 + test) * entry + solving


def seconds_per_entry(gram: Gram) -> float:
    """Time ever larger tiles, with their part of preparing the images."""
    evaluator, largest = gram.evaluator, min(gram.side, len(gram.x))
    side = min(8, largest)
    evaluator.tile(evaluator.prepare(gram.x[:side]), None)  # compiles
    while True:
        operand = evaluator.prepare(gram.x[:side])
        tile = partial(evaluator.tile, operand, operand)
        seconds = timed(tile)
        if seconds > _CALIBRATION / 2 or side == largest:
            break
        side = min(largest, 8 * math.ceil(side * min(math.sqrt(_CALIBRATION / seconds), 8) / 8))
    seconds = np.median([seconds, timed(tile), timed(tile)])
    preparing = timed(lambda: evaluator.prepare(gram.x[:side], operand.diagonal))
    return float(seconds) / side**2 + preparing / side / largest


def product_rate(dtype: str, xp: Any = np) -> float:
    """Operations a second, in a large matrix product of NumPy or of CuPy."""
    square = xp.ones((1500 if xp is np else _DEVICE_SIDE,) * 2, dtype)
    # Reading an entry waits for a GPU.
    seconds = min(timed(lambda: to_host((square @ square)[0, :1])) for _ in range(3))
    return 2 * len(square) ** 3 / seconds


def solver_rate(xp: Any = np) -> float:
    return (_SOLVER_EFFICIENCY if xp is np else _DEVICE_EFFICIENCY) * product_rate("float64", xp)


def solve_seconds(operations: float, n: int, runtime: Runtime) -> float:
    """For a system of n points, wherever it will be solved."""
    xp = _solver_module(n, runtime)
    seconds = operations / solver_rate(xp)
    if xp is not np:  # the matrix's triangle crosses twice: to be factorised, and for the check
        block = np.ones((_DEVICE_SIDE, 2 * _DEVICE_SIDE), "float32")[:, :_DEVICE_SIDE]
        copying = min(timed(lambda: to_host(xp.asarray(block)[0, :1])) for _ in range(3))
        seconds += copying * n**2 / block.size
    return seconds


def _solver_module(n: int, runtime: Runtime) -> Any:
    factor = allocate_on_device(n, memory_budget(runtime.memory), runtime.backend)
    return factor.xp if factor else np


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _solve_flops(kernels: int, n: int) -> float:
    return kernels * flops(n) * (1 + min(_MOST_LEFT_OUT / n, 1))  # m rows left out cost m/n more


def _stored_bytes(gram: Gram) -> int:
    outputs, m, n = gram.shape
    count = m * (m + min(gram.side, m)) // 2 if gram.symmetric else m * n
    return outputs * count * np.dtype(gram.spec.dtype).itemsize
