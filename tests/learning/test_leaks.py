"""Copies and groups never help to predict each other. With random labels, help is plain to see."""

import io

import numpy as np
import pytest
from PIL import Image

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.data import Split
from convkernels.learning.fitting import splits
from convkernels.learning.tasks import Classes
from tests.learning.pictures import NET, QUICK, blobs, noisy, stripes

X, LABELS = blobs(30, 16), np.arange(30) % 2
KINDS = {"exact": {"network": NET}, "rank": {"network": NET, "rank": 16}, "auto": QUICK}

every_kernel = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)


def compressed(images):
    def one(image):
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=80)
        return np.asarray(Image.open(file))

    return np.array([one(image) for image in images])


def sets_left_out(model):
    return sorted(each.tolist() for each in model._model.examples.sampling.shared())


@every_kernel
def test_copies_are_left_out_as_if_they_were_named(options):
    images, labels = np.r_[X, X, compressed(X)], np.tile(LABELS, 3)
    found = ck.KernelClassifier(**options).fit(images, labels)
    named = ck.KernelClassifier(**options).fit(images, labels, groups=np.arange(90) % 30)
    np.testing.assert_array_equal(found.leave_one_out(True), named.leave_one_out(True))
    assert np.mean(found.leave_one_out() == labels) < 0.75


@every_kernel
@pytest.mark.parametrize("copied", [noisy, compressed, lambda x: x // 4 * 3 + 20])
def test_added_copies_join_their_originals(options, copied, tmp_path):
    ck.KernelClassifier(**options).fit(X, LABELS).save(tmp_path / "a.model", "rank" in options)
    model = ck.KernelClassifier.load(tmp_path / "a.model")
    model.add(np.r_[copied(X[:20]), blobs(20, 16, seed=1)], np.arange(40) % 2)
    assert sets_left_out(model) == [[k, 30 + k] for k in range(20)]


def test_copies_join_named_groups_and_groups_join_across_adds():
    model = ck.KernelClassifier(NET).fit(X[[*range(8), 0]], LABELS[:9], groups=[*"aabcdefg", "g"])
    model.add(X[8:10], [0, 1], groups=["c", "new"])
    assert sets_left_out(model) == [[0, 1, 7, 8], [3, 9]]
    with pytest.warns(UserWarning, match="fitted with groups"):
        model.add(X[10:12], [0, 1])
    assert sets_left_out(model) == [[0, 1, 7, 8], [3, 9]]


@every_kernel
def test_a_known_picture_takes_its_new_label(options):
    images, labels = stripes(20)
    wrong = np.r_[2, labels[1:]]
    model = ck.KernelClassifier(alpha=0.1, **options).fit(images, wrong)
    with pytest.warns(UserWarning, match="2 of these .* replaces the old one for 1"):
        model.add(images[:2].astype(float), labels[:2])
    assert model.classes_.tolist() == [0, 1]
    assert model.leave_one_out().tolist() == labels.tolist()


def test_pictures_of_a_class_that_look_alike_are_no_copies():
    images, labels = stripes(60, 3, 16)
    assert sets_left_out(ck.KernelClassifier(NET).fit(images, labels)) == []


def test_a_class_of_one_picture_and_its_copy_is_not_predicted_from_itself():
    images = np.r_[X, noisy(X[:1])]
    model = ck.KernelClassifier(NET).fit(images, np.r_[2, LABELS[1:], 2])
    assert sets_left_out(model) == [[0, 30]]
    alike = ck.KernelClassifier(NET).fit(noisy(X[np.arange(12) % 6]), np.arange(12) % 6)
    assert sets_left_out(alike) == []


def split_of(images, labels):
    return Split(images[..., None], labels, np.arange(len(labels)))


def test_a_held_out_fifth_keeps_copies_and_groups_whole():
    subjects = np.arange(60) % 30
    train, test = splits.held_out(split_of(np.r_[X, noisy(X)], subjects % 2), 0, subjects // 2)
    assert len(test) == 12
    assert not {*subjects[train.names] // 2} & {*subjects[test.names] // 2}


def test_only_training_pictures_that_are_sure_to_give_a_test_away_are_withheld():
    train = split_of(X[:20], LABELS[:20])
    test = split_of(np.r_[compressed(X[3:4]), X[5:6], X[21:23]], LABELS[:4])
    apart = splits.apart(
        Classes.encode(train.labels), train, test, np.r_[:20, 20, 21, 7, 22], Runtime()
    )
    assert np.flatnonzero(apart.examples.withheld).tolist() == [5, 7]
    assert apart.relatives.tolist() == [3, -1, -1, -1]
