"""Trying several kernels on a sample of the training images."""

from dataclasses import replace

import numpy as np

from ..runtime import Runtime
from ..solve import Sampling
from .method import Method
from .preparation import prepare


def left_out_errors(
    method: Method, images: np.ndarray, targets: np.ndarray, sampling: Sampling, runtime: Runtime
) -> list[float]:
    """Each kernel's leave-one-out squared error. It is steadier than accuracy on few images.

    The exact engine finds them all in one pass.
    """
    runtime, errors = replace(runtime, store=None), []
    apart = [replace(method, networks=(n,), symmetries=(s,)) for n, _, s in method.outputs]
    for each in [method] if method.rank is None else apart:
        for solution in prepare(each, images, runtime).solutions(targets, sampling):
            squares = np.square(solution.leave_one_out() - targets).sum(axis=1)
            errors.append(float(np.average(squares, weights=sampling.weights)))
    return errors
