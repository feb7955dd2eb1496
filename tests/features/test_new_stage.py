"""A contributor's stage takes one new file, and one line to put it in `auto`'s graph."""

import inspect
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

import convkernels as ck
from convkernels.features.moments import Filter
from tests.features.toy_stage import Squashed
from tests.samples import X_TEST, X, Y


def test_a_toy_stage_is_fitted_saved_explained_and_exported(tmp_path, monkeypatch):
    learn, new = Filter.learn, X_TEST[:4]
    plain = ck.KernelClassifier(effort="low", symmetry="mirror").fit(X[:20], Y[:20])
    monkeypatch.setattr(Filter, "learn", lambda grid, *a, **k: learn(Squashed(grid), *a, **k))
    model = ck.KernelClassifier(effort="low", symmetry="mirror").fit(X[:20], Y[:20])
    expected = model.predict_proba(new)
    assert abs(expected - plain.predict_proba(new)).max() > 0.005
    assert "squashed" in model.description_
    np.testing.assert_allclose(model.predict_proba(new[:, :, ::-1]), expected, atol=1e-4)

    model.save(tmp_path / "toy.model")
    loaded = ck.KernelClassifier.load(tmp_path / "toy.model")
    np.testing.assert_array_equal(loaded.evidence(new), model.evidence(new))
    loaded.export(tmp_path / "toy.onnx")
    (found,) = InferenceSession(tmp_path / "toy.onnx").run(["probabilities"], {"pictures": new})
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_manual_shows_this_stage():
    page = Path(__file__).parents[2] / "docs/contributing/features.md"
    assert inspect.getsource(Squashed) in page.read_text("utf-8")
