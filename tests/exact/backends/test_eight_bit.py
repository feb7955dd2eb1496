"""Products in 8 bits, against NumPy's in 64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convkernels.exact.backends.cpu import eight_bit
from convkernels.exact.backends.cpu.target import host

WITHHELD = {"as it is": (), "no VNNI": ("vnni",), "AVX2 alone": ("vnni", "avx512", "avx10", "amx")}


@pytest.fixture(params=WITHHELD.values(), ids=WITHHELD)
def _processor(request, monkeypatch):
    if not eight_bit.is_quick():
        pytest.skip("this processor has no AVX2, so it never multiplies in 8 bits")
    if request.param:
        kept = (x for x in host().features.split(",") if not any(k in x for k in request.param))
        target = host()._replace(features=",".join(kept))
        monkeypatch.setattr(eight_bit, "host", lambda: target)


def assert_exact(a, b):
    a, b = eight_bit.rounded(a)[0], eight_bit.rounded(b)[0]
    expected = a.astype(np.int64) @ b.astype(np.int64).T
    np.testing.assert_array_equal(eight_bit.multiply(a, eight_bit.Panels(b)), expected)


@pytest.mark.usefixtures("_processor")
@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 200), st.integers(1, 70), st.integers(0, 99))
def test_levels_are_multiplied_exactly(rows, columns, runs, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(size=(n, runs * eight_bit.TERMS)).astype("f4") for n in (rows, columns))
    a[rows // 2] = 0
    assert_exact(a, b)


@pytest.mark.usefixtures("_processor")
def test_the_largest_sums_do_not_overflow():
    """Each row meets itself and its negative, with its weight in few terms or in many."""
    rows = np.tile(np.tri(eight_bit.TERMS, dtype="f4"), 40)
    assert_exact(np.r_[rows, -rows], np.r_[rows, -rows])


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_rounding_errs_by_half_a_step_and_uses_the_levels(scale):
    rows = (scale * np.random.default_rng(0).normal(size=(9, 640))).astype("f4")
    levels, steps = eight_bit.rounded(rows)
    assert np.abs(levels - rows / steps[:, None]).max() <= 0.5001
    assert np.abs(levels).max(axis=1).min() > 50


@pytest.mark.usefixtures("_processor")
def test_arrays_that_do_not_fit_are_refused():
    levels = np.ones((2, 128), np.int8)
    for wrong in (levels[:, :70], levels.astype("f4")):
        with pytest.raises(ValueError, match="do not fit"):
            eight_bit.Panels(wrong)
        with pytest.raises(ValueError, match="do not fit"):
            eight_bit.multiply(wrong, eight_bit.Panels(levels))
