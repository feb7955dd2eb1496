"""Small regression problems, and a matrix that records how it is read."""

import numpy as np
from sklearn.gaussian_process.kernels import RBF

KERNEL = RBF(1.5)
SMALL_BUDGET = 20_000  # bytes: tiles of side 17, on disk


def problem(n, outputs=2, noise=0.1, seed=0):
    """Points, their kernel matrix, and noisy smooth targets."""
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((n, 4))
    targets = np.sin(points @ rng.standard_normal((4, outputs)) / 2)
    return points, KERNEL(points), targets + noise * rng.standard_normal(targets.shape)


class Recorded:
    """Hands out copies of blocks, as a store on disk would."""

    def __init__(self, array):
        self.array, self.shape, self.reads = array, array.shape, []

    def __getitem__(self, index):
        self.reads.append(index)
        return self.array[index].copy()
