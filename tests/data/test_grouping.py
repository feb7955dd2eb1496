import numpy as np
import pytest
from PIL import Image

from convkernels import data
from convkernels.data.grouping import groups_of

NAMES = np.array([f"{name}.png" for name in "abcde"])


def grouped(tmp_path, cells, names=NAMES):
    rows = "".join(f"{name};{cell}\n" for name, cell in zip(names, cells, strict=True))
    (tmp_path / "groups.csv").write_text(f"file;group\n{rows}", "utf-8")
    return groups_of(NAMES, str(tmp_path / "groups.csv"), str(tmp_path), None).tolist()


def test_a_whole_number_is_one_group_however_it_is_spelt(tmp_path):
    cells = ["1", "1.0", "\N{FULLWIDTH DIGIT ONE}", "1.1", "1.10"]
    assert grouped(tmp_path, cells) == ["1", "1", "1", "1.1", "1.10"]


def test_a_picture_has_one_group(tmp_path):
    assert grouped(tmp_path, "xxyyzx", [*NAMES, "a.png"]) == list("xxyyz")
    with pytest.raises(data.DataError, match=r"line 7: a\.png has a second group"):
        grouped(tmp_path, "xxyyzz", [*NAMES, "a.png"])


def test_measurements_may_have_a_row_of_units(tmp_path):
    for name in NAMES[:2]:
        Image.new("L", (2, 2)).save(tmp_path / name)
    (tmp_path / "t.csv").write_text("file,target,patient\n,mm,\na.png,0.5,x\nb.png,1.5,y\n")
    with pytest.warns(UserWarning, match="taken from target"):
        assert data.load(tmp_path).train.labels.tolist() == ["0.5", "1.5"]
    assert groups_of(NAMES[:2], "patient", str(tmp_path), None).tolist() == ["x", "y"]
