import numpy as np
import pytest
from scipy import ndimage

import convkernels as ck

NOISE = np.random.default_rng(0).normal(size=(40, 21, 37, 2))
SMOOTH = ndimage.gaussian_filter(NOISE, (0, 0.7, 0.7, 0), mode="wrap") @ [[1, 0.8], [0, 0.6]]


def test_it_is_the_convolution_with_its_filters():
    fitted = ck.LocalZCA(5).fit(SMOOTH, channel_axis=-1)
    expected = np.zeros(SMOOTH.shape)
    for source, target in np.ndindex(2, 2):
        taps = fitted.matrix[None, :, :, source, target].astype(float)
        expected[..., target] += ndimage.correlate(SMOOTH[..., source], taps, mode="mirror")
    np.testing.assert_allclose(fitted.transform(SMOOTH, channel_axis=-1), expected, atol=1e-12)


def test_it_makes_neighbours_and_channels_uncorrelated():
    def moments(images):
        inner = images[:, 4:-4, 4:-4]
        return np.cov(np.c_[inner[:, :, 1:].reshape(-1, 2), inner[:, :, :-1].reshape(-1, 2)].T)

    white = ck.LocalZCA(7, 1e-6).fit(SMOOTH, channel_axis=-1).transform(SMOOTH, channel_axis=-1)
    assert moments(SMOOTH)[0, 2] > 0.5 * moments(SMOOTH)[0, 0]
    np.testing.assert_allclose(moments(white), np.eye(4), atol=0.06)


def test_it_commutes_with_turns_and_mirrors():
    stripes = np.cumsum(NOISE[:, :, :21, :1], axis=1)
    whiten = ck.LocalZCA(5).fit(stripes).transform
    for view in (lambda x: np.rot90(x, 1, (1, 2)), lambda x: x[:, ::-1]):
        np.testing.assert_allclose(whiten(view(stripes)), view(whiten(stripes)), atol=1e-5)


@pytest.mark.parametrize("images", [np.zeros((3, 12, 12, 1)), np.ones((1, 1, 2, 1))])
def test_blank_and_tiny_images_stay_finite(images):
    assert np.isfinite(
        ck.LocalZCA().fit(images, channel_axis=-1).transform(images, channel_axis=-1)
    ).all()


def test_an_even_window_has_no_centre():
    with pytest.raises(ValueError, match="odd"):
        ck.LocalZCA(4)
