"""Pooling by extremes, against plain maxima on each view of the pictures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from convkernels._support.runtime import Runtime
from convkernels._support.symmetry import GROUPS, view
from convkernels.features import Pictures
from convkernels.features.extremes import Extremes
from tests.features.test_moments import learned, run


def block_for(symmetry):
    images, own = learned("square")
    block = Extremes.learn(own, Pictures(images, Runtime("cpu")), "none")
    return images, replace(block, symmetry=symmetry)


@pytest.mark.parametrize("symmetry", GROUPS)
def test_rows_lie_as_the_views_mean_extremes_do(symmetry):
    images, block = block_for(symmetry)
    vectors = np.array([run(block.filter.vectors, view(images, which)) for which in range(8)])
    scores = (vectors - vectors.mean((0, 1, 2))) / np.maximum(vectors.std((0, 1, 2)), 1e-9)
    extremes = np.arcsinh(np.concatenate([scores.max(axis=2), -scores.min(axis=2)], axis=2))
    dense = extremes[list(GROUPS[symmetry])].mean(axis=0)
    np.testing.assert_allclose(pdist(run(block, images)), pdist(dense), rtol=1e-4)


def test_places_add_up_to_the_rows_product():
    images, block = block_for("mirrors")
    slopes = np.random.default_rng(0).normal(size=(len(images), block.width))
    maps = block.attribute(Pictures(images, Runtime("cpu")), slopes)
    np.testing.assert_allclose(maps.sum((1, 2)), np.sum(slopes * run(block, images), axis=1))
