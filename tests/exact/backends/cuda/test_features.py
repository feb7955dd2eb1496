"""The linear-time engine on arrays that, like CuPy's, do not mix with NumPy's."""

import numpy as np
import pytest

import convkernels as ck
from tests.samples import X_TEST, X, Y

BODY = ck.Sequential(ck.Conv(3, bias_var=0.1), ck.Erf())
NET = ck.Sequential(
    *(ck.Conv(3), ck.ReLU(), ck.AvgPool(2), ck.Residual(BODY)),
    *(ck.Conv(3), ck.LayerNorm(), ck.Exponential(2), ck.GaussianPool(3), ck.Dense()),
)


@pytest.mark.parametrize("rank", [8, 64], ids=["primal", "dual"])
def test_the_model_is_the_cpus(gpu, rank, monkeypatch):
    options = {"rank": rank, "symmetry": "all", "alpha": 0.01, "dtype": "float64"}
    options["features"] = ck.PatchFeatures(2, 3)
    expected = ck.KernelRegressor(NET, backend="cpu", **options).fit(X, Y)
    sent, asarray = [], gpu.asarray
    monkeypatch.setattr(gpu, "asarray", lambda *args: sent.append(args) or asarray(*args))
    model = ck.KernelRegressor(NET, backend="cuda", **options).fit(X, Y)
    assert sent
    both = (each.predict(X_TEST, return_std=True) for each in (model, expected))
    np.testing.assert_allclose(*both, atol=1e-6)


def test_a_gpu_that_disagrees_is_not_trusted(gpu, monkeypatch, recwarn):
    expected = ck.KernelFeatures(NET, 8, backend="cpu").fit_transform(X)
    np.testing.assert_allclose(ck.KernelFeatures(NET, 8).fit_transform(X), expected, 1e-3, 1e-2)
    assert not recwarn
    monkeypatch.setattr(gpu, "exp2", gpu.abs, raising=False)
    with pytest.warns(RuntimeWarning, match="failed a trial"):
        np.testing.assert_array_equal(ck.KernelFeatures(NET, 8).fit_transform(X), expected)
