"""The claims of Li et al. 2019, each against a computation written from the paper alone."""

from itertools import product

import numpy as np
import pytest

import convkernels as ck
from convkernels.presets import lap_net

RNG = np.random.default_rng(1)
KINDS = ["nngp", "ntk"]


def kernel(network, *images, **options):
    return ck.kernel(network, *images, dtype="float64", channel_axis=-1, **options)


def appendix_a(x, z, depth, gamma):
    """K^(L) and Θ^(L), as tensors [i, j, i′, j′], with q = 3 and c_σ = 2."""

    def trace(tensor):  # over the patch D_{ij,i′j′}
        padded, (p, q) = np.pad(tensor, 1), tensor.shape[:2]
        shifts = product(range(3), repeat=2)
        return sum(padded[a : a + p, b : b + q, a : a + p, b : b + q] for a, b in shifts)

    pairs = (x, z), (x, x), (z, z)
    sigma = [trace(np.einsum("ijc,klc->ijkl", a, b)) + gamma**2 for a, b in pairs]
    theta = sigma[0]
    for _ in range(depth):
        sx, sz = (np.sqrt(np.einsum("ijij->ij", s)) for s in sigma[1:])
        norms = [np.multiply.outer(a, b) for a, b in ((sx, sz), (sx, sx), (sz, sz))]
        angles = [np.arccos(np.clip(s / n, -1, 1)) for s, n in zip(sigma, norms, strict=True)]
        k = [
            2 / 9 * n * (np.sin(t) + (np.pi - t) * np.cos(t)) / (2 * np.pi)
            for n, t in zip(norms, angles, strict=True)
        ]
        last = 2 / 9 * (np.pi - angles[0]) / (2 * np.pi) * theta + k[0]
        sigma, theta = [trace(each) + gamma**2 for each in k], trace(last) + gamma**2
    return {"nngp": k[0], "ntk": last}


def equation_1(tensor, c):
    side, padded = len(tensor), np.pad(tensor, c)
    total = sum(
        np.einsum("ijij->", padded[a : a + side, b : b + side, d : d + side, e : e + side])
        for a, b, d, e in product(range(2 * c + 1), repeat=4)
    )
    return total / (2 * c + 1) ** 4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("gamma", "radius"), [(0, 0), (0, 2), (3, 0), (0.7, 1)])
def test_lap_net_is_appendix_a_read_out_by_equation_1(gamma, radius, kind):
    x, z = RNG.normal(size=(2, 2, 5, 5, 3))
    paper = [[equation_1(appendix_a(a, b, 3, gamma)[kind], radius) for b in z] for a in x]
    ours = kernel(lap_net(3, radius, gamma=gamma, channels=3), x, z, kind=kind)
    # The paper sums over the 25 pixels where Dense averages, and has c_σ/q² in its last layer.
    np.testing.assert_allclose(ours * 25 * 2 / 9, paper, rtol=1e-9)
    if not gamma:  # then the first layer's variance is just another factor
        np.testing.assert_allclose(kernel(lap_net(3, radius), x, z, kind=kind) * 27 / 2, ours)


@pytest.mark.parametrize("kind", KINDS)
def test_radius_0_is_no_pooling_and_a_full_radius_is_global(kind):
    x, body = RNG.normal(size=(4, 6, 6, 2)), lap_net(3)[:-2]
    flat = kernel(ck.Sequential(*body, ck.Dense()), x, kind=kind)
    np.testing.assert_array_equal(kernel(lap_net(3, 0), x, kind=kind), flat)
    pooled = kernel(ck.Sequential(*body, ck.GlobalAvgPool(), ck.Dense()), x, kind=kind)
    for radius in (5, 9):
        factor = (6 / (2 * radius + 1)) ** 4
        np.testing.assert_allclose(kernel(lap_net(3, radius), x, kind=kind), factor * pooled)


def test_equation_1_is_a_box_blur_of_the_features():
    x = RNG.normal(size=(3, 6, 6, 1))
    padded = np.pad(x, [(0, 0), (2, 2), (2, 2), (0, 0)])
    blurred = np.mean([padded[:, a : a + 6, b : b + 6] for a, b in np.ndindex(5, 5)], axis=0)
    expected = np.tensordot(blurred, blurred, [(1, 2, 3)] * 2)
    outer = np.multiply.outer(x[0, ..., 0], x[1, ..., 0])
    assert equation_1(outer, 2) == pytest.approx(expected[0, 1])
    np.testing.assert_allclose(
        36 * kernel(ck.Sequential(ck.LocalAvgPool(2), ck.Dense()), x), expected
    )


def regress(network, x, y, z, alpha=0.0, **options):
    options |= {"normalize": False, "standardize": False, "dtype": "float64", "channel_axis": -1}
    return ck.KernelRegressor(network, alpha=alpha, **options).fit(x, y).predict(z)


@pytest.mark.parametrize("kind", KINDS)
def test_corollary_4_1_global_pooling_is_translation_augmentation(kind):
    (x, z), y = RNG.normal(size=(2, 5, 4, 3, 2)), RNG.normal(size=5)
    flat = lap_net(2, padding="circular")
    pooled = ck.Sequential(*flat[:-2], ck.GlobalAvgPool(), ck.Dense())
    shifted = np.concatenate([np.roll(x, shift, (1, 2)) for shift in np.ndindex(4, 3)])
    augmented = regress(flat, shifted, np.tile(y, 12), z, kind=kind)
    np.testing.assert_allclose(regress(pooled, x, y, z, kind=kind), augmented, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("patches", [0, 5, 40])
@pytest.mark.parametrize("alpha", [0.0, 0.01])
def test_corollary_4_2_the_flipped_kernel_is_flip_augmentation(alpha, patches, kind):
    (x, z), y = RNG.normal(size=(2, 6, 7, 7, 2)), RNG.normal(size=6)
    network = ck.Sequential(*lap_net(2)[:-2], ck.GlobalAvgPool(), ck.Dense())
    options = {"kind": kind, "features": ck.PatchFeatures(patches, 3).fit(x) if patches else None}
    doubled = regress(network, np.r_[x, x[:, :, ::-1]], np.r_[y, y], z, alpha, **options)
    flipped = regress(network, x, y, z, alpha / 2, flip=True, **options)
    np.testing.assert_allclose(flipped, doubled, atol=1e-5)
