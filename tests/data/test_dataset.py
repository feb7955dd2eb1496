import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convkernels.data import DataError, Split, holdout, resize, sample, subset


def split_of(labels):
    numbers = np.arange(len(labels))
    return Split(numbers.reshape(-1, 1, 1, 1), np.array(labels), numbers.astype(str))


def test_indexing_keeps_images_labels_and_names_together():
    part = split_of(list("abcd"))[np.array([3, 1])][:1]
    assert (len(part), part.images.item(), part.labels[0], part.names[0]) == (1, 3, "d", "3")
    with pytest.raises(TypeError, match="slice"):
        part[0]


@given(st.lists(st.integers(0, 5), min_size=7, max_size=80), st.floats(0.01, 0.99))
def test_holdout_is_a_stratified_partition(labels, fraction):
    train, test = holdout(split_of(labels), fraction)
    assert sorted([*train.images.ravel(), *test.images.ravel()]) == list(range(len(labels)))
    assert set(train.labels) == set(labels)
    assert len(test) > 0
    for label, count in Counter(labels).items():
        assert abs((test.labels == label).sum() - fraction * count) <= 1


def test_holdout_follows_its_seed():
    split = split_of([0, 1] * 50)
    first, again, other = (holdout(split, seed=seed)[1].names.tolist() for seed in (0, 0, 1))
    assert first == again != other
    assert len(first) == 20


def test_holdout_needs_a_class_with_two_images():
    with pytest.raises(DataError, match="no class has two"):
        holdout(split_of([0, 1, 2]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32, np.float64])
def test_resize_averages_detail_that_is_too_fine(dtype):
    stripes = np.zeros((1, 60, 60, 2), dtype)
    stripes[:, ::2, :, 0] = 200
    resized = resize(stripes, (12, 20))
    assert (resized.shape, resized.dtype) == ((1, 12, 20, 2), dtype)
    np.testing.assert_allclose(resized[0, 2:-2, :, 0], 100, atol=1)
    assert not resized[..., 1].any()


def test_sample_is_the_start_of_fashion_mnist():
    data = sample()
    assert data.train.images.shape == data.test.images.shape == (1000, 28, 28, 1)
    assert data.train.labels[:6].tolist() == [9, 0, 0, 3, 0, 2]
    assert data.test.labels[:6].tolist() == [9, 2, 1, 1, 6, 1]
    assert data.train.images[0].sum() == 76247
    assert data.class_names[9] == "Ankle boot"


def test_importing_loads_neither_pillow_nor_pooch():
    code = "import sys, convkernels.data; sys.exit(bool({'PIL', 'pooch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(0, 9), st.data())
def test_a_subset_is_stratified_seeded_and_nested(labels, seed, drawing):
    split, count = split_of(labels), drawing.draw(st.integers(1, len(labels)))
    part, whole = subset(split, count, seed), subset(split, len(split), seed)
    assert sorted(whole.images.ravel()) == list(range(len(split)))
    assert part.names.tolist() == whole.names[:count].tolist()
    assert part.labels.tolist() == [labels[k] for k in part.images.ravel()]
    drawn, sizes = Counter(part.labels.tolist()), Counter(labels)
    assert len(drawn) == min(count, len(sizes))
    # No class's next image would bring it to a smaller share than another class had to spare.
    assert max((drawn[c] - 1) / sizes[c] for c in sizes) <= min(drawn[c] / sizes[c] for c in sizes)


def test_subsets_differ_by_their_seed_and_cannot_exceed_the_split():
    split = split_of([0] * 60 + [1] * 30)
    first, second = (subset(split, 9, seed) for seed in (0, 1))
    assert Counter(first.labels.tolist()) == {0: 6, 1: 3}
    assert set(first.names) != set(second.names)
    with pytest.raises(ValueError, match="there are 90 images"):
        subset(split, 91)
