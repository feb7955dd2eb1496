import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from convkernels._support.threads import blas_limit


def threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _three_threads():
    with blas_limit(1):  # loads SciPy's BLAS
        pass
    with threadpool_limits(3, "blas"):
        if threads() != {3}:
            pytest.skip("threadpoolctl cannot set this BLAS's threads")
        yield


def test_a_limit_never_raises_the_threads():
    with blas_limit(8):
        assert threads() == {3}
        with blas_limit(1), blas_limit(2):
            assert threads() == {1}
        assert threads() == {3}


def test_an_error_lifts_the_limit():
    with pytest.raises(KeyError), blas_limit(1):
        raise KeyError
    assert threads() == {3}


def test_threads_may_leave_in_the_order_that_they_came():
    inside, leave = threading.Event(), threading.Event()

    def hold():
        with blas_limit(1):
            inside.set()
            leave.wait(60)

    (other := threading.Thread(target=hold)).start()
    inside.wait(60)
    with blas_limit(2):
        during = threads()
        leave.set()
        other.join()
        assert (during, threads()) == ({1}, {2})
    assert threads() == {3}
