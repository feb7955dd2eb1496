"""The classes are the ones that were meant, or a message names the doubt."""

import json
import warnings
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest

from convkernels.data import DataError, finder, load
from convkernels.data.labels import as_known
from convkernels.report.table import render_csv

from .files import load_for_a_model, pixels, values, write_pictures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def folders(root, text):
    write_pictures(root, *(f"{folder}/1.png" for folder in text.split(",")))
    return load(root)


def listed(root, header, cells, encoding="utf-8"):
    names = [f"p{index}.png" for index in range(len(cells))]
    write_pictures(root, *names)
    rows = [header, *(f"{name},{cell}" for name, cell in zip(names, cells, strict=True))]
    (root / "table.csv").write_bytes("\n".join(rows).encode(encoding))
    return root


@pytest.mark.parametrize("name", ["dev", "eval", "Holdout", "testset", "seg_test", "Test Set"])
def test_splits_by_other_names(tmp_path, name):
    data = folders(tmp_path, f"train/a,train/b,{name}/a,{name}/b")
    assert (data.train.labels.tolist(), values(data.test)) == (["a", "b"], [2, 3])


@pytest.mark.parametrize(
    "text",
    [
        "negative test,positive test",
        "stress test,weight training",
        "control,test",
        "dev,ops",
        "test_a,test_b",
        ".5mm,1mm",
        "A,a",
        "A+,A-",
    ],
)
def test_folders_that_are_classes(tmp_path, text):
    data = folders(tmp_path, text)
    assert (data.train.labels.tolist(), data.test) == (text.split(","), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learn/a,learn/b,check/a,check/b", "check, learn are taken as the classes"),
        ("train/a,train/b,unseen/a,unseen/b", "train, unseen are taken as the classes"),
        ("train,test,extra", "if they are splits"),
        ("cat,Cat,dog", "'Cat' and 'cat'"),
        ("big cat,big_cat", "'big cat' and 'big_cat'"),
        ("cat,cat ", "'cat' and 'cat '"),
        ("1,1.0,01", "'01' and '1' and '1.0'"),
        ("train/cat,train/dog,test/cats,test/dog", "training lacks: cats"),
        (".NET,C,Java", r"hidden folders are left out: \.NET"),
        (",".join(f"{k / 7:.2f}" for k in range(12)), "12 different numbers.*measurements"),
    ],
)
def test_doubtful_folders_get_a_warning(tmp_path, text, message):
    with pytest.warns(UserWarning, match=message):
        folders(tmp_path, text)


def test_a_notebooks_copies_are_no_class(tmp_path):
    assert folders(tmp_path, "a,b,.ipynb_checkpoints").train.labels.tolist() == ["a", "b"]


def test_twins_in_an_array_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=pixels(2, 4, 4), y=["cat", "CAT"])
    with pytest.warns(UserWarning, match="'CAT' and 'cat'"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("file,label", ["1", "1.0", "none", "none"], ["1", "1", "none", "none"]),
        ("file,label", ["0.5", "1.0", "1.5"], ["0.5", "1.0", "1.5"]),
        ("file,label", ['"0,5"', "1.25E+00", "2.5"], ["0.5", "1.25", "2.5"]),
        ("file,label", ['"1,234"', '"2,5"'], ["1,234", "2,5"]),
        ("file,label\n(name),(grade)", ["a", "b"], ["a", "b"]),
        ("file,grade\n,-", ["a", "b"], ["a", "b"]),
        ("file,label,notes", ["a,", "b,"], ["a", "b"]),
        ("file,label", ["'tis", "'+ve", "'-0"], ["'tis", "+ve", "-0"]),
        ("file,label", ["cat", "big cat", '"cat, wild"'], ["cat", "big cat", "cat, wild"]),
        ("file,label", ["corn|rust", "corn|ok", "pear|ok"], ["corn|rust", "corn|ok", "pear|ok"]),
        ("file,label", ["1", "5", '"1,5"'], ["1", "5", "1.5"]),
        ("x,y", ["a", "b"], ["a", "b"]),
        ("file,x,y,class", ["1,2,a", "3,4,b"], ["a", "b"]),
        ("filename, cat, dog", [" 1, 0", " 0, 1"], ["cat", "dog"]),
        ("image,MEL,NV,BCC", ["0.0,1.0,0.0", "1.0,0.0,0.0"], ["NV", "MEL"]),
        ("file,class_a,b", ["TRUE,FALSE", "FALSE,TRUE"], ["class_a", "b"]),
        ("file,label,blurred", ["1,0", "0,1"], [1, 0]),
    ],
)
def test_the_column_of_labels(tmp_path, header, cells, expected):
    assert load(listed(tmp_path, header, cells)).train.labels.tolist() == expected


