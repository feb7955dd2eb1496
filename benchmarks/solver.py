"""Time the solver against the float64 matrix product, and report its peak memory.

The matrix is generated block by block as the solver asks for it, so it takes no memory. The time
spent generating it is measured and left out. Everything else counts: conversion to float64, the
factorisation, the substitutions and the residual check.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from scipy.linalg.blas import dgemm

from convkernels.gp import flops, memory_needed, solve


class LaplaceKernel:
    """exp(−|x − z|) for n random points in [0, 1], in float32: dense and positive definite."""

    def __init__(self, n: int) -> None:
        self.shape = (n, n)
        self.points = np.random.default_rng(0).random(n, dtype=np.float32)
        self.seconds = 0.0

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        start = time.perf_counter()
        block = np.subtract.outer(self.points[index[0]], self.points[index[1]])
        np.exp(np.copysign(block, -1, out=block), out=block)
        self.seconds += time.perf_counter() - start
        return block


def product_rate(side: int = 4096) -> float:
    """The float64 matrix product's FLOP/s, at the best of three tries."""
    a, b, c = (np.full((side, side), 0.5, order="F") for _ in range(3))
    times = []
    for _ in range(3):
        start = time.perf_counter()
        dgemm(1.0, a, b, 0.0, c, overwrite_c=True)
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=60_000, help="rows of the matrix")
    parser.add_argument("--memory", type=float, help="budget in GB (default: most of what is free)")
    parser.add_argument("--scratch", type=Path, help="folder for a factor that exceeds the budget")
    args = parser.parse_args()

    matrix = LaplaceKernel(args.size)
    targets = np.random.default_rng(1).standard_normal((args.size, 10))
    memory = None if args.memory is None else int(args.memory * 1e9)
    before = peak_memory()
    start = time.perf_counter()
    posterior = solve(matrix, targets, 1e-3, memory=memory, scratch=args.scratch)
    seconds = time.perf_counter() - start - matrix.seconds
    peak, residual, jitter = peak_memory(), posterior.residual, posterior.jitter
    del posterior  # the product comes last, so that its arrays are no part of the peak
    rate, best = flops(args.size) / seconds, product_rate()

    print(f"size            {args.size:,} ({memory_needed(args.size) / 1e9:.2f} GB if in memory)")
    print(f"time            {seconds:.1f} s, leaving out {matrix.seconds:.1f} s of generation")
    print(f"solver          {rate / 1e9:.1f} GFLOP/s")
    print(f"matrix product  {best / 1e9:.1f} GFLOP/s")
    print(f"ratio           {rate / best:.0%}")
    print(f"residual        {residual:.1e}, with a jitter of {jitter:g}")
    print(f"peak memory     {peak / 1e9:.2f} GB resident, {before / 1e9:.2f} GB before solving")


if __name__ == "__main__":
    main()
