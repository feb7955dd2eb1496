import sys

import pytest

from convkernels.backends.cuda import why_unavailable
from convkernels.backends.cuda.trial import passes_trial

from .emulator import EmulatedCuPy


@pytest.fixture
def gpu(monkeypatch):
    """An emulated GPU, in place of CuPy."""
    monkeypatch.setitem(sys.modules, "cupy", EmulatedCuPy())
    why_unavailable.cache_clear()
    passes_trial.cache_clear()
    yield sys.modules["cupy"]
    why_unavailable.cache_clear()
