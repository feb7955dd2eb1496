"""Averaging over a group, against the plain kernel of every view made by NumPy."""

import numpy as np
import pytest

import convkernels as ck

IMAGES = np.random.default_rng(0).normal(size=(3, 6, 6, 3))
TURNS = [lambda x, k=k: np.rot90(x, k, (1, 2)) for k in range(4)]
VIEWS = {
    "none": TURNS[:1],
    "mirror": [TURNS[0], lambda x: x[:, :, ::-1]],
    "mirrors": [*TURNS[::2], lambda x: x[:, :, ::-1], lambda x: x[:, ::-1]],
    "turns": TURNS,
    "all": TURNS + [lambda x, turn=turn: turn(x[:, ::-1]) for turn in TURNS],
}
EQUIVARIANT = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.GaussianPool(2), ck.Dense())


@pytest.mark.parametrize("symmetry", VIEWS)
@pytest.mark.parametrize(
    ("network", "features"),
    [
        (EQUIVARIANT, None),
        (EQUIVARIANT, ck.PatchFeatures(3, size=3).fit(IMAGES)),
        (ck.Sequential(ck.Conv(2), ck.ReLU(), ck.Dense()), None),
    ],
    ids=["equivariant", "patches", "even-filter"],
)
def test_the_kernel_is_the_mean_over_both_images_views(symmetry, network, features):
    options = {"kind": "ntk", "dtype": "float64", "features": features}
    views = np.concatenate([view(IMAGES) for view in VIEWS[symmetry]])
    count = len(VIEWS[symmetry])
    expected = ck.kernel(network, views, **options).reshape(count, 3, count, 3).mean(axis=(0, 2))
    np.testing.assert_allclose(
        ck.kernel(network, IMAGES, symmetry=symmetry, **options), expected, rtol=1e-6
    )
    diagonal = ck.kernel_diag(network, IMAGES, symmetry=symmetry, **options)
    np.testing.assert_allclose(diagonal, np.diag(expected), rtol=1e-6)


def test_a_store_knows_its_symmetry(tmp_path):
    model = ck.KernelRegressor(EQUIVARIANT, symmetry="all", store=tmp_path).fit(IMAGES, [1, 2, 3])
    with pytest.raises(ValueError, match="flip is 'all', not True"):
        model.set_params(symmetry="mirror").fit(IMAGES, [1, 2, 3])


def test_whole_image_whitening_is_refused_where_it_would_break_the_symmetry():
    with pytest.raises(ValueError, match="LocalZCA"):
        ck.KernelRegressor(symmetry="turns", whitening=ck.ZCA()).fit(IMAGES, [1, 2, 3])
