"""The whole of "auto" on the GPU's arrays, against the CPU's compiled loops."""

from functools import cache

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.features.gpu import renderer_for
from convkernels.learning.recipes.auto import settings
from convkernels.learning.solvers import planner
from tests.exact.backends.oracles import draw
from tests.samples import X_TEST, X, Y

pytestmark = pytest.mark.filterwarnings("error")

COUNT, NEW = 48, X_TEST[:9]


def fitted(backend, **options):
    options = {"effort": "low", "symmetry": "mirror", "alpha": 0.05} | options
    return ck.KernelRegressor(backend=backend, **options).fit(X[:COUNT], np.eye(10)[Y[:COUNT]])


@cache
def usual():
    return fitted("cpu").predict(NEW)


def assert_alike(model, expected, atol):
    assert model.description_ == expected.description_
    both = (each.predict(NEW, return_std=True, per_output=False) for each in (model, expected))
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=atol)
    np.testing.assert_allclose(model.leave_one_out(), expected.leave_one_out(), atol=atol)


def test_the_classifier_chooses_and_predicts_as_on_the_cpu(gpu):
    model, expected = (
        ck.KernelClassifier(effort="low", backend=name, dtype="float64").fit(X[:COUNT], Y[:COUNT])
        for name in ("cuda", "cpu")
    )
    assert gpu.counts["products"]
    assert gpu.counts["factorisations"]
    assert model.description_ == expected.description_
    for ability in ("predict_proba", "evidence", "unfamiliar"):
        both = (getattr(each, ability)(NEW) for each in (model, expected))
        np.testing.assert_allclose(*both, atol=1e-4)
    both = (each.add(X[-5:], Y[-5:]).decision_function(NEW) for each in (model, expected))
    np.testing.assert_allclose(*both, atol=1e-4)


@pytest.mark.parametrize("symmetry", ["mirror", "all"])
def test_many_pictures_get_wide_features_in_8_bits_and_tiles(gpu, symmetry, monkeypatch):
    monkeypatch.setattr(settings, "SAMPLE", settings.SampleSettings(most=40))
    monkeypatch.setattr(planner, "_MOST_DENSE", 40)
    monkeypatch.setattr(settings, "WIDENING", settings.WideningSettings(rounding=1.0))
    model, expected = (fitted(name, symmetry=symmetry) for name in ("cuda", "cpu"))
    assert "8 bits" in model.description_
    assert_alike(model, expected, 0.02)


def test_landmark_pictures_take_over_in_a_small_budget(gpu):
    model, expected = (
        ck.KernelRegressor(effort="low", symmetry="none", backend=name, memory=150_000).fit(X, Y)
        for name in ("cuda", "cpu")
    )
    assert len(model.dual_coef_) < len(X)
    assert_alike(model, expected, 0.05)


def test_a_small_card_takes_the_pictures_in_pieces(gpu):
    gpu.memory = 4_000_000
    np.testing.assert_allclose(fitted("cuda").predict(NEW), usual(), atol=5e-3)
    assert gpu.counts["refusals"]


def test_the_cpu_takes_over_from_a_card_that_is_too_small(gpu):
    gpu.memory = 250_000
    with pytest.warns(RuntimeWarning, match="the CPU is used"):
        np.testing.assert_allclose(fitted("auto").predict(NEW), usual(), atol=5e-3)
    with pytest.raises(MemoryError, match="backend='cpu'"):
        fitted("cuda")


def test_the_cpu_takes_over_if_the_libraries_find_no_room(gpu):
    gpu.library_bytes = gpu.memory
    with pytest.warns(RuntimeWarning, match="the CPU is used"):
        np.testing.assert_allclose(fitted("auto").predict(NEW), usual(), atol=5e-3)


def test_tf32_changes_no_bit(gpu, monkeypatch):
    plain = fitted("auto").predict(NEW)
    assert gpu.counts["products"]
    monkeypatch.setenv("CUPY_TF32", "1")
    gpu._core = type(gpu._core)()  # as in a new process
    np.testing.assert_array_equal(fitted("auto").predict(NEW), plain)


def test_tf32_that_cannot_be_turned_off_is_noticed(gpu, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    gpu._core.set_compute_type = lambda dtype, compute_type: None
    with pytest.warns(RuntimeWarning, match="TF32"):
        np.testing.assert_array_equal(fitted("auto").predict(NEW), usual())


@pytest.mark.parametrize("memory", [10**9, 800_000, 100_000])
@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_a_product_is_cut_to_fit_the_card(gpu, memory, dtype):
    a, b = ((20 * draw(count, 3000)).astype(dtype) for count in (150, 170))
    gpu.memory = memory
    actual = renderer_for(Runtime("cuda")).inner(a, b)
    np.testing.assert_allclose(actual, a.astype(float) @ b.astype(float).T, atol=1e-6)
    assert bool(gpu.counts["bytes to the host"]) == (memory > 100_000)
    assert not gpu.counts["refusals"]
