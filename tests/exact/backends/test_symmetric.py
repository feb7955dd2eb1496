"""The compiled products of small symmetric matrices, against dense float64 algebra."""

from functools import cache

import numpy as np
import pytest

from convkernels.exact.backends.cpu import symmetric
from convkernels.exact.backends.cpu.target import Target, host
from tests.exact.backends.oracles import draw

sides = pytest.mark.parametrize("side", [16, 48, 80])
targets = pytest.mark.usefixtures("_target")
dtypes = pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("float64", 1e-12)])


class OtherWidth(Target):
    """The other width of register. LLVM splits or joins them, so any processor runs its loops."""

    @property
    def vector_bytes(self):
        return 96 - host().vector_bytes


@pytest.fixture(scope="module", params=[Target, OtherWidth], ids=["own width", "other width"])
def _target(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(symmetric, "host", lambda: request.param(*host()))
        for name in ("_moments", "_updates"):
            patch.setattr(symmetric, name, cache(getattr(symmetric, name).__wrapped__))
        yield


@targets
@sides
@dtypes
def test_moments_are_weighted_sums_of_outer_products(side, dtype, atol):
    vectors = draw(3, 7, side).astype(dtype)
    places = np.array([[0, 6, 2, 2], [5, 1, 0, 0], [3, 0, 0, 0]])
    weights = np.array([[1, 0.5, 2, 0.25], [3, 1, 0, 0], [0, 0, 0, 0]])
    inside = vectors.astype(float)[:, places]
    expected = np.einsum("wt,nwti,nwtj->nwij", weights, inside, inside)
    actual = symmetric.window_moments(vectors, places, weights)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


@targets
@sides
@dtypes
@pytest.mark.parametrize("count", [1, 4])
def test_each_step_acts_on_the_eigenvalues(side, dtype, atol, count):
    steps = [(1.5 + k / 50, 0.5 + k / 40) for k in range(count)]
    bases = np.linalg.qr(draw(2, 3, side, side).astype(float))[0]
    y = w = np.linspace(0, 1, side)
    given = (bases * y @ bases.swapaxes(2, 3)).astype(dtype)
    for a, b in steps:
        y, w = y * (a - b * w), w * (a - b * w) ** 2
    actual = symmetric.newton_schulz(kept := given.copy(), steps)
    np.testing.assert_allclose(actual, bases * y @ bases.swapaxes(2, 3), rtol=0, atol=atol)
    np.testing.assert_array_equal(kept, given)


def test_plain_steps_converge_to_the_square_root():
    rows = draw(16, 80).astype(float)
    matrix = rows @ rows.T / np.sum(rows**2)
    root = symmetric.newton_schulz(matrix, [(1.5, 0.5)] * 12)
    np.testing.assert_allclose(root @ root, matrix, atol=1e-10)


def test_arrays_that_do_not_fit_are_refused():
    ones = np.ones((1, 1))
    for side, place in ((17, 0), (16, 2), (16, -1)):
        with pytest.raises(ValueError, match="do not fit"):
            symmetric.window_moments(np.ones((1, 2, side)), np.array([[place]]), ones)
    for shape in ((8, 8), (32, 16)):
        with pytest.raises(ValueError, match="do not fit"):
            symmetric.newton_schulz(np.ones(shape), [(1.5, 0.5)])
