"""What learning an inspector will take, from a timed trial on a few tiles."""

import math
import time
from dataclasses import replace

import numpy as np

from ...data.resizing import as_size, stretched
from ...features import Pictures
from ..cost import Cost
from . import places
from .banks import bank_sizes
from .fitting import held_bytes, sample_of
from .settings import Settings
from .tiling import Tiling

_SEARCHES = 5  # of the candidates, in whole banks: `banks` draws six for each place that it keeps
_BYTES_PER_PIXEL = 600  # of a tile, while it is described


def cost(settings: Settings, good: Pictures, others: int = 0) -> Cost:
    """Return the cost of learning from these pictures, and of scoring so many ``others``."""
    settings.check()
    few, start = good[:64], time.perf_counter()
    if settings.size is not None:
        few = Pictures(stretched(few.images, *as_size(settings.size)), few.runtime)
    tiling, rng = Tiling.of(few.size), np.random.default_rng(0)
    sample = sample_of(settings, tiling, few, np.arange(len(few)), rng)
    banks, blend = places.empty_banks(settings, sample)
    describing, searching = time.perf_counter() - start, 0.0
    trial = Pictures(sample.images[: 2 * sample.renderer.threads], good.runtime).on_cpu()
    tiles, entries, memory, stored = len(tiling) * (len(good) + others), 0, 0, 0
    for bank, most in zip(banks, bank_sizes(settings.effort, blend), strict=True):
        start = time.perf_counter()
        points = trial.map(bank.points, 1)
        describing += (time.perf_counter() - start) / len(trial) * tiles
        each = math.prod(points.shape[1:3])
        size = min(most, each * len(tiling) * len(good))
        full = replace(bank, bank=rng.random((size, points.shape[3]), np.float32))
        start = time.perf_counter()
        full.distances(full.bank[:1000])
        rate = (time.perf_counter() - start) / min(size, 1000) / trial.renderer.threads
        searching += rate * (tiles * each + _SEARCHES * size)
        entries += tiles * each * size
        memory += points[0].nbytes * len(tiling) * len(good)
        stored += full.bank.nbytes + 8 * size
    working = _BYTES_PER_PIXEL * math.prod(sample.images.shape[:3]) // 4 + 12 * stored
    memory = int(min(memory, held_bytes(good.runtime))) + working
    return Cost(entries, describing, searching, memory, 0, stored + 4000 * len(good))
