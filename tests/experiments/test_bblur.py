import numpy as np
import pytest

from convkernels.experiments.bblur import BlurResult, bblur

SMALL = {"radii": [1], "width": 8, "epochs": 4, "repeats": 1, "batch_size": 16}


def halves(count, seed):
    """Noisy images that are bright on the left or on the right, as their labels say."""
    left = np.arange(count) % 2 == 0
    images = np.random.default_rng(seed).integers(0, 100, (count, 6, 6, 1), dtype=np.uint8)
    images[left, :, :3] += 150
    images[~left, :, 3:] += 150
    return images, np.where(left, "left", "right")


DATA = (*halves(96, 0), *halves(100, 1))


def test_a_local_blur_keeps_the_position_that_global_pooling_loses():
    result = bblur(*DATA, **SMALL | {"radii": [3, 1]})
    assert result.names == ["1", "3 (GAP)"]
    assert result.accuracy.shape == (2, 1, 4)
    assert result.average[0, 0] > 0.95
    assert result.average[1, 0] < 0.7


def test_a_run_is_seeded_and_does_not_depend_on_the_others():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 4, 4, 1)), rng.integers(0, 5, 400)
    noise, options = (X[:32], y[:32], X, y), SMALL | {"epochs": 2, "repeats": 3}
    alone = bblur(*noise, **options).accuracy
    together = bblur(*noise, **options | {"radii": [0, 1]}).accuracy
    np.testing.assert_array_equal(alone[0], together[1])
    assert np.ptp(alone[0], axis=0).any()  # the repeats differ
    assert not np.array_equal(bblur(*noise, **options, flip=True).accuracy, alone)


def test_the_plot_shows_the_last_ten_of_eighty_epochs_and_the_best():
    accuracy = np.broadcast_to(np.arange(80) / 100, (2, 2, 80)) + np.array([[0], [0.1]])
    average, best = BlurResult((0, 16), accuracy, flip=True, side=32).plot().axes[0].lines
    np.testing.assert_allclose(average.get_xydata(), [[0, 79.5], [16, 79.5]])
    np.testing.assert_allclose(best.get_ydata(), [84, 84])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"radii": []}, "at least one radius"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"device": "abacus"}, "can't use the device 'abacus'"),
        ({"y": DATA[1][:5]}, "one label for every image"),
        ({"X_test": DATA[2][:, :4]}, r"X_test's are \(4, 6, 1\)"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        bblur(**dict(zip(["X", "y", "X_test", "y_test"], DATA, strict=True)) | SMALL | change)
