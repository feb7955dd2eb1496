"""Traced array code in ONNX Runtime, against NumPy on other values than it was traced with."""

import numpy as np
import pytest

from convkernels.data.resizing import stretched
from convkernels.learning.export import scan
from convkernels.learning.export.tracing import Untraceable
from convkernels.learning.model import Intake

SIGNALS = np.random.default_rng(0).normal(size=(3, 1, 6, 5)).astype(np.float32)
WIDE = np.random.default_rng(1).normal(size=(30, 700))


def in_place(x):
    y = x + 1
    y *= np.arange(5.0)
    return y


def through_onnx(function):
    intake = Intake.of(SIGNALS, False, None)
    model = scan.traced(lambda batch: {"out": function(batch.images)}, intake)
    return scan.session(model.SerializeToString()).run(None, {"pictures": SIGNALS})[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 0, ::-1, 1:4:2],
        lambda x: x[..., None, -2][:, :, 4:0:-2],
        lambda x: x[:, :, [[4, 0], [1, 1]]],
        lambda x: np.moveaxis(x, 3, 1).swapaxes(-1, -2),
        lambda x: np.pad(x, ((0, 0), (1, 0), (0, 2), (0, 0)), constant_values=3),
        lambda x: np.stack([x.std(axis=2), x.min(axis=2), np.linalg.norm(x, axis=2)], axis=-1),
        lambda x: np.quantile(x, [0.1, 0.5, 1], axis=(1, 2)).swapaxes(0, 1),
        lambda x: np.sort(x, axis=2)[:, :, -2:],
        lambda x: np.where((x > 0) & ~(x > 1), np.copysign(2, x - 0.5), np.clip(x, -1, 1.2)),
        lambda x: np.arcsinh(x.astype(float)) ** 2 + np.exp2(x) @ np.eye(5, 5, 1),
        lambda x: np.einsum("...ij,...ij->...", x, x[..., ::-1]),
        lambda x: x.argmin(axis=3) + (x != x.max(axis=2, keepdims=True)).sum(axis=3),
        lambda x: (x > 1.5).any(axis=3) | np.isfinite(1 / np.maximum(x, 0)).all(axis=3),
        lambda x: (x.reshape(-1, 30) @ WIDE).argmin(axis=1),
        lambda x: np.sinh(x) + np.arctan(x.astype(float)),
        in_place,
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_numpy_and_onnx_agree(function):
    np.testing.assert_allclose(through_onnx(function), function(SIGNALS), 1e-5, 1e-6)


@pytest.mark.parametrize(
    "function",
    [lambda x: x if x.max() > 0 else -x, lambda x: x[x > 0], np.asarray, np.fft.fft, np.cos],
)
def test_what_would_freeze_the_examples_values_is_refused(function):
    with pytest.raises(Untraceable):
        through_onnx(function)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_resizing_is_pillows_at_any_size(dtype):
    rng = np.random.default_rng(0)
    intake = Intake.of(np.ones((1, 20, 24, 3), dtype), True, None)
    model = scan.traced(lambda batch: {"out": batch.images}, intake)
    session = scan.session(model.SerializeToString())
    for size in [(20, 24), (1, 1), (24, 26), (25, 26), *rng.integers(2, 70, (40, 2))]:
        images = rng.integers(np.iinfo(dtype).max, size=(1, *size, 3), dtype=dtype)
        errors = abs(session.run(None, {"pictures": images})[0] - stretched(images, 20, 24))
        assert errors.max() <= 2  # where a sum falls halfway between two shades
        assert np.mean(errors > 0) < (0.02 if dtype == "uint8" else 0.1)
