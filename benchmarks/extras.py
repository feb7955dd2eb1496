"""The speed of everything but the plain kernel. Each figure is a ratio from one run.

python benchmarks/extras.py [start] [sweep] [single] [patches]
"""

import resource
import subprocess
import sys

from exact import images_of, product_gflops, seconds

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.gram import Gram, KernelSpec
from convkernels.presets import lap_net

NEW_NETWORK = """
import time
start = time.perf_counter()
import numpy as np, convkernels as ck
skip = ck.Residual([ck.Conv(5, dilation=2, bias_var=0.1), ck.GELU(), ck.Conv(2)])
net = ck.Sequential(ck.Conv(4, 2), ck.LeakyReLU(0.3), skip, ck.AvgPool(2), ck.Erf(), ck.Dense())
ck.kernel(net, np.random.default_rng(0).normal(size=(8, 28, 28)), kind="ntk")
print(f"A new network's first result, in a new process: {time.perf_counter() - start:.2f} s")
"""


def best(work):
    return min(seconds(work) for _ in range(3))


def start():
    subprocess.run([sys.executable, "-c", NEW_NETWORK], check=True)
    for line in ("--help", "demo"):
        command = [sys.executable, "-m", "convkernels", line]
        taken = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True))
        print(f"convkernels {line}: {taken:.2f} s")


def sweep():
    images = images_of("cifar10")
    networks = tuple(lap_net(d, c) for d in (5, 8, 11, 14) for c in range(0, 33, 4))
    specs = KernelSpec(networks, ("nngp", "ntk")), KernelSpec(networks[-1:], ("ntk",))
    every, deepest = (best(Gram(s, images[:16], images[16:32], Runtime()).to_array) for s in specs)
    print(f"4 depths × 9 radii × 2 kinds take {every / deepest:.2f} times the deepest GAP NTK")


def single():
    images = images_of("fashion-mnist")
    new = images[-64:]
    for count in (128, 512):
        model = ck.KernelRegressor(lap_net(5, 4)).fit(images[:count], range(count))
        singly = best(lambda m=model: [m.predict(image[None]) for image in new])
        ratio = singly / best(lambda m=model: m.predict(new))
        print(f"With {count} training images, predicting one costs {ratio:.2f} times the bulk rate")


def patches():
    images = images_of("cifar10")
    features = ck.PatchFeatures(2048).fit(images)
    spec = KernelSpec((lap_net(5, 4, gamma=3, channels=8192),), features=features)
    gram = Gram(spec, images[:12], images[12:140], Runtime("cpu"))
    rows, cols = gram.evaluator.plan.kernels.input_links
    gflops = max(product_gflops() for _ in range(3))
    rate = 2 * 8192 * len(rows) * len(cols) * 12 * 128 / seconds(gram.to_array) / 1e9
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"2,048 patches, radius 4: {rate:.0f} GFLOP/s of channel products, {rate / gflops:.0%} of "
        f"the matrix product's {gflops:.0f}; peak memory {peak:.1f} GB"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, sweep, single, patches)}
    for name in sys.argv[1:] or parts:
        parts[name]()
