"""Good pictures, defects and their masks."""

import numpy as np
import pytest
from PIL import Image

from convkernels.data import DataError
from convkernels.data.inspection import load_parts
from convkernels.data.labelling import Labelling
from convkernels.data.pictures import FULL_SIZE, Frame

from .files import pixels, values, write_pictures

NAMES = (
    "train/good/0.png",
    "train/good/1.png",
    "test/cut/0.png",
    "test/good/0.png",
    "test/pit/0.png",
)

MASKS = np.zeros((3, 64, 128), np.uint8)
MASKS[0, :32, 32:] = 255
MASKS[2, 40, 20] = 1
SMALL = [[[0, 1, 1, 1], [0, 0, 0, 0]], [[0] * 4] * 2, [[0, 0, 0, 0], [1, 0, 0, 0]]]


def load_inspection(path, frame=FULL_SIZE, testing=True):
    return load_parts(path, frame, Labelling(), "auto", testing)


def test_mvtecs_layout(tmp_path):
    write_pictures(tmp_path / "bottle", *NAMES)
    assert load_inspection(tmp_path, Frame()).masks is None
    for kind, mask in (("cut", MASKS[0]), ("pit", MASKS[2])):
        (folder := tmp_path / "bottle/ground_truth" / kind).mkdir(parents=True)
        Image.fromarray(mask).save(folder / "0_mask.png")
    train, test, masks = load_inspection(tmp_path / "bottle", Frame((2, 4)))
    assert (values(train), train.labels.tolist()) == ([0, 1], ["good", "good"])
    assert (values(test), test.labels.tolist()) == ([2, 3, 4], ["cut", "good", "pit"])
    assert (masks.dtype, masks.tolist()) == (bool, SMALL)

    (folder / "0_mask.png").unlink()
    with pytest.raises(DataError, match=r"NAME_mask\.png, for bottle/test/pit/0\.png"):
        load_inspection(tmp_path, Frame())


@pytest.mark.parametrize(
    ("more", "labels"),
    [({}, ["defect", "good", "defect"]), ({"test_kinds": ["a", "ok", "b"]}, ["a", "good", "b"])],
)
def test_arrays(tmp_path, more, labels):
    arrays = {"train_images": pixels(2, 64, 128), "test_images": MASKS, "test_labels": [1, 0, 2]}
    np.savez(tmp_path / "a.npz", test_masks=MASKS, **arrays, **more)
    train, test, masks = load_inspection(tmp_path / "a.npz", Frame((2, 4), 3))
    assert (train.images.shape, train.labels.tolist()) == ((2, 2, 4, 3), ["good", "good"])
    assert (test.labels.tolist(), masks.tolist()) == (labels, SMALL)
    assert (load_inspection(tmp_path / "a.npz", Frame()).masks == (MASKS > 0)).all()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("ok", "ko"),
        ("OK", "NG"),
        ("normal", "abnormal"),
        ("defect_free", "Defect-2"),
        ("0_good", "not ok"),
        ("no_crack", "burr"),
        ("monday/good", "monday/burr"),
        ("good/a", "burr/a"),
    ],
)
def test_good_and_defective_folders_are_known_by_their_names(tmp_path, good, bad):
    write_pictures(tmp_path, f"{good}/0.png", f"{good}/1.png", f"{bad}/0.png")
    train = load_inspection(tmp_path).train
    assert all(train.labels)
    assert sorted(train.names[train.labels == "good"]) == [f"{good}/0.png", f"{good}/1.png"]


@pytest.mark.parametrize(
    ("folder", "label"), [("ok", "good"), ("rejects", "rejects"), ("more", "")]
)
def test_a_folder_of_loose_pictures_goes_by_its_own_name(tmp_path, folder, label):
    write_pictures(tmp_path / folder, "0.png", "1.png")
    assert load_inspection(tmp_path / folder).train.labels.tolist() == [label] * 2


def test_a_table_tells_the_good_from_the_defective(tmp_path):
    write_pictures(tmp_path, "0.png", "1.png", "2.png")
    (tmp_path / "labels.csv").write_text("file,label\n0.png,OK\n1.png,burr\n2.png,OK\n")
    assert load_inspection(tmp_path).train.labels.tolist() == ["good", "burr", "good"]


@pytest.mark.parametrize(
    ("background", "paint", "name"),
    [
        (0, 1, "ground_truth/cut/0.png"),
        (255, 0, "masks/0_mask.png"),
        (0, 255, "test/cut/0_mask.jpg"),
        ((0, 0, 0), (200, 0, 0), "ground_truth/cut/0_mask.jpg"),
        ((120, 70, 20), (250, 50, 83), "ground_truth/cut/0_mask.png"),
        ((255, 255, 255, 0), (0, 0, 0, 255), "ground_truth/cut/0_mask.png"),
        ((0, 0, 0, 255), (0, 255, 0, 255), "ground_truth/cut/0_mask.png"),
    ],
)
def test_only_the_paint_of_a_mask_is_a_defect(tmp_path, background, paint, name):
    write_pictures(tmp_path, *NAMES[:4])
    spot = np.hypot(*np.indices((32, 32)) - 13) < 7
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    mask = np.where(spot[..., None], paint, background).astype(np.uint8)
    Image.fromarray(mask.squeeze()).save(tmp_path / name)
    _, test, masks = load_inspection(tmp_path, Frame((32, 32)))
    assert test.labels.tolist() == ["cut", "good"]
    assert (masks[0] != spot).sum() <= 12 * (name.endswith("jpg") and np.ndim(paint))


def test_other_layouts_are_refused(tmp_path):
    write_pictures(tmp_path / "pets", "cat/0.png", "dog/0.png")
    with pytest.raises(DataError, match="none is named good"):
        load_inspection(tmp_path / "pets")
    write_pictures(tmp_path / "loose", "train/good/0.png", "test/good/0.png", "test/1.png")
    with pytest.raises(DataError, match=r"move test/1\.png"):
        load_inspection(tmp_path / "loose")
    np.savez(tmp_path / "a.npz", train_images=MASKS, test_images=MASKS)
    with pytest.raises(DataError, match="has no test_labels"):
        load_inspection(tmp_path / "a.npz", Frame())
