"""Pictures as phones, scanners, satellites and servers give them, and damaged ones."""

import io
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convkernels.data import DataError, load
from convkernels.data.pictures import FULL_SIZE, read_files

from .files import load_for_a_model, pixels, png_bytes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
ADAM7.append((1, 0, 2, 1))


def read(source):
    return read_files([source], FULL_SIZE)[0][0]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def interlaced(picture, passes):
    parts = [picture[top::down, left::across] for top, left, down, across in ADAM7[:passes]]
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part if row.size)
    header = chunk(b"IHDR", struct.pack(">IIBBxxB", *picture.shape[::-1], 8, 0, 1))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def dicom(samples, kind="MONOCHROME2", bits=16, **tags):
    record, file = pydicom.Dataset(), io.BytesIO()
    record.SOPClassUID, record.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    record.set_pixel_data(samples, kind, bits)
    for name, value in tags.items():
        setattr(record, name, value)
    record.save_as(file, enforce_file_format=True)
    return file.getvalue()


@pytest.mark.parametrize("size", [(15, 15), (16, 3), (3, 9)])
def test_an_interlaced_png_needs_all_its_passes(size):
    picture = pixels(*size) | 1
    assert_array_equal(read(interlaced(picture, 7))[..., 0], picture)
    with pytest.raises(DataError, match="truncated"):
        read(interlaced(picture, 6))


def test_no_flipped_bit_changes_a_png_in_silence():
    whole = png_bytes(pixels(4, 4, 3).astype(int) * 251, 16)
    for place in range(len(whole) - 20):
        with pytest.raises(DataError):
            read(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])


@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_a_transparent_shade_is_white(bits):
    whole = png_bytes(np.array([[[0], [1], [2]]]), bits)
    found = read(whole[:33] + chunk(b"tRNS", b"\0\1") + whole[33:])
    assert_allclose(found.ravel(), [0, 255, 510 / (2**bits - 1)], rtol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "deep.png"])
def test_alpha_that_was_left_at_zero_is_not_used(tmp_path, name):
    def save(colours):
        samples = np.dstack([colours, np.zeros((4, 4), np.uint8)])
        if name == "deep.png":
            (tmp_path / name).write_bytes(png_bytes(samples.astype(int) * 257, 16))
        else:
            Image.fromarray(samples).save(tmp_path / name)
        return tmp_path / name

    assert_array_equal(read(save(pixels(4, 4, 3))), pixels(4, 4, 3))
    with pytest.warns(UserWarning, match="every pixel is transparent"):
        assert (read(save(0 * pixels(4, 4, 3))) == 255).all()


@pytest.mark.parametrize(
    ("dtype", "mark", "white"),
    [("f4", -9999, 1), ("f4", np.nan, 1), ("f4", -3.4028235e38, 1), ("u2", 65535, 65535)],
)
def test_no_data_takes_its_bands_mean(tmp_path, dtype, mark, white):
    bands = np.array([[[mark, 2, 4]], [[10, 30, mark]]], dtype)
    tag = 42113, "s", 0, f"{mark:g}", True
    options = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "a.tif", bands, extratags=[tag], **options)
    with pytest.warns(UserWarning, match="no-data value are filled"):
        found = read(tmp_path / "a.tif")
    assert_allclose(found[0].T * white / 255, [[3, 2, 4], [10, 30, 20]], rtol=1e-6)


def test_no_data_that_is_black_stays_and_an_untagged_mark_is_named(tmp_path):
    tag = 42113, "s", 0, "0", True
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[0, 1]]), extratags=[tag])
    assert read(tmp_path / "a.tif").ravel().tolist() == [0, 255]
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[-9999, 1]]))
    with pytest.warns(UserWarning, match="-9999; if that means no data"):
        read(tmp_path / "a.tif")


def test_a_palette_of_sixteen_bits(tmp_path):
    colours, indices = pixels(3, 65536).astype(np.uint16), np.uint16([[0, 300], [7, 65535]])
    tifffile.imwrite(tmp_path / "a.tif", indices, photometric="palette", colormap=257 * colours)
    assert_array_equal(read(tmp_path / "a.tif"), colours.T[indices])


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_turned_once(tmp_path, orientation):
    picture = np.kron(pixels(2, 3, 3), np.ones((32, 32, 1), np.uint8))
    heif, exif = pillow_heif.from_pillow(Image.fromarray(picture)), Image.Exif()
    exif[274] = orientation
    heif.save(tmp_path / "IMG.HEIC", quality=-1, chroma=444, exif=exif.tobytes())
    expected = np.rot90(picture, -1) if orientation == 6 else picture
    assert_allclose(load(tmp_path).train.images[0], expected, atol=2)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (np.uint8([[0, 200]]), {"bits": 8}, [0, 200]),
        (np.uint16([[0, 4095]]), {"bits": 12}, [0, 255]),
        (np.uint16([[0, 819]]), {"bits": 12, "kind": "MONOCHROME1"}, [255, 204]),
        (np.uint8([[[1, 2, 3], [4, 5, 6]]]), {"bits": 8, "kind": "RGB"}, [1, 2, 3, 4, 5, 6]),
        # Two scanners' spellings of −1,028 and 257 Hounsfield units.
        (np.int16([[-1028, 257]]), {"Modality": "CT"}, [-4, 1]),
        (
            np.uint16([[0, 2570]]),
            {"bits": 12, "Modality": "CT", "RescaleSlope": 0.5, "RescaleIntercept": -1028},
            [-4, 1],
        ),
        (np.int16([[-2000, 0, 257]]), {"PixelPaddingValue": -2000}, [0, 0, 1]),
    ],
)
def test_dicom(tmp_path, samples, options, expected):
    (tmp_path / "a.dcm").write_bytes(dicom(samples, **options))
    assert_allclose(load(tmp_path).train.images.ravel(), expected, atol=1e-4)


def test_dicom_that_is_no_whole_picture_is_named():
    with pytest.raises(DataError, match="it has 3 frames"):
        read(dicom(np.zeros((3, 4, 4), np.uint16)))
    with pytest.raises(DataError, match="less than expected"):
        read(dicom(np.zeros((4, 4), np.uint16))[:-6])


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [("pydicom", "dicom", bytes(128) + b"DICM"), ("pillow_heif", "heic", b"\0\0\0\x18ftypheic")],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, content):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"convkernels\[{extra}\]"):
        read(content)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("P", "a.png"), ("RGBA", "a.png"), ("I;16", "a.png"), ("CMYK", "a.jpg"), ("RGB", "a.tif")],
)
def test_a_picture_in_memory_is_read_as_its_file_is(tmp_path, mode, name):
    picture, exif = Image.fromarray(pixels(6, 8, 4)), Image.Exif()
    picture = picture.convert("L") if mode == "I;16" else picture
    exif[274] = 6
    picture.convert(mode).save(path := tmp_path / name, exif=exif)
    expected = read(path)
    assert expected.shape[:2] == (8, 6)
    with path.open("rb") as file, Image.open(path) as unread, Image.open(path) as loaded:
        loaded.load()
        for source in (file, io.BytesIO(path.read_bytes()), unread, loaded, loaded.copy()) * 2:
            assert_array_equal(read(source), expected, strict=True)


def test_three_planes_are_not_taken_for_three_pictures(tmp_path):
    np.save(tmp_path / "a.npy", pixels(3, 8, 8))
    with pytest.raises(DataError, match="one colour picture with its channels first"):
        load_for_a_model(tmp_path / "a.npy", (8, 8), 3)
    assert len(load_for_a_model(tmp_path / "a.npy", (8, 8), 1).train) == 3
