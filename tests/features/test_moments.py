"""The features of "auto", against dense float64 computations on each view of the pictures."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.linalg import sqrtm
from scipy.spatial.distance import pdist

from convkernels._support.runtime import Runtime
from convkernels._support.symmetry import GROUPS, view
from convkernels.features import Pictures
from convkernels.features.compression import Compressed
from convkernels.features.landmarks import Landmarks, Resolution
from convkernels.features.loops import Loops
from convkernels.features.moments import Filter, Moments
from convkernels.features.pictures import resized, spread
from convkernels.features.renderer import Renderer
from convkernels.features.roots import Windows, inverse_roots, roots

RNG = np.random.default_rng(0)
SHAPES = {"square": (12, 12, 3), "odd": (9, 9, 1), "oblong": (8, 15, 2)}


@cache
def learned(name):
    images = np.random.default_rng(1).random((12, *SHAPES[name])).cumsum(axis=2)
    pictures = Pictures(images, Runtime("cpu"))
    places = Landmarks.learn(Resolution(images.shape[1:3], 3, 2, 32, 12), pictures, "float64", 0)
    return images[:5], Filter.learn(places, pictures, 14)


def run(stage, images, backend="cpu"):
    return Pictures(images, Runtime(backend)).map(stage)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("symmetry", GROUPS)
def test_rows_are_those_of_the_views_mean_moments(name, symmetry):
    images, own = learned(name)
    if name == "oblong" and symmetry in ("turns", "all"):
        symmetry = "mirrors"
    moments = np.mean([run(own, view(images, which)) for which in GROUPS[symmetry]], axis=0)
    dense = roots(moments, Renderer()).reshape(len(images), -1) / moments.shape[1] ** 0.5
    rows = run(Moments(own, 4, symmetry), images)
    np.testing.assert_allclose(rows @ rows.T, dense @ dense.T, rtol=1e-4)
    np.testing.assert_allclose(pdist(rows), pdist(dense), rtol=1e-3)
    assert (
        rows.shape[1] <= 1.5 * dense.shape[1] / 2 / len(GROUPS[symmetry]) + own.basis.shape[1] ** 2
    )


@pytest.mark.parametrize("name", ["square", "odd"])
@pytest.mark.parametrize("symmetry", ["none", "mirror", "all"])
def test_compressed_rows_keep_the_distances(name, symmetry):
    images, own = learned(name)
    whole, others = Moments(own, 4, symmetry), RNG.random((60, *SHAPES[name])).cumsum(axis=2)
    short = Compressed.learn(whole, Pictures(others, Runtime("cpu")), 0.1, 0.95)
    kept = (pdist(run(short, images)) / pdist(run(whole, images))) ** 2
    assert kept.min() > 0.85
    assert kept.max() < 1 + 1e-6  # it is a projection
    assert short.width < (0.9 if symmetry == "all" else 0.5) * whole.width


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("cells", [1, 2, 4])
@pytest.mark.parametrize("symmetry", GROUPS)
def test_places_add_up_to_the_rows_product(cells, symmetry, compressed):
    images, own = learned("square")
    block = Moments(own, cells, symmetry)
    if compressed:
        block = Compressed.learn(block, Pictures(images, Runtime("cpu")), 0.3, 0.9)
    slopes = RNG.normal(size=(len(images), block.width))
    maps = block.attribute(Pictures(images, Runtime("cpu")), slopes)
    expected = np.sum(slopes * run(block, images), axis=1)
    np.testing.assert_allclose(maps.sum(axis=(1, 2)), expected, rtol=1e-6)


def test_evidence_turns_with_the_picture():
    images, own = learned("square")
    block = Moments(own, 2, "all")
    slopes = RNG.normal(size=(len(images), block.width))
    upright, turned = (
        block.attribute(Pictures(view(images, which), Runtime("cpu")), slopes) for which in (0, 5)
    )
    np.testing.assert_allclose(view(upright, 5), turned, atol=1e-3 * np.abs(upright).max())


def test_the_compiled_loops_agree_with_plain_arrays():
    images, own = learned("oblong")
    block = Moments(own, 2, "mirror")
    both = (run(block, images, backend) for backend in ("cpu", "reference"))
    np.testing.assert_allclose(*both, atol=1e-7)


@pytest.mark.parametrize("renderer", [Loops(), Renderer()])
def test_roots_are_square_roots(renderer):
    vectors = RNG.normal(size=(3, 16, 60))
    moments = vectors @ vectors.swapaxes(1, 2) * np.array([1e-6, 1, 1e6])[:, None, None]
    for matrix, root in zip(moments, roots(moments, renderer), strict=True):
        assert np.linalg.norm(root - sqrtm(matrix)) < 0.06 * np.linalg.norm(sqrtm(matrix))
        np.testing.assert_allclose(inverse_roots(matrix) @ matrix, root, atol=1e-9 * root.max())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(*[st.integers(1, 14)] * 2, *[st.integers(1, 4)] * 2)
def test_windows_are_truncated_gaussians(height, width, down, across):
    down, across = min(down, height), min(across, width)
    windows = Windows.of((height, width), (down, across), 0.8)
    found = np.zeros((down * across, height * width))
    np.add.at(found, (np.arange(len(found))[:, None], windows.places), windows.weights)
    places = (np.indices((height, width)).reshape(2, -1).T + 0.5) / (height, width) * (down, across)
    centres = np.indices((down, across)).reshape(2, -1).T + 0.5
    dense = np.exp(-np.square(centres[:, None] - places).sum(axis=2) / 0.64)
    dense *= dense >= 0.1
    np.testing.assert_allclose(found, dense / dense.sum(axis=1).max(), atol=1e-12)


@pytest.mark.parametrize("size", [(5, 7), (20, 9), (31, 40)])
def test_resizing_is_pillows(size):
    images = RNG.random((2, 20, 26, 2), np.float32)
    expected = Image.fromarray(images[1, ..., 1]).resize(size[::-1], Image.Resampling.BICUBIC)
    np.testing.assert_allclose(resized(images, size)[1, ..., 1], expected, atol=1e-5)


@pytest.mark.parametrize("size", [(3, 2), (40, 50)])
def test_spreading_keeps_the_sums(size):
    amounts = RNG.normal(size=(2, 6, 200))
    np.testing.assert_allclose(spread(amounts, size).sum(axis=(1, 2)), amounts.sum(axis=(1, 2)))
