"""Vectors and signals, from `kernel` to a saved model."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

import convkernels as ck
from tests.exact.backends.oracles import draw

DENSE = ck.Sequential(ck.Dense(2.0, 0.1), ck.ReLU(), ck.Dense())
FOR_SIGNALS = ck.Sequential(ck.Conv((5,)), ck.ReLU(), ck.AvgPool((2,)), ck.Dense())
FOR_IMAGES = ck.presets.lap_net(1)
WINE, GRAPES = load_wine(return_X_y=True)
SIGNALS, LABELS = draw(12, 20, 3), np.arange(12) % 2


def test_in_a_network_for_signals_plain_numbers_have_one_axis_too():
    plain = ck.Conv(3, padding=1), ck.AvgPool(2), ck.LocalAvgPool(1), ck.GaussianPool(2)
    paired = (
        ck.Conv((1, 3), padding=(0, 1)),
        ck.AvgPool((1, 2)),
        ck.LocalAvgPool((0, 1)),
        ck.GaussianPool((1, 2)),
    )
    signals = ck.Sequential(ck.Conv((2,)), ck.ReLU(), *plain, ck.Dense())
    images = ck.Sequential(ck.Conv((1, 2)), ck.ReLU(), *paired, ck.Dense())
    expected = ck.kernel(images, SIGNALS[:, None], channel_axis=-1)
    np.testing.assert_array_equal(ck.kernel(signals, SIGNALS), expected)


@pytest.mark.filterwarnings("error")
def test_every_layout_of_signals_gives_the_same_kernel():
    expected = ck.kernel(FOR_SIGNALS, SIGNALS)
    for signals, axis in [(SIGNALS.swapaxes(1, 2), 1), (SIGNALS, 2), (SIGNALS[:, None], "auto")]:
        np.testing.assert_array_equal(ck.kernel(FOR_SIGNALS, signals, channel_axis=axis), expected)
    one = ck.kernel_diag(FOR_SIGNALS, SIGNALS[..., 0])
    np.testing.assert_array_equal(one, ck.kernel_diag(FOR_SIGNALS, SIGNALS[..., :1]))


def test_vectors_may_be_longer_than_any_side():
    x = draw(3, 3000)
    np.testing.assert_allclose(ck.kernel(ck.Dense(), x), x @ x.T / 3000, atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 40, 2), (2, 100, 12), (9, 16, 1)])
def test_signals_given_to_a_network_for_images_get_a_warning(shape, recwarn):
    x = draw(*shape)
    ck.kernel(FOR_IMAGES, x, channel_axis=-1), ck.kernel(FOR_IMAGES, draw(2, 28, 20))
    assert not recwarn
    for call in (ck.kernel, lambda net, x: ck.KernelRegressor(net).fit(x, x[:, 0, 0])):
        with pytest.warns(UserWarning, match=r"\(N, L, C\) signals") as caught:
            call(FOR_IMAGES, x)
        assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("network", "inputs", "message"),
    [
        (FOR_IMAGES, WINE, "a table.*for vectors use one that has none"),
        (FOR_IMAGES, SIGNALS, r"Signals of shape \(N, L, C\) need"),
        (FOR_IMAGES, np.ones((2, 4, 4, 4, 1)), "volumes are not supported"),
        (FOR_SIGNALS, np.ones((2, 8, 8, 3)), "for 1-D signals, and these are images 8"),
        (FOR_SIGNALS, SIGNALS.swapaxes(1, 2), r"channel_axis=1 for \(N, C, L\)"),
        (FOR_SIGNALS, np.ones((2, 2000, 3)), "2,000 samples"),
        (DENSE, np.full((2, 3), np.nan), r"X\[0\] has NaN"),
        (
            ck.Sequential(ck.Residual(ck.Dense(standard_width=8)), ck.Dense(standard_width=1)),
            WINE,
            "differ in standard_width",
        ),
    ],
)
def test_mistakes_name_their_cause(network, inputs, message):
    with pytest.raises(ValueError, match=message):
        ck.kernel(network, inputs)


def test_a_table_is_standardised_feature_by_feature():
    scaled = StandardScaler().fit_transform(WINE)
    K = ck.kernel(DENSE, scaled, normalize=True, dtype="float64")
    expected = K[:, ::2][1::2] @ np.linalg.solve(K[::2, ::2] + 0.1 * np.eye(89), scaled[::2, 0])
    model = ck.KernelRegressor(DENSE, standardize=False, alpha=0.1, dtype="float64")
    np.testing.assert_allclose(
        model.fit(scaled[::2], scaled[::2, 0]).predict(scaled[1::2]), expected
    )
    own = model.set_params(standardize=True).fit(WINE, GRAPES).predict(WINE)
    given = model.set_params(standardize=False).fit(scaled, GRAPES).predict(scaled)
    np.testing.assert_allclose(own, given, atol=1e-9)
    assert cross_val_score(ck.KernelClassifier(DENSE), WINE, GRAPES).mean() > 0.97


@pytest.mark.parametrize(
    "options",
    [
        {"network": FOR_IMAGES},
        {"network": DENSE, "flip": True},
        {"network": DENSE, "whitening": ck.ZCA()},
    ],
)
def test_flat_rows_stay_images_one_pixel_high_for_whatever_acts_along_them(options):
    flat, high = (
        ck.KernelClassifier(**options).fit(x, GRAPES).decision_function(x)
        for x in (WINE, WINE[:, None])
    )
    np.testing.assert_array_equal(flat, high)


def test_a_model_that_took_its_rows_as_pixels_goes_on_doing_so():
    model = ck.KernelClassifier(DENSE).fit(WINE[:, None], GRAPES)
    np.testing.assert_array_equal(
        model.decision_function(WINE), model.decision_function(WINE[:, None])
    )


def test_flat_rows_can_hold_signals():
    expected = ck.KernelClassifier(FOR_SIGNALS).fit(SIGNALS, LABELS).decision_function(SIGNALS)
    model, rows = ck.KernelClassifier(FOR_SIGNALS, image_shape=(20, 3)), SIGNALS.reshape(12, -1)
    np.testing.assert_array_equal(model.fit(rows, LABELS).decision_function(rows), expected)


@pytest.mark.parametrize("rank", [None, 16])
@pytest.mark.parametrize(
    ("first", "x"),
    [(ck.Dense(), SIGNALS[:, 0]), (ck.Conv((3,), 2), SIGNALS)],
    ids=["vectors", "signals"],
)
def test_models_are_saved_with_their_shapes_and_layers(first, x, rank, tmp_path):
    network = ck.Sequential(first, ck.LayerNorm(), ck.Sin(1.5, 0.5, 0.3), ck.Dense())
    model = ck.KernelClassifier(network, rank=rank).fit(x, LABELS)
    model.save(tmp_path / "model")
    loaded = ck.KernelClassifier.load(tmp_path / "model")
    assert loaded.network == network
    np.testing.assert_array_equal(loaded.decision_function(x / 2), model.decision_function(x / 2))
