"""What the commands take the labels to be."""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convkernels as ck
from convkernels.cli.source import Source
from tests.data.files import pixels, write_pictures

pytestmark = pytest.mark.filterwarnings("ignore:.*different numbers")

AGES = [*range(20, 32)] * 2


def listed(root, title, cells):
    write_pictures(root, *(f"p{k}.png" for k in range(len(cells))))
    rows = [f'p{k}.png,"{cell}"' for k, cell in enumerate(cells)]
    (root / "table.csv").write_text("\n".join([f"file,{title}", *rows]), "utf-8")
    return Source(str(root))


@pytest.mark.parametrize(
    ("title", "form", "numbers"),
    [
        ("label", "{}", AGES[:12]),
        ("Age (years)", "{}", AGES),
        ("cell_count", "{}", [*range(12)] * 3),
        ("label", "{} €", AGES),
        ("label", "{:,}", [40 * age for age in AGES]),
    ],
)
def test_measurements_are_found(tmp_path, title, form, numbers):
    data = listed(tmp_path, title, [form.format(x) for x in numbers]).load(regress=None)
    assert (data.measured, data.train.labels.dtype) == (True, float)
    assert data.train.labels.tolist() == numbers


def test_points_are_for_thousands_beside_a_decimal_comma(tmp_path):
    data = listed(tmp_path, "label", ["1.234", "2,5"]).load(regress=True)
    assert data.train.labels.tolist() == [1234, 2.5]


def test_an_odd_measurement_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"p12\.png is '<0\.5'"):
        listed(tmp_path, "label", [*(k / 4 for k in range(12)), "<0.5"]).load(regress=None)


def test_whole_numbers_that_may_be_either_need_a_flag(tmp_path):
    with pytest.raises(ValueError, match=r"--regress .* or --classify"):
        listed(tmp_path, "label", AGES).load(regress=None)
    data = listed(tmp_path, "age", AGES).load(regress=False)
    assert (data.measured, data.train.labels.dtype, data.train.labels.tolist()) == (
        False,
        "i8",
        AGES,
    )


@pytest.mark.parametrize("cells", [[*range(12)] * 3, AGES * 3])
def test_whole_numbers_under_a_title_of_their_own_need_a_flag(tmp_path, cells):
    with pytest.raises(ValueError, match=r"--regress .* or --classify"):
        listed(tmp_path, "larvae", cells).load(regress=None)
    assert not listed(tmp_path, "species", cells).load(regress=None).measured


@pytest.mark.parametrize("cells", ["a b a;b", "EU NA AS", "1 2 1 2 other"])
def test_classify_takes_each_cell_as_it_is(tmp_path, cells):
    source = listed(tmp_path, "label", cells.split())
    with pytest.raises(ValueError, match="--classify"):
        source.load(regress=None)
    assert source.load(classify=True).train.labels.tolist() == cells.split()


def test_the_column_of_groups_is_not_the_labels(tmp_path):
    write_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "t.csv").write_text("file,cells,Donor\na.png,3,x\nb.png,4,y")
    assert Source(str(tmp_path)).load(groups="donor").train.labels.tolist() == [3, 4]


def test_numbers_with_names_are_classes(tmp_path):
    np.savez(tmp_path / "a.npz", x=pixels(12, 4, 4), y=range(12), class_names=[*"abcdefghijkl"])
    assert not Source(str(tmp_path)).load(regress=None).measured


@pytest.mark.parametrize(
    ("folders", "known", "label"),
    [("good good", None, "good"), ("train/7 train/7", None, "7"), ("cat/a cat/b", ["cat"], "cat")],
)
def test_a_folder_of_one_class(tmp_path, folders, known, label):
    write_pictures(tmp_path, *(f"{name}/{k}.png" for k, name in enumerate(folders.split())))
    assert Source(str(tmp_path)).load(known=known).train.labels.tolist() == [label] * 2


def test_a_folder_called_images_is_no_class(tmp_path):
    write_pictures(tmp_path, "images/0.png", "images/1.png")
    with pytest.raises(ValueError, match="has no labels"):
        Source(str(tmp_path)).load()


