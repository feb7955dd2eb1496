"""The threshold, under other orders, defects among the good, look-alikes and teaching."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels.learning.inspection.calibration import standing_out
from tests.inspection.parts import blobs, brightened, flagged, good, inspector, marked, shots


def test_the_order_of_the_pictures_changes_nothing():
    images = np.r_[blobs(30), shots(blobs(5, 1), 10)]
    order, new = np.random.default_rng(0).permutation(40), brightened(blobs(10, 2), 60)
    first, second = inspector().fit(images), inspector().fit(images[order])
    assert first.threshold_ == second.threshold_
    np.testing.assert_array_equal(first.score_samples(new), second.score_samples(new))
    np.testing.assert_array_equal(first.suspects(), order[second.suspects()])


@pytest.mark.parametrize("rows", [[7], [3, 20]])
def test_defects_among_the_good_are_named_and_blind_nothing(rows, tmp_path):
    images = good(30)
    images[rows] = marked(images[rows], 5, 5, seed=1)[0]
    images[rows[1:]] = 255 - images[rows[1:]] // 2  # another kind of defect
    with pytest.warns(UserWarning, match=rf"X\[{rows[0]}\].* out far"):
        inspector().fit(images).save(tmp_path / "a.model")
    model = ck.KernelInspector.load(tmp_path / "a.model")
    assert model.standing_out_.tolist() == sorted(model.suspects()[: len(rows)]) == rows
    assert flagged(model, marked(good(20, seed=2), 5, 5)[0]) == 1
    assert flagged(model, good(60, seed=3)) < 0.15

    with pytest.warns(UserWarning, match="out far"):  # the whole folder again changes nothing
        assert flagged(model.add(images), images[rows]) == 1
    assert flagged(model.add(images[rows]), images[rows]) == 0
    assert not len(model.standing_out_)


def test_a_defect_in_an_added_sample_is_kept_out_too():
    more = good(30, seed=1)
    more[4] = marked(more[4:5], 5, 5)[0]
    model = inspector().fit(good(20))
    with pytest.warns(UserWarning, match=r"X\[4\] stands out"):
        model.add(more)
    assert model.standing_out_.tolist() == [24]
    assert flagged(model, marked(good(20, seed=2), 5, 5)[0]) == 1


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(-3, 100), min_size=1, max_size=40))
def test_only_a_few_of_the_highest_scores_stand_out(values):
    scores = np.array(values)
    odd = standing_out(scores)
    assert odd.sum() <= len(scores) / 5
    assert (scores[odd] > 1.5 * max(scores[~odd].max(), 1)).all()


@pytest.mark.filterwarnings("ignore:.*unlike even each other")
@pytest.mark.parametrize("count", [1, 3, 24])
def test_teaching_false_alarms_makes_them_good_and_keeps_the_defects_caught(count):
    def printed(images):  # each with a harmless pattern of its own
        patterns = np.random.default_rng(0).choice([-45, 45], (len(images), 6, 6))
        return images + np.pad(patterns, ((0, 0), (9, 9), (9, 9)))

    model, odd = inspector().fit(good(40)), printed(good(count, seed=1))
    threshold, bad = model.threshold_, marked(good(20, seed=2), 4, 4)[0]
    assert flagged(model, odd) == 1
    model.add(odd)
    assert flagged(model, odd) == flagged(model, shots(odd, count)) == 0
    assert flagged(model, bad) == 1
    assert model.threshold_ == threshold or count > 19


def test_a_taught_picture_passes_though_the_banks_are_full():
    model = inspector().fit(good(100, (32, 32)))
    odd = np.random.default_rng(0).uniform(0, 160, (1, 32, 32))
    assert flagged(model, odd) == 1
    assert flagged(model.add(odd), shots(odd, 3)) == 0


def test_a_fair_sample_makes_up_for_too_few_pictures():
    with pytest.warns(UserWarning, match="at least 19"):
        model = inspector().fit(good(6))
    model.add(good(60, seed=1))
    assert 0 < flagged(model.set_params(false_alarms=0.2), good(100, seed=2)) < 0.3


def test_added_shots_that_no_finder_sees_do_not_lower_the_threshold():
    parts = blobs(30)
    model = inspector(0.2, find_copies=False).fit(parts)
    assert model.threshold_ == model.add(shots(parts, 90)).threshold_


def test_a_fair_sample_raises_a_threshold_that_is_too_low():
    def mixed(count, seed):  # a quarter are of a varied kind that the first pictures lacked
        return np.r_[good(3 * count, seed=seed), blobs(count, seed)]

    model = inspector(0.1).fit(good(10))
    assert model.threshold_ < model.add(mixed(20, 1)).threshold_
    assert flagged(model, mixed(30, 2)) < 0.2


def test_odd_pictures_do_not_make_the_old_ones_seem_one_scene():
    model = inspector(0.2).fit(shots(blobs(1, 9), 30))
    assert model.threshold_ == model.add(blobs(4)).add(blobs(4, 1)).add(blobs(4, 2)).threshold_


def test_many_odd_pictures_leave_the_threshold_and_say_so():
    model = inspector().fit(good(30))
    with pytest.warns(UserWarning, match="unlike even each other.*fit again"):
        assert model.threshold_ == model.add(blobs(25)).threshold_


def test_another_rate_needs_no_new_fit(tmp_path):
    images, new = good(40), good(30, seed=1)
    inspector().fit(images).set_params(false_alarms=0.4).save(tmp_path / "a.model")
    moved, fresh = ck.KernelInspector.load(tmp_path / "a.model"), inspector(0.4).fit(images)
    assert (moved.false_alarms, moved.threshold_) == (0.4, fresh.threshold_)
    np.testing.assert_array_equal(moved.predict(new), fresh.predict(new))
    with pytest.warns(UserWarning, match="at least 99"):
        moved.set_params(false_alarms=0.01)
    with pytest.raises(ValueError, match="between 0 and 1"):
        moved.set_params(false_alarms=5)


@pytest.mark.parametrize(("kinds", "count"), [(1, 40), (4, 60), (8, 40), (20, 80)])
def test_kinds_of_part_on_a_rig_do_not_weaken_it(kinds, count):
    scenes = blobs(kinds, 9)
    model, new = inspector().fit(shots(scenes, count)), shots(scenes, 60, 1)
    assert flagged(model, brightened(new, 50)) > 0.9
    assert flagged(model, new) < 0.15


def test_poses_that_differ_in_one_place_do_not_weaken_it():
    def posed(poses, seed):  # on a plain, grainy part, a glaring feature has a shape for each pose
        images = np.random.default_rng(seed).normal(120, 2, (len(poses), 32, 32))
        images[:, 10:20, 10:20] += 2 * (blobs(14, 9, 10)[poses] - 128)
        return images

    model = inspector().fit(posed(np.r_[np.arange(59) % 13, 13], 0))
    new = posed(np.arange(40) % 13, 1)
    assert flagged(model, new) < 0.2
    new[:, 25:28, 4:7] += 25
    assert flagged(model, new) > 0.9


def test_shots_of_one_part_do_not_raise_the_false_alarms_on_new_parts():
    parts, new = blobs(30), shots(blobs(100, 1), 100, 9)
    assert flagged(inspector().fit(shots(parts, 90)), new) < 0.12
    assert flagged(inspector(find_copies=False).fit(shots(parts, 90)), new) > 0.5
    model = inspector().fit(shots(parts, 30, 8))
    for seed in range(4):
        model.add(shots(parts, 30, seed))
    assert flagged(model, new) < 0.12
