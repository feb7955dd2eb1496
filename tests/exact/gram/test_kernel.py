import numpy as np
import pytest
import torch
from hypothesis import given, settings

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.gram import Gram, KernelSpec
from convkernels.presets import lap_net
from tests.strategies import problems

NET = lap_net(2, 1)
X = np.random.default_rng(0).normal(size=(37, 6, 7, 3))


@settings(max_examples=15)
@given(problems(count=5))
def test_flipped_kernels_are_covariances_that_ignore_mirroring(problem):
    network, images = problem
    options = {"flip": True, "dtype": "float64", "channel_axis": -1}
    K = ck.kernel(network, images, **options)
    mirrored = ck.kernel(network, images, images[:, :, ::-1], **options)
    np.testing.assert_allclose(mirrored, K, atol=1e-10 * K.max())
    assert np.linalg.eigvalsh(K)[0] >= -1e-10 * K.max()


def test_flipping_comes_before_normalising():
    mean = (ck.kernel(NET, X, X.copy()) + ck.kernel(NET, X[:, :, ::-1], X)) / 2
    np.testing.assert_allclose(ck.kernel(NET, X, flip=True), mean, rtol=1e-5)
    np.testing.assert_allclose(ck.kernel_diag(NET, X, flip=True), np.diag(mean), rtol=1e-5)
    expected = mean / np.sqrt(np.outer(np.diag(mean), np.diag(mean)))
    actual = ck.kernel(NET, X[:5], X, flip=True, normalize=True)
    np.testing.assert_allclose(actual, expected[:5], rtol=1e-5)
    assert (ck.kernel_diag(NET, X, normalize=True) == 1).all()


@pytest.mark.parametrize("other", [None, X[:11]])
def test_values_do_not_depend_on_tiling(other):
    spec = KernelSpec((NET,), ("nngp", "ntk"), ("none", "mirror"), normalize=True)
    whole, tiled = (Gram(spec, X, other, Runtime("cpu"), side).to_array() for side in (64, 5))
    np.testing.assert_array_equal(whole, tiled)


def test_a_thin_matrix_has_longer_tiles_that_hold_no_more_entries():
    spec, images = KernelSpec((lap_net(5, 4),)), np.zeros((2000, 28, 28, 1), np.uint8)
    square, row, column = (
        Gram(spec, images[:m], images[:n], Runtime("cpu"))
        for m, n in ((2000, 2000), (1, 2000), (2000, 1))
    )
    assert 8 * square.side <= row.side == column.side <= square.side**2


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.transpose(0, 3, 1, 2),
        lambda a: a.astype(">i4"),
        lambda a: a.astype(np.float16),
        lambda a: a.tolist(),
        np.asfortranarray,
        lambda a: torch.tensor(a, dtype=torch.bfloat16, requires_grad=True),
    ],
)
def test_any_form_of_the_same_images_gives_the_same_kernel(convert):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 7, 3), np.uint8)
    np.testing.assert_array_equal(ck.kernel(NET, convert(pixels)), ck.kernel(NET, pixels))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4, 4, 3), -1), ((3, 4, 4), 1), ((3, 3, 1), -1), ((6, 6, 2), -1), ((2, 6, 9), 1)],
)
def test_the_only_plausible_channel_axis_is_found(shape, axis):
    images = np.random.default_rng(0).normal(size=(2, *shape))
    np.testing.assert_array_equal(ck.kernel(NET, images), ck.kernel(NET, images, channel_axis=axis))


def test_images_too_large_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("convkernels.exact.gram.tiles.available_memory", lambda: 10**8)
    with pytest.raises(ValueError, match="resize them"):
        ck.kernel(lap_net(20), np.ones((1, 128, 128)))


@pytest.mark.parametrize("kinds", [("nngp", "ntk"), ["ntk", "nngp"], ("ntk",)], ids=str)
def test_several_kinds_come_in_the_order_asked(kinds):
    options = {"flip": True, "dtype": "float64"}
    matrices = ck.kernel(NET, X[:3], X[:4], kind=kinds, **options)
    diagonals = ck.kernel_diag(NET, X[:3], kind=kinds, **options)
    assert type(matrices) is type(diagonals) is tuple
    for kind, matrix, diagonal in zip(kinds, matrices, diagonals, strict=True):
        expected = ck.kernel(NET, X[:3], X[:4], kind=kind, backend="reference", **options)
        np.testing.assert_allclose(matrix, expected, rtol=1e-6)
        np.testing.assert_allclose(diagonal, np.diag(expected), rtol=1e-6)


