"""What "auto" must choose for small signs, rare classes, faint bands and many pictures."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession
from scipy.ndimage import gaussian_filter

import convkernels as ck
from convkernels.learning.recipes.auto import candidates, settings
from convkernels.learning.recipes.auto.sample import stratified
from convkernels.learning.tasks import Classes, Values

LOW = {"effort": "low", "n_jobs": 1, "channel_axis": -1}


@pytest.fixture
def change(monkeypatch):
    def changed(name, **values):
        monkeypatch.setattr(settings, name, replace(getattr(settings, name), **values))

    return changed


def grain(blurs, side, seed):
    noise = np.random.default_rng(seed).normal(size=(len(blurs), side, side, 1))
    images = np.array([gaussian_filter(x, (b, b, 0)) for x, b in zip(noise, blurs, strict=True)])
    return 128 + 30 * images / images.std((1, 2), keepdims=True)


def specks(count, side, seed, blur=2.0):
    """Noisy grain, of which every second picture has one bright pixel; and where that is."""
    rng = np.random.default_rng(seed)
    images = grain([blur] * count, side, seed) + rng.normal(0, 4, (count, side, side, 1))
    labels, (rows, cols) = np.arange(count) % 2, rng.integers(6, side - 6, (2, count))
    images[np.arange(count), rows, cols, 0] += 70 * labels
    return images, labels, np.c_[rows, cols]


def scratched(count, seed, upright):
    images = grain([0.7] * count, 12, seed)
    images[np.arange(count), np.random.default_rng(seed).integers(2, 10, count), 1:11] = 255
    return images.swapaxes(1, 2) if upright else images


def grains_and_level_scratches(count):
    """Three grains, which gain from every symmetry, and the class 3, which has a direction."""
    labels = np.arange(count) % 3
    images = np.r_[grain(0.6 + labels / 10, 12, 0), scratched(30, 1, False)]
    return images, np.r_[labels, [3] * 30]


def test_one_odd_pixel_is_found_and_the_evidence_lies_on_it(tmp_path):
    ck.KernelClassifier(**LOW).fit(*specks(30, 96, 0)[:2]).save(tmp_path / "a.model")
    model, (new, labels, places) = ck.KernelClassifier.load(tmp_path / "a.model"), specks(20, 96, 1)
    assert "extremes" in model.description_
    assert model.score(new, labels) >= 0.95
    margins, maps = model.decision_function(new[:6]), model.evidence(new[:6])
    assert np.ptp(margins - 2 * np.sign(margins) * maps.sum((1, 2))) < 1e-3
    peaks = [np.unravel_index(each.argmax(), each.shape) for each in maps[1::2]]
    assert np.abs(peaks - places[1:6:2]).max() <= 4


@pytest.mark.parametrize("has_speck", [True, False])
def test_the_largest_side_is_paid_for_only_if_a_pilot_gains(has_speck, change, monkeypatch):
    change("CANDIDATES", fine_up_to=32, pilot=16)
    images, labels, _ = specks(30, 96, 0)
    images = images if has_speck else grain([2] * 30, 96, 0)
    seen, add = {}, candidates.Trials.add

    def noting(trials, source):
        if source.family == "fine":
            seen[source.resolution.size] = len(trials.sample)
        add(trials, source)

    monkeypatch.setattr(candidates.Trials, "add", noting)
    ck.KernelClassifier(symmetry="mirrors", **LOW).fit(images, labels)
    assert seen[96, 96] == (30 if has_speck else 16)


@hypothesis_settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=30), st.integers(40, 200))
def test_no_class_in_the_sample_is_left_short(sizes, most):
    labels = np.repeat(np.arange(len(sizes)), 2 * np.array(sizes))
    rows = stratified(Classes.encode(labels), most, 0)
    assert len(set(rows)) == min(most, len(labels))
    taken = np.bincount(labels[rows], minlength=len(sizes))
    enough = taken >= np.minimum(np.bincount(labels), 5)
    assert enough.sum() >= min(len(sizes), most // 5)


def test_rare_large_measurements_are_sampled():
    values = np.r_[np.random.default_rng(0).random(5000), 30, 31, 32]
    assert {5000, 5001, 5002} <= set(stratified(Values.encode(values), 100, 0))


def test_a_symmetry_does_not_erase_a_rare_class(change):
    change("SAMPLE", most=200)
    images, labels = grains_and_level_scratches(450)
    model = ck.KernelClassifier(**LOW)
    assert model.fit(images[-180:], labels[-180:]).symmetry_ == "all"
    model.fit(np.r_[images, scratched(4, 2, True)], np.r_[labels, [4] * 4])
    assert np.mean(model.predict(scratched(30, 3, True)) == 4) >= 0.8


def test_a_symmetry_does_not_erase_an_added_class(tmp_path):
    ck.KernelClassifier(**LOW).fit(*grains_and_level_scratches(90)).save(tmp_path / "a.model")
    model = ck.KernelClassifier.load(tmp_path / "a.model")
    assert model.add(grain([2] * 10, 12, 5), [5] * 10).symmetry_ == "all"
    model.add(scratched(10, 2, True), [4] * 10).save(tmp_path / "a.model")
    model = ck.KernelClassifier.load(tmp_path / "a.model")
    new = np.r_[scratched(20, 3, False), scratched(20, 4, True)]
    assert model.symmetry_ == "none"
    assert model.score(new, np.repeat([3, 4], 20)) >= 0.9


@pytest.mark.parametrize("telling", ["faint", "strong"])
def test_a_faint_band_counts_if_it_tells_and_not_if_it_is_noise(telling, tmp_path):
    labels = np.arange(80) % 2
    signal, noise = grain(0.7 + 0.6 * labels, 12, 0), grain([0.5] * 80, 12, 1)
    images = np.concatenate([signal, noise] if telling == "faint" else [noise, signal], axis=3)
    images *= [1e-3, 20]
    ck.KernelClassifier(**LOW).fit(images[:40], labels[:40]).save(tmp_path / "a.model")
    assert ck.KernelClassifier.load(tmp_path / "a.model").score(images[40:], labels[40:]) >= 0.95


def test_pictures_beyond_the_sample_get_wider_features(change):
    change("SAMPLE", most=40)
    change("WIDENING", full_width_from=160)
    labels = np.arange(160) % 2
    model = ck.KernelClassifier(**LOW).fit(grain(0.7 + labels / 5, 16, 0), labels)
    parts, narrow = model._model.kernel.parts, settings.EFFORTS["low"].narrow
    wide = [part for part in parts if part.block.filter.places.shape[2] > narrow.channels]
    assert sum(part.share for part in wide) >= 1 - (40 / 160) ** 0.7 - 1e-6
    filters = [part.block.filter for part in wide]
    assert {(each.size, each.dilation) for each in filters} == {(3, 1), (3, 2), (1, 1)}


def test_high_effort_adds_a_third_layer_and_many_pictures_compress_the_rows(change, tmp_path):
    change("SAMPLE", most=40)
    change("WIDENING", full_width_from=100)
    labels = np.arange(140) % 2
    images, new = np.split(grain(0.7 + labels / 2, 12, 0), [120])
    model = ck.KernelClassifier(**LOW | {"effort": "high", "symmetry": "mirror"})
    model.fit(images[:100], labels[:100], 1 + np.arange(100) % 3, groups=np.arange(100) // 2)
    parts = [str(part) for part in model._model.kernel.parts]
    assert any("one layer deeper" in part and "compressed" in part for part in parts)
    model.add(images[100:], labels[100:120], groups=range(100, 120)).save(tmp_path / "a.model")

    loaded, expected = ck.KernelClassifier.load(tmp_path / "a.model"), model.predict_proba(new)
    assert loaded.score(new, labels[120:]) >= 0.9
    np.testing.assert_array_equal(loaded.predict_proba(new), expected)
    np.testing.assert_allclose(loaded.predict_proba(new[:, :, ::-1]), expected, atol=0.02)
    loaded.export(tmp_path / "a.onnx")
    session = InferenceSession(tmp_path / "a.onnx")
    (found,) = session.run(["probabilities"], {"pictures": new})
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(("variety", "is_compressed"), [(5, True), (0.1, False)])
def test_rows_stay_whole_if_neighbours_differ_only_slightly(variety, is_compressed, change):
    change("SAMPLE", most=40)
    change("WIDENING", full_width_from=80)
    labels = np.arange(80) % 4
    images = grain([1] * 4, 12, 0)[labels] + variety * grain([1] * 80, 12, 1)
    model = ck.KernelClassifier(**LOW, find_copies=False).fit(images, labels)
    assert ("compressed" in model.description_) == is_compressed


@pytest.mark.parametrize(("noise", "is_rounded"), [(0.3, True), (0, False)])
def test_rows_are_rounded_only_where_the_errors_hide_it(noise, is_rounded, change):
    change("WIDENING", most_unrounded=0)
    rng = np.random.default_rng(0)
    contrast = rng.uniform(0.5, 1.5, 60)
    images = 128 + (grain([1], 8, 0) - 128) * contrast[:, None, None, None]
    model = ck.KernelRegressor(find_copies=False, **LOW)
    model.fit(images, contrast + rng.normal(0, noise, 60))
    assert ("8 bits" in model.description_) == is_rounded


def test_many_classes_add_little_more_to_a_file_than_their_weights(change, tmp_path):
    change("SAMPLE", most=40)
    images, sizes = np.random.default_rng(0).integers(0, 255, (400, 4, 4, 1), np.uint8), []
    for classes in (2, 200):
        model = ck.KernelClassifier(symmetry="mirror", alpha=0.1, **LOW)
        model.fit(images, np.arange(400) % classes).save(tmp_path / "a.model")
        sizes.append((tmp_path / "a.model").stat().st_size - model._model.points.nbytes)
    assert sizes[1] - sizes[0] < 1.8 * model.dual_coef_.nbytes
    loaded = ck.KernelClassifier.load(tmp_path / "a.model")
    for name in ("examples.targets", "method.selection_bias"):
        np.testing.assert_array_equal(*(attrgetter(name)(each._model) for each in (loaded, model)))
