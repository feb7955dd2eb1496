"""The linear-time engine's speed: against the matrix product, as it scales, and for one picture.

    python benchmarks/features.py

A rate counts the products' operations alone. With CONVKERNELS_CPU=haswell there are no 8-bit ones.
"""

import time

import numpy as np

import convkernels as ck
from convkernels.method import Method, prepare
from convkernels.method.cost import product_rate
from convkernels.method.recipes import EFFORTS, recipe_for
from convkernels.runtime import Runtime

RNG = np.random.default_rng(0)


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def pictures(count, side=32):
    return RNG.integers(256, size=(count, side, side, 3), dtype=np.uint8)


def job_of(effort, images):
    base = Method((ck.Dense(),), symmetries=("mirror",))
    method = recipe_for(effort, len(images), "mirror").method(base, images.shape[1:])
    return prepare(method, images, Runtime("cpu"))


def making(job, images, repeats=3):
    job.featurizer.rows(images[:8], job.runtime)
    return seconds(lambda: job.featurizer.rows(images, job.runtime), repeats)


def main():
    rate = product_rate("float32")
    print(f"Matrix product: {rate / 1e9:.0f} GFLOP/s")
    for effort in EFFORTS:
        job = job_of(effort, images := pictures(384))
        each = making(job, images) / len(images)
        one = making(job, images[:1], 20)
        share = job.plan.flops / each / rate
        print(
            f"Rank {job.method.rank}: {1e3 * each:.1f} ms an image, {share:.0%} "
            f"of the product's rate; {1e3 * one:.1f} ms for one alone",
            flush=True,
        )

    small, large = job_of("low", pictures(256)), job_of("low", pictures(256, 101))
    base = making(small, small.images)
    print(f"Ten times the images: {making(small, pictures(2560), 1) / base:.1f} times as long")
    print(f"Ten times the pixels: {making(large, large.images, 1) / base:.1f} times as long")


if __name__ == "__main__":
    main()
