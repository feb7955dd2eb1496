"""The flags that go with the network "auto": what is kept, decided, foreseen and resumed."""

import csv
import json
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

import convkernels as ck
from convkernels.features import stream
from convkernels.learning.kernels import Gaussian
from convkernels.learning.recipes.auto import choice as auto
from convkernels.learning.solvers import planner
from tests.samples import X_TEST, Y_TEST, X, Y

FIT = "fit data.npz --effort low --symmetry mirror --out my.model"


def contents(path):
    with zipfile.ZipFile(path) as file:
        return b"".join(map(file.read, file.namelist()))


def scores():
    return ck.KernelClassifier.load("my.model").decision_function(X_TEST)


def test_pictures_and_names_are_kept_only_on_request(run):
    np.savez("more.npz", images=X_TEST[:5], labels=Y[:5])
    for flag in ("", "--keep-pictures"):
        run(f"{FIT} {flag}")
        assert (X[0].tobytes() in contents("my.model")) == bool(flag)
        run("add my.model more.npz --out my.model")
        assert (X_TEST[0].tobytes() in contents("my.model")) == bool(flag)
        names = ck.KernelClassifier.load("my.model")._model.examples.names
        assert (names is not None) == bool(flag)


def test_fit_says_that_an_exact_model_holds_its_pictures(run):
    run("fit data.npz --depth 1 --out my.model")
    assert "holds its training pictures" in run.remarks
    assert X[0].tobytes() in contents("my.model")


def test_sets_and_flags_are_the_classifiers(run):
    np.savez("three.npz", images=X, labels=np.array(["a", "b", "c"])[Y % 3])
    run("fit three.npz --effort low --symmetry none --out my.model")
    table = run("predict my.model data.npz --coverage 0.9 --catch b=0.8")
    rows, model = list(csv.DictReader(table.splitlines())), ck.KernelClassifier.load("my.model")
    sets = model.predict_sets(X_TEST, 0.9)
    assert [set(row["set"].split("|")) for row in rows] == [{*model.classes_[x]} for x in sets]
    assert all(row["set"].startswith(row["label"]) for row in rows)
    flagged = model.predict_proba(X_TEST)[:, 1] > model.threshold_for("b", 0.8)
    assert [row["flagged"].lower() == "true" for row in rows] == flagged.tolist()
    assert 0 < flagged.sum() < len(rows)
    mistakes = {
        "--catch b": "LABEL=SHARE",
        "--catch b=most": "LABEL=SHARE",
        "--catch z=0.5": "'z'",
        "--catch b=95": "95",
        "--coverage 90": "90",
    }
    for flags, message in mistakes.items():
        assert message in run(f"predict my.model data.npz {flags}", fails=True)


def test_a_model_of_measurements_has_intervals_and_an_exact_one_no_maps(run):
    (model := ck.KernelRegressor(ck.presets.lap_net(1))).fit(X, Y).save("my.model")
    rows = csv.DictReader(run("predict my.model data.npz --coverage 0.8").splitlines())
    ends = np.array([(row["low"], row["high"]) for row in rows], float)
    np.testing.assert_allclose(ends, model.predict_interval(X_TEST, 0.8), rtol=1e-6)
    assert "a model of classes" in run("predict my.model data.npz --catch 1=0.9", fails=True)
    assert "the network auto" in run("predict my.model data.npz --maps maps", fails=True)


def test_a_small_memory_budget_gives_a_model_on_landmarks(run):
    images, labels = np.r_[X, X_TEST, X[:, ::-1]], np.r_[Y, Y_TEST, Y]
    np.savez("data.npz", images=images, labels=labels)
    accuracy = json.loads(run(f"{FIT} --memory 0.001 --json"))["accuracy"]
    assert len(ck.KernelClassifier.load("my.model").dual_coef_) < len(images)
    assert accuracy > 0.45


def test_a_dry_run_foresees_the_models_size(run):
    cost = json.loads(run(f"{FIT} --dry-run --json"))
    assert "Model " in run(f"{FIT} --dry-run")
    assert not Path("my.model").exists()
    run(FIT)
    assert 1 / 3 < cost["model_bytes"] / Path("my.model").stat().st_size < 3
    assert min(cost["seconds"], cost["memory_bytes"]) > 0


def test_a_store_resumes_an_interrupted_fit(run, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_IMAGES", 16)
    monkeypatch.setattr(planner, "_MOST_DENSE", 50)
    run(FIT)
    expected, made, embed = scores(), [], Gaussian.of_pictures

    def counted(self, pictures):
        made.append(len(pictures))
        if len(made) == 3:
            raise KeyboardInterrupt
        return embed(self, pictures)

    with mock.patch.object(Gaussian, "of_pictures", counted):
        run(f"{FIT} --store store", fails=True)
        with mock.patch.object(auto, "choose", side_effect=AssertionError("chosen again")):
            run(f"{FIT} --store store")
            assert sum(made[3:]) == 90 - 2 * 16
            run(f"{FIT} --store store")
            assert sum(made[3:]) == 90 - 2 * 16
    np.testing.assert_allclose(scores(), expected, atol=1e-4)
    assert "other seed" in run(f"{FIT} --store store --seed 1", fails=True)