@pytest.mark.parametrize("titles", ["x,y,diagnosis", "y_min,y_max,class_id", "a,b,tumour class"])
def test_a_column_that_is_chosen_among_others_is_named(tmp_path, titles):
    with pytest.warns(UserWarning, match=f"taken from {titles.split(',')[2]}"):
        train = load(listed(tmp_path, f"file,{titles}", ["1,2,a", "3,4,b"])).train
    assert train.labels.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("file,label_source,diagnosis", ["x,a", "y,b"], "labels in label_source, diagnosis"),
        ("file,label,patient", [",1", ",2"], "its column label is empty"),
        ("file,Class,patient", [",1", ",2"], "its column Class is empty"),
        ("file,label,class", [",a", ",b"], "its column label is empty"),
        ("file,probability,kind", ["0.5,a", "1,b"], "labels in probability, kind"),
        ("file,label,probability,name", ["0,1,cat", "0,1,dog"], "lines 2 and 3 pair label and"),
        ("file,label,probability,name", ["0,1,cat", "1,1,cat"], "lines 2 and 3 pair label and"),
        ("file,label", ["cat", "cat;dog", "bird"], "line 3: 'cat;dog' looks like a list of tags"),
        ("file,label", ["a|b", "b|c"], "line 2: .* list of tags"),
        ("file,label", ["cat", "dog", '"cat, dog"'], "line 4: .* list of tags"),
        ("file,label", ["\"['cat', 'dog']\"", "['bird']"], "line 2: .* list of tags"),
        ("file,label", ["16 0", "0", "16", "0 16"], "line 2: .* list of tags"),
        ("file,tags", ["haze primary", "clear primary water", "water"], "line 3: .* list of tags"),
        ("file,x,y", ["1,2", "3,4"], "has no labels"),
        ("file,cat,dog", ["1,0", "1,1"], "multi-label: line 3 marks cat, dog"),
        ("file,weight", ["1.5", "#DIV/0!"], "line 3: the label is missing"),
        ("file,label", ["EU", "NA"], "line 3: the label is missing.*--classify"),
    ],
)
def test_a_table_without_one_label_for_each_is_refused(tmp_path, header, cells, message):
    with pytest.raises(DataError, match=message):
        load(listed(tmp_path, header, cells), labels=tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Größe", "crème"]),
        ("cp1251", ["кошка", "собака"]),
        ("shift_jis", ["良品", "不良品"]),
        ("gbk", ["正常", "肺炎"]),
        ("euc_kr", ["고양이", "개"]),
    ],
)
def test_other_encodings(tmp_path, encoding, names):
    with pytest.warns(UserWarning, match="is read in the encoding"):
        train = load(listed(tmp_path, "file,label", names * 30, encoding)).train
    assert train.labels.tolist() == names * 30


def test_spaces_in_names_separate_nothing(tmp_path):
    names = ["Scan of 1 May at 10.00.png", "Scan of 2 May at 11.00.png"]
    write_pictures(tmp_path, *names)
    (tmp_path / "a.csv").write_text(f"{names[0]},big cat\n{names[1]},big dog\n")
    assert load(tmp_path).train.labels.tolist() == ["big cat", "big dog"]


@pytest.mark.parametrize("places", [["a/info", "b/info"], ["exposures"], ["a/0", "a/1"]])
def test_stray_tables_leave_the_folders_as_classes(tmp_path, places):
    names = [f"{folder}/{index}.png" for index in range(4) for folder in "ab"]
    write_pictures(tmp_path, *names)
    for place in places:
        own = [name for name in names if place == "exposures" or name[0] == place[0]]
        rows = "".join(f"{name},{index}\n" for index, name in enumerate(own))
        (tmp_path / f"{place}.csv").write_text("file,exposure\n" + rows)
    with pytest.warns(UserWarning, match="not used as labels") as caught:
        assert load(tmp_path).train.labels.tolist() == ["a", "b"] * 4
    assert len(caught) == 1


