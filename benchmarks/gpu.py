"""Check the CUDA back end on a GPU, and time it: ``python benchmarks/gpu.py``.

The baseline streams the four-index tensor through device memory, one CuPy operation at a time.
Images are random, since the time does not depend on them. The exit status is 1 if a check fails.
"""

import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import convkernels as ck
from benchmarks.workloads import GPU_JOBS, WORKLOADS
from convkernels.exact.backends.cuda import CudaEngine, why_unavailable
from convkernels.exact.backends.cuda.layouts import register_routes
from convkernels.exact.backends.cuda.source import OPTIONS
from convkernels.exact.gram.spec import PRECISION_VARIABLE
from convkernels.exact.plan import make_plan
from convkernels.exact.plan.geometry import pool_matrix
from convkernels.gp import solve
from convkernels.gp.device import DeviceTriangle
from tests.peers import CASES, TOLERANCE, relative_error

MOST_IMAGES = 8192
SMALL_JOB = 16  # images on a side, up to which the device's own time is given
HALF_TOLERANCE = 1e-4  # of an NNGP whose patch features are rounded to float16
BASELINE_PAIRS = 64  # at a time: 270 MB for each tensor of 32×32 images
AUTO_TOLERANCE = 0.02  # in scores near 1; rows that are rounded to 8 bits may differ by a level


class Auto(NamedTuple):
    side: int
    effort: str
    checked: tuple[int, ...]  # numbers of pictures
    timed: tuple[tuple[str, int], ...]  # a back end, and a number of pictures


AUTO = Auto(32, "medium", (200, 2500), (("cpu", 5000), ("cuda", 5000), ("cuda", 50_000)))


def draw(count, shape):
    return np.random.default_rng(count).normal(size=(count, *shape)).astype(np.float32)


def check(name, error, tolerance):
    print(f"{name:<48} error {error:.0e}  {'ok' if error <= tolerance else 'WRONG'}", flush=True)
    return error <= tolerance


def compile_ahead(cupy, cases, workloads, jobs):
    """Fill CuPy's cache on all cores. Each of the larger kernels takes seconds."""
    loads = [
        (load.network, load.image_shape, 1 + (load.kind == "ntk"), False) for load in workloads
    ]
    for planes in (1, 2):
        loads += [
            (network, images.shape[1:], planes, False)
            for network, images, expected in cases.values()
            if len(expected) >= planes
        ]
        for job in (job for job in jobs if job.patches):
            with options_of(job) as options:
                shape = options["features"].output_shape(job.load.image_shape)
            loads.append((job.load.network, shape, planes, True))
    routes = (register_routes(make_plan((net,), shape), *rest) or () for net, shape, *rest in loads)
    codes = {code for both in routes for r in both for layout in r.layouts for code in layout.codes}
    kernels = [cupy.RawKernel(code.text, code.entry, options=OPTIONS) for code in codes]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for kernel in kernels:
            threads.submit(kernel.compile)  # a failure will show again in its check
    return len(kernels)


def check_peers(cases):
    for name, (network, images, expected) in cases.items():
        for dtype, kind in TOLERANCE:
            if kind in expected:
                actual = ck.kernel(network, images, kind=kind, dtype=dtype, backend="cuda")
                error = relative_error(actual, expected[kind])
                yield check(f"{name}, {kind}, {dtype}", error, TOLERANCE[dtype, kind])


def check_against_cpu(name, network, kind, images, tolerance=None, **options):
    """Also that a second run gives the same bits, which a race would be unlikely to."""
    run = partial(ck.kernel, network, images, kind=kind, channel_axis=-1, **options)
    actual = run(backend="cuda")
    error = relative_error(actual, run(backend="cpu", dtype="float64"))
    repeats = np.array_equal(actual, run(backend="cuda"))
    return check(name, error if repeats else math.inf, tolerance or TOLERANCE["float32", kind])


@contextmanager
def options_of(job):
    """`kernel`'s, with the job's precision in force."""
    options = {"kind": job.load.kind}
    if job.patches:
        sample = draw(64, job.load.image_shape)
        options["features"] = ck.PatchFeatures(job.patches).fit(sample, channel_axis=-1)
    os.environ[PRECISION_VARIABLE] = job.products
    try:
        yield options
    finally:
        del os.environ[PRECISION_VARIABLE]