def test_pixels_are_taken_as_they_are():
    np.testing.assert_allclose(ck.kernel(NET, 1e9 * X), 1e18 * ck.kernel(NET, X), rtol=1e-5)
    assert ck.kernel(ck.Dense(), [[[3.0, 4.0]]]).item() == 12.5


def spoiled(value):
    images = X.copy()
    images[4, 0, 0, 0] = value
    return images


def deep(weight_var, depth=100):
    return ck.Sequential(*[ck.Conv(weight_var=weight_var), ck.ReLU()] * depth, ck.Dense())


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((NET, spoiled(np.nan)), {}, r"X\[4\] has NaN"),
        ((NET, X, spoiled(-np.inf)), {}, r"Z\[4\] has infinite"),
        ((NET, X[:0]), {}, "no images"),
        ((NET, []), {}, "no images"),
        ((NET, X, X[:, :5]), {}, "differ in shape"),
        ((NET, [X[0], X[1, :5]]), {}, "differ in shape"),
        ((NET, X.reshape(37, -1)), {}, "reshape flat rows"),
        ((NET, np.ones((2, 3, 8, 3))), {}, "ambiguous"),
        ((NET, np.ones((2, 8, 8, 8))), {}, "ambiguous"),
        ((NET, np.ones((2, 4, 4, 16))), {}, "ambiguous"),
        ((NET, np.ones((2, 16, 4, 4))), {}, "ambiguous"),
        ((NET, np.ones((32, 32, 3))), {}, "one colour image"),
        ((NET, X + 0j), {}, "real numbers"),
        ((NET, np.ones((1, 2000, 5))), {}, "at most 1024"),
        ((lap_net(50, 999), np.ones((1, 1000, 1000))), {}, "resize the images"),
        ((ck.Sequential(ck.Conv(7, padding="valid"), ck.Dense()), X), {}, "larger than the image"),
        ((ck.Sequential(ck.AvgPool(8), ck.Dense()), X), {}, "larger than the image"),
        ((NET[:-1], X), {}, "ends with a 6×7 image"),
        ((ck.Residual(ck.Conv(stride=2)), X), {}, "shortcut that matches"),
        ((X, NET), {}, "must be a layer"),
        ((torch.nn.Sequential(torch.nn.ReLU()), X), {}, "Sequential from PyTorch"),
        (((spoiled, spoiled, spoiled), X), {}, "Neural Tangents"),
        ((NET, X), {"kind": ()}, "'nngp', 'ntk'"),
        ((NET, X), {"kind": ("nngp", "gp")}, "'nngp', 'ntk'"),
        ((NET, X), {"kind": "gp"}, "'nngp', 'ntk'"),
        ((NET, X), {"dtype": "float16"}, "'float32', 'float64'"),
        ((NET, X), {"backend": "tpu"}, "'cpu'"),
        ((NET, X), {"flip": "no"}, "True or False"),
        ((NET, X), {"n_jobs": 0}, "n_jobs"),
        ((NET, X), {"features": ck.PatchFeatures(4)}, "not sampled yet"),
        ((NET, 1e30 * X), {}, "out of range.*float64"),
        ((NET, 1e-30 * X), {}, "out of range.*float64"),
        ((deep(100), X), {}, "out of float32's range"),
        ((deep(0.1), X), {}, "out of float32's range"),
        ((deep(1e9), X), {}, "grow past the range"),
        ((ck.Sequential(ck.Conv(), ck.Erf(), ck.Dense()), 1e11 * X), {}, "overflowed"),
        ((NET, np.zeros((2_000_000, 1, 1), np.uint8)), {}, "keep it on disk"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ck.kernel(*arguments, **options)


def test_normalising_rescues_values_that_float32_cannot_hold():
    expected = ck.kernel(deep(2), X[:3], normalize=True)
    np.testing.assert_allclose(ck.kernel(deep(100), X[:3], normalize=True), expected, rtol=1e-5)
