"""The shipped source, compiled for real GPUs."""

import re
import sys

import numpy as np
import pytest

import convkernels as ck
from convkernels.exact.backends.cuda.source import source
from tests.strategies import ACTIVATIONS

from .nvrtc import CIFAR, DEEP, compile_cubin, layout_codes, variant_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")

EVERYTHING = ck.Sequential(
    *(layer for each in dict.fromkeys(ACTIVATIONS) for layer in (ck.Conv(2), each)),
    ck.Residual([ck.Conv(5, bias_var=0.1), ck.ReLU()]),
    ck.Dense(),
)


@pytest.mark.parametrize("planes", [1, 2], ids=["nngp", "ntk"])
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_relu_path_stays_in_registers(architecture, planes):
    _, report = compile_cubin(source(variant_of(DEEP, CIFAR, planes=planes)), architecture)
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert int(re.search(r"Used (\d+) registers", report)[1]) * 3 * 256 <= 65_536
    assert "smem" not in report  # a static array would take from the dynamic limit


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("sm_80", {"dtype": "float32", "on_chip": False}),
        ("sm_80", {"dtype": "float64", "planes": 1, "records": True}),
        ("sm_90", {"dtype": "float32", "planes": 1, "records": True}),
        ("sm_90", {"dtype": "float64"}),
    ],
)
def test_every_formula_compiles(architecture, options):
    variant = variant_of(EVERYTHING, (6, 6, 1), **options)
    cubin, report = compile_cubin(source(variant), architecture)
    assert cubin.startswith(b"\x7fELF")
    assert f"Compiling entry function 'run_stage' for '{architecture}'" in report


@pytest.mark.parametrize(
    ("architecture", "network", "planes"),
    [("sm_90", DEEP, 2), ("sm_80", ck.presets.lap_net(2), 2)],
    ids=["sheets", "columns"],
)
def test_the_layouts_stay_in_registers(architecture, network, planes):
    """``python -m tests.exact.backends.cuda.nvrtc`` compiles them all, for both architectures."""
    _, report = compile_cubin(layout_codes(network, CIFAR, planes)[0].text, architecture)
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report


def test_an_oblong_filter_and_a_fitted_activation_compile():
    network = ck.Sequential(ck.Conv((1, 2)), ck.Elementwise(np.tanh), ck.GlobalAvgPool())
    assert compile_cubin(source(variant_of(network, (6, 6, 1))), "sm_90")[0].startswith(b"\x7fELF")
