"""Every kind of stage and step gives the same result in every renderer."""

import sys
from dataclasses import fields, is_dataclass
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels._support.symmetry import GROUPS, view
from convkernels.features import Block, Grid, Pictures, Stage
from convkernels.features.centred import Centred
from convkernels.features.compression import Compressed
from convkernels.features.descriptions import Exposure, LocalRoots, Overview
from convkernels.features.extremes import Extremes
from convkernels.features.gpu import Gpu
from convkernels.features.landmarks import Landmarks, Resolution
from convkernels.features.loops import Loops
from convkernels.features.moments import Filter, Moments
from convkernels.features.plain import STORED
from convkernels.features.pretrained import Backbone, Means
from convkernels.features.renderer import Renderer
from convkernels.features.steps import Step
from convkernels.learning.export import scan
from convkernels.learning.model import Intake
from tests.backbones import tiny_dinov2
from tests.exact.backends.cuda.emulator import EmulatedCuPy
from tests.strategies import problems

CPU = Runtime("cpu", 1)
EVERY_STEP = ck.Sequential(
    *(ck.Conv(3, bias_var=0.1), ck.ReLU(), ck.Residual([ck.Conv(3), ck.Erf()])),
    *(ck.AvgPool(2), ck.LayerNorm(), ck.Dense(1.0, 0.1)),
)


def assert_renderers_agree(stage, images, tolerance=2e-3):
    """The array code in NumPy is the reference. Errors are relative to its largest value."""
    expected = Pictures(images, CPU).on(Renderer()).map(stage)
    results = {"loops": Pictures(images, CPU).on(Loops()).map(stage)}
    with mock.patch.dict(sys.modules, (cupy := EmulatedCuPy()).modules):
        results["GPU"] = Pictures(images, CPU).on(Gpu(1, cupy, automatic=False)).map(stage)
    model = scan.traced(lambda batch: {"out": stage(batch)}, Intake.of(images, False, None))
    (results["ONNX"],) = scan.session(model.SerializeToString()).run(None, {"pictures": images})
    for name, result in results.items():
        atol = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(result, expected, 0, atol, equal_nan=False, err_msg=name)
    if isinstance(stage, Grid):
        assert expected.shape[1:] == stage.shape


def drawn(shape, seed=0, dtype="uint8"):
    walks = np.random.default_rng(seed).normal(size=(6, *shape)).cumsum(axis=1).cumsum(axis=2)
    return (255 * (walks - walks.min()) / np.ptp(walks)).astype(dtype)


def following(grid, pictures, symmetry, size=3, dilation=1, cells=2):
    """One stage of each kind that can follow a grid."""
    own = Filter.learn(grid, pictures, 16, size, dilation)
    deeper = Landmarks.after(grid, pictures, 2, 16, 12)
    blocks = Moments(own, cells, symmetry), Extremes.learn(own, pictures, symmetry)
    short, centred = Compressed.learn(blocks[0], pictures, 0.3, 0.9), Centred.learn(own, pictures)
    return [own, deeper, *blocks, short, centred, LocalRoots(own), Means(grid, grid.shape[2])]


def network_features(network, images, **options):
    return ck.KernelFeatures(network, 12, channel_axis=-1, **options).fit(images)._kernel.features


@settings(max_examples=5)
@given(st.data())
def test_any_graph_of_stages(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    height, width, seed = pick(12, 9, 5), pick(12, 9, 19), data.draw(st.integers(0, 99))
    images = drawn((height, width, pick(3, 1, 2)), seed, pick("uint8", "uint16", "float32"))
    pictures, size = Pictures(images, CPU), (height - pick(0, 2), width - pick(0, 2))
    resolution = Resolution(size, pick(3, 0, 9), pick(2, 1, 3), 32, pick(16, 32))
    grid = Landmarks.learn(
        resolution, pictures, pick("float32", "float64"), seed, pick(False, True)
    )
    symmetry = pick("mirror", "none", "mirrors", *["turns", "all"] * (size[0] == size[1]))
    for stage in following(grid, pictures, symmetry, pick(3, 1), pick(1, 2), pick(2, 1, 4)):
        assert_renderers_agree(stage, images)


@settings(max_examples=10)
@given(problems(), st.sampled_from(["none", "mirror", "mirrors"]), st.booleans())
def test_any_network_with_a_rank(problem, symmetry, normalize):
    network, images = problem
    images = images.astype(np.float32)
    options = {"symmetry": symmetry, "normalize": normalize, "dtype": "float64"}
    assert_renderers_agree(network_features(network, images, **options), images, 1e-4)


def kinds_in(value):
    if isinstance(value, tuple):
        return set().union(*map(kinds_in, value))
    if not is_dataclass(value):
        return set()
    return {type(value)} | kinds_in(tuple(getattr(value, each.name) for each in fields(value)))


def test_one_of_every_kind(tmp_path):
    """A new kind of stage or step fails here until it is listed."""
    pictures = Pictures(images := drawn((10, 10, 3)), CPU)
    places = Landmarks.learn(Resolution((8, 8), 3, 2, 32, 16), pictures, "float32", 0)
    stages = [
        *following(places, pictures, "all"),
        Overview.learn(pictures, "mirror"),
        Exposure(),
        Backbone.learn(tiny_dinov2(tmp_path), pictures, True, "mirror"),
        network_features(EVERY_STEP, images, symmetry="all"),
    ]
    for stage in stages:
        assert_renderers_agree(stage, images)
    ours = {each for each in STORED.values() if each.__module__.startswith("convkernels.features")}
    kinds = {each for each in ours if issubclass(each, Stage | Step)} - {Stage, Grid, Block, Step}
    assert kinds - kinds_in(tuple(stages)) == set()


@pytest.mark.parametrize(
    "options",
    [
        {"whitening": ck.ZCA()},
        {"whitening": ck.LocalZCA(9)},
        {"features": ck.PatchFeatures(130, 3)},
    ],
    ids=["ZCA", "LocalZCA", "PatchFeatures"],
)
def test_each_kind_of_preprocessing(options):
    images = drawn((4, 6, 3))
    network = ck.Sequential(ck.Conv(2), ck.ReLU(), ck.Dense())
    features = ck.KernelClassifier(network, rank=8, channel_axis=-1, **options).fit(
        images, [0, 1] * 3
    )
    assert_renderers_agree(features._model.kernel.features, images)


@pytest.mark.parametrize("follows", ["landmarks", "roots", "centred"])
def test_a_deeper_layer_turns_with_the_picture(follows):
    pictures = Pictures(images := drawn((12, 12, 2), dtype="float64"), CPU)
    grid = Landmarks.learn(Resolution((12, 12), 3, 2, 32, 16), pictures, "float64", 0)
    if follows == "roots":
        grid = LocalRoots(Filter.learn(grid, pictures, 16))
    if follows == "centred":
        grid = Centred.learn(Filter.learn(grid, pictures, 16), pictures)
    deeper = Landmarks.after(grid, pictures, 2, 32, 16)
    upright = pictures.map(deeper)
    for which in GROUPS["all"]:
        turned = Pictures(view(images, which), CPU).map(deeper)
        expected = deeper.action(view(upright, which), which)
        np.testing.assert_allclose(turned, expected, atol=1e-3 * np.abs(upright).max())
