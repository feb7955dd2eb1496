import sys

import pytest

from convkernels.exact.backends.cuda import why_unavailable
from convkernels.exact.backends.cuda.trial import verdict

from .emulator import EmulatedCuPy


@pytest.fixture
def gpu(monkeypatch):
    """An emulated GPU, in place of CuPy."""
    for name, module in EmulatedCuPy().modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    why_unavailable.cache_clear()
    verdict.cache_clear()
    yield sys.modules["cupy"]
    why_unavailable.cache_clear()
