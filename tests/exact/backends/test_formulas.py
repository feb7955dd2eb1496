"""The formulas' rounding, on NumPy arrays."""

from types import SimpleNamespace

import numpy as np
import pytest

from convkernels.exact.backends.formulas import FORMULAS

FLOAT32 = SimpleNamespace(dtype="float32", maximum=np.maximum, sqrt=np.sqrt)


def test_no_float32_variance_correlates_with_itself_below_one():
    first, last = np.array([1, 4], np.float32).view(np.uint32)  # every case, up to a power of 4
    for start in range(first, last, 1 << 20):
        variance = np.arange(start, start + (1 << 20), dtype=np.uint32).view(np.float32)
        _, inverse = FORMULAS["relu"].summarize(FLOAT32, variance)
        correlation = variance.astype(float) * (inverse * inverse)
        assert 1 <= correlation.min() < correlation.max() < 1 + 5e-7


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_variance_whose_inverse_is_denormal_has_no_finite_summary():
    variance = np.array([8e37, 9e37], np.float32)
    sigma, inverse = FORMULAS["relu"].summarize(FLOAT32, variance)
    np.testing.assert_array_equal(inverse * inverse < np.finfo("float32").tiny, [False, True])
    np.testing.assert_array_equal(np.isinf(sigma), [False, True])
