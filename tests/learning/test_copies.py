import hashlib
import io
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.ndimage import gaussian_filter

from convkernels import data
from convkernels.learning.copies import copy_groups, detail, digests, fingerprints, matching

GARMENTS = data.sample().train.images


def scenes(count, side, seed=0):
    values = np.random.default_rng(seed).normal(size=(count, side, side, 1))
    values = gaussian_filter(values, (0, 1.2, 1.2, 0))
    return 128 + 30 * values / values.std()


def noisy(images, spread=3):
    return images + np.random.default_rng(1).normal(0, spread, images.shape)


def jpeg(images):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image[..., 0]).save(file, "JPEG", quality=80)
    return np.array([Image.open(file) for file in files])[..., None]


def grouped(images):
    """How many pictures are called copies of an earlier one."""
    return np.sum(copy_groups(images) != np.arange(len(images)))


def test_digests_depend_on_the_values_alone():
    images = GARMENTS[:20]
    forms = [images.astype(kind) for kind in ("f2", "f4", ">f8", "i8")] + [images.copy("F")]
    for form in forms:
        np.testing.assert_array_equal(digests(form), digests(images))
    assert len(set(digests(images))) == 20
    odd = np.array([[0.0, np.nan], [-0.0, -np.nan], [0.5, np.nan]]).reshape(3, 1, 1, 2)
    assert copy_groups(odd).tolist() == [0, 0, 2]
    large = np.array([2**60, 2**60 + 1]).reshape(2, 1, 1, 1)
    assert (digests(large) == digests(large.astype(float))).tolist() == [True, False]


def test_digests_are_the_same_on_every_machine():
    contents = [b"b\x01\x02", b"d" + struct.pack("<2d", 0.5, -3)]
    wanted = [struct.unpack("<q", hashlib.blake2b(c, digest_size=8).digest())[0] for c in contents]
    assert digests(np.array([1, 2, 0.5, -3]).reshape(2, 1, 2, 1)).tolist() == wanted


@settings(max_examples=40)
@given(arrays(np.int8, st.tuples(*map(st.integers, (0, 1, 1, 1), (9, 3, 9, 3)))))
def test_thin_inputs_are_grouped_just_when_equal(images):
    wanted = [next(k for k, other in enumerate(images) if (other == x).all()) for x in images]
    assert copy_groups(images).tolist() == wanted


@settings(max_examples=20)
@given(st.lists(st.integers(0, 11), max_size=30))
def test_exact_copies_stay_together_in_any_order(picks):
    pool = np.concatenate([scenes(10, 16), np.zeros((1, 16, 16, 1)), np.ones((1, 16, 16, 1))])
    groups = copy_groups(pool[picks])
    assert groups.dtype == np.int64
    assert groups.tolist() == [picks.index(pick) for pick in picks]


@pytest.mark.parametrize(
    "alter",
    [
        jpeg,
        noisy,
        lambda images: data.resize(data.resize(images, 48), 28),
        lambda images: 0.6 * images + 40,
        lambda images: images[:, :, ::-1],
        lambda images: noisy(np.rot90(images, 1, (1, 2))),
    ],
    ids=["jpeg", "noisy", "resized", "relit", "mirrored", "turned"],
)
def test_altered_garments_are_found(alter):
    groups = copy_groups(np.concatenate([GARMENTS[:80], alter(GARMENTS[:30])]))
    np.testing.assert_array_equal(groups[:80], np.arange(80))
    assert np.mean(groups[80:] == np.arange(30)) >= 0.85


def test_copies_of_tiny_symmetric_garments_are_found():
    images = data.resize(GARMENTS[:60], 8)
    groups = copy_groups(noisy(np.concatenate([images, images]), 2))
    assert np.mean(groups == np.arange(120) % 60) > 0.95


