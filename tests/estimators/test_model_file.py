import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import convkernels as ck
from tests.learning.pictures import NET, QUICK, blobs, stripes
from tests.samples import X_TEST, X, Y

FIXTURES = Path(__file__).parents[1] / "fixtures"


def classifier(count=40):
    options = {"whitening": ck.ZCA(), "features": ck.PatchFeatures(3), "alpha": "auto"}
    labels = np.array(["é", "b", "c"], object)[Y[:count] % 3]
    return ck.KernelClassifier(ck.presets.lap_net(2, 1), "ntk", True, **options).fit(
        X[:count], labels
    )


@pytest.fixture
def saved(tmp_path):
    model = classifier()
    model.save(tmp_path / "a.model")
    return model, tmp_path / "a.model"


def test_a_saved_model_predicts_identically_in_a_new_process(saved, tmp_path):
    model, path = saved
    np.save(tmp_path / "z.npy", X_TEST)
    code = (
        "import numpy as np, convkernels as ck\n"
        "np.save('p.npy', ck.KernelClassifier.load('a.model').predict_proba(np.load('z.npy')))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), model.predict_proba(X_TEST))
    loaded = ck.KernelClassifier.load(path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X_TEST), model.predict(X_TEST))
    np.testing.assert_allclose(loaded.predict_std(X_TEST), model.predict_std(X_TEST))


def test_a_regressor_keeps_the_shape_of_its_targets(tmp_path):
    for y in (Y, np.c_[Y, -Y]):
        model = ck.KernelRegressor(NET, image_shape=(10, 10)).fit(X.reshape(90, -1), y)
        model.save(tmp_path / "r.model")
        loaded = ck.KernelRegressor.load(tmp_path / "r.model")
        np.testing.assert_array_equal(loaded.predict(X_TEST), model.predict(X_TEST), strict=True)
    with pytest.raises(ValueError, match="holds a KernelRegressor"):
        ck.KernelClassifier.load(tmp_path / "r.model")


@pytest.mark.parametrize("change", [{"size": 4}, {"size": None}, {"alpha": 9, "rescale": 2}])
def test_the_file_holds_the_model_as_it_was_fitted(change, tmp_path):
    model = ck.KernelClassifier(ck.presets.lap_net(1), size=6).fit(X, Y)
    parameters, scores = model.get_params(), model.decision_function(X_TEST)
    model.set_params(**change).save(tmp_path / "a.model")
    loaded = ck.KernelClassifier.load(tmp_path / "a.model")
    assert loaded.get_params() == parameters
    np.testing.assert_array_equal(loaded.decision_function(X_TEST), scores)


def test_a_subclass_fits_and_loads_its_own_file(tmp_path):
    class Shallow(ck.KernelClassifier):
        def __init__(self, **ignored):
            super().__init__(ck.presets.lap_net(1))

        def get_params(self, deep=True):
            return {}

    model = Shallow().fit(X, Y)
    model.save(tmp_path / "a.model")
    np.testing.assert_array_equal(Shallow.load(tmp_path / "a.model").predict(X), model.predict(X))


def test_damage_is_refused_or_harmless(saved):
    model, path = saved
    whole = path.read_bytes()
    for length in (0, 1, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|empty"):
            ck.KernelClassifier.load(path)
    expected, messages = model.predict_proba(X_TEST[:2]), []
    for at in np.r_[2 : len(whole) : 997, -500:0:7]:
        damaged = bytearray(whole)
        damaged[at] ^= 0x55
        path.write_bytes(damaged)
        try:
            loaded = ck.KernelClassifier.load(path)
        except ValueError as error:
            messages.append(str(error))
        else:  # a byte such as a time stamp
            np.testing.assert_array_equal(loaded.predict_proba(X_TEST[:2]), expected)
    assert messages
    assert all(str(path) in message for message in messages)


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)
    return path


def test_a_newer_format_is_refused(saved):
    path = rewritten(
        saved[1], "header.json", lambda text: json.dumps(json.loads(text) | {"version": 5})
    )
    with pytest.raises(ValueError, match=r"version 5.*upgrade"):
        ck.KernelClassifier.load(path)


