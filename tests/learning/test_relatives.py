"""The finder, on copies whose originals are known."""

import hashlib
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.ndimage import gaussian_filter

from benchmarks import conditions
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.relatives import Relatives, digests, kept_together, without_large
from convkernels.learning.relatives.names import sources
from convkernels.learning.relatives.signatures import Harmonics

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


def pictures(images):
    return Pictures(images, Runtime("cpu", progress=False))


def copy_groups(images):
    return Relatives.among(pictures(images)).families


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
@given(arrays(np.int8, st.tuples(*map(st.integers, (1, 1, 1, 1), (9, 3, 9, 3)))))
def test_thin_inputs_are_grouped_just_when_equal(images):
    wanted = [next(k for k, other in enumerate(images) if (other == x).all()) for x in images]
    assert copy_groups(images).tolist() == wanted


@settings(max_examples=20)
@given(st.lists(st.integers(0, 11), min_size=1, max_size=30))
def test_exact_copies_stay_together_in_any_order(picks):
    pool = np.concatenate([scenes(10, 16), np.zeros((1, 16, 16, 1)), np.ones((1, 16, 16, 1))])
    assert copy_groups(pool[picks]).tolist() == [picks.index(pick) for pick in picks]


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
    assert np.mean(groups[:80] == np.arange(80)) >= 0.95
    assert np.mean(groups[80:] == groups[:30]) >= 0.9


def test_copies_of_tiny_symmetric_garments_are_found():
    images = data.resize(GARMENTS[:60], 8)
    groups = copy_groups(noisy(np.concatenate([images, images]), 2))
    assert np.mean(groups[:60] == groups[60:]) > 0.95
    assert len(set(groups)) > 50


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


def test_copies_are_found_among_more_pictures_than_one_cell_holds():
    images = scenes(2100, 16)
    groups = copy_groups(np.concatenate([images, noisy(images[:50, ::-1], 2)]))
    np.testing.assert_array_equal(groups[:2100], np.arange(2100))
    assert np.mean(groups[2100:] == np.arange(50)) > 0.95


@pytest.mark.parametrize("scale", [1e-200, 1e300])
def test_oblong_colour_pictures_of_any_scale(scale):
    images = scale * scenes(8, 90)[:, :40].repeat(3, axis=3)
    assert copy_groups(np.concatenate([images, images[2:3] / 2])).tolist() == [*range(8), 2]


@pytest.mark.parametrize(("count", "side"), [(20, 28), (70, 28), (300, 28), (300, 10)])
def test_garments_shade_into_each_other_and_are_hardly_ever_grouped(count, side):
    assert grouped(data.resize(GARMENTS[:count], side)) <= count // 40


@pytest.mark.parametrize("condition", [conditions.augmented, conditions.video, conditions.rig])
def test_the_conditions_that_users_bring_are_found_whole(condition):
    shots = condition(conditions.as_bytes(scenes(20, 32)), np.arange(20), np.random.default_rng(0))
    np.testing.assert_array_equal(
        copy_groups(shots.images), shots.subjects.searchsorted(shots.subjects)
    )


@settings(max_examples=15)
@given(
    st.floats(0, 360),
    st.floats(0.72, 1),
    st.floats(-0.1, 0.1),
    st.booleans(),
    st.sampled_from([24, 40]),
)
def test_a_copy_is_found_at_any_turn_and_zoom(degrees, zoom, shift, mirrored, width):
    images = scenes(12, 40)[:, :30, :width]
    copy = conditions.warped(images[4], degrees, zoom, (shift, 0))[:, :: 1 - 2 * mirrored]
    assert copy_groups(np.concatenate([images, [copy]])).tolist() == [*range(12), 4]


def test_where_relatives_are_common_a_smaller_gap_counts():
    shots = conditions.augmented(GARMENTS[:40], np.arange(40), np.random.default_rng(0))
    groups = copy_groups(shots.images).reshape(40, 3)
    assert np.mean(np.ptp(groups, axis=1) == 0) >= 0.85


def test_a_long_pan_is_one_family_though_its_ends_share_nothing():
    strip = scenes(1, 150, seed=3)[0, :24]
    frames = np.array([strip[:, k : k + 24] for k in range(0, 120, 2)])
    assert copy_groups(np.r_[noisy(frames), scenes(60, 24)]).tolist() == [0] * 60 + [
        *range(60, 120)
    ]


def test_pictures_that_are_all_one_scene_stand_apart_from_nothing():
    assert np.bincount(copy_groups(noisy(scenes(1, 24)[[0] * 30]))).max() < 8


