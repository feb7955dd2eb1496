"""idx, CIFAR and NumPy files."""

import os
import pickle
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from convkernels.data import DataError, load

from .files import cifar_bytes, cifar_rows, idx_bytes, pack, pixels, write_idx

COLOUR = pixels(6, 32, 32, 3)
GREY = pixels(6, 5, 5)
LABELS = np.array([3, 1, 4, 1, 5, 9])


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("form", ["folder", "parent", "archive"])
def test_idx(tmp_path, suffix, form):
    folder = tmp_path / "MNIST" / "raw"
    images = write_idx(folder, suffix)
    sources = {"folder": folder, "parent": tmp_path}
    data = load(sources.get(form) or pack(folder, tmp_path / "all.tar.gz"))
    assert_array_equal(data.train.images, images[:6], strict=True)
    assert_array_equal(data.test.images, images[6:])
    assert data.test.labels.tolist() == [7, 8, 9]
    assert data.test.names.tolist() == ["0", "1", "2"]
    assert (data.class_names, data.resizable) == (None, False)


def test_one_idx_file_finds_its_labels(tmp_path):
    write_idx(tmp_path)
    data = load(tmp_path / "t10k-images-idx3-ubyte.gz")
    assert (data.train.labels.tolist(), data.test) == ([7, 8, 9], None)
    with pytest.raises(DataError, match="labels without images"):
        load(tmp_path / "t10k-labels-idx1-ubyte.gz")


def test_idx_of_floats_under_any_name(tmp_path):
    (tmp_path / "scan").write_bytes(idx_bytes(GREY / 7, code=0x0E))
    assert_array_equal(load(tmp_path / "scan").train.images[..., 0], GREY / 7, strict=True)


@pytest.mark.parametrize("count", [1000, 2**32 - 1])
def test_lying_idx_header(tmp_path, count):
    (tmp_path / "x.idx").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + bytes(784))
    with pytest.raises(DataError, match=r"x\.idx.*header.* claims"):
        load(tmp_path / "x.idx")


@pytest.mark.parametrize("archive", [False, True])
def test_cifar10_binary(tmp_path, archive):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    for start, name in ((0, "data_batch_1"), (2, "data_batch_2"), (4, "test_batch")):
        rows = slice(start, start + 2)
        (folder / f"{name}.bin").write_bytes(cifar_bytes(COLOUR[rows], LABELS[rows]))
    (folder / "batches.meta.txt").write_text("airplane\nautomobile\n\n")
    data = load(pack(folder, tmp_path / "cifar.tar.gz") if archive else folder)
    assert_array_equal(data.train.images, COLOUR[:4], strict=True)
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([3, 1, 4, 1], [5, 9])
    assert data.class_names == {0: "airplane", 1: "automobile"}

    (folder / "data_batch_1.bin").unlink()
    assert_array_equal(load(folder / "data_batch_2.bin").train.images, COLOUR[2:4])
    with pytest.raises(DataError, match="lacks data_batch_1"):
        load(folder)


def test_cifar100_binary_has_the_fine_labels(tmp_path):
    (tmp_path / "train.bin").write_bytes(cifar_bytes(COLOUR, LABELS, LABELS + 90))
    train = load(tmp_path).train
    assert_array_equal(train.images, COLOUR)
    assert_array_equal(train.labels, LABELS + 90)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_cifar100_python(tmp_path, protocol):
    batch = {b"data": cifar_rows(COLOUR), b"fine_labels": list(LABELS), b"coarse_labels": [0] * 6}
    (tmp_path / "train").write_bytes(pickle.dumps(batch, protocol))
    (tmp_path / "meta").write_bytes(pickle.dumps({"fine_label_names": [b"apple"]}, protocol))
    data = load(tmp_path)
    assert_array_equal(data.train.images, COLOUR)
    assert_array_equal(data.train.labels, LABELS)
    assert data.class_names == {0: "apple"}


