"""Explicit features against the dense float64 recursion, which shares no code with them."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.utils.estimator_checks import parametrize_with_checks

import convkernels as ck
from convkernels import presets
from convkernels.features import loops, steps
from convkernels.features.maps import lowering
from tests.samples import X_TEST, X
from tests.strategies import ACTIVATIONS, problems

EVERY_PATCH = 10**6
SMALL = np.random.default_rng(0).normal(size=(4, 6, 6, 3))
BLOCKS = ck.Conv(3), ck.Exponential(2.8), ck.GaussianPool(2)
NET = ck.Sequential(*BLOCKS, *BLOCKS, ck.Dense())


def error(network, images, rank=EVERY_PATCH, backend="auto", components=None, **options):
    """The worst entry's, relative to √(K(x,x)·K(z,z))."""
    options["channel_axis"] = -1
    features = ck.KernelFeatures(network, rank, backend=backend, components=components, **options)
    rows = features.fit_transform(images)
    exact = ck.kernel(network, images, backend="reference", **options | {"dtype": "float64"})
    root = np.sqrt(np.diag(exact))
    return np.max(np.abs(rows @ rows.T - exact) / np.maximum(np.outer(root, root), 1e-30))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(problems())
def test_with_every_patch_a_landmark_any_network_is_exact(problem):
    assert error(*problem) < 0.02


@pytest.mark.parametrize(
    "network",
    [
        presets.lap_net(5, 1),
        presets.lap_net(2, 6, gamma=0.5, channels=3),
        presets.convnet_gp(),
        presets.residual_cnn_gp(),
        presets.resnet_gp(),
        presets.myrtle(5, ck.Exponential()),
        ck.Sequential(*[ck.Conv(3)] * 6, ck.Dense()),
    ],
    ids=["lap", "wide-lap", "convnet", "residual", "resnet", "myrtle", "linear"],
)
def test_the_presets_are_exact_too(network):
    assert error(network, SMALL[:3]) < 0.02


@pytest.mark.parametrize("symmetry", ["mirror", "mirrors", "turns", "all"])
def test_symmetries_are_exact_even_where_the_network_is_not_equivariant(symmetry):
    network = ck.Sequential(ck.Conv(2, stride=2), ck.ReLU(), ck.Dense())
    assert error(network, SMALL[:3, :5, :5], symmetry=symmetry, normalize=True) < 0.002


def test_patch_features_come_first():
    features = ck.PatchFeatures(20, size=3).fit(SMALL)
    assert error(presets.lap_net(2, 1), SMALL, features=features) < 0.02


def test_the_error_falls_as_the_rank_grows():
    errors = [error(NET, X[:8] / 255, rank) for rank in (4, 16, 64, 256, 800)]
    assert all(a > b for a, b in pairwise(errors))
    assert errors[0] > 0.2 > 0.02 > errors[-1]


def test_a_subspace_that_holds_the_patches_loses_nothing(monkeypatch):
    images = np.repeat(SMALL[..., :1], 40, axis=3)  # 360 values in a patch, in 9 dimensions
    network = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.Dense())
    monkeypatch.setattr(lowering, "_SUBSPACE", 9)
    fitted = ck.KernelFeatures(network, 143, channel_axis=-1).fit(images)
    assert fitted._kernel.features.map.steps[1].subspace == 9
    assert error(network, images, 143) < 0.02


@pytest.mark.parametrize("activation", [*ACTIVATIONS[1:], ck.Sin(1.3, 0.8, 0.4)], ids=repr)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_compiled_loop_is_the_array_code(activation, dtype, monkeypatch):
    monkeypatch.setattr(loops, "_LANDMARKS", 64)  # several blocks of each
    monkeypatch.setattr(loops, "_POSITIONS", 300)
    monkeypatch.setattr(steps, "_TRIANGLE_BLOCK", 32)
    block = ck.Conv(3, bias_var=0.1), activation
    network = ck.Sequential(*block, *block, ck.GaussianPool(3), ck.Dense())
    fitted = ck.KernelFeatures(network, (70, 100), dtype=dtype).fit(X[:20, :, :9] / 255)
    ours, arrays = (
        fitted.set_params(backend=name).transform(X_TEST[:7, :, :9] / 255)
        for name in ("cpu", "reference")
    )
    assert ours.dtype == dtype
    assert np.abs(ours - arrays).max() < (2e-3 if dtype == "float32" else 1e-10) * ours.max()


