"""Check the CUDA back end on a GPU, and time it: ``python benchmarks/gpu.py``.

The baseline streams the four-index tensor through device memory, one CuPy operation at a time.
Images are random, since the time does not depend on them. The exit status is 1 if a check fails.
"""

import math
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import convkernels as ck
from benchmarks.workloads import WORKLOADS
from convkernels.backends.cuda import why_unavailable
from convkernels.plan import make_plan
from convkernels.plan.geometry import pool_matrix
from tests.peers import CASES, TOLERANCE, relative_error

MOST_IMAGES = 4096
BASELINE_PAIRS = 64  # at a time: 270 MB for each tensor of 32×32 images


def draw(count, shape):
    return np.random.default_rng(count).normal(size=(count, *shape)).astype(np.float32)


def check(name, error, tolerance):
    print(f"{name:<48} error {error:.0e}  {'ok' if error <= tolerance else 'WRONG'}", flush=True)
    return error <= tolerance


def check_peers(cases):
    for name, (network, images, expected) in cases.items():
        for dtype, kind in TOLERANCE:
            if kind in expected:
                actual = ck.kernel(network, images, kind=kind, dtype=dtype, backend="cuda")
                error = relative_error(actual, expected[kind])
                yield check(f"{name}, {kind}, {dtype}", error, TOLERANCE[dtype, kind])


def check_against_cpu(name, network, kind, images, **options):
    """Also that a second run gives the same bits, which a race would be unlikely to."""
    run = partial(ck.kernel, network, images, kind=kind, channel_axis=-1, **options)
    actual = run(backend="cuda")
    error = relative_error(actual, run(backend="cpu", dtype="float64"))
    repeats = np.array_equal(actual, run(backend="cuda"))
    return check(name, error if repeats else math.inf, TOLERANCE["float32", kind])


def checks(cases, workloads):
    yield from check_peers(cases)
    for load in workloads:
        yield check_against_cpu(load.name, load.network, load.kind, draw(3, load.image_shape))
    small, images = ck.presets.lap_net(2, 1), draw(3, (6, 6, 3))
    features = ck.PatchFeatures(40, size=3).fit(images, channel_axis=-1)
    yield check_against_cpu("patch features", small, "nngp", images, features=features, flip=True)
    yield check_against_cpu("off the chip", ck.presets.lap_net(2), "ntk", draw(2, (64, 64, 1)))


def has_baseline(network):
    """Whether it is one of Li et al.'s networks."""
    blocks = ck.presets.lap_net(max(len(network) // 2 - 1, 1))[:-2]
    pool = isinstance(network[-2], ck.LocalAvgPool | ck.GlobalAvgPool)
    return pool and list(network[:-2]) == list(blocks) and network[-1] == ck.Dense()


def baseline(cupy, network, kind, x, z):
    """The kernel of x[k] with z[k], from tensors indexed by (k, i, j, i′, j′)."""
    _, height, width, channels = x.shape

    def convolve(tensor):
        padded = cupy.pad(tensor, [(0, 0)] + [(1, 1)] * (len(tensor.shape) - 1))
        copies = len(tensor.shape) // 2
        taps = [
            padded[(slice(None), *[slice(i, i + height), slice(j, j + width)] * copies)]
            for i, j in np.ndindex(3, 3)
        ]
        return sum(taps[1:], taps[0]) * (2 / 9)

    x, z = cupy.asarray(x), cupy.asarray(z)
    cov, ntk = cupy.einsum("nijc,nklc->nijkl", x, z) / channels, None
    p, q = (x * x).sum(3) / channels, (z * z).sum(3) / channels
    for _ in range(len(network) // 2 - 1):
        cov, p, q = convolve(cov), convolve(p), convolve(q)
        norm = cupy.sqrt(p)[:, :, :, None, None] * cupy.sqrt(q)[:, None, None]
        rho = cupy.clip(cov / norm, -1, 1)
        slope = 0.5 - cupy.arccos(rho) / (2 * math.pi)
        if kind == "ntk":
            ntk = (cov if ntk is None else cov + convolve(ntk)) * slope
        cov = cov * slope + norm * cupy.sqrt(1 - rho * rho) / (2 * math.pi)
        p, q = p / 2, q / 2
    rows, cols = (b.T @ b / len(b) for b in map(partial(pool_matrix, network[-2]), (height, width)))
    weights = cupy.asarray(np.einsum("ik,jl->ijkl", rows, cols), "float32")
    return cupy.asnumpy(((cov if ntk is None else cov + ntk) * weights).sum((1, 2, 3, 4)))


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def matrix_product_rate(cupy, side):
    """In FLOP/s."""
    matrix = cupy.ones((side, side), "float32") * (1 + 2**-12)

    def multiply():
        return float(cupy.asnumpy((matrix @ matrix)[:1, :1])[0, 0])

    if multiply() == side:  # TF32 keeps 10 bits, and would round the matrix to ones
        print("warning: the matrix product seems to use TF32; unset CUPY_TF32")
    return 2 * side**3 / min(timed(multiply) for _ in range(5))


def seconds_per_entry(load, seconds):
    """Of a whole call to `kernel`, on more images until it takes ``seconds``."""
    run, count = partial(ck.kernel, load.network, kind=load.kind, backend="cuda", progress=False), 4
    while True:
        x, z = draw(count, load.image_shape), draw(count, load.image_shape)[::-1]
        elapsed = timed(partial(run, x, z, channel_axis=-1))
        if elapsed >= seconds or count >= MOST_IMAGES:
            return elapsed / count**2
        count *= 2


def baseline_seconds_per_entry(cupy, load):
    x = draw(BASELINE_PAIRS, load.image_shape)
    run = partial(baseline, cupy, load.network, load.kind, x, x[::-1].copy())
    ours = ck.kernel(load.network, x[:1], x[-1:], kind=load.kind, backend="cuda", channel_axis=-1)
    np.testing.assert_allclose(run()[0], ours[0, 0], rtol=2e-3)
    return timed(run) / len(x)


def main(cases=CASES, workloads=WORKLOADS, seconds=2.0, matrix_side=8192):
    if reason := why_unavailable():
        sys.exit(reason)
    import cupy

    if sum(not passed for passed in checks(cases, workloads)):
        return 1
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    rate = matrix_product_rate(cupy, matrix_side)
    print(f"\n{name}: float32 matrix product at {rate / 1e12:.1f} TFLOP/s\n")
    print("| Workload | µs per entry | G cells/s | Cost | Baseline, µs | Times faster |")
    print("| --- " * 6 + "|")
    for load in workloads:
        ours = seconds_per_entry(load, seconds)
        speed = make_plan((load.network,), load.image_shape).kernels.cells / ours
        row = [load.name, f"{ours * 1e6:,.3f}", f"{speed / 1e9:.1f}", f"{rate / speed:.0f}"]
        if has_baseline(load.network):
            plain = baseline_seconds_per_entry(cupy, load)
            row += [f"{plain * 1e6:,.0f}", f"{plain / ours:,.0f}"]
        else:
            row += ["-", "-"]
        print("| " + " | ".join(row) + " |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