@pytest.mark.parametrize("side", [8, 12])
def test_noisy_shots_of_tiny_scenes_are_found(side):
    subjects = np.arange(160) // 4
    groups = copy_groups(noisy(scenes(40, side)[subjects]))
    np.testing.assert_array_equal(groups // 4, subjects)
    assert np.mean(groups == 4 * subjects) > 0.8


@pytest.mark.parametrize(
    ("count", "each", "side", "shift"), [(6, 20, 24, 4), (4, 100, 16, 3), (12, 2, 48, 12)]
)
def test_bursts_of_crops_are_found_whole(count, each, side, shift):
    wholes, subjects = scenes(count, side + shift), np.arange(count * each) // each
    corners = np.random.default_rng(2).integers(shift, size=(len(subjects), 2))
    crops = [
        wholes[k, i : i + side, j : j + side] for k, (i, j) in zip(subjects, corners, strict=True)
    ]
    np.testing.assert_array_equal(copy_groups(noisy(np.array(crops))), each * subjects)


def test_copies_are_found_among_many_with_no_details_kept(monkeypatch):
    monkeypatch.setattr(detail, "_KEPT", 0)
    images = scenes(1500, 10)
    groups = copy_groups(np.concatenate([images, noisy(images[:50, ::-1], 2)]))
    np.testing.assert_array_equal(groups, np.arange(1550) % 1500)


@pytest.mark.parametrize("scale", [1e-200, 1e300])
def test_oblong_colour_pictures_of_any_scale_with_missing_values(scale):
    images = scale * scenes(8, 90)[:, :40].repeat(3, axis=3)
    images[7, 3, 3] = np.nan
    assert copy_groups(np.concatenate([images, images[2:3] / 2])).tolist() == [*range(8), 2]


@pytest.mark.parametrize(("count", "side"), [(20, 28), (300, 28), (300, 10)])
def test_distinct_garments_are_no_copies(count, side):
    assert grouped(data.resize(GARMENTS[:count], side)) == 0


def test_classes_of_noisy_stripes_are_no_copies():
    rows, cols = np.indices((8, 8, 1))[:2]
    patterns = 195 * np.array([rows % 2, cols // 2 % 2, (rows + cols) // 2 % 2])
    assert grouped(noisy(patterns[[0] * 40 + [1] * 8 + [2] * 4], 5)) == 0


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_few_noisy_templates_are_classes_that_may_hold_copies(classes):
    images = noisy(scenes(classes, 24)[np.arange(60) % classes], 8)
    assert copy_groups(np.concatenate([images, images[5:6] + 9])).tolist() == [*range(60), 5]


def test_a_slow_pan_does_not_snowball():
    strip = scenes(1, 150, seed=3)[0, :24]
    frames = np.array([strip[:, k : k + 24] for k in range(0, 120, 3)])
    groups = copy_groups(np.concatenate([noisy(frames), scenes(120, 24)]))
    assert np.bincount(groups).max() <= 10


def test_correlations_are_those_of_the_overlaps():
    moved, still = np.random.default_rng(0).normal(size=(2, 1, 12, 12)).astype(np.float32)
    found = matching._correlations(moved, still)[:, 0, 3 + 2, 3 - 1]  # 2 down and 1 left
    for value, picture in zip(found, (moved[0], moved[0, ::-1, ::-1]), strict=True):
        a, b = picture[2:, :-1], still[0, :-2, 1:]
        assert value == pytest.approx((a * b).sum() / np.sqrt((a**2).sum() * (b**2).sum()), 1e-3)


def test_fingerprinting_holds_little_more_than_the_fingerprints(monkeypatch):
    monkeypatch.setattr(detail, "_KEPT", 0)
    images, peaks = np.random.default_rng(0).integers(256, size=(12_000, 8, 8, 1)), []
    for count in (6000, 12_000):
        tracemalloc.start()
        size = fingerprints(images[:count]).nbytes
        peaks.append((tracemalloc.get_traced_memory()[1], size))
        tracemalloc.stop()
    held, kept = np.subtract(peaks[1], peaks[0])
    assert held < 2 * kept
