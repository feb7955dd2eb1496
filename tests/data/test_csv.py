"""Both CSV readers: rows of pixels, and file names with labels."""

import csv
import gzip
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from convkernels.data import DataError, load

from .files import pixels, values, write_pictures

HEADER = "label,pixel0,pixel1,pixel2,pixel3\n"
ROWS = "7,0,10,20,30\n2,255,5,9,1\n"
IMAGES = [[[0, 10], [20, 30]], [[255, 5], [9, 1]]]

SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "hint": lambda text: ("sep=|\n" + text.replace(",", "|")).encode(),
    "spaces": lambda text: text.replace(",", " ").encode(),
    "spaces and a title": lambda text: ("May, 2024\n" + text.replace(",", " ")).encode(),
    "padded": lambda text: text.replace(",", " , ").encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank rows": lambda text: text.replace("\n", "\n,,\n\n").encode(),
    "trailing commas": lambda text: text.replace("\n", ",\n").encode(),
    "title": lambda text: f"My data,,\n# saved by hand\n\n{text}".encode(),
    "no header": lambda text: text.split("\n", 1)[1].encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def load_text(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    return load(tmp_path / "a.csv", **options).train


@pytest.mark.parametrize("form", SAVED)
def test_pixels_however_saved(tmp_path, form):
    (tmp_path / "a.csv").write_bytes(SAVED[form](HEADER + ROWS))
    train = load(tmp_path / "a.csv").train
    assert (train.images[..., 0].tolist(), train.images.dtype) == (IMAGES, np.uint8)
    assert train.labels.tolist() == [7, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAVED)
def test_labels_however_saved(tmp_path, form):
    write_pictures(tmp_path, "images/é.png", "images/b.png")
    (tmp_path / "a.csv").write_bytes(SAVED[form]("file,label\nb.png,cat\né.png,猫\n"))
    train = load(tmp_path).train
    assert train.names.tolist() == ["images/b.png", "images/é.png"]
    assert (values(train), train.labels.tolist()) == ([1, 0], ["cat", "猫"])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("p0,p1,p2,p3\n0,10,20,30\n255,5,9,1\n", None),
        ("0,10,20,30\n255,5,9,1\n", None),
        (",0,1,2,3,y\n0,0,10,20,30,007\n1,255,5,9,1,008\n", ["007", "008"]),
        ("0,1,2,3\n0,10,20,30\n255,5,9,1\n", None),
        ("p3,p2,p1,p0,Class,id\n30,20,10,0,7.0,1\n1,9,5,255,2E+00,2\n", [7, 2]),
        ("0,10,20,30,cat\n255,5,9,1,dog\n", ["cat", "dog"]),
    ],
)
def test_pixel_layouts(tmp_path, text, labels):
    train = load_text(tmp_path, text)
    assert train.images[..., 0].tolist() == IMAGES
    assert (None if train.labels is None else train.labels.tolist()) == labels


def test_decimal_commas(tmp_path):
    train = load_text(tmp_path, "y;p0;p1;p2;p3\n1;0,5;-0,125;1;2,25\n")
    assert train.images.ravel().tolist() == [0.5, -0.125, 1, 2.25]


def test_colour_rows_need_their_order(tmp_path):
    text = ",".join(str(2 * value) for value in range(12))
    with pytest.raises(DataError, match="ambiguous"):
        load_text(tmp_path, text)
    assert load_text(tmp_path, text, channel_axis=-1).images[0, 0, 0].tolist() == [0, 2, 4]
    assert load_text(tmp_path, text, channel_axis=1).images[0, 0, 0].tolist() == [0, 8, 16]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS + "3,1,2", "line 4: 3 values where 5"),
        (HEADER + ROWS + "3,1,2,3,4,5", "line 4: 6 values where 5"),
        (HEADER + ROWS + "3,1,,3,4", "line 4, column 3"),
        (HEADER + ROWS + "3,1,inf,3,4", "line 4, column 3"),
        (HEADER + ROWS + '3,1,"1,234",3,4', "line 4, column 3"),
        (HEADER + ROWS + "Total,255,15,29,31", "line 4 is a row of totals"),
        ("0,0,0,0,7\n0,0,0,0,2\n", "labels may be in the last column"),
        ("y,p0,p1,p2,p3,p4\n1,0,0,0,0,0\n", "5 pixels, which make no square"),
        ("a,b,p0,p1,p2,p3\n1,1,0,0,0,0\n", "which of the columns a, b"),
        (HEADER, "no rows of pixels"),
        ("file,label\na.png,cat\n", "pass the pictures' folder"),
    ],
)
def test_bad_pixels(tmp_path, text, message):
    with pytest.raises(DataError, match=rf"a\.csv.*{message}"):
        load_text(tmp_path, text)


def test_a_competition_folder(tmp_path):
    (tmp_path / "train.csv").write_text(HEADER + ROWS)
    (tmp_path / "test.csv").write_text("pixel0,pixel1,pixel2,pixel3\n9,8,7,6\n")
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    data = load(tmp_path)
    assert (values(data.train), values(data.test), data.test.labels) == ([0, 255], [9], None)


