import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convkernels.backends.cpu import eight_bit

pytestmark = pytest.mark.skipif(
    not eight_bit.can_multiply(1),
    reason="this processor has no AVX-512 VNNI, so it never runs this",
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 3), st.integers(1, 300), st.integers(0, 99))
def test_whole_numbers_are_multiplied_exactly(rows, panels, terms, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(-127, 128, (count, terms)) for count in (rows, 64 * panels))
    a[:, 0], b[:, -1] = 127, -127  # so that a level is 1
    a[rows // 2] = 0
    scales = 2.0 ** rng.integers(-30, 30, (rows, 1))
    room = np.full((rows + 1, len(b)), 7, np.float32)
    eight_bit.multiply(eight_bit.Left((a * scales).astype("f4")), eight_bit.Right(b), room[:rows])
    np.testing.assert_array_equal(room[:rows], a @ b.T * scales)
    assert (room[rows] == 7).all()


def test_arrays_that_do_not_fit_are_refused():
    left, right = eight_bit.Left(np.ones((2, 8), "f4")), eight_bit.Right(np.ones((64, 9)))
    with pytest.raises(ValueError, match="do not fit"):
        eight_bit.multiply(left, right, np.empty((2, 64), "f4"))