def check_patches(job):
    """The NTK too, whose diagonal is the first to suffer from the products' rounding."""
    network, images = job.load.network, draw(3, job.load.image_shape)
    with options_of(job) as options:
        for kind in ("nngp", "ntk"):
            tolerance = HALF_TOLERANCE if (job.products, kind) == ("float16", "nngp") else None
            name, features = f"{job.patches} patches, {kind}, {job.products}", options["features"]
            yield check_against_cpu(name, network, kind, images, tolerance, features=features)


def check_pipeline(cupy, load, count):
    """Several tiles, from images on the device. The CPU computes a sample of the entries."""
    images, chosen = draw(count, load.image_shape), np.linspace(0, count - 1, 4).astype(int)
    options = {"kind": load.kind, "flip": True, "normalize": True, "channel_axis": -1}
    actual = ck.kernel(load.network, cupy.asarray(images), backend="cuda", **options)
    expected = ck.kernel(load.network, images[chosen], backend="cpu", dtype="float64", **options)
    error = relative_error(actual[np.ix_(chosen, chosen)], expected)
    return check("tiles, from images on the device", error, TOLERANCE["float32", load.kind])


def low_rank(n):
    """A float32 matrix V Vᵀ with exact entries, V, and targets."""
    rows = np.random.default_rng(0).integers(-3, 4, (n, 16)).astype(np.float32)
    return rows @ rows.T, rows.astype(float), draw(n, (2,)).astype(float)


def check_solver(n):
    """Against Woodbury's identity, with a ridge of 1."""
    matrix, rows, targets = low_rank(n)
    hat = np.linalg.solve(rows.T @ rows + np.eye(16), rows.T)
    weights = targets - rows @ (hat @ targets)
    left_out = targets - weights / (1 - np.einsum("ij,ji->i", rows, hat))[:, None]
    posterior = solve(matrix, targets, 1.0, backend="cuda")
    errors = abs(posterior.weights - weights), abs(posterior.leave_one_out() - left_out)
    on_device = isinstance(posterior._factor, DeviceTriangle)
    return check("the solver", np.max(errors) if on_device else math.inf, 1e-7)


def check_features():
    images, network = draw(40, (8, 8, 3)), ck.presets.myrtle(5)
    options = {"rank": 16, "dtype": "float64", "alpha": 0.01}
    actual, expected = (
        ck.KernelRegressor(network, backend=name, **options).fit(images, images[:, 0, 0, 0])
        for name in ("cuda", "cpu")
    )
    error = abs(actual.predict(images + 1) - expected.predict(images + 1)).max()
    return check("explicit features", error, 1e-6)


def stripes(count, side):
    """Noisy pictures in four classes, by the direction of their stripes."""
    rng, labels = np.random.default_rng(count), np.arange(count) % 4
    steps = np.array([[0, 1], [1, 0], [1, 1], [2, 2]])[labels]
    waves = np.cos(np.tensordot(steps, np.indices((side, side)), 1).T + rng.uniform(0, 7, count)).T
    return 0.4 * waves[..., None] + draw(count, (side, side, 3)), labels