@given(
    st.lists(st.text("abé猫,;\t\"' ", max_size=6).map("x{}x".format), min_size=2, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(2, 5),
)
def test_what_the_csv_module_writes_reads_back(labels, separator, quoting, side):
    images = pixels(len(labels), side, side, 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=separator, quoting=quoting)
            writer.writerow(["label", *(f"pixel{index}" for index in range(side**2))])
            writer.writerows([y, *x.ravel()] for x, y in zip(images, labels, strict=True))
        with mock.patch("convkernels.data.tags.refuse_lists"):  # some labels look like lists
            train = load(path).train
    assert_array_equal(train.images, images)
    assert train.labels.tolist() == labels


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n1,0\n0,1\n",
        "id,label\n1.0,0.0\n0.0,1.0\n",
        ",width,class,file\n0,4,0,1.png\n1,4,1,0.PNG\n",
        "path,kind\nC:\\data\\a\\1.png,0\n./a/0.png,1\n",
    ],
)
def test_ways_to_name_a_picture(tmp_path, text):
    write_pictures(tmp_path / "data", "a/0.png", "a/1.png")
    (tmp_path / "a.csv").write_text(text)
    train = load(tmp_path / "data", labels=tmp_path / "a.csv").train
    assert (values(train), train.labels.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\nlost.png,x\nb.png,y\n", r"'lost\.png' \(line 2\)"),
        ("file,label\nb.png,x\nb.png,y\n", "different labels on lines 2 and 3"),
        ("file,label\nb.png,x\na/c.png,#REF!\n", "line 3: the label is missing"),
        ("file,label\nb.png,x,y\n", "line 2: more values"),
        ("file,label\nc.png,x\n", r"could be a/c\.png, d/c\.png"),
        ("file,age,sex\nb.png,1,f\n", "labels in age, sex"),
        ("file,label\n", "names none of the pictures"),
    ],
)
def test_bad_labels(tmp_path, text, message):
    write_pictures(tmp_path, "b.png", "a/c.png", "d/c.png")
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match=rf"a\.csv.*{message}"):
        load(tmp_path, labels=tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("content", "message", "labels"),
    [
        (b"file,label\na/1.png,a\n", r"left out: b/2\.png", ["a"]),
        (b"file,label\n1.png,x\n2.png,y\n", "not from the folders' names", ["x", "y"]),
        (b"file,label,probability\n1.png,b,0.9\n2.png,b,0.8\n", "predictions", ["a", "b"]),
        (b"file,label\n1.png,cat\n2.png,Cat.\n", "look alike", ["cat", "Cat."]),
        (b"file,label\n1.png,caf\xe9\n2.png,b\n", "Windows-1252", ["café", "b"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*folders. names")
def test_doubtful_labels_get_a_warning(tmp_path, content, message, labels):
    write_pictures(tmp_path, "a/1.png", "b/2.png")
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.warns(UserWarning, match=message):
        assert load(tmp_path).train.labels.tolist() == labels


@pytest.mark.parametrize("names", [("1.png", "2.png"), ("train/1.png", "test/2.png")])
def test_a_file_of_labels_for_each_split(tmp_path, names):
    write_pictures(tmp_path, *names)
    (tmp_path / "train.csv").write_text("1.png,cat\n")
    (tmp_path / "test.csv").write_text("2.png,dog\n")
    data = load(tmp_path)
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == (["cat"], ["dog"])
    (tmp_path / "other.csv").write_text("1.png,dog\n")
    with pytest.raises(DataError, match="several files of labels"):
        load(tmp_path)


def test_training_labels_leave_test_pictures_of_the_same_name_alone(tmp_path):
    write_pictures(tmp_path, "train/1.png", "test/1.png")
    (tmp_path / "trainLabels.csv").write_text("id,label\n1,frog\n")
    data = load(tmp_path)
    assert (values(data.train), data.train.labels.tolist()) == ([0], ["frog"])
    assert (values(data.test), data.test.labels) == ([1], None)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a.png;1,5\nb.png;2,25\n", ["1.5", "2.25"]),
        ("a.png,x;y\nb.png,v;w\n", ["x;y", "v;w"]),
        ("file,label\na,x;y\nb,v;w\n", ["x;y", "v;w"]),
        ('a;"Doe, K, Dr"\nb;"Roe, J, Mr"\n', ["Doe, K, Dr", "Roe, J, Mr"]),
        ("a\tDoe, K, Dr\nb\tRoe, J, Mr\n", ["Doe, K, Dr", "Roe, J, Mr"]),
    ],
)
def test_other_marks_in_a_label_separate_nothing(tmp_path, text, labels):
    write_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "table.csv").write_text(text)
    assert load(tmp_path).train.labels.tolist() == labels


def test_tags_beside_pixels_are_refused(tmp_path):
    with pytest.raises(DataError, match="line 3: 'a;b' looks like a list of tags"):
        load_text(tmp_path, HEADER + "a,0,0,0,0\na;b,1,1,1,1\n")