def test_stray_tables_do_not_each_cost_a_pass_over_the_pictures(tmp_path):
    write_pictures(tmp_path, *(f"p{index}/scan.png" for index in range(40)))
    for index in range(40):
        (tmp_path / f"p{index}/info.csv").write_text("file,exposure\nscan.png,long\n")
    counting = mock.patch.object(finder, "clean", wraps=finder.clean)
    with counting as clean, pytest.warns(UserWarning, match="and 30 more"):
        load(tmp_path)
    assert 40 <= clean.call_count < 4 * 40


def test_a_table_in_each_batchs_folder(tmp_path):
    listed(tmp_path / "may", "file,label", ["a", "b"])
    listed(tmp_path / "june", "file,label", ["c"])
    with pytest.warns(UserWarning, match="not from the folders' names"):
        train = load(tmp_path).train
    expected = {"may/p0.png": "a", "may/p1.png": "b", "june/p0.png": "c"}
    assert dict(zip(train.names, train.labels, strict=True)) == expected


def test_roboflows_splits(tmp_path):
    listed(tmp_path / "train", "filename, cat, dog", [" 1, 0", " 0, 1"])
    listed(tmp_path / "valid", "filename, cat, dog", [" 0, 1", " 1, 0"])
    data = load(tmp_path)
    assert [*data.train.labels, *data.test.labels] == ["cat", "dog", "dog", "cat"]


@pytest.mark.parametrize("rows", ["p0.png,a\np1.png,\n", "p1.png,a\n", "p0.png,a\ngone.png,b\n"])
def test_every_picture_is_predicted_on_whatever_its_table_lacks(tmp_path, rows):
    write_pictures(tmp_path, "p0.png", "p1.png")
    (tmp_path / "labels.csv").write_text("file,label\n" + rows)
    with pytest.warns(UserWarning, match="gone") if "gone" in rows else nullcontext():
        train = load_for_a_model(tmp_path).train
    assert (sorted(values(train)), train.labels) == ([0, 1], None)


def test_rows_of_pixels_are_predicted_on_without_their_labels(tmp_path):
    (tmp_path / "a.csv").write_text("label,p0,p1,p2,p3\n7,1,1,1,1\n,2,2,2,2\n")
    assert values(load_for_a_model(tmp_path).train) == [1, 2]
    with pytest.warns(UserWarning, match="1 of the 2 rows have no label"):
        assert values(load(tmp_path).train) == [1]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("file,label", ["a", "", "b"], ["a", "b"]),
        ("file,label,how", ["1,hand", ",skipped", "2,hand"], [1, 2]),
        ("file,weight", ["1.5", "NA", "2.5"], ["1.5", "2.5"]),
        ("file,cat,dog", ["1,0", "0,0", "0,1"], ["cat", "dog"]),
    ],
)
def test_the_filled_rows_of_a_table_are_read(tmp_path, header, cells, expected):
    with pytest.warns(UserWarning, match="1 of the 3 rows have no label"):
        train = load(listed(tmp_path, header, cells)).train
    assert (values(train), train.labels.tolist()) == ([0, 2], expected)


def test_a_named_column_is_the_labels(tmp_path):
    listed(tmp_path / "set", "file,label,Kind of soil", ["a,x", "b,y"])
    assert load(tmp_path / "set", label_column="kind of soil").train.labels.tolist() == ["x", "y"]
    with pytest.raises(DataError, match="one column titled soil, and has file, label, Kind of"):
        load(tmp_path / "set", label_column="soil")
    (tmp_path / "train.csv").write_text("label,grade2,p0,p1,p2,p3\n7,4,1,1,1,1\n")
    (tmp_path / "test.csv").write_text("p0,p1,p2,p3\n2,2,2,2\n")
    (tmp_path / "set").rename(tmp_path / ".set")
    with pytest.warns(UserWarning, match="hidden"):
        data = load(tmp_path, label_column="grade2")
    assert (data.train.labels.tolist(), values(data.test), data.test.labels) == ([4], [2], None)
    np.savez(tmp_path / "a.npz", x=pixels(2, 4, 4), y=[0, 1])
    with pytest.raises(DataError, match="no column titled y"):
        load(tmp_path / "a.npz", label_column="y")


