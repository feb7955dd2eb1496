"""The speed of features: against the matrix product, as it scales, and for one picture.

    python benchmarks/features.py [auto] [rank] [scaling]

A rate counts the operations of the features' matrix products alone, and only one triangle of a
symmetric one. The pictures are random, since the time does not depend on them.
"""

import math
import sys
import time

import numpy as np

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.features.compression import Compressed
from convkernels.features.landmarks import Landmarks, Resolution
from convkernels.features.moments import Filter, Moments
from convkernels.features.roots import STEPS
from convkernels.learning.cost import product_rate
from convkernels.learning.fitting import Job, Request
from convkernels.learning.recipes.auto.choice import sketch
from convkernels.learning.request import EFFORTS

RNG, CPU = np.random.default_rng(0), Runtime("cpu", progress=False)
BLOCK = ck.Conv(3), ck.Exponential(2.2), ck.GaussianPool(2)
NETWORK = ck.Sequential(*BLOCK, ck.Conv(3), ck.Exponential(5), ck.GaussianPool(4), ck.Dense())


def pictures(count, side=32):
    return RNG.integers(256, size=(count, side, side, 3), dtype=np.uint8)


def seconds(work, images, repeats=3):
    work(Pictures(images[:8], CPU))  # compiles
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(Pictures(images, CPU))
        times.append(time.perf_counter() - start)
    return min(times)


def landmark_flops(places):
    (rank, channels), (height, width, _) = places.mix.shape, places.shape
    whitening = getattr(places.source, "whitening", None)  # only pixels have one
    whitening = 0 if whitening is None else whitening.size
    at_pixels = math.prod(places.size) * (whitening + places.embed.inputs[2] * rank)
    return 2 * (at_pixels + height * width * rank * channels)


def filter_flops(own):
    side, terms = own.basis.shape[1], np.count_nonzero(own.windows.weights)
    return 2 * math.prod(own.places.shape[:2]) * own.basis.size + terms * side * (side + 1)


def root_flops(block):
    side, products = block.filter.basis.shape[1], 3 * STEPS - 3
    mixing = 2 * block.components.size * side * side if isinstance(block, Compressed) else 0
    return block.pooling.mix.shape[1] * products * side * side * (side + 1) + mixing


def flops(kernel):
    """For one picture, up to its row in 8 bits. The parts share first layers and filters."""
    blocks = {part.block for part in kernel.parts}
    filters = {block.filter for block in blocks}
    layers = sum(map(landmark_flops, {own.places for own in filters}))
    turns = sum(2 * len(a) * len(b) * (len(a) + len(b)) for a, b in (p.turn for p in kernel.parts))
    return layers + turns + sum(map(filter_flops, filters)) + sum(map(root_flops, blocks))


def report(name, work, operations):
    rate, images = product_rate("float32"), pictures(384)
    each, one = seconds(work, images) / len(images), seconds(work, images[:1], 20)
    print(
        f"{name}: {1e3 * each:.1f} ms a picture, {operations / each / rate:.0%} of the product's "
        f"{rate / 1e9:.0f} GFLOP/s; {1e3 * one:.1f} ms for one alone",
        flush=True,
    )


def auto():
    """At the widths that 50,000 pictures get."""
    many = np.resize(pictures(64), (50_000, 32, 32, 3))
    for effort in EFFORTS:
        kernel = sketch(Request(effort=effort, symmetry="mirror"), Pictures(many, CPU))
        report(f"auto, {effort}, {kernel.width:,} features", kernel.embed, flops(kernel))


def rank():
    for ranks in ((128, 1024), (256, 2048)):
        request = Request(NETWORK, rank=ranks, symmetry="mirror")
        kernel = Job(request, pictures(384), None, CPU).recipe.features()
        report(f"Rank {ranks}", kernel.transform, kernel.features.map.flops)


def scaling():
    """Of one part of `auto` that sees every pixel."""

    def taken(count, side):
        sample = Pictures(pictures(32, side), CPU)
        places = Landmarks.learn(Resolution((side, side), 9, 2, 256, 64), sample, "float32", 0)
        block = Moments(Filter.learn(places, sample, 64), 4, "mirror")
        return seconds(lambda each: each.map(block), pictures(count, side), 2)

    base = taken(256, 32)
    print(f"Ten times the pictures: {taken(2560, 32) / base:.1f} times as long")
    print(f"Ten times the pixels: {taken(256, 101) / base:.1f} times as long")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (auto, rank, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
