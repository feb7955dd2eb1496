import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.exact.backends.oracles")
os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips one of its estimator checks

collect_ignore = ["browser"]  # make test-browser names it

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    # Many tests use networks that only a fixed 1×1 convolution would make into their kernel's.
    config.addinivalue_line("filterwarnings", "ignore:.*fixed random 1×1 convolution")
