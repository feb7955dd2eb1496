"""Pictures as they come, and the folders that they come in."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convkernels.data import DataError, load, resize, streams
from convkernels.data.labelling import Labelling
from convkernels.data.loading import load_framed
from convkernels.data.pictures import Frame, read_files

from .files import pixels, values, write_pictures


def palette_picture():
    picture = Image.new("P", (8, 8), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return picture


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("grey.PNG", Image.new("L", (8, 8), 7), [7]),
        ("grey-as-rgb.bmp", Image.new("RGB", (8, 8), (7, 7, 7)), [7]),
        ("bit.png", Image.new("1", (8, 8), 1), [255]),
        ("black.png", Image.new("RGB", (8, 8)), [0]),
        ("猫.JPG", Image.new("RGB", (8, 8), (200, 100, 50)), [200, 100, 50]),
        ("alpha.png", Image.new("RGBA", (8, 8), (255, 0, 0, 128)), [255, 127, 127]),
        ("clear.png", Image.new("LA", (8, 8), (0, 0)), [255]),
        ("palette.gif", palette_picture(), [10, 20, 30]),
        ("cmyk.jpeg", Image.new("CMYK", (8, 8), (255, 0, 0, 0)), [0, 255, 255]),
    ],
)
def test_modes(tmp_path, name, picture, expected):
    picture.save(tmp_path / name)
    data = load(tmp_path / name)
    assert (data.train.images.shape, data.train.images.dtype) == ((1, 8, 8, len(expected)), "u1")
    assert_allclose(data.train.images[0, 3, 3], expected, atol=1 if "j" in name.lower() else 0)
    assert (data.train.names.tolist(), data.train.labels, data.resizable) == ([name], None, True)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
def test_exif_rotation(tmp_path, name):
    stored, exif = pixels(4, 6, 3), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(stored).save(tmp_path / name, exif=exif, lossless=True)
    assert_array_equal(load(tmp_path).train.images[0], np.rot90(stored, -1))


def test_a_picture_gives_the_same_pixels_in_any_company(tmp_path):
    Image.fromarray(pixels(300, 600, 3)).save(tmp_path / "a.jpg")
    Image.fromarray(pixels(20, 10)).save(tmp_path / "b.png")
    Image.fromarray(pixels(32, 32, 3)).save(tmp_path / "c.jpg")
    train = load(tmp_path, size=32).train
    assert train.images.shape == (3, 32, 32, 3)
    for name, image in zip(train.names, train.images, strict=True):
        assert_array_equal(load(tmp_path / name, size=32, channels=3).train.images[0], image)


def test_oblong_pictures_are_squashed_not_cropped(tmp_path):
    wide = np.zeros((40, 320), np.uint8)
    wide[:, :40] = 255
    Image.fromarray(wide).save(tmp_path / "a.png")
    assert load(tmp_path, size=32).train.images[0, 16, [1, 6], 0].tolist() == [255, 0]


def test_every_unreadable_picture_is_named(tmp_path):
    Image.fromarray(pixels(64, 64, 3)).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1500])
    (tmp_path / "empty.png").touch()
    (tmp_path / "link.png").symlink_to("nowhere")
    with pytest.raises(DataError, match=r"(?s)3 of 4 .*cut\.jpg.*empty\.png.*link\.png"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("size", "message"), [((8, 900), ""), ((10**4, 10**4), "bomb"), ((10**5, 10**5), "bomb")]
)
def test_png_that_claims_more_than_it_holds(tmp_path, size, message):
    path = tmp_path / "a.png"
    Image.new("L", (8, 8), 9).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(DataError, match=rf"a\.png: .*{message}"):
        load(path)


def test_jpeg_that_claims_more_than_it_holds(tmp_path):
    path = tmp_path / "a.jpg"
    Image.new("L", (8, 8)).save(path)
    content = bytearray(path.read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 5000, 5000)
    path.write_bytes(content)
    with pytest.raises(DataError, match="claims 5000×5000"):
        load(path)


@pytest.mark.filterwarnings("error")
def test_class_folders_are_interleaved(tmp_path):
    write_pictures(tmp_path, "dog/10.png", "dog/2.png", "dog/more/1.png", "cafe\u0301/1.png")
    for junk in (".DS_Store", "dog/Thumbs.db", "dog/._2.png"):
        (tmp_path / junk).touch()
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    train = load(tmp_path).train
    assert train.labels.tolist() == ["café", "dog", "dog", "dog"]
    assert train.names[1:].tolist() == ["dog/2.png", "dog/10.png", "dog/more/1.png"]
    assert values(train) == [3, 1, 0, 2]


@pytest.mark.parametrize(
    ("folders", "train", "test"),
    [
        ("train/a train/b test/a test/b", ["a", "b"], ["a", "b"]),
        ("all/Training/a all/Training/b all/val/b", ["a", "b"], ["b"]),
        ("train/a train/b test1", ["a", "b"], None),
        ("train/a train/b", ["a", "b"], "absent"),
        ("bus car train", ["bus", "car", "train"], "absent"),
        ("bus/x bus/y train/x train/y", ["bus", "train", "bus", "train"], "absent"),
        ("photos", None, "absent"),
    ],
)
def test_layouts(tmp_path, folders, train, test):
    write_pictures(tmp_path, *(f"{folder}/1.png" for folder in folders.split()))
    data = load(tmp_path)

    def labels(split):
        return None if split.labels is None else split.labels.tolist()

    assert labels(data.train) == train
    assert ("absent" if data.test is None else labels(data.test)) == test


@pytest.mark.parametrize(
    ("extra", "message"),
    [("val/a/1.png", "val is not used"), ("logo.png", "logo"), ("train/a/notes.txt", "notes")],
)
def test_whatever_is_left_out_gets_a_warning(tmp_path, extra, message):
    write_pictures(tmp_path, "train/a/1.png", "train/b/1.png", "test/a/1.png", extra)
    with pytest.warns(UserWarning, match=message):
        data = load(tmp_path)
    assert (values(data.train), values(data.test)) == ([0, 1], [2])


def test_pictures_at_several_depths_have_no_labels(tmp_path):
    write_pictures(tmp_path, "a.png", "b/c.png", "d/e.png")
    with pytest.warns(UserWarning, match=r"no class folder: a\.png"):
        train = load(tmp_path).train
    assert (values(train), train.labels) == ([0, 1, 2], None)


def test_pictures_that_share_a_size_keep_it(tmp_path):
    originals = pixels(2, 40, 1100, 3)
    for index, picture in enumerate(originals):
        Image.fromarray(picture).save(tmp_path / f"{index}.png")
    assert_array_equal(load(tmp_path).train.images, originals)
    assert load_framed(tmp_path, Frame(), Labelling()).train.images.shape == (2, 32, 32, 3)


def test_mixed_sizes_get_a_typical_one_and_are_recorded(tmp_path):
    sizes = [[20, 40], [50, 100], [300, 600]]
    for index, size in enumerate(sizes):
        Image.fromarray(pixels(*size)).save(tmp_path / f"{index}.png")
    train = load(tmp_path).train
    assert (train.images.shape, train.sizes.tolist()) == ((3, 50, 100, 1), sizes)
    assert train[[2]].sizes.tolist() == [[300, 600]]
    np.save(tmp_path / "a.npy", pixels(2, 6, 9))
    assert load(tmp_path / "a.npy", size=4).train.sizes.tolist() == [[6, 9], [6, 9]]


def test_pictures_too_large_for_memory_ask_for_a_size(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "available_memory", lambda: 5_000_000)
    for name in "abc":
        Image.new("L", (1000, 1000)).save(tmp_path / f"{name}.png")
    with pytest.raises(DataError, match=r"3 images of 1000×1000 need .* size="):
        load(tmp_path)
    assert load(tmp_path, size=8).train.images.shape == (3, 8, 8, 1)


@pytest.mark.parametrize(
    ("name", "size", "gap"),
    [("a.png", (90, 70), 0), ("a.jpg", (501, 375), 0), ("a.jpg", (2400, 1800), 2)],
)
def test_python_and_the_commands_see_a_file_alike(tmp_path, name, size, gap):
    Image.fromarray(pixels(30, 30, 3)).resize(size).save(tmp_path / name)
    resized = resize(load(tmp_path).train.images, (20, 24))
    framed = load_framed(tmp_path, Frame((20, 24)), Labelling()).train
    assert np.abs(resized.astype(int) - framed.images).max() <= gap
    assert framed.sizes.tolist() == [[size[1], size[0]]]
    assert_array_equal(read_files([tmp_path / name], Frame((20, 24)))[0], framed.images)


def test_files_are_read_in_the_order_and_as_often_as_given(tmp_path):
    write_pictures(tmp_path, "a.png", "b/c.png")
    paths = [tmp_path / "b/c.png", str(tmp_path / "a.png"), tmp_path / "b/c.png"]
    assert read_files(paths, Frame((2, 2), 3))[0][:, 0, 0].tolist() == [[1] * 3, [0] * 3, [1] * 3]
    with pytest.raises(DataError, match=r"gone\.png: it is missing"):
        read_files([tmp_path / "gone.png"], Frame())


@pytest.mark.parametrize("locked", ["lost+found", "System Volume Information", "$RECYCLE.BIN", "c"])
def test_only_a_systems_folder_may_be_unreadable(tmp_path, monkeypatch, locked):
    write_pictures(tmp_path, "a/1.png", "b/1.png", f"{locked}/1.png")

    def iterdir(folder, real=Path.iterdir):  # permissions would not stop root
        if folder.name == locked:
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    if locked == "c":
        with pytest.raises(DataError, match="c can't be read"):
            load(tmp_path)
    else:
        assert load(tmp_path).train.labels.tolist() == ["a", "b"]