def check_auto(count, side, effort):
    """One model on both, since rounding may tip a choice; and then a whole fit on each."""
    (images, labels), (new, new_labels) = stripes(count, side), stripes(count // 4 + 1, side)
    ours, theirs = (
        ck.KernelClassifier(effort=effort, backend=name, progress=False).fit(images, labels)
        for name in ("cuda", "cpu")
    )
    lost = max(theirs.score(new, new_labels) - ours.score(new, new_labels), 0)
    yield check(f"auto's accuracy, from {count:,} pictures", lost, AUTO_TOLERANCE)
    actual, expected = (ours.set_params(backend=b).decision_function(new) for b in ("cuda", "cpu"))
    error = abs(actual - expected).max()
    yield check(f"auto's scores, from {count:,} pictures", error, AUTO_TOLERANCE)


def checks(cupy, cases, workloads, jobs, points, auto):
    yield from check_peers(cases)
    for load in workloads:
        yield check_against_cpu(load.name, load.network, load.kind, draw(3, load.image_shape))
    small, images = ck.presets.lap_net(2, 1), draw(3, (6, 6, 3))
    features = ck.PatchFeatures(40, size=3).fit(images, channel_axis=-1)
    yield check_against_cpu("patch features", small, "nngp", images, features=features, flip=True)
    yield check_against_cpu("off the chip", ck.presets.lap_net(2), "ntk", draw(2, (64, 64, 1)))
    for job in jobs:
        if job.patches:
            yield from check_patches(job)
    for job in sorted(jobs, key=lambda job: job.count)[-1:]:
        yield check_pipeline(cupy, job.load, job.count // 4 + 1)
    yield check_solver(points // 4)
    yield check_features()
    for count in auto.checked:
        yield from check_auto(count, auto.side // 2, "low")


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


def device_seconds(cupy, load, x, z, side):
    """Between two events. A product keeps the device busy while the work is queued."""
    plan = make_plan((load.network,), load.image_shape)
    engine, stream = CudaEngine(plan, load.kind == "ntk", "float32"), cupy.cuda.get_current_stream()
    x, z, matrix = engine.prepare(x), engine.prepare(z), cupy.ones((side, side), "float32")
    times = []
    for _ in range(5):
        matrix @ matrix
        start = stream.record()
        engine.cross(x, z, False, lambda pairs: None)
        (stop := stream.record()).synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3)
    return min(times)


def time_jobs(cupy, jobs, matrix_side):
    print("| Job | µs per entry | Aim on an H100 |", "| --- " * 3 + "|", sep="\n")
    for job in jobs:
        x, z = np.split(draw(2 * job.count, job.load.image_shape), 2)
        with options_of(job) as options:
            run = partial(ck.kernel, job.load.network, backend="cuda", channel_axis=-1, **options)
            run(x[:2], z[:2])  # compiles
            text = f"{timed(partial(run, x, z, progress=False)) / job.count**2 * 1e6:,.3f}"
        if job.count <= SMALL_JOB:
            own = device_seconds(cupy, job.load, x, z, matrix_side) / job.count**2
            text += f"; {own * 1e6:,.1f} on the device"
        print(f"| {job.name} | {text} | {job.aim} |", flush=True)


def time_solver(n):
    matrix, _, targets = low_rank(n)
    start = time.perf_counter()
    posterior = solve(matrix, targets, 1.0, backend="cuda")
    solving = time.perf_counter() - start
    leaving = timed(partial(posterior.leave_one_out, slice(None, None, 4)))
    print(f"\n{n:,} points: solved in {solving:.1f} s; a quarter left out in {leaving:.1f} s\n")


def time_auto(auto):
    print(f"| auto, {auto.effort} | Pictures | Fit, s | Predictions a second | One alone, ms |")
    print("| --- " * 5 + "|")
    for backend, count in auto.timed:
        images, labels = stripes(count, auto.side)
        model = ck.KernelClassifier(effort=auto.effort, backend=backend, progress=False)
        fitting, new = timed(partial(model.fit, images, labels)), images[:2000]
        rate = len(new) / timed(partial(model.predict, new))
        one = min(timed(partial(model.predict, new[:1])) for _ in range(3))
        print(f"| {backend} | {count:,} | {fitting:,.1f} | {rate:,.0f} | {1e3 * one:,.1f} |")
    print(flush=True)


def baseline_seconds_per_entry(cupy, load):
    x = draw(BASELINE_PAIRS, load.image_shape)
    run = partial(baseline, cupy, load.network, load.kind, x, x[::-1].copy())
    ours = ck.kernel(load.network, x[:1], x[-1:], kind=load.kind, backend="cuda", channel_axis=-1)
    np.testing.assert_allclose(run()[0], ours[0, 0], rtol=2e-3)
    return timed(run) / len(x)


def main(
    cases=CASES,
    workloads=WORKLOADS,
    jobs=GPU_JOBS,
    seconds=0.5,
    matrix_side=8192,
    points=20_000,
    auto=AUTO,
):
    if reason := why_unavailable():
        sys.exit(reason)
    import cupy

    print(f"compiled {compile_ahead(cupy, cases, workloads, jobs)} kernels", flush=True)
    # One first run should tell all that it can, so a failed check does not stop the timing.
    failures = sum(not passed for passed in checks(cupy, cases, workloads, jobs, points, auto))
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    rate = matrix_product_rate(cupy, matrix_side)
    print(f"\n{name}: float32 matrix product at {rate / 1e12:.1f} TFLOP/s\n")
    time_jobs(cupy, jobs, matrix_side)
    time_solver(points)
    time_auto(auto)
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
    if failures:
        print(f"\n{failures} of the checks went WRONG")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
