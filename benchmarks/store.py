"""Time filling a store against the bare engine, and see how its time and memory grow with n.

The job is the NNGP of a 5-layer network without pooling, on Fashion-MNIST: the cheaper an entry,
the more the overhead shows. Each size runs in a fresh process. The engine's share is clocked inside
the same run, call by call, so a busy machine slows both figures alike. Everything else is overhead:
fingerprints, preparing blocks again for each tile, normalising, checksums and writing.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from convkernels import data, presets
from convkernels._support.runtime import Runtime
from convkernels.exact.gram import Gram, KernelSpec, store

SPEC = KernelSpec((presets.lap_net(5),), normalize=True)


class Result(NamedTuple):
    seconds: float
    engine_seconds: float
    memory: int  # peak resident bytes, less the images


class PeakMemory(threading.Thread):
    """Samples resident memory. The system's own high-water mark is inherited from the parent."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak = 0
        self.start()

    def run(self) -> None:
        process = psutil.Process()
        while True:
            self.peak = max(self.peak, process.memory_info().rss)
            time.sleep(0.02)


def measure(file: Path, size: int) -> Result:
    images = np.array(np.load(file, mmap_mode="r")[:size])
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        store.fill(Path(folder, "warm-up"), Gram(SPEC, images[:256], None, Runtime("cpu")))
        memory, start, engine_seconds = PeakMemory(), time.perf_counter(), 0.0
        gram = Gram(SPEC, images, None, Runtime("cpu"))
        cross = gram.evaluator.engine.cross

        def clocked(*arguments: Any) -> np.ndarray:
            nonlocal engine_seconds
            called = time.perf_counter()
            values = cross(*arguments)
            engine_seconds += time.perf_counter() - called
            return values

        gram.evaluator.engine.cross = clocked
        store.fill(Path(folder, "store"), gram)
        return Result(time.perf_counter() - start, engine_seconds, memory.peak - images.nbytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="images, for the overhead")
    parser.add_argument(
        "--sizes", type=int, nargs="*", default=[2000, 5000, 10_000, 20_000], help="for the growth"
    )
    parser.add_argument("--data", default="fashion-mnist", help="a data set's name, or a path")
    parser.add_argument("--scratch", type=Path, help="folder for the stores (default: temporary)")
    args = parser.parse_args()

    sizes, results = sorted({args.size, *args.sizes}), {}
    images = data.load(args.data).train.images[: sizes[-1]]
    if len(images) < sizes[-1]:
        parser.error(f"{args.data} has only {len(images):,} images")
    print("      n   store (s)  engine (s)  overhead  µs/entry  memory beyond the images (MB)")
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        file = Path(folder, "images.npy")
        # Standardised, as the estimators have them.
        np.save(file, ((images - images.mean()) / images.std()).astype(np.float32))
        for n in sizes:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, engine, memory = results[n] = pool.submit(measure, file, n).result()
            print(
                f"{n:7,} {seconds:11.1f} {engine:11.1f} {seconds / engine - 1:9.1%} "
                f"{seconds / (n * (n + 1) / 2) * 1e6:9.2f} {memory / 1e6:8.0f}",
                flush=True,
            )
    seconds, engine, _ = results[args.size]
    print(f"Store and tiling add {seconds / engine - 1:.1%} to the engine at n = {args.size:,}.")
    if len(sizes) > 1:
        power = np.polyfit(np.log(sizes), np.log([results[n].seconds for n in sizes]), 1)[0]
        print(f"Time grows as n^{power:.2f}.")


if __name__ == "__main__":
    main()
