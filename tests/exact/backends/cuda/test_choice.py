"""Which engine "auto" and "cuda" open, and what they say."""

import sys
import warnings

import pytest

import convkernels as ck
from convkernels.exact.backends import open_engine
from convkernels.exact.plan import make_plan
from convkernels.exact.preprocessing import PatchFeatures

from .test_launches import NETWORK

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("error")]


def chosen(backend, features=None):
    plan = make_plan((NETWORK,), (6, 6, 8))
    return open_engine(backend, plan, True, "float32", 1, features).name


def fail(*args, **kwargs):
    raise RuntimeError("cudaErrorInsufficientDriver")


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert chosen("auto") == "cpu"
    with pytest.raises(ValueError, match=r"CuPy is not installed.*cupy-cuda12x"):
        chosen("cuda")


def test_without_a_driver(gpu):
    gpu.cuda.runtime.getDeviceCount = fail
    assert chosen("auto") == "cpu"
    with pytest.raises(ValueError, match=r"cudaErrorInsufficientDriver.*nvidia-smi"):
        chosen("cuda")


@pytest.mark.parametrize("features", [None, PatchFeatures(2)], ids=["pixels", "features"])
def test_auto_tries_a_plan_once(gpu, features):
    assert chosen("cpu", features) == "cpu"
    assert not gpu.launches
    assert chosen("auto", features) == "cuda"
    assert gpu.launches
    gpu.launches.clear()
    assert chosen("auto", features) == "cuda"
    assert not gpu.launches


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda code: code.replace("b[p % 2], cov[p]", "b[p / 2], cov[p]"), "disagreed"),
        (fail, "failed .RuntimeError: cudaError"),
    ],
    ids=["wrong", "broken"],
)
def test_auto_warns_once_and_uses_the_cpu(gpu, edit, message):
    gpu.edit = edit
    with pytest.warns(RuntimeWarning, match=f"the GPU {message}"):
        assert chosen("auto") == "cpu"
    with warnings.catch_warnings(action="error"):
        assert chosen("auto") == "cpu"


def test_auto_falls_back_to_the_general_kernel(gpu):
    plan = make_plan((ck.presets.lap_net(2, 1),), (6, 6, 1))
    gpu.edit = lambda code: code.replace("position != track.seam", "position != 2")
    with pytest.warns(RuntimeWarning, match="disagreed.*slower kernel"):
        engine = open_engine("auto", plan, True, "float32", 1, None)
    assert (engine.name, engine.uses_layouts) == ("cuda", False)


def test_an_older_card_gets_the_general_kernel(gpu):
    plan = make_plan((ck.presets.lap_net(2, 1),), (6, 6, 1))
    assert open_engine("cuda", plan, True, "float32", 1, None).uses_layouts
    gpu.capability = "75"
    assert not open_engine("cuda", plan, True, "float32", 1, None).uses_layouts