@pytest.fixture
def stripes(run):
    """Twelve pictures in set/, and a model m.model of their classes, which have awkward names."""
    X = np.random.default_rng(0).integers(0, 60, (12, 8, 8), np.uint8)
    y = np.arange(12) % 3
    X[y == 0, ::2] += 190
    X[y == 1, :, ::2] += 190
    Path("set").mkdir()
    for k, picture in enumerate(X):
        Image.fromarray(picture).save(f"set/p{k}.png")
    classes = np.array(["a", "a|b", "\x1b[2Jb"])[y]
    ck.KernelClassifier(ck.presets.lap_net(1)).fit(X, classes).save("m.model")
    ck.KernelRegressor(ck.presets.lap_net(1)).fit(X, 10.0 * y).save("values.model")
    return classes


def test_predict_scores_the_filled_rows_of_a_table(run, stripes):
    Path("t.csv").write_text("file,truth,size\np0.png,a,1\np1.png,a,13\np2.png,,\np3.png,a,\n")
    found = json.loads(run("predict m.model set --labels t.csv --label-column truth --json"))
    assert (len(found["predictions"]), found["scored"], found["accuracy"]) == (12, 3, 2 / 3)
    found = json.loads(run("predict values.model set --labels t.csv --label-column size --json"))
    assert (found["mae"], found["rmse"]) == pytest.approx((2, 5**0.5), abs=0.1)
    assert "overwrite" in run("predict m.model set --labels t.csv --out t.csv", fails=True)


def test_an_unreadable_picture_costs_only_its_row(run, stripes):
    Path("set/p4.png").write_bytes(Path("set/p4.png").read_bytes()[:70])
    Path("set/p7.png").write_bytes(b"")
    said = run("predict m.model set --out p.csv", fails=True)
    assert re.search(r"2 of 12 pictures can't be read.*\n.*p4\.png.*\n.*p7\.png", said)
    rows = csv.DictReader(Path("p.csv").read_text().splitlines())
    expected = {f"p{k}.png": stripes[k] for k in range(12) if k not in (4, 7)}
    assert {row["file"]: row["label"] for row in rows} == expected


def test_a_set_can_be_split_into_its_classes(run, stripes):
    for row in csv.DictReader(run("predict m.model set --coverage 0.5").splitlines()):
        assert next(csv.reader([row["set"]], delimiter="|")) == [row["label"]]


def test_a_terminal_gets_no_escape_code(run, stripes, monkeypatch):
    rows = "".join(f"p{k}.png,{name}\n" for k, name in enumerate(stripes))
    Path("t.csv").write_text("file,label\n" + rows.replace("a|b", "c"))
    said = run("fit set --labels t.csv --depth 1 --out new.model") + run.remarks
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    said += run("predict m.model set")
    assert "\x1b[2J" not in said
    assert r"\x1b[2Jb" in said


def test_measurements_in_another_unit_are_refused(run, stripes):
    def table(name, title, form):
        rows = "".join(f"p{k}.png,{form.format(k + 1)}\n" for k in range(12))
        Path(name).write_text(f"file,{title}\n{rows}")

    table("kg.csv", "weight", "{} kg")
    table("g.csv", "weight (g)", "{}000")
    table("bare.csv", "weight", "{}000")
    run("fit set --labels kg.csv --depth 1 --out m.model")
    said = run("add m.model set --labels g.csv --out m.model", fails=True)
    assert "the unit g, and the model's have kg" in said
    assert "mae" not in json.loads(run("predict m.model set --labels g.csv --json"))
    run("add m.model set --labels bare.csv --out other.model")
    assert "check that they are in the same unit" in run.remarks


@pytest.mark.parametrize("labels", [("0", "1"), (0, 1)])
@pytest.mark.parametrize("keys", [("0", "1"), (0, 1)])
def test_class_weights_find_their_classes_in_any_spelling(labels, keys):
    X, y, network = pixels(12, 6, 6), np.arange(10) % 2, ck.presets.lap_net(1)
    weighted = ck.KernelClassifier(network, alpha=1.0, class_weight={keys[1]: 50})
    plain = ck.KernelClassifier(network, alpha=1.0, class_weight={"b": 50})
    weighted.fit(X[:10], np.array(labels)[y]).add(X[10:], ["c", "c"])
    plain.fit(X[:10], np.array(["a", "b"])[y]).add(X[10:], ["c", "c"])
    np.testing.assert_allclose(weighted.dual_coef_, plain.dual_coef_)
    with pytest.raises(ValueError, match="key 7, which is no class"):
        weighted.set_params(class_weight={keys[0]: 1, 7: 2}).fit(X[:10], np.array(labels)[y])
