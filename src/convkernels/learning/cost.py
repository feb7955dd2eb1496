"""What work will take, and the rates of this machine that it is estimated from."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._support.files import StrPath
from .._support.machine import size_text
from .._support.runtime import Runtime
from ..exact.backends.arrays import to_host
from ..gp import flops, memory_budget
from ..gp.device import allocate_on_device
from ..gp.sampling import MOST_LEFT_OUT

BEST_RATE = 1e12  # operations a second on one core, which no processor reaches even in 8 bits

_SOLVER_EFFICIENCY = 0.85  # against a matrix product, as benchmarks/solver.py measures it
_DEVICE_EFFICIENCY = 0.6  # a guess for a GPU, where a product and its subtraction are two steps
_DEVICE_SIDE = 4096  # of a matrix that keeps a GPU busy


class Cost(NamedTuple):
    """What a job, or its solve alone, will take."""

    entries: int = 0  # of the kernel, or of the features, that remain to be computed
    kernel_seconds: float = 0.0
    solve_seconds: float = 0.0
    memory_bytes: int = 0
    disk_bytes: int = 0
    model_bytes: int = 0

    @property
    def seconds(self) -> float:
        return self.kernel_seconds + self.solve_seconds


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
    xp = solver_module(n, runtime)
    seconds = operations / solver_rate(xp)
    if xp is not np:  # the matrix's triangle crosses twice: to be factorised, and for the check
        block = np.ones((_DEVICE_SIDE, 2 * _DEVICE_SIDE), "float32")[:, :_DEVICE_SIDE]
        copying = min(timed(lambda: to_host(xp.asarray(block)[0, :1])) for _ in range(3))
        seconds += copying * n**2 / block.size
    return seconds


def solver_module(n: int, runtime: Runtime) -> Any:
    factor = allocate_on_device(n, memory_budget(runtime.memory), runtime.backend)
    return factor.xp if factor else np


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def solve_flops(n: int) -> float:
    return flops(n) * (1 + min(MOST_LEFT_OUT / n, 1))  # m rows left out cost m/n more
