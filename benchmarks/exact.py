"""Time the workloads through `ck.kernel`, beside the float32 matrix product of the same run.

    python benchmarks/exact.py [--peer PYTHON] [--only TEXT]

A *cell* is a pixel of x with one of z, through one convolution and activation. *Cost* is the matrix
product's GFLOP/s divided by G cells/s, so it carries from machine to machine; lower is better. Both
rates are the best of five, taken in turns. `--peer` is the Python of an environment with Neural
Tangents; see neural_tangents_peer.py.
"""

import argparse
import json
import math
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info
from workloads import WORKLOADS

import convkernels as ck
from convkernels import data
from convkernels.exact.backends.cpu.target import host
from convkernels.exact.plan import make_plan

CELLS = 3e9  # in one timed call
LANES = 16  # in the widest register, so that no pairs are padding


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def product_gflops():
    square = np.ones((4000, 4000), np.float32)
    rate = 2 * len(square) ** 3 / seconds(lambda: square @ square) / 1e9
    time.sleep(0.2)  # BLAS's threads spin for a moment afterwards
    return rate


def images_of(name):
    images = data.load(name).train.images[:4096].astype(np.float32)
    return images / 255 if name == "mnist" else (images - images.mean()) / images.std()


def measure(workload, images):
    """Seconds for each entry, the matrix product's GFLOP/s, and the most working memory."""
    cells = make_plan((workload.network,), workload.image_shape).kernels.cells
    side = LANES * math.ceil(math.sqrt(CELLS / cells) / LANES)
    x, z = images[:side], images[side : 2 * side]

    def run():
        return ck.kernel(workload.network, x, z, kind=workload.kind, backend="cpu", progress=False)

    tracemalloc.start()  # NumPy allocates all of the engine's memory
    output = run().nbytes
    memory = tracemalloc.get_traced_memory()[1] - output
    tracemalloc.stop()
    rounds = [(product_gflops(), seconds(run)) for _ in range(5)]
    return cells, min(t for _, t in rounds) / side**2, max(g for g, _ in rounds), memory


def peer_seconds(python, workload):
    layers = json.loads(ck.to_json(workload.network))["layers"]
    request = json.dumps({"layers": layers, "kind": workload.kind, "shape": workload.image_shape})
    script = Path(__file__).with_name("neural_tangents_peer.py")
    reply = subprocess.run([python, script, request], check=True, stdout=subprocess.PIPE)
    return float(reply.stdout)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--only", metavar="TEXT", default="")
    arguments = parser.parse_args()
    blas = ", ".join(pool.get("architecture") or pool["prefix"] for pool in threadpool_info())
    print(f"Our loops are compiled for {host().name}, and BLAS's kernels are for {blas}.\n")
    print("| Workload | Cells | µs per entry | GFLOP/s | Cost | Memory, MB | Neural Tangents, µs |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for workload in (w for w in WORKLOADS if arguments.only in w.name):
        cells, each, gflops, memory = measure(workload, images_of(workload.data))
        peer = ""
        if arguments.peer and "layers" in workload.name:
            theirs = peer_seconds(arguments.peer, workload)
            peer = f"{theirs * 1e6:,.0f} ({theirs / each:,.0f}×)"
        print(
            f"| {workload.name} | {cells:,} | {each * 1e6:,.2f} | {gflops:.0f} "
            f"| {gflops * 1e9 * each / cells:.1f} | {memory / 1e6:.0f} | {peer} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