@pytest.mark.parametrize(
    "form",
    [
        "/data/local-files/?d=set/{}/pi%C3%A8ce%201.png",
        "/data/local-files/?d={}%5Cpi%C3%A8ce%201.png",
        "https://example.org/{}/pie%CC%80ce%201.png?signature=a/b",
    ],
)
def test_names_as_urls(tmp_path, form):
    write_pictures(tmp_path / "set", "a/pièce 1.png", "b/pièce 1.png", "100%25.png", "c.png")
    rows = [f"{form.format('b')},y", f"{form.format('a')},x", "100%25.png,z"]
    rows.append("/data/upload/3/0a1b2c3d-c.png,w")
    (tmp_path / "t.csv").write_text("\n".join(["image,label", *rows]))
    train = load(tmp_path / "set", labels=tmp_path / "t.csv").train
    assert (values(train), train.labels.tolist()) == ([1, 0, 2, 3], [*"yxzw"])


def test_labels_in_json(tmp_path):
    write_pictures(tmp_path / "set", "a.png", "b.png")
    records = [{"file_name": "b.png", "label": 3}, {"label": 4, "file_name": "a.png", "n": [1]}]
    (tmp_path / "set/metadata.jsonl").write_text("\r\n".join(map(json.dumps, records)), "utf-8-sig")
    (table := tmp_path / "export.json").write_text(json.dumps(records, indent=2))
    for labels in (None, table):
        train = load(tmp_path / "set", labels=labels).train
        assert (values(train), train.labels.tolist()) == ([1, 0], [3, 4])
    (tmp_path / "set/own.csv").write_text("a.png,x\nb.png,y")
    assert load(tmp_path / "set").train.labels.tolist() == ["x", "y"]
    table.write_text(json.dumps({"images": records}, indent=2))
    with pytest.raises(DataError, match="not a JSON record"):
        load(tmp_path / "set", labels=table)


@pytest.mark.parametrize("points", [2, 8, 60])
@pytest.mark.parametrize("row", ["{file}.png,{label},{outline}", "{outline},{label},{file}"])
def test_numbers_joined_by_semicolons_stay_one_cell(tmp_path, row, points):
    write_pictures(tmp_path, *(f"p{k}.png" for k in range(12)))
    outline = ";".join(map(str, range(100, 100 + points)))
    rows = [row.format(file=f"p{k}", label="ab"[k % 2], outline=outline) for k in range(12)]
    header = row.replace(".png", "").format(file="file", label="label", outline="outline")
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    assert load(tmp_path).train.labels.tolist() == [*"ab"] * 6


@pytest.mark.parametrize(
    ("header", "row"),
    [("emotion,pixels,Usage", "{0},{1},{2}"), ("emotion, Usage, pixels", '{0},{2},"{1}"')],
)
def test_fer2013(tmp_path, header, row):
    parts = ["Training", "Training", "PublicTest", "PrivateTest"]
    rows = [row.format(k % 2, f"{k} 10 20 30", part) for k, part in enumerate(parts)]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    with pytest.warns(UserWarning, match="val is not used"):
        data = load(tmp_path)
    assert data.train.images[..., 0].tolist() == [[[0, 10], [20, 30]], [[1, 10], [20, 30]]]
    assert [*data.train.labels, *data.test.labels, *values(data.test)] == [0, 1, 1, 3]


def test_a_matlab_file_is_refused_by_name(tmp_path):
    (tmp_path / "train_32x32.mat").write_bytes(b"MATLAB 5.0 MAT-file")
    with pytest.raises(DataError, match=r"32x32\.mat is a MATLAB file.*loadmat"):
        load(tmp_path)


def test_the_only_filled_column_is_named_beside_an_empty_one(tmp_path):
    with pytest.warns(UserWarning, match="patient, diagnosis, the labels are taken from patient"):
        load(listed(tmp_path, "file,diagnosis,patient", [",1", ",2"]))


def test_words_that_may_be_tags_are_named_and_kept(tmp_path):
    soils = ["clay", "loam", "clay loam"]
    with pytest.warns(UserWarning, match="line 4: 'clay loam' looks like a list"):
        assert load(listed(tmp_path, "file,label", soils)).train.labels.tolist() == soils


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"probability": [0.9, 0.8], "name": ["cat", "dog"], "label_2": [1, 0]}, ["cat", "dog"]),
        ({"label": ["+ve", "=x"], "probability": [0.9, 0.8]}, ["+ve", "=x"]),
        (
            {"label": [3, -1], "probability": [1, 1], "name": ["@a", "b"], "label_2": [-1, 3]},
            [3, -1],
        ),
        ({"value": [-1.5, 2e-05], "std": [0.1, 0.2], "unfamiliar": [1, 2]}, ["-1.5", "0.00002"]),
    ],
)
def test_our_own_predictions_are_labels(tmp_path, columns, expected):
    names = ["-1.png", "@home.png"]
    write_pictures(tmp_path / "new", *names)
    (tmp_path / "p.csv").write_text(render_csv({"file": names} | columns), newline="")
    train = load(tmp_path / "new", labels=tmp_path / "p.csv").train
    assert (train.names.tolist(), train.labels.tolist()) == (names, expected)


