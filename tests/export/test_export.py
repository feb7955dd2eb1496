"""Exported files in ONNX Runtime, against the estimators' own predictions."""

import json
import re
import subprocess
import sys
from copy import copy
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession
from PIL import Image

import convkernels as ck
from convkernels.cli import app
from convkernels.data.resizing import stretched
from convkernels.learning.export import graph, tracing
from convkernels.learning.model import Calibration
from convkernels.learning.recipes.auto import settings
from tests.backbones import tiny_dinov2
from tests.inspection import parts
from tests.samples import X_TEST, X, Y

pytestmark = pytest.mark.filterwarnings(
    "ignore:some pictures", "ignore:false alarms", "ignore:colour"
)

ROOT = Path(__file__).parents[2]
NAMES = np.array(["böot", "coat", "shirt"])[Y[:24] % 3]
GREY, NEW = X[:24].reshape(24, 10, 10, 1), X_TEST[:6].reshape(6, 10, 10, 1)
NETWORK = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.GaussianPool(3), ck.Dense())
QUICK = {"effort": "low", "n_jobs": 1}


def coloured(images):
    return np.concatenate([images, images[:, ::-1] // 2, 255 - images], axis=3)


@cache
def classifier():
    return ck.KernelClassifier(symmetry="mirror", **QUICK).fit(coloured(GREY), NAMES)


@cache
def ranked():
    return ck.KernelClassifier(NETWORK, rank=16, size=10).fit(GREY, NAMES)


@pytest.fixture(scope="module")
def classifiers_file(tmp_path_factory):
    classifier().export(path := tmp_path_factory.mktemp("export") / "my.onnx")
    return path


def exported(model, folder):
    assert model.export(folder / "my.onnx") < 0.01
    return InferenceSession(folder / "my.onnx")


def run(session, images):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, {"pictures": images}), strict=True))


def metadata(session, key):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def in_every_form(images):
    """Grey images as they are, in colour, and at other sizes."""
    both = images, coloured(images.astype(np.uint8)).astype(images.dtype) + images
    sizes = (10, 10), (23, 17), (7, 9), (10, 14)
    return [stretched(each, *size) for each in both for size in sizes]


def assert_classifies_alike(session, model, images, atol=2e-3):
    found = run(session, images)
    assert list(found) == ["label", "probabilities"]
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(images), atol=atol)
    labels = np.array(metadata(session, "classes"))[found["label"]]
    np.testing.assert_array_equal(labels, model.predict(images))


def test_a_classifier_takes_any_size_and_colour(classifiers_file):
    session = InferenceSession(classifiers_file)
    assert metadata(session, "size") == [10, 10]
    for images in (*in_every_form(NEW), NEW[:1]):
        assert_classifies_alike(session, classifier(), images)
    with pytest.raises(Exception, match="Expand"):  # an alpha channel is not taken for a colour
        run(session, NEW.repeat(4, axis=3))


def test_the_file_is_standard_and_small(classifiers_file, tmp_path):
    onnx.checker.check_model(model := onnx.load(classifiers_file), full_check=True)
    assert [each.domain for each in model.opset_import] == [""]
    classifier().save(tmp_path / "my.model")
    assert classifiers_file.stat().st_size < 1.5 * (tmp_path / "my.model").stat().st_size


