import numpy as np
import pytest
import torch
from scipy import ndimage

from convkernels.nn import BoxBlur

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 5, 7))


@pytest.mark.parametrize(("padding", "mode"), [("same", "constant"), ("circular", "wrap")])
@pytest.mark.parametrize(("radius", "step"), [(0, 1), (1, 1), (4, 2), (4, 3), (1, 2), (9, 1)])
def test_equals_scipys_filter(radius, step, padding, mode):
    taps = np.arange(-radius, radius + 1) % step == 0
    expected = IMAGES
    for axis in (2, 3):
        expected = ndimage.correlate1d(expected, taps / taps.sum(), axis, mode=mode)
    actual = BoxBlur(radius, step, padding)(torch.tensor(IMAGES))
    np.testing.assert_allclose(actual, expected, atol=1e-14)


def test_gradients_count_the_windows_that_hold_each_pixel():
    image = torch.zeros(1, 1, 3, 3, requires_grad=True)
    BoxBlur(1)(image).sum().backward()
    np.testing.assert_allclose(9 * image.grad[0, 0], [[4, 6, 4], [6, 9, 6], [4, 6, 4]], rtol=1e-6)


def test_refusals():
    with pytest.raises(ValueError, match="radius must be at least 0"):
        BoxBlur(-1)
    with pytest.raises(ValueError, match="'same', 'circular'"):
        BoxBlur(1, padding="zeros")
    with pytest.raises(TypeError, match="needs floats"):
        BoxBlur(1)(torch.zeros(1, 1, 3, 3, dtype=torch.uint8))
