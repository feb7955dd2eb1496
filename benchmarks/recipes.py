"""The search behind `network="auto"`'s recipes: one change at a time, on training images alone.

    python benchmarks/recipes.py DATA [shape | width] [--only TEXT]

Each line is the leave-one-out accuracy and squared error, at two ridges.

shape   Which kernel is best. The rows are far longer than the 8,000 images are many.
width   How to spend rows of a fixed length. 12,000 images with 8,192 features stand in for 50,000
        with 32,768.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import convkernels as ck
from convkernels import data
from convkernels.method import Method, prepare
from convkernels.method.labels import one_hot
from convkernels.method.recipes import Recipe
from convkernels.runtime import Runtime
from convkernels.solve import PLAIN
from convkernels.solve.spectrum import left_out_residuals

START = Recipe((256, 2048), (64, None), gammas=(2.8, 5.0))
WIDER = {"rank": (1024, 2048), "components": (128, None)}
SEARCHES = {
    "shape": (
        8000,
        START,
        [
            {},
            *({"gammas": gammas} for gammas in [(1.5, 5.0), (2.2, 5.0)]),
            *({"filters": filters} for filters in [(2, 3), (3, 5)]),
            *({"widths": widths} for widths in [(0.7, 1.0), (1.0, 0.6), (1.0, 1.4)]),
            *({"floor": floor} for floor in [0.003, 0.2]),
            {"dilations": (1, 2)},
            {"stride": 3},
            WIDER,
            *(WIDER | {"gammas": gammas} for gammas in [(2.8, 8.0), (5.0, 5.0)]),
        ],
    ),
    "width": (
        12_000,
        replace(START, gammas=(2.2, 5.0)),
        [
            {"rank": (256, 512)},
            {"components": (64, 1024)},
            {"components": (64, 1365), "cells": 3},
            {"components": (64, 1024), "dilations": (1, 2)},
        ],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("search", choices=SEARCHES)
    parser.add_argument("--only", default="", help="run the changes whose text holds this")
    parser.add_argument("--train", type=int, help="another number of images")
    options = parser.parse_args()
    count, start, changes = SEARCHES[options.search]
    train = data.load(options.data).train[: options.train or count]
    base, targets = Method((ck.Dense(),), symmetries=("mirror",)), one_hot(train.labels)[1]
    for change in (each for each in changes if options.only in str(each)):
        began = time.perf_counter()
        method = replace(start, **change).method(base, train.images.shape[1:])
        job = prepare(method, train.images, Runtime())
        rows = job.featurizer.rows(train.images, job.runtime)
        kernel, figures = rows @ rows.T, []
        for alpha in (0.012, 0.035):
            residuals = left_out_residuals(kernel, targets, alpha, PLAIN)
            right = np.mean((targets - residuals).argmax(1) == targets.argmax(1))
            figures.append(f"{right:.2%} {np.square(residuals).sum(1).mean():.4f}")
        cost = f"{job.plan.flops / 1e9:.2f} GFLOP an image, {time.perf_counter() - began:.0f} s"
        print(change, *figures, cost, sep="; ", flush=True)


if __name__ == "__main__":
    main()