def test_a_model_in_8_bits_that_has_grown_and_been_reloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(
        settings, "WIDENING", settings.WideningSettings(most_unrounded=0, rounding=1)
    )
    model = ck.KernelClassifier(symmetry="all", **QUICK)
    model.fit(GREY[:18], Y[:18] % 2, 1 + np.arange(18) % 3, groups=np.arange(18) // 2)
    model.add(GREY[18:], [7] * 6, groups=range(20, 26)).save(tmp_path / "my.model")
    assert "8 bits" in model.description_
    session = exported(ck.KernelClassifier.load(tmp_path / "my.model"), tmp_path)
    assert_classifies_alike(session, model, NEW, 0.01)


def test_a_picture_with_a_relative_gets_its_own_temperature(tmp_path):
    usual = classifier()._model
    near = coloured(np.r_[GREY[:2] | 1, NEW[:2]])
    closeness = usual.kernel.cross_of_batch(classifier()._pictures(near), usual.basis).max(axis=1)
    closeness = (closeness[:2].min() + closeness[2:].max()) / 2
    familiar = Calibration(temperature=usual.calibration.temperature / 3, closeness=closeness)
    model = copy(classifier())._adopt(usual.having(familiar=familiar), None)
    moved = abs(model.predict_proba(near) - classifier().predict_proba(near)).max(axis=1)
    assert (moved > 0.01).tolist() == [True, True, False, False]
    assert_classifies_alike(exported(model, tmp_path), model, near)


def test_a_rank_needs_no_pictures(tmp_path):
    ranked().save(tmp_path / "my.model")
    session = exported(ck.KernelClassifier.load(tmp_path / "my.model"), tmp_path)
    for images in in_every_form(NEW):
        assert_classifies_alike(session, ranked(), images)


@pytest.mark.parametrize(
    ("dtype", "white", "outputs"), [("uint16", 65535, ()), ("float64", 1, (2,))]
)
def test_a_regressor_keeps_its_pixels_type_and_its_targets_shape(dtype, white, outputs, tmp_path):
    train, new = ((each / 255 * white / 2).astype(dtype) for each in (GREY, NEW))
    means = GREY.mean(axis=(1, 2, 3))
    targets = np.c_[means**2, 1e-6 * means - 1] if outputs else means**2
    model = ck.KernelRegressor(symmetry="none", **QUICK).fit(train, targets)
    assert model._model.method.warp.roots[0]
    session = exported(model, tmp_path)
    for images in (new, stretched(new, 19, 8), np.concatenate([new, new[::-1], new], axis=3)):
        found = run(session, images)["value"]
        assert found.shape == (len(new), *outputs)
        assert (abs(found - model.predict(images)) < 2e-3 * np.ptp(targets, axis=0)).all()


def with_known_defects(folder):
    grained = parts.blobs(12, 1) + 8 * (np.arange(24) % 2)
    model = parts.inspector().fit(
        parts.shots(parts.blobs(24), 24), defects=parts.shots(grained, 12)
    )
    assert model._model.probe
    return model, parts.shots(np.r_[parts.blobs(3, 2), grained[:1]], 4, seed=1)


def with_known_scenes(folder):
    model = parts.inspector().fit(parts.shots(scenes := parts.blobs(8), 24))
    assert model._model.known_scenes
    return model, np.r_[parts.shots(scenes, 3, seed=1), parts.blobs(1, seed=1)]


def in_tiles(folder):
    model = parts.inspector().fit(parts.good(5, (10, 1030)))
    assert len(model._model.tiling) > 1
    return model, parts.good(4, (10, 1030), seed=1)


def with_a_backbone(folder):
    return parts.inspector(backbone=tiny_dinov2(folder)).fit(parts.good(6)), parts.good(4, seed=1)


@pytest.mark.parametrize("make", [with_known_defects, with_known_scenes, in_tiles, with_a_backbone])
def test_an_inspector_holds_its_threshold(make, tmp_path):
    model, good = make(tmp_path)
    new = np.r_[good, parts.marked(good[:1])[0].astype(good.dtype)][..., None]
    session = exported(model.set_params(false_alarms=0.2), tmp_path)
    assert metadata(session, "threshold") == model.threshold_
    for images in (new, stretched(new[:2], 35, new.shape[2] - 3)):
        found, heat = run(session, images), model.heat_maps(images)
        np.testing.assert_allclose(found["score"], -model.score_samples(images), 2e-3, 2e-3)
        np.testing.assert_array_equal(found["suspect"], model.predict(images) < 0)
        assert found["heat"].shape == heat.shape
        assert np.quantile(abs(found["heat"] - heat), 0.95) < 2e-3 * np.ptp(heat)
    assert set(run(session, new)["suspect"]) == {False, True}


@pytest.mark.parametrize("name", ["v2-rank", "v3-rank", "v3-auto", "v3-inspector"])
def test_older_files_are_exported(name, tmp_path, capsys):
    command = ["export", f"{ROOT}/tests/fixtures/model-{name}.model", "--out", f"{tmp_path}/a.onnx"]
    app([*command, "--json"], standalone_mode=False)
    printed = json.loads(capsys.readouterr().out)
    assert printed["difference"] < 2e-3
    assert printed["bytes"] == (tmp_path / "a.onnx").stat().st_size


@pytest.mark.parametrize(
    ("name", "cause"), [("v3-exact", "exact.*rank"), ("v2-blend", "fit it again")]
)
def test_other_files_are_refused_by_name(name, cause, tmp_path):
    command = ["export", f"{ROOT}/tests/fixtures/model-{name}.model", "--out", f"{tmp_path}/a.onnx"]
    with pytest.raises(ValueError, match=cause):
        app(command, standalone_mode=False)
    assert not list(tmp_path.iterdir())


def test_a_precomputed_kernel_and_a_huge_model_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="precomputed"):
        ck.KernelClassifier("precomputed").fit(np.eye(4), [0, 1, 0, 1]).export(tmp_path / "a.onnx")
    monkeypatch.setattr(graph, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match=r"one ONNX file holds.*lower effort"):
        ranked().export(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", [classifier, ranked])
def test_a_wrong_file_is_not_written(model, tmp_path, monkeypatch):
    (path := tmp_path / "my.onnx").write_text("the one in use")
    monkeypatch.setitem(tracing._OPERATORS, np.sqrt, "Abs")
    with pytest.raises(ValueError, match="nothing was written"):
        model().export(path)
    assert path.read_text() == "the one in use"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"convkernels\[onnx\]"):
        ranked().export(tmp_path / "my.onnx")


def test_the_guides_program_needs_no_convkernels(classifiers_file, tmp_path):
    guide = (ROOT / "docs/guides/deploy.md").read_text("utf-8")
    (program,) = re.findall(r"<!-- not run -->\n```python\n(.*?)```", guide, re.DOTALL)
    paths = [str(tmp_path / name) for name in ("grey.png", "colour.png", "turned.jpg")]
    Image.fromarray(NEW[0, ..., 0]).save(paths[0])
    Image.fromarray(stretched(coloured(NEW), 31, 40)[1]).save(paths[1])
    (exif := Image.Exif())[274] = 6
    Image.fromarray(stretched(coloured(NEW), 20, 24)[2]).save(paths[2], exif=exif)
    without = "import sys; sys.modules.update(convkernels=None, onnx=None, scipy=None)\n"
    command = [sys.executable, "-X", "utf8", "-c", without + program, classifiers_file, *paths]
    printed = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    labels, chances = zip(*re.findall(r": (\w+) \((.*)\)", printed), strict=True)
    assert list(labels) == classifier().predict(paths).tolist()
    expected = classifier().predict_proba(paths).max(axis=1)
    np.testing.assert_allclose(np.array(chances, float), expected, atol=3e-3)