def test_a_quarter_turn_multiplies_each_coefficient_by_a_power_of_i():
    harmonics, images = Harmonics(32, 32), scenes(3, 32)
    own, turned = (
        harmonics.coefficients(harmonics.views(x)[:, 40])
        for x in (images, np.rot90(images, 1, (2, 1)))
    )
    np.testing.assert_allclose(turned, own * 1j**harmonics.frequencies, atol=1e-4)


@settings(max_examples=10)
@given(st.permutations(range(36)), st.integers(1, 35))
def test_adding_pictures_finds_what_looking_at_all_would(order, first):
    subjects = np.array(order) // 3
    shots = conditions.augmented(scenes(12, 24), np.arange(12), np.random.default_rng(0)).images[
        order
    ]
    found = Relatives.among(pictures(shots[:first])).extended(pictures(shots[first:])).families
    assert found.tolist() == [subjects.tolist().index(each) for each in subjects]


def test_without_finding_only_exact_copies_count():
    images = np.r_[scenes(9, 16), scenes(9, 16)[:1], noisy(scenes(9, 16)[:1])]
    names = [f"clip_frame{k}.png" for k in range(11)]
    assert Relatives.among(pictures(images), names, False).families.tolist() == [*range(9), 0, 10]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (f"train/cat/7_jpg.rf.{'a' * 32}.jpg", f"valid/cat/7_jpg.rf.{'b' * 32}.jpg", True),
        (f"train/7_jpg.rf.{'a' * 32}.jpg", f"test/7_jpg.rf.{'b' * 32}.jpg", True),
        (f"cat/7_jpg.rf.{'a' * 32}.jpg", f"dog/7_jpg.rf.{'b' * 32}.jpg", False),
        ("cat/7.jpg", "cat/cat_original_7.jpg_0b1c2d3e-aaaa-bbbb-cccc-0123456789ab.jpg", True),
        ("cat/7.jpg", "cat\\7_aug_2.png", True),
        ("cat/7.jpg", "cat/7 - Copy (2).jpg", True),
        ("ok/belt3_frame_0012.png", "bad/belt3_frame_0480.png", True),
        ("ok/belt3_frame_0012.png", "ok/belt4_frame_0012.png", False),
        ("cat/img (1).jpg", "cat/img (2).jpg", False),
        ("cat/wireframe1.jpg", "cat/wireframe2.jpg", False),
        ("ok/frame_1.png", "ok/frame_2.png", False),
        ("aug/2024-aug-01.jpg", "aug/2024-aug-02.jpg", False),
        ("train/7.jpg", "test/7.jpg", False),
        ("a/cat/7.jpg", "b/cat/7.jpg", False),
    ],
)
def test_names_count_only_where_they_plainly_say_so(first, second, same):
    assert (len(set(sources([first, second]))) == 1) == same


def test_names_join_copies_that_the_pixels_cannot_show():
    names = [f"cat/{k // 2}_jpg.rf.{k:032x}.jpg" for k in range(8)]
    assert Relatives.among(pictures(scenes(8, 16)), names).families.tolist() == [
        0,
        0,
        2,
        2,
        4,
        4,
        6,
        6,
    ]


@pytest.mark.parametrize(
    ("alike", "others", "is_kept"), [(4, 0, True), (9, 2, False), (9, 9, True)]
)
def test_a_family_that_is_most_of_a_class_is_how_the_class_looks(alike, others, is_kept):
    images = noisy(scenes(30, 16)[[0] * alike + [*range(1, 21 + others)]])
    strata = (np.arange(len(images)) >= alike + others) * 1
    copies, one_scene = kept_together(Relatives.among(pictures(images)), strata)
    assert (copies[:alike] == 0).all() == is_kept
    assert one_scene.sum() == (0 if is_kept else alike)


def test_a_class_of_one_scene_is_one_subject_if_the_others_are_made_of_scenes_too():
    subjects = np.arange(42) // 6
    relatives = Relatives.among(pictures(noisy(scenes(7, 16)[subjects])))
    copies, one_scene = kept_together(relatives, (subjects + 2) // 3)
    assert copies.tolist() == (6 * subjects).tolist()
    assert not one_scene.any()


def test_only_a_family_that_is_a_large_share_is_parted():
    families = np.r_[[0] * 30, [30] * 9, [39] * 3, 42:200]
    assert without_large(families).tolist() == [*range(30), *families[30:]]
