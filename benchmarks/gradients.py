"""Time a kernel with its gradient, beside the kernel alone and `jax.grad` through Neural Tangents.

    python benchmarks/gradients.py [--peer PYTHON] [--only TEXT]

The gradient is that of a weighted sum of the entries, in both sets of images, in float32. Times are
the process's CPU time, as medians of five rounds after compiling. `--peer` is the Python of an
environment with Neural Tangents; see neural_tangents_peer.py.
"""

import argparse
import json
import math
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from workloads import MNIST, WORKLOADS, Workload, global_pooling

import convkernels as ck
from convkernels import nn
from convkernels.exact.plan import make_plan

CELLS = 2e8  # in one timed call
LANES = 16  # in the widest register, so that no pairs are padding

COMPARED = [
    *(each for each in WORKLOADS if "no pooling" in each.name),
    Workload("NTK, 5 layers, GAP", global_pooling(5), "ntk", "mnist", MNIST),
    Workload("NNGP, 5 layers, GAP", global_pooling(5), "nngp", "mnist", MNIST),
]
OTHERS = [each for each in WORKLOADS if each.name.endswith(("LAP 4", "ResNet GP", "Myrtle-10"))]


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(workload):
    """Seconds for each entry: alone, with the images' gradient, and with the variances' too."""
    network, kind = workload.network, workload.kind
    pairs = CELLS / make_plan((network,), workload.image_shape).kernels.cells
    wide = LANES * math.ceil(math.sqrt(pairs) / LANES)
    tall = 4 * math.ceil(pairs / wide / 4)
    rng = np.random.default_rng(0)
    x, z = (torch.tensor(rng.normal(size=(n, *workload.image_shape))).float() for n in (tall, wide))
    seeds = torch.tensor(rng.normal(size=(tall, wide))).float()

    def value():
        ck.kernel(network, x, z, kind=kind, backend="cpu", n_jobs=1, progress=False)

    def gradient(**variances):
        images = x.clone().requires_grad_(), z.clone().requires_grad_()
        nn.kernel(network, *images, kind=kind, n_jobs=1, **variances).backward(seeds)

    def with_variances():
        gradient(weight_var=torch.tensor(2.0, requires_grad=True))

    works = value, gradient, with_variances
    for work in works:
        work()
    tracemalloc.start()  # NumPy allocates all of the engine's memory
    gradient()
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # A shared machine's speed wanders, so each ratio is taken between neighbouring runs.
    rounds = np.array([[seconds(work) for work in works] for _ in range(5)])
    times = np.median(rounds[:, 0]) * np.median(rounds / rounds[:, :1], axis=0)
    return f"{tall} × {wide}", times / (tall * wide), memory


def peer_seconds(python, workload):
    layers = json.loads(ck.to_json(workload.network))["layers"]
    request = {"layers": layers, "kind": workload.kind, "shape": workload.image_shape}
    script = Path(__file__).with_name("neural_tangents_peer.py")
    arguments = [python, script, json.dumps(request | {"gradient": True})]
    return float(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--only", metavar="TEXT", default="")
    arguments = parser.parse_args()
    print("| Workload | Pairs | Value, µs | With the gradient | The variances' too | MB | Peer |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for workload in (w for w in COMPARED + OTHERS if arguments.only in w.name):
        pairs, (value, both, all_three), memory = measure(workload)
        peer = ""
        if arguments.peer and workload in COMPARED:
            theirs = peer_seconds(arguments.peer, workload)
            peer = f"{theirs * 1e6:,.0f} µs ({theirs / both:,.0f}×)"
        print(
            f"| {workload.name} | {pairs} | {value * 1e6:,.1f} | {both / value:.1f}× "
            f"| {all_three / value:.1f}× | {memory / 1e6:.0f} | {peer} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
