import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from convkernels._support import threads as module
from convkernels._support.threads import blas_limit, limit_worker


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


class PerThread(threading.local):
    """A library that keeps a setting for each thread, as MKL does."""

    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


def test_a_setting_for_each_thread_is_restored_by_that_thread(monkeypatch):
    library = PerThread()
    assert module._is_per_thread(library)
    monkeypatch.setattr(module, "_libraries", lambda: ([], [library]))
    first, second = blas_limit(2), blas_limit(1)
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        assert (library.num_threads, other.submit(lambda: library.num_threads).result()) == (2, 1)
        first.__exit__(None, None, None)
        assert library.num_threads == 8
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(lambda: library.num_threads).result() == 8
    with blas_limit(1), ThreadPoolExecutor(1, initializer=limit_worker) as pool:
        assert pool.submit(lambda: library.num_threads).result() == 1
