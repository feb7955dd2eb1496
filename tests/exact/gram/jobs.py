"""The small job that the tests of stores and clusters share, also with their subprocesses."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.gram import Gram, KernelSpec

NETWORK = ck.Sequential(ck.Conv(3, weight_var=2.0), ck.ReLU(), ck.LocalAvgPool(1), ck.Dense())
SPEC = KernelSpec((NETWORK,), ("nngp", "ntk"), ("mirror",), normalize=True)
# Arithmetic and not a random generator, whose stream may change: a committed store depends on them.
IMAGES = (np.arange(29 * 16).reshape(29, 4, 4, 1) ** 2 % 251).astype(np.uint8)
TRAIN, TEST = IMAGES[:19], IMAGES[19:]


class CountingGram(Gram):
    """Records which tiles are computed in this process."""

    def __init__(self, x=TRAIN, z=None, spec=SPEC, side=4, backend="cpu", **runtime):
        super().__init__(spec, x, z, Runtime(backend, **runtime), side)
        self.computed = []

    def compute(self, tile, advance):
        self.computed.append(tile)
        return super().compute(tile, advance)


def assert_identical(matrices, expected):
    assert np.stack([matrix[:, :] for matrix in matrices]).tobytes() == expected.tobytes()


def python(code, *arguments):
    """Start another process, with this module's names and `store` at hand."""
    prelude = "from tests.exact.gram.jobs import *\nfrom convkernels.exact.gram import store\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + code, *map(str, arguments)],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
