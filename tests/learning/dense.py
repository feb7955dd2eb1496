"""A model's Gaussian process again, from its features, in dense float64 algebra."""

import numpy as np
from scipy.spatial.distance import cdist

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.kernels import Exact, Linear


def kernel_of(estimator, images):
    """The kernel among these (N, H, W) images. Only the learned features come from the model."""
    kernel, pictures = estimator._model.kernel, Pictures(images[..., None], Runtime())
    if isinstance(kernel, Exact):
        inputs = (images - kernel.preprocessing.mean) / kernel.preprocessing.deviation
        return ck.kernel(kernel.network, inputs, normalize=True, dtype="float64")
    if isinstance(kernel, Linear):
        rows = kernel.transform(pictures).astype(float)
        return rows @ rows.T
    total = 1.0
    for part in kernel.parts:
        rows = pictures.map(part.block).astype(float)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) if part.normalize else 1
        vectors = (rows - part.mean) / part.spread
        if part.radius:  # a vector beyond it is reflected, and lifted back on to the sphere
            squares = np.sum(vectors**2, axis=1)
            factors = np.minimum(part.radius**2 / squares, 1)
            lifts = np.diag(np.sqrt(squares * (factors - factors**2)))
            vectors = np.c_[vectors * factors[:, None], lifts]
        distances = cdist(vectors, vectors, "sqeuclidean")
        total = total + part.share * np.exp(-part.sharpness * distances)
    return total


def posterior(kernel, train, test, targets, ridges):
    """The mean and the variance at the rows ``test``. ``targets`` and ``ridges`` are for all."""
    matrix = kernel[np.ix_(train, train)] + np.diag(ridges[train])
    cross = kernel[np.ix_(test, train)]
    solved = np.linalg.solve(matrix, cross.T).T
    return solved @ targets[train], kernel.diagonal()[test] - np.sum(solved * cross, axis=1)


def refitted(kernel, targets, ridges, groups):
    """Each group's means from a fit to the others."""
    result = np.empty(targets.shape)
    for group in np.unique(groups):
        rest, own = np.flatnonzero(groups != group), np.flatnonzero(groups == group)
        result[own] = posterior(kernel, rest, own, targets, ridges)[0]
    return result
