"""Counts and other measurements: their scale, their intervals, and absurd ones among them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import convkernels as ck
from convkernels.learning.kernels import Part
from convkernels.learning.recipes.auto.measurements import without_absurd
from convkernels.learning.review.intervals import error_interval
from convkernels.learning.tasks import Values
from tests.learning.pictures import NET, QUICK, measured


def cells(counts, seed=0):
    rng, images = np.random.default_rng(seed), np.zeros((len(counts), 12, 12))
    for image, count in zip(images, counts, strict=True):
        np.add.at(image, tuple(rng.integers(12, size=(2, count))), rng.uniform(150, 250))
    return gaussian_filter(images, (0, 0.7, 0.7)) + rng.normal(40, 4, images.shape)


def skewed(count, seed):
    counts = np.exp(np.random.default_rng(seed).normal(1.5, 1, count)).astype(int).clip(0, 60)
    return cells(counts, seed), counts.astype(float)


@cache
def counter(seed=0):
    return ck.KernelRegressor(**QUICK).fit(*skewed(100, seed))


def test_intervals_cover_small_and_large_counts_alike():
    covered, within_two = [], []
    for seed in range(5):
        model, (images, counts) = counter(seed), skewed(200, 100 + seed)
        values, std = model.predict(images, return_std=True)
        (low, high), order = model.predict_interval(images, 0.9).T, np.argsort(values)
        assert np.all((low >= 0) & (low <= values * (1 + 1e-12)) & (values <= high))
        assert np.mean((high - low)[order[-50:]]) > 3 * np.mean((high - low)[order[:50]])
        covered.append(((low <= counts) & (counts <= high))[order].reshape(4, -1))
        within_two.append((np.abs(values - counts) <= 2 * std)[order].reshape(4, -1))
    assert 0.87 < np.mean(covered) < 0.95
    assert np.mean(covered, axis=(0, 2)).min() > 0.8
    assert np.mean(within_two, axis=(0, 2)).min() > 0.88


def test_a_count_is_never_negative_until_one_is_added(tmp_path):
    counter().save(tmp_path / "a.model")
    model, empty = ck.KernelRegressor.load(tmp_path / "a.model"), cells([0] * 40, 1) - 8
    np.testing.assert_array_equal(*(x.predict_interval(empty) for x in (model, counter())))
    assert min(model.predict(empty).min(), model.leave_one_out().min()) >= 0
    assert model.add(empty[:20], np.full(20, -5)).predict(empty[20:]).mean() < -1


def test_roots_are_fitted_where_they_are_what_the_pictures_show():
    rng = np.random.default_rng(0)
    shades = rng.uniform(0, 1, 40)
    images = rng.normal(0, 3, (40, 8, 8)) + 100 * shades[:, None, None] * np.eye(8)
    noisy = np.abs(shades + rng.normal(0, 0.02, 40))
    model = ck.KernelRegressor(**QUICK).fit(images, np.c_[noisy**4, noisy**0.5, noisy**4 - 1])
    assert model._model.method.warp.roots.tolist() == [True, False, False]
    assert model.predict_interval(images[:5]).shape == (5, 3, 2)
    _, std = model.predict(images[:5], return_std=True, per_output=True)
    _, covariance = model.predict(images[:5], return_cov=True, per_output=True)
    np.testing.assert_allclose(covariance.diagonal().T, std**2, rtol=1e-3)


def test_a_count_gets_a_flatter_kernel_but_not_on_plain_pixels():
    counts = np.random.default_rng(0).integers(0, 12, 60)
    parts = ck.KernelRegressor(**QUICK).fit(cells(counts), counts - 1.0)._model.kernel.parts
    flattened = {part.sharpness < 0.375 for part in parts if "whitened" in str(part)}
    assert flattened == {True}
    assert all(part.sharpness == 0.375 for part in parts if "plain" in str(part))


def test_a_flat_part_gives_no_wild_value_beyond_its_radius():
    rows = np.r_[np.random.default_rng(0).normal(size=(30, 3)), [[40, 0, 0]]]
    part = replace(Part.fit(None, rows[:30], False), sharpness=1e-3)
    points, guesses = part.points(part.vectors(rows)), []
    for radius in (None, points["square"][:30].max() ** 0.5):
        products = points["values"] @ points["values"].T
        kernel = np.exp(replace(part, radius=radius).exponents(points, points, products))
        assert np.linalg.eigvalsh(kernel).min() > -1e-9
        weights = np.linalg.solve(kernel[:30, :30] + 1e-6 * np.eye(30), rows[:30, 0])
        guesses.append(kernel[30, :30] @ weights)
    assert guesses[0] > 20
    assert 0 < guesses[1] < rows[:30, 0].max()


def test_the_radius_grows_with_what_is_added():
    counts = np.random.default_rng(0).integers(0, 12, 60)
    model = ck.KernelRegressor(normalize=False, **QUICK).fit(cells(counts), counts - 1.0)
    before = model._model.kernel.parts[0].radius
    many = np.random.default_rng(1).integers(20, 80, 60)
    model.add(cells(many, 2)[:30], many[:30] - 1.0)
    assert model._model.kernel.parts[0].radius > 2 * before
    assert model.score(cells(many, 2)[30:], many[30:] - 1.0) > 0.6


@pytest.mark.filterwarnings("ignore:the added values")
@pytest.mark.parametrize("absurd", [9999, -999])
def test_an_absurd_value_is_named_and_does_no_harm(absurd):
    (images, counts), new = skewed(60, 0), skewed(20, 1)[0]
    weights, spoilt = np.arange(60) != 7, np.where(np.arange(60) == 7, absurd, counts)
    with pytest.warns(UserWarning, match=rf"picture 7 \({absurd}\)"):
        model = ck.KernelRegressor(**QUICK).fit(images, spoilt)
    expected = ck.KernelRegressor(**QUICK).fit(images, counts, weights)
    np.testing.assert_allclose(model.predict_interval(new), expected.predict_interval(new))
    with pytest.warns(UserWarning, match="already in the model"):
        assert len(model.add(images[7:8], counts[7:8])._model.examples.present) == 60
    with pytest.warns(UserWarning, match="picture 60"):
        assert len(model.add(new[:1], [absurd])._model.examples.present) == 60


@pytest.mark.filterwarnings("ignore:not learning")
@pytest.mark.parametrize("law", ["normal", "lognormal", "exponential", "poisson"])
def test_long_tails_are_seldom_called_absurd(law):
    draws = getattr(np.random.default_rng(0), law)(size=(300, 50)).astype(float)
    assert np.mean([without_absurd(Values.encode(x)).withheld is not None for x in draws]) < 0.02


@pytest.mark.filterwarnings("ignore:not learning")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(40, 300), st.integers(1, 3), st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_a_few_stand_ins_are_found_in_any_unit(count, wrong, unit, origin):
    values = np.random.default_rng(count).normal(size=count)
    values[:wrong] = 999
    withheld = without_absurd(Values.encode(unit * (values + origin))).withheld
    assert np.flatnonzero(withheld).tolist() == list(range(wrong))


@pytest.mark.parametrize("options", [{}, {"rank": 16}])
def test_a_named_network_has_intervals_even_without_its_pictures(options, tmp_path):
    (images, values), (new, truth) = measured(150), measured(400, 1)
    model = ck.KernelRegressor(NET, alpha="auto", normalize=False, **options)
    model.fit(images, values - 12.8).save(tmp_path / "a.model")
    low, high = ck.KernelRegressor.load(tmp_path / "a.model").predict_interval(new, 0.8).T
    assert 0.72 < np.mean((low <= truth - 12.8) & (truth - 12.8 <= high)) < 0.88
    with pytest.raises(ValueError, match="needs at least 999 pictures"):
        model.predict_interval(new, 0.999)


@pytest.mark.parametrize("size", [1, 4])
def test_the_errors_interval_holds_the_true_error(size):
    rng, groups = np.random.default_rng(0), np.arange(40 * size) // size
    errors = rng.laplace(0, 0.5**0.5, (400, 40))[:, groups]  # a root mean square of 1
    low, high = np.array([error_interval(each**2, groups) for each in errors]).T
    assert np.mean((low < 1) & (high > 1)) > 0.93
    assert np.median(high / low) < 3.5