@pytest.mark.parametrize("wrong", ["NaN", "1e999", "null", '"1"', "7.5"])
def test_no_number_in_the_header_can_change(saved, wrong):
    path = saved[1]
    text = zipfile.Path(path, "header.json").read_text()
    numbers = [*re.finditer(r"(?<=[ \[])-?\d[\d.e+-]*(?=[,\]}])", text)]
    assert len(numbers) > 20
    for found in numbers[1 :: len(numbers) // 20]:  # the first is the version
        changed = text[: found.start()] + wrong + text[found.end() :]
        with pytest.raises(ValueError, match="damaged"):
            ck.KernelClassifier.load(rewritten(path, "header.json", lambda _, new=changed: new))


@pytest.mark.parametrize("wrong", ["NaN", "-Infinity", "null", '"1"'])
@pytest.mark.parametrize("field", ["peak", "spread", "false_alarms"])
def test_an_older_header_has_no_checksum_and_is_checked_too(tmp_path, field, wrong):
    def change(text):
        return re.sub(rf'(?<="{field}": )[^,}}]+', wrong, text.decode(), count=1)

    old = Path(__file__).parents[1] / "fixtures" / "model-v3-inspector.model"
    path = rewritten(shutil.copy(old, tmp_path), "header.json", change)
    with pytest.raises(ValueError, match=f"damaged .its {field} is"):
        ck.KernelInspector.load(path)


def test_a_pickle_inside_is_not_run(saved, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}, {}]))
    path = rewritten(saved[1], "classes.npy", lambda _: (tmp_path / "objects.npy").read_bytes())
    with pytest.raises(ValueError, match="allow_pickle"):
        ck.KernelClassifier.load(path)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    model, path = saved
    before = path.read_bytes()

    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match=r"No space.*a\.model"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_format_1_still_opens():
    model = ck.KernelClassifier.load(FIXTURES / "model-v1.model")
    then = json.loads((FIXTURES / "model-v1.json").read_text())
    assert model.classes_.tolist() == ["b", "c", "é"]
    np.testing.assert_allclose(
        model.predict_proba(then["images"]), then["probabilities"], atol=1e-3
    )


@pytest.mark.parametrize("kind", ["exact", "rank", "blend"])
def test_format_2_still_opens(kind):
    model = ck.KernelClassifier.load(FIXTURES / f"model-v2-{kind}.model")
    then = json.loads((FIXTURES / "model-v2.json").read_text())
    images, (chances, unfamiliar) = np.array(then["images"], np.uint8), then[kind]
    np.testing.assert_allclose(model.predict_proba(images), chances, atol=2e-3)
    if kind != "exact":  # whose file holds nothing for the novelty score
        np.testing.assert_allclose(model.unfamiliar(images), unfamiliar, rtol=1e-2)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("kind", ["exact", "rank", "auto"])
def test_formats_3_and_4_open(kind, version):
    model = ck.KernelClassifier.load(FIXTURES / f"model-v{version}-{kind}.model")
    then = json.loads((FIXTURES / f"model-v{version}.json").read_text())
    images, (chances, unfamiliar, threshold) = np.array(then["images"], np.uint8), then[kind]
    np.testing.assert_allclose(model.predict_proba(images), chances, atol=2e-3)
    np.testing.assert_allclose(model.unfamiliar(images), unfamiliar, rtol=1e-2)
    assert model.threshold_for("b", 0.5) == pytest.approx(threshold)


def test_a_regressor_and_an_inspector_of_format_4_open():
    then = json.loads((FIXTURES / "model-v4.json").read_text())
    model = ck.KernelRegressor.load(FIXTURES / "model-v4-regressor.model")
    images, values, intervals = map(np.array, then["regressor"])  # a relative, and a stranger
    np.testing.assert_allclose(model.predict(images.astype(np.uint8)), values, 1e-3)
    np.testing.assert_allclose(
        model.predict_interval(images.astype(np.uint8), 0.8), intervals, 1e-3
    )

    inspector = ck.KernelInspector.load(FIXTURES / "model-v4-inspector.model")
    images, scores, threshold = then["inspector"]
    np.testing.assert_allclose(inspector.score_samples(np.array(images, np.uint8)), scores, 1e-2)
    assert inspector.threshold_ == pytest.approx(threshold)


@pytest.mark.parametrize(
    "name", ["v1", "v2-exact", "v2-rank", "v2-blend", "v3-exact", "v3-rank", "v3-auto"]
)
def test_an_older_file_can_be_saved_again(name, tmp_path):
    old = ck.KernelClassifier.load(FIXTURES / f"model-{name}.model")
    old.save(tmp_path / "a.model")
    images = blobs(3, old.image_shape_[0])
    new = ck.KernelClassifier.load(tmp_path / "a.model")
    np.testing.assert_array_equal(new.predict_proba(images), old.predict_proba(images))


@pytest.mark.parametrize("options", [QUICK, {"network": NET, "rank": 8}], ids=["auto", "rank"])
def test_pictures_and_the_groups_names_stay_out_of_the_file(options, tmp_path):
    images, groups = blobs(12), [f"patient {k // 3}" for k in range(12)]
    model = ck.KernelClassifier(**options).fit(images, np.arange(12) % 2, groups=groups)
    for keep in (False, True):
        model.save(tmp_path / "a.model", keep_pictures=keep)
        with zipfile.ZipFile(tmp_path / "a.model") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert [image.tobytes() in content for image in images] == [keep] * 12
        assert b"patient" not in content
        assert "patient".encode("utf-32-le") not in content


def test_saving_over_what_another_program_added_is_refused(tmp_path):
    (images, labels), path = stripes(12), tmp_path / "a.model"
    ck.KernelClassifier(NET).fit(images[:8], labels[:8]).save(path)
    first, second = (ck.KernelClassifier.load(path) for _ in range(2))
    first.add(images[8:10], ["new"] * 2).save(path)
    with pytest.raises(ValueError, match="written by another program"):
        second.add(images[10:], labels[10:]).save(path)
    assert "new" in ck.KernelClassifier.load(path).classes_
    first.add(images[10:], labels[10:]).save(path)
    assert len(ck.KernelClassifier.load(path).dual_coef_) == 12
