import numpy as np
import pytest
import torch

import convkernels as ck
from convkernels.exact.backends.cpu import engine
from convkernels.exact.preprocessing import Preprocessing
from convkernels.presets import lap_net
from tests.peers import TOLERANCE, relative_error

X = np.random.default_rng(0).uniform(size=(13, 9, 10, 3)).cumsum(axis=2)


def dense_features(features, images):
    filters = torch.tensor(features.filters).double().permute(0, 3, 1, 2)
    response = torch.conv2d(torch.tensor(images).permute(0, 3, 1, 2), filters)
    return torch.relu(torch.cat([response, -response], dim=1) - 1)


INNER_POOL = ck.Sequential(ck.Conv(2), ck.ReLU(), ck.AvgPool(2), ck.Conv(), ck.ReLU(), ck.Dense())


@pytest.mark.parametrize(
    ("network", "dtype", "kind"),
    [
        (lap_net(2), "float64", "ntk"),
        (lap_net(2, 1, gamma=3, channels=600), "float32", "nngp"),
        (lap_net(2, 4, 2), "float64", "ntk"),
        (lap_net(1, 2, padding="circular"), "float32", "nngp"),
        (INNER_POOL, "float64", "ntk"),
    ],
    ids=["flat", "bias", "step", "circular", "inner pool"],
)
def test_patch_features_equal_a_dense_computation(network, dtype, kind, monkeypatch):
    monkeypatch.setattr(engine, "_GIVEN_BYTES", 1)  # the smallest blocks, so that there are many
    features = ck.PatchFeatures(150).fit(X)  # two chunks of channels
    options = {"kind": kind, "flip": True, "normalize": True}
    both = dense_features(features, np.r_[X, X[:, :, ::-1]])
    doubled = ck.kernel(network, both, kind=kind, dtype="float64", channel_axis=1)
    mean = doubled.reshape(2, 13, 2, 13).mean(axis=(0, 2))
    expected = mean / np.sqrt(np.outer(np.diag(mean), np.diag(mean)))
    actual = ck.kernel(network, X, features=features, dtype=dtype, **options)
    assert relative_error(actual, expected) < TOLERANCE[dtype, kind]
    cross = ck.kernel(
        network, X[:2], np.tile(X, (3, 1, 1, 1)), features=features, dtype=dtype, **options
    )
    np.testing.assert_allclose(cross, np.tile(expected[:2], 3), atol=TOLERANCE[dtype, kind])


@pytest.mark.parametrize("patches", [5, 40], ids=["whole", "in chunks"])
def test_patch_kernels_match_the_reference_on_any_number_of_threads(patches):
    features = ck.PatchFeatures(patches).fit(X)
    options = {"features": features, "dtype": "float64"}
    one, many = (ck.kernel(lap_net(2, 2), X[:3], n_jobs=jobs, **options) for jobs in (1, -1))
    np.testing.assert_array_equal(one, many)
    np.testing.assert_allclose(one, ck.kernel(lap_net(2, 2), X[:3], backend="reference", **options))
    explicit = dense_features(features, X[:3])
    np.testing.assert_allclose(one, ck.kernel(lap_net(2, 2), explicit, dtype=float, channel_axis=1))


def test_filters_are_seeded_mirrored_centred_and_free_of_the_pixels_unit():
    filters = ck.PatchFeatures(8, seed=1).fit(X).filters
    np.testing.assert_array_equal(filters, ck.PatchFeatures(8, seed=1).fit(X).filters)
    assert not np.allclose(filters, ck.PatchFeatures(8, seed=2).fit(X).filters)
    np.testing.assert_array_equal(filters[8:], filters[:8, :, ::-1])
    np.testing.assert_allclose(filters.sum(axis=(1, 2, 3)), 0, atol=1e-3)
    rescaled = ck.PatchFeatures(8, seed=1).fit(255 * X + 7).filters
    np.testing.assert_allclose(255 * rescaled, filters, rtol=1e-4, atol=1e-6)


def test_zca_whitens_and_commutes_with_flips():
    images = np.random.default_rng(0).normal(size=(500, 3, 4)).cumsum(axis=2)
    zca = ck.ZCA(1e-9).fit(images)
    white = zca.transform(images)
    np.testing.assert_allclose(zca.transform(images[:, :, ::-1]), white[:, :, ::-1], atol=1e-3)
    rows = np.r_[white, white[:, :, ::-1]].reshape(1000, 12)
    # Centring each image removes one direction.
    np.testing.assert_allclose(rows.T @ rows / 1000, np.eye(12) - 1 / 12, atol=1e-3)
    assert not zca.transform(np.full((1, 3, 4), 0.1)).any()


def test_standardising_is_for_each_channel_and_survives_a_constant_one():
    images = X * [1, 50, 0] + 0.1
    result = Preprocessing.fit(images, standardize=True).apply(images, "float64")
    np.testing.assert_allclose(result.mean(axis=(0, 1, 2)), 0, atol=1e-12)
    np.testing.assert_allclose(result.std(axis=(0, 1, 2)), [1, 1, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.PatchFeatures(size=11).fit(X), "larger than the 9×10"),
        (lambda: ck.PatchFeatures().fit(0 * X), "flat"),
        (lambda: ck.PatchFeatures(2).fit(X).transform(X[..., 0]), "3 channels"),
        (lambda: ck.ZCA().transform(X), "not been fitted"),
        (lambda: ck.ZCA().fit(X).transform(X[:, 1:]), "270 values"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