def test_cifar10_as_python_2_pickled_it(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x0c\x00\x00"
        + cifar_rows(COLOUR[:1]).tobytes()
        + b"tbU\x06labels]K\x06au."
    )
    train = load(tmp_path).train
    assert_array_equal(train.images, COLOUR[:1])
    assert train.labels.tolist() == [6]


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({"data": MakesFolder()}))
    with pytest.raises(DataError, match=r"data_batch_1 asks to run \w+\.mkdir"):
        load(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("content", [b"\x80\x04}r\xff\xff\xff\x7f.", b"\x80\x04\x8e" + b"\x0f" * 8])
def test_a_pickle_that_claims_too_much(tmp_path, content):
    (tmp_path / "test_batch").write_bytes(content)
    with pytest.raises(DataError, match="test_batch is truncated or damaged"):
        load(tmp_path)


@pytest.mark.parametrize("keys", ["x y", "X Y", "images labels", "data target", "arr_0 arr_1"])
def test_npz_spellings(tmp_path, keys):
    np.savez(tmp_path / "a.npz", **dict(zip(keys.split(), (GREY, LABELS), strict=True)))
    data = load(tmp_path / "a.npz")
    assert_array_equal(data.train.images[..., 0], GREY)
    assert_array_equal(data.train.labels, LABELS)
    assert data.test is None


@pytest.mark.parametrize("keys", ["x_{} y_{}", "{}_images {}_labels", "{}X {}Y", "X{} y{}"])
@pytest.mark.parametrize("separate", [False, True])
def test_numpy_splits(tmp_path, keys, separate):
    names = (keys.format("test", "test") + " " + keys.format("train", "train")).split()
    arrays = dict(zip(names, (GREY[4:], LABELS[4:, None], GREY[:4], LABELS[:4]), strict=True))
    if separate:
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
    else:
        np.savez_compressed(tmp_path / "a.npz", **arrays)
    data = load(tmp_path)
    assert_array_equal(data.test.images[..., 0], GREY[4:])
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([3, 1, 4, 1], [5, 9])


def test_npy_channels_first_with_one_hot_labels(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(COLOUR.transpose(0, 3, 1, 2) / 255))
    np.save(tmp_path / "b.npy", np.eye(10)[LABELS])
    train = load(tmp_path / "a.npy", labels=tmp_path / "b.npy").train
    assert_array_equal(train.images, COLOUR / 255, strict=True)
    assert_array_equal(train.labels, LABELS)


def test_size_and_channels_apply_to_arrays(tmp_path):
    np.save(tmp_path / "red.npy", np.full((2, 8, 8, 3), (255, 0, 0), np.uint8))
    images = load(tmp_path / "red.npy", size=(4, 6), channels=1).train.images
    assert_array_equal(images, np.full((2, 4, 6, 1), 76, np.uint8), strict=True)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GREY, "y": LABELS[:5]}, "6 images but 5 labels"),
        ({"x": GREY, "y": LABELS.astype(object)}, "Python objects"),
        ({"x": GREY, "y": LABELS * np.nan}, "no finite label"),
        ({"x": GREY * np.nan}, "NaN"),
        ({"x": GREY[:0]}, "empty"),
        ({"x": pixels(2, 3, 3, 3)}, "ambiguous"),
        ({"x": pixels(2, 3072)}, "ambiguous"),
        ({"a": GREY, "b": GREY}, "both a and b"),
        ({"y": LABELS}, "no images"),
        ({"train_images": GREY, "train_labels": np.tri(6, 14)}, "multi-label: row 1 is in 2 of 14"),
        ({"train_images": pixels(6, 8, 8, 8), "train_labels": LABELS[:, None]}, "3-D volumes"),
    ],
)
def test_bad_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=rf"a\.npz.*{message}"):
        load(tmp_path / "a.npz")


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    """A valid file of each format, by name."""
    folder = tmp_path_factory.mktemp("valid")
    write_idx(folder / "idx")
    pack(folder / "idx", folder / "a.tar.gz")
    np.save(folder / "a.npy", GREY)
    np.savez_compressed(folder / "a.npz", x=GREY, y=LABELS)
    (folder / "a.idx").write_bytes(idx_bytes(GREY))
    (folder / "a.bin").write_bytes(cifar_bytes(COLOUR[:1], [1]))
    (folder / "a.pkl").write_bytes(pickle.dumps({"data": cifar_rows(COLOUR[:1]), "labels": [1]}))
    return {path.name: path.read_bytes() for path in folder.glob("a.*")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.tar.gz", "a.npy", "a.npz", "a.idx", "a.bin", "a.pkl"])
@given(where=st.floats(0, 0.999), flip=st.integers(1, 255))
def test_damage_raises_nothing_but_a_data_error(contents, name, where, flip):
    content = bytearray(contents[name])
    cut = int(where * len(content))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content[:cut])
        with pytest.raises(DataError, match=name):
            load(path)
        content[cut] ^= flip
        path.write_bytes(content)
        with suppress(DataError):
            load(path)


def test_npz_of_an_unknown_zip_version(tmp_path, contents):
    content = bytearray(contents["a.npz"])
    content[content.index(b"PK\x01\x02") + 6] = 99
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.npz is truncated or damaged"):
        load(tmp_path / "a.npz")


def test_sources_that_hold_no_data(tmp_path):
    with pytest.raises(DataError, match="holds no data"):
        load(tmp_path)
    with pytest.raises(DataError, match=r"doesn't exist.*cifar10"):
        load(tmp_path / "absent")
    (tmp_path / "a.pdf").write_text("%PDF")
    with pytest.raises(DataError, match="no known format"):
        load(tmp_path / "a.pdf")


def test_emnist_is_turned_back(tmp_path):
    (tmp_path / "emnist-digits-train-images-idx3-ubyte").write_bytes(idx_bytes(GREY))
    with pytest.warns(UserWarning, match="transposed"):
        assert_array_equal(load(tmp_path).train.images[..., 0], GREY.transpose(0, 2, 1))


@pytest.mark.parametrize("source", ["", "qmnist-train-images-idx3-ubyte"])
def test_qmnist_has_its_class_in_the_first_column(tmp_path, source):
    facts = np.int32(LABELS[:, None] + 50 * np.arange(8))
    (tmp_path / "qmnist-train-images-idx3-ubyte").write_bytes(idx_bytes(GREY))
    (tmp_path / "qmnist-train-labels-idx2-int").write_bytes(idx_bytes(facts, code=0x0C))
    assert_array_equal(load(tmp_path / source).train.labels, LABELS)
    with pytest.raises(DataError, match="labels without images"):
        load(tmp_path / "qmnist-train-labels-idx2-int")
