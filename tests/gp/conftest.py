import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On tiny tiles, BLAS threads only wait for each other, and on a busy machine for long."""
    with threadpool_limits(1):
        yield
