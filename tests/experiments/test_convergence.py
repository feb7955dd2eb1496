import numpy as np
import pytest

import convkernels as ck
from convkernels.exact.reference import pair_kernel
from convkernels.experiments.convergence import ConvergenceResult, convergence

IMAGES = np.random.default_rng(0).normal(size=(3, 4, 4, 1))
NETWORK = ck.presets.lap_net(3)


def test_wide_networks_are_gaussian_with_the_kernels_covariance_and_narrow_ones_are_not():
    result = convergence(IMAGES, NETWORK, widths=[64, 1], networks=100)
    assert result.widths == (1, 64)
    assert result.samples.shape == (2, 5000, 3)
    assert result.ks_distance[1] < 0.03 < 0.1 < result.ks_distance[0]
    assert result.covariance_error[1] < 0.08


def test_the_default_is_the_resnet_and_a_longer_run_extends_a_shorter():
    short, long = (convergence(IMAGES, widths=[2, 3], networks=n, outputs=4) for n in (1, 2))
    expected, _ = pair_kernel(ck.presets.resnet_gp(), IMAGES[0], IMAGES[1])
    assert short.kernel[0, 1] == pytest.approx(expected)
    np.testing.assert_array_equal(long.samples[:, :4], short.samples)
    assert not np.allclose(long.samples[:, 4:], short.samples)


def test_the_plot_and_the_summaries_of_a_known_distribution():
    kernel = np.array([[4.0, 1.0], [1.0, 2.0]])
    exact = np.random.default_rng(0).multivariate_normal([0, 0], kernel, 50_000)
    result = ConvergenceResult((3, 10), np.stack([2 * exact, exact]), kernel)
    np.testing.assert_allclose(result.covariance_error, [3, 0], atol=0.05)
    np.testing.assert_allclose(result.ks_distance, [0.161, 0], atol=0.01)

    density, quantiles, moments = np.reshape(result.plot().axes, (3, 2))
    peaks = [axes.patches[0].get_data().values.max() for axes in density]
    np.testing.assert_allclose(peaks, [0.2, 0.4], atol=0.015)
    slopes = [np.polyfit(*axes.lines[0].get_data(), 1)[0] for axes in quantiles]
    np.testing.assert_allclose(slopes, [2, 1], rtol=0.05)
    np.testing.assert_allclose(moments[0].lines[0].get_xydata(), [[1 / 3, 4 / 3]], rtol=0.05)


def test_refusals():
    with pytest.raises(ValueError, match="at least one width"):
        convergence(IMAGES, widths=[])
    with pytest.raises(ValueError, match="first image is always 0"):
        convergence(0 * IMAGES, NETWORK)
    with pytest.raises(ValueError, match="no finite twin"):
        convergence(IMAGES, ck.Sequential(ck.Conv(), ck.Exponential(), ck.Dense()))
