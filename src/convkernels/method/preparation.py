"""From a method and images to a job, on whichever engine the method names."""

import numpy as np

from ..data import resize
from ..runtime import Runtime
from .exact import ExactJob
from .fitted import warn_of_other_scale
from .job import KernelJob
from .linear import LinearJob
from .method import Method


def prepare(
    method: Method, images: np.ndarray, runtime: Runtime, test: np.ndarray | None = None
) -> KernelJob:
    """Fit the preprocessing, and plan the work, for checked (N, H, W, C) images."""
    images, test = resized(method, images, test)
    return (ExactJob if method.rank is None else LinearJob).of(method, runtime, images, test)


def resized(
    method: Method, images: np.ndarray, test: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    if method.size is not None:
        images = resize(images, method.size)
        test = None if test is None else resize(test, method.size)
    if test is not None:
        if (shape := images.shape[1:]) != test.shape[1:]:
            raise ValueError(f"the training images have shape {shape}, the test {test.shape[1:]}")
        warn_of_other_scale(float(test.max()), float(images.max()))
    return images, test
