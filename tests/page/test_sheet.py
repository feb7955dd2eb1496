"""The table of labels: what is taken up, and what is written back."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convkernels.data import DataError
from convkernels.data.finder import Finder
from convkernels.data.label_csv import Listing
from convkernels.learning.labelling import How
from convkernels.page.sheet import Entry, Sheet
from convkernels.page.start import folder_labels, open_folder

NAMES = ["a.png", "b.png", "c.png"]
ANSWER = Entry("dog", How.UNAIDED, 1)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).touch()


def cells(path):
    return list(csv.reader(path.read_text("utf-8").splitlines()))


def labels_of(entries):
    return {name: entry.label for name, entry in entries.items()}


@pytest.mark.filterwarnings("ignore:.*aren't in")
def test_a_users_table_keeps_its_other_rows_and_columns(tmp_path):
    touch(tmp_path, *NAMES)
    path = tmp_path / "labels.csv"
    original = "# March\npatient;image;class\n-1,5;a.png;cat\nZoë;b.png;\n3;gone.png;cat\n"
    path.write_text(original, "utf-16")
    _, sheet = open_folder(tmp_path, path)
    assert labels_of(sheet.entries) == {"a.png": "cat", "b.png": ""}
    sheet.write({"b.png": ANSWER})
    sheet.write({"c.png": ANSWER})
    assert cells(path) == [
        ["patient", "image", "class", "how", "step", "reviewed"],
        ["-1,5", "a.png", "cat", "", "", ""],
        ["Zoë", "b.png", "dog", "unaided", "1", ""],
        ["3", "gone.png", "cat", "", "", ""],
        ["", "c.png", "dog", "unaided", "1", ""],
    ]
    assert (tmp_path / ".labels.csv.original").read_text("utf-16") == original


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("train.csv", "file,label\na.png,cat\nb.png,NA\n", None),
        ("my labels.tsv", "a.png\tcat\nb.png\t\n", None),
        ("parts.csv", "file,site,kind\na.png,x,cat\nb.png,y,\n", "kind"),
        ("metadata.jsonl", '{"file": "a.png", "label": "cat"}\n{"file": "b.png"}\n', None),
    ],
)
def test_the_folders_own_table_is_taken_up_and_left_alone(tmp_path, name, text, title):
    touch(tmp_path, *NAMES)
    (tmp_path / name).write_text(text)
    open_folder(tmp_path, tmp_path / "labels.csv", None, title)[1].write({"b.png": ANSWER})
    _, resumed = open_folder(tmp_path, tmp_path / "labels.csv", None, title)
    assert resumed.entries == {"a.png": Entry("cat"), "b.png": ANSWER}
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,patient\na.png,7\n", "--label-column"),
        ("file,label\na.png,cat\na.png,dog\n", "second label"),
        ("file,label\nother.png,cat\n", "names none of the pictures"),
        ("file,label,step\na.png,cat,weld\n", "column step"),
    ],
)
def test_a_table_that_could_be_spoilt_is_refused(tmp_path, text, message):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        Sheet(path, tmp_path, NAMES)


def test_predictions_are_taken_up_as_confirmed_guesses(tmp_path):
    (start := tmp_path / "guesses.csv").write_text("file,label,probability\na.png,cat,0.9\n")
    Sheet(path := tmp_path / "labels.csv", tmp_path, NAMES, start).write({"b.png": ANSWER})
    entries = Sheet(path, tmp_path, NAMES).entries
    assert entries == {"a.png": Entry("cat", How.CONFIRMED), "b.png": ANSWER}


ODD = st.text("ab ,;|\"'=#@-<é猫", max_size=6)


@settings(max_examples=60)
@given(st.lists(ODD, min_size=1, max_size=4), st.sampled_from(["=1+1", "<b>", 'a "b", c', "é"]))
def test_odd_names_come_back_as_they_went_in(tmp_path_factory, stems, label):
    root = tmp_path_factory.mktemp("odd")
    touch(root, *(f"{stem}{k}.png" for k, stem in enumerate(stems)))
    names, sheet = open_folder(root, path := root / "labels.csv")
    sheet.write(entries := dict.fromkeys(names, Entry(label, How.UNAIDED, 3)))
    assert len(names) == len(stems)
    assert Sheet(path, root, names).entries == entries
    assert Listing(path, root, Finder(names)).labelled() == labels_of(entries)
    assert not [cell for row in cells(path) for cell in row if cell.startswith(("=", "@", "-"))]


def test_a_name_that_a_table_cannot_hold_is_left_out(tmp_path):
    touch(tmp_path, "a.png", "caf\udce9.png")
    with pytest.warns(UserWarning, match="left out"):
        assert open_folder(tmp_path, tmp_path / "labels.csv")[0] == ["a.png"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cat/1.png", "dog/may/2.png", "3.png", "unlabelled/4.png"], ["cat", "dog"]),
        (["train/cat/1.png", "train/dog/2.png", "test/3.png"], ["cat", "dog"]),
        (["bus/1.png", "train/2.png"], ["bus", "train"]),
        (["images/1.png", "images/2.png"], []),
    ],
)
def test_class_folders(tmp_path, names, expected):
    found = folder_labels(names, Sheet(tmp_path / "labels.csv", tmp_path, names))
    assert labels_of(found) == dict(zip(names, expected, strict=False))


def test_once_there_is_a_table_only_its_classes_folders_count(tmp_path):
    names = ["dog/1.png", "dog/2.png", "dog/3.png", "monday/4.png"]
    sheet = Sheet(tmp_path / "labels.csv", tmp_path, names)
    sheet.write({"dog/1.png": ANSWER, "dog/2.png": Entry("", How.SKIPPED, 2)})
    assert folder_labels(names, sheet) == {"dog/3.png": Entry("dog")}