def test_a_table_on_another_drive(tmp_path):
    listed(tmp_path, "file,label", ["a", "b"])
    with mock.patch("os.path.relpath", side_effect=ValueError("path is on mount 'D:'")):
        train = load(tmp_path, labels=tmp_path / "table.csv").train
    assert train.labels.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("root", "places", "expected"),
    [
        ("more", "cat/mon cat/tue", "cat cat"),
        ("more", "Cat Cat/tue", "Cat Cat"),
        ("more", "cat/2 cat/3/x", "cat cat"),
        ("cat", ". mon", "cat cat"),
        ("cat", "bird cat", "bird cat"),
        ("cat", "mon/cat tue/dog tue/bird", "cat dog bird"),
        ("more", "bird/1 fish/1", "bird fish"),
        ("more", "test_mon/cat test_tue/dog", "cat dog"),
        ("more", "test_mon/dog val/cat", "dog cat"),
    ],
)
def test_known_classes_show_which_folders_are_classes(tmp_path, root, places, expected):
    write_pictures(tmp_path / root, *(f"{place}/p.png" for place in places.split()))
    data = load_for_a_model(tmp_path / root, known=["cat", "dog", "1"])
    assert (data.train.labels[np.argsort(values(data.train))].tolist(), data.test) == (
        expected.split(),
        None,
    )


def test_the_training_classes_are_known_to_the_test_split(tmp_path):
    data = folders(tmp_path / "a", "train/cat,train/dog,test/cat/mon,test/cat/tue")
    assert data.test.labels.tolist() == ["cat", "cat"]
    assert folders(tmp_path / "cat", "train/cat,train/test,test").test.labels is None


@pytest.mark.parametrize("places", ["test_05-01 test_05-02", "test val", "train_1 train_2 test"])
def test_every_batch_is_predicted_on(tmp_path, places):
    write_pictures(tmp_path, *(f"{place}/p.png" for place in places.split()))
    with warnings.catch_warnings(action="ignore"):
        assert sorted(values(load_for_a_model(tmp_path).train)) == [*range(len(places.split()))]


@pytest.mark.parametrize(
    ("labels", "classes", "names", "expected"),
    [
        ([1.0, 0.0], [0, 1], None, [1, 0]),
        ([1, 2], [0.0, 1.0], None, [1.0, 2.0]),
        (["1", "01", "7"], np.uint8([0, 1]), None, np.uint8([1, 1, 7])),
        ([0, 300], np.uint8([0, 1]), None, [0, 300]),
        ([True, False], [0, 1], None, [1, 0]),
        (["TRUE", "0"], [False, True], None, [True, False]),
        ([1.0, 0.0], ["0", "1"], None, ["1", "0"]),
        (["shoe", "SHIRT", "0"], [0, 1], ["shirt", "shoe"], [1, 0, 0]),
        (["shoe", "hat"], [0, 1], ["shirt", "shoe"], ["1", "hat"]),
        (["1", "2"], [0, 1], ["1", "2"], [0, 1]),
        ([1.0, 2.5], [0, 1], None, ["1", "2.5"]),
        (["CAFE\u0301", "'+ve", "zebra"], ["+ve", "café"], None, ["café", "+ve", "zebra"]),
        (["Cat", "CAT", "DOG"], ["Cat", "cat", "dog"], None, ["Cat", "CAT", "dog"]),
        (["a", "A", "B"], ["a", "b"], None, ["a", "A", "b"]),
        (["1,000"], [0, 1], None, ["1,000"]),
        (["B", "c"], np.array(["a", "b"], object), None, np.array(["b", "c"], object)),
    ],
)
def test_labels_are_spelt_as_a_models_classes(labels, classes, names, expected):
    found = as_known(np.array(labels), np.array(classes), names)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("labels", [[0, np.nan], ["a", None]])
def test_a_missing_label_is_no_new_class(labels):
    with pytest.raises(ValueError, match="missing"):
        as_known(np.array(labels), np.array([0, 1]), None)