@pytest.mark.parametrize("side", [4, 6])
def test_half_the_cells_give_the_whole_mirrored_kernel(side):
    network, images = ck.Sequential(*BLOCKS, ck.Dense()), SMALL[:3, :side, :side]
    kept = 6 * side**2 - 1  # all but one of the patches of six views
    options = {"components": kept, "flip": True, "channel_axis": -1}
    rows = ck.KernelFeatures(network, EVERY_PATCH, **options).fit_transform(images)
    assert rows.shape[1] == kept * (side // 2) * 2 ** (side == 6)
    assert error(network, images, components=kept, flip=True) < 0.002


def test_views_are_averaged_after_a_last_layer_norm():
    network = ck.Sequential(*BLOCKS, ck.Dense(), ck.LayerNorm())
    assert error(network, SMALL[:3, :4, :4], components=95, flip=True) < 0.002


def test_an_even_filter_keeps_all_the_cells():
    network = ck.Sequential(ck.Conv(2), *BLOCKS[1:], ck.Dense())
    assert error(network, SMALL[:3, :4, :4], components=95, flip=True) < 0.002


def test_a_seed_settles_the_rows_whatever_the_threads():
    first, again, other = (
        ck.KernelFeatures(NET, 16, seed, n_jobs=jobs).fit(X).transform(X_TEST)
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    np.testing.assert_allclose(first, again, atol=1e-3 * first.max())
    assert np.abs(first - other).max() > 0.05 * first.max()


def test_a_row_depends_on_its_image_alone_and_survives_a_pickle():
    fitted = ck.KernelFeatures(NET, 16, flip=True).fit(X)
    rows = fitted.transform(X_TEST)
    alone = pickle.loads(pickle.dumps(fitted)).transform(X_TEST[66:67, :, ::-1])
    np.testing.assert_allclose(alone[0], rows[66], atol=1e-4 * rows.max())


@pytest.mark.filterwarnings("ignore:these pixels reach", "error::RuntimeWarning")
@pytest.mark.parametrize("activation", ACTIVATIONS[1:], ids=repr)
@pytest.mark.parametrize(
    "images",
    [0 * X[:9], 0 * X[:9] + 7, X[[0] * 9], np.r_[0 * X[:8], X[:1]]],
    ids=["blank", "constant", "duplicate", "mostly-blank"],
)
def test_dull_pictures_give_finite_rows(activation, images):
    network = ck.Sequential(*[ck.Conv(3), activation] * 2, ck.GlobalAvgPool())
    fitted = ck.KernelFeatures(network, 40, normalize=True).fit(images)
    assert np.isfinite(fitted.transform(np.r_[images, X[:3]])).all()


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({"kind": "ntk"}, X, "exact NTK"),
        ({"rank": (8, 8, 8)}, X, "3 entries, and the network 2"),
        ({"network": ck.Sequential(ck.Elementwise(np.tanh), ck.Dense())}, X, r"Elementwise\(tanh"),
        ({"rank": 0}, X, "rank"),
        ({"rank": 10**7}, np.broadcast_to(X[0], (10**5, 10, 10, 1)), "times the rank.*would fit"),
        ({"symmetry": "turns"}, X[:, :8], "square"),
        ({"symmetry": "turns", "flip": True}, X, "leaves out"),
        ({"network": ck.Sequential(ck.Conv(), ck.ReLU())}, X, "single pixel"),
        (
            {"network": ck.Sequential(*[ck.Conv(weight_var=1e-9), ck.ReLU()] * 5, ck.Dense())},
            X,
            "range",
        ),
        ({}, 1e20 * X, "range"),
    ],
)
def test_mistakes_name_their_cause(options, images, message):
    with pytest.raises(ValueError, match=message):
        ck.KernelFeatures(**{"network": NET, "rank": 8} | options).fit_transform(images)


@parametrize_with_checks([ck.KernelFeatures(presets.lap_net(1), 4, dtype="float64")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
