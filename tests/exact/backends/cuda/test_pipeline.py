"""What crosses between the host and the device, and what happens when its memory runs out."""

from types import SimpleNamespace

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.exact.backends import open_engine
from convkernels.exact.gram.evaluator import Evaluator
from convkernels.exact.gram.spec import KernelSpec
from convkernels.exact.gram.tiles import Gram
from convkernels.exact.plan import make_plan
from tests.exact.backends.oracles import draw
from tests.peers import relative_error

from .test_layouts import IMAGES, POOLED, kernel

UNPOOLED = ck.presets.lap_net(2)
MANY = draw(18, 6, 6, 1).astype("float32")


def gram(side=8):
    spec = KernelSpec((UNPOOLED,), ("ntk",), ("mirror",), normalize=True)
    return Gram(spec, MANY, None, Runtime("cuda"), side)


def test_only_the_finished_tile_comes_back(gpu):
    actual = gram(32).to_array()[0]
    assert gpu.counts["bytes to the host"] == actual.nbytes + 2 * 8 * len(MANY)  # diagonal, peaks
    expected = kernel(MANY, None, UNPOOLED, "cpu", flip=True, normalize=True)
    assert relative_error(actual, expected) < 5e-4
    np.testing.assert_array_equal(actual, actual.T)
    np.testing.assert_array_equal(gram().to_array()[0], actual)


def test_the_next_tile_is_queued_before_one_is_handed_over(gpu):
    launches = [len(gpu.launches) for _ in gram().stream()]
    assert launches[-2] == launches[-1] > launches[-3]


def test_a_failure_does_not_lose_the_tile_before_it(gpu, monkeypatch):
    expected, start, calls = gram().to_array(), Evaluator.start, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise MemoryError
        return start(*arguments)

    monkeypatch.setattr(Evaluator, "start", failing)
    stream = gram().stream()
    np.testing.assert_array_equal(next(stream)[1], expected[:, :8, :8])
    with pytest.raises(MemoryError):
        next(stream)


def test_memory_that_was_taken_meanwhile_shrinks_the_batch(gpu):
    engine = open_engine("cuda", make_plan((POOLED,), (6, 6, 1)), True, "float32", 1, None)
    batch, done = engine.prepare(IMAGES), []
    expected = engine.cross(batch, batch, False, lambda pairs: None).get()
    gpu.taken = gpu.memory - gpu.used - 5000
    np.testing.assert_array_equal(engine.cross(batch, batch, False, done.append).get(), expected)
    assert gpu.counts["refusals"]
    assert sum(done) == pytest.approx(25)
    gpu.taken = gpu.memory - gpu.used - 1000
    with pytest.raises(MemoryError, match=r"no room for even four pairs.*nvidia-smi"):
        engine.cross(batch, batch, False, done.append)


class CudaTensor:
    """As much of PyTorch's as the library uses."""

    device, ndim = SimpleNamespace(type="cuda"), 4

    def __init__(self, on_device):
        self.on_device, self.cpu = on_device, on_device.get

    def detach(self):
        return self

    def is_floating_point(self):
        return True

    def element_size(self):
        return 4


@pytest.mark.parametrize("wrap", [lambda array: array, CudaTensor], ids=["cupy", "torch"])
def test_images_on_the_device_stay_there(gpu, wrap):
    expected = kernel(MANY, MANY[:3], UNPOOLED)
    x = gpu.asarray(np.moveaxis(MANY, 3, 1))
    gpu.counts.clear()
    actual = ck.kernel(UNPOOLED, wrap(x), wrap(x[:3]), kind="ntk", backend="cuda")
    np.testing.assert_array_equal(actual, expected)
    assert gpu.counts["bytes to the host"] < MANY.nbytes / 4
    on_host = ck.kernel(UNPOOLED, wrap(x), wrap(x[:3]), kind="ntk", backend="cpu")
    np.testing.assert_allclose(on_host, expected, rtol=1e-4)
    assert ck.KernelRegressor(UNPOOLED, backend="cpu").fit(wrap(x), np.arange(18.0))


def test_images_on_the_device_are_checked(gpu):
    images = MANY.copy()
    images[7, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r"X\[7\] has NaN"):
        kernel(gpu.asarray(images), None, UNPOOLED)
    with pytest.raises(ValueError, match="out of range"):
        kernel(gpu.asarray(MANY * 1e20), None, UNPOOLED)
