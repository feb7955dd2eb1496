import csv
import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import convkernels as ck
from convkernels import cli
from tests.inspection.parts import blobs, brightened, good, marked, shots


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """A folder laid out as MVTec AD's are, and a way to run a command beside it."""
    bad, masks = marked(good(6, seed=2))
    folders = {"train/good": good(24), "test/good": good(6, seed=1), "test/speck": bad}
    for folder, images in (folders | {"ground_truth/speck": 255 * masks.astype("u1")}).items():
        (tmp_path / "set" / folder).mkdir(parents=True)
        for index, image in enumerate(images):
            name = f"{index:02}{'_mask' * folder.startswith('ground')}.png"
            Image.fromarray(image).save(tmp_path / "set" / folder / name)
    monkeypatch.chdir(tmp_path)

    def command(line, status=0, remarks=False):
        monkeypatch.setattr(sys, "argv", ["convkernels", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status or remarks else printed.out

    return command


def test_fit_predict_and_add_agree_with_python(run, tmp_path):
    assert "24 good pictures" in run("fit set --inspect --effort low --out a.model")
    rows = list(csv.DictReader(run("predict a.model set/test/speck --maps maps").splitlines()))
    assert {row["verdict"] for row in rows} == {"suspect"}
    assert len(list((tmp_path / "maps").glob("*.png"))) == 6
    model = ck.KernelInspector(effort="low").fit(sorted(tmp_path.glob("set/train/good/*")))
    expected = -model.score_samples(sorted(tmp_path.glob("set/test/speck/*")))
    np.testing.assert_allclose([float(row["score"]) for row in rows], expected, atol=2e-3)
    assert json.loads(run("add a.model set/test/good --out a.model --json"))["train"] == 30


def test_evaluate_gives_the_areas_and_the_verdicts(run):
    found = json.loads(run("evaluate set --inspect --effort low --false-alarms 0.1 --json"))
    assert (found["auroc"], found["caught"], found["defective"]) == (1, 1, 6)
    assert found["pixel_auroc"] > 0.95
    assert "AUROC in %: pictures 100.0, pixels" in run("evaluate set --inspect --effort low")


def test_predict_scores_labelled_parts_and_says_where(run, tmp_path):
    run("fit set --inspect --effort low --out a.model")
    found = json.loads(run("predict a.model set/test --details --masks masks --json"))
    assert (found["caught"], found["defective"], found["good"]) == (1, 6, 6)
    for row in found["predictions"]:
        mask = np.array(Image.open(tmp_path / "masks" / row["file"])) > 0
        assert (mask.sum(), mask.any()) == (row["area"], row["verdict"] == "suspect")
        if row["file"].startswith("speck"):
            truth = Image.open(f"set/ground_truth/{row['file'][:-4]}_mask.png")
            box = [row[each] for each in ("left", "top", "right", "bottom")]
            assert mask[np.array(truth) > 0].all()
            assert mask.mean() < 0.4
            assert mask[box[1] : box[3], box[0] : box[2]].sum() == row["area"]
    looser = json.loads(run("predict a.model set/test --false-alarms 0.5 --json"))
    assert looser["threshold"] < found["threshold"]
    assert "of 6 defective" in run("predict a.model set/test", remarks=True)


def test_folders_beside_the_good_one_are_known_defects(run, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copytree("set/test/speck", "new/speck")
    run("fit set --inspect --effort low --out a.model")
    assert "could be a kind of defect" in run("add a.model new --out a.model", 1)
    shutil.move("new/speck", "new/NG")
    found = json.loads(run("add a.model new --out a.model --json"))
    assert (found["added"], found["known_defects"], found["choices"][0]["caught"]) == (0, 6, 1)

    shutil.move("new/NG", "set/train/speck")
    said = run("fit set --inspect --effort low --out a.model --report a.html")
    assert "24 good pictures" in said
    assert "The 6 known defects" in said
    assert "Catches against false alarms" in (tmp_path / "a.html").read_text()
    found = json.loads(run("evaluate set/train --inspect --effort low --json"))
    assert (found["train"], found["good"], found["defective"]) == (19, 5, 6)


def test_copies_among_the_test_pictures_do_not_flatter_the_figures(run):
    parts, bad, areas = blobs(30), brightened(blobs(20, 1), 15), []
    for tested in blobs(20, 2), shots(parts, 20):
        arrays = {"test_images": np.r_[tested, bad], "test_labels": np.arange(40) // 20}
        np.savez("a.npz", train_images=parts, **arrays)
        areas.append(json.loads(run("evaluate a.npz --inspect --effort low --json")))
    assert areas[1]["auroc"] < areas[0]["auroc"] + 0.15 < 0.9 < areas[1]["known_scenes"]["auroc"]
    found = json.loads(run("evaluate a.npz --inspect --effort low --no-find-copies --json"))
    assert (found["auroc"], found["known_scenes"]) == (areas[1]["known_scenes"]["auroc"], None)


def test_the_commands_keep_the_size_of_long_strips(run, tmp_path):
    strips = good(5, (12, 1100))
    strips[4, 5:7, 1050:1053] = 0
    for index, strip in enumerate(strips):
        (folder := tmp_path / ("new" if index == 4 else "strips")).mkdir(exist_ok=True)
        Image.fromarray(strip).save(folder / f"{index}.png")
    run("fit strips --inspect --effort low --false-alarms 0.2 --out a.model")
    found = json.loads(run("predict a.model new --details --maps maps --report a.html --json"))
    (row,) = found["predictions"]
    assert 1030 < row["left"] <= 1050 < row["right"] < 1075


def test_a_dry_run_foretells_the_models_size_and_writes_nothing(run, tmp_path):
    cost = json.loads(run("fit set --inspect --out a.model --dry-run --json"))
    assert "Time" in run("evaluate set --inspect --dry-run")
    assert not (tmp_path / "a.model").exists()
    run("fit set --inspect --out a.model")
    assert 0.5 < cost["model_bytes"] / (tmp_path / "a.model").stat().st_size < 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit set/train --out a.model", "--inspect"),
        ("fit set/train/good --out a.model", "--inspect"),
        ("fit set --inspect --depth 3 --out a.model", "--depth does not apply"),
        ("evaluate set/train/good --inspect", "each kind of defect"),
        ("fit set --false-alarms 0.1 --out a.model", "only with --inspect"),
    ],
)
def test_mistakes_name_the_remedy(run, line, message):
    assert message in run(line, 1)
