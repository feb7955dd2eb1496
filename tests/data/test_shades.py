"""Pictures of every depth, layout and orientation come back with the shades they were given."""

import struct
import tempfile
import zlib
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convkernels.data import DataError, load

from .files import load_for_a_model, pixels, png_bytes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# How an upright picture is stored under each orientation, after the TIFF 6.0 specification.
STORED = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: np.rot90(np.fliplr(x)),
    6: np.rot90,
    7: lambda x: np.rot90(np.flipud(x)),
    8: lambda x: np.rot90(x, -1),
}
ORIENTATIONS = st.sampled_from(list(STORED))
SEEDS = st.integers(0, 999)


def samples_of(dtype, channels, seed=0):
    """A 5×7 picture, and its shades with white at 255."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        samples = rng.normal(0, 3, (5, 7, channels)).astype(dtype)
        return samples, 255 * samples.astype(float)
    samples = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (5, 7, channels), dtype)
    return samples, samples / (1 if dtype.itemsize == 1 else 257)


def read_back(name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return load(folder).train.images[0]


def write_tiff(path, samples, photometric, planar=False, orientation=1, **options):
    samples = STORED[orientation](samples)
    if (count := samples.shape[2]) > 1:
        options.setdefault("extrasamples", [0] * (count - (3 if photometric == "rgb" else 1)))
        options["planarconfig"] = "separate" if planar else "contig"
    samples = np.moveaxis(samples, 2, 0) if planar else samples
    options |= {"photometric": photometric, "extratags": [(274, "H", 1, orientation)]}
    tifffile.imwrite(path, samples.squeeze(), metadata=None, **options)


TIFFS = st.fixed_dictionaries(
    {
        "photometric": st.sampled_from(["minisblack", "miniswhite", "rgb"]),
        "planar": st.booleans(),
        "orientation": ORIENTATIONS,
        "byteorder": st.sampled_from("<>"),
        "compression": st.sampled_from([None, "zlib", "lzw", "packbits", "zstd"]),
        "tile": st.sampled_from([None, (16, 16)]),
        "bigtiff": st.booleans(),
    }
)
DTYPES = st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])


def check_tiff(dtype, bands, options, seed):
    samples, shades = samples_of(dtype, (3 if options["photometric"] == "rgb" else 1) + bands, seed)
    found = read_back("a.tif", lambda path: write_tiff(path, samples, **options))
    assert found.dtype == ("u1" if dtype == "u1" else "f4")
    expected = 255 - shades if options["photometric"] == "miniswhite" else shades
    assert_allclose(found, expected, rtol=1e-6, atol=1e-4)


@settings(max_examples=400)
@given(DTYPES, st.sampled_from([0, 0, 1, 4]), TIFFS, SEEDS)
def test_tiff(dtype, bands, options, seed):
    check_tiff(dtype, bands, options, seed)


@pytest.fixture
def no_codecs():
    with mock.patch("convkernels.data.tiff.find_spec", return_value=None):
        yield


@settings(max_examples=400)
@given(DTYPES, st.sampled_from([0, 0, 0, 1]), TIFFS, SEEDS)
def test_without_the_codecs_a_tiff_is_right_or_asks_for_them(dtype, bands, options, seed):
    options["compression"], said = "lzw", None
    with mock.patch("convkernels.data.tiff.find_spec", return_value=None):
        try:
            check_tiff(dtype, bands, options, seed)
        except (DataError, UserWarning) as error:
            said = str(error)
    assert said is None or "pip install imagecodecs" in said


@pytest.mark.usefixtures("no_codecs")
@pytest.mark.parametrize(
    ("dtype", "photometric"),
    [("u1", "rgb"), ("u1", "miniswhite"), *((d, "minisblack") for d in ("u1", "u2", "i2", "f4"))],
)
def test_common_lzw_tiffs_need_no_codecs(dtype, photometric):
    check_tiff(dtype, 0, {"photometric": photometric, "compression": "lzw", "orientation": 6}, 0)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("compression", [None, "group4"])
def test_bilevel_tiff(photometric, compression):
    white = pixels(5, 7) > 127

    def write(path):
        tags = {262: int(photometric == "minisblack")}
        Image.fromarray(white).save(path, compression=compression, tiffinfo=tags)

    assert_array_equal(read_back("a.tif", write)[..., 0], 255 * white)


@pytest.mark.parametrize("mode", ["P", "CMYK"])
@pytest.mark.parametrize("orientation", STORED)
def test_tiffs_of_other_colour_models_are_upright(mode, orientation):
    colours = 255 * (pixels(5, 7, 3) // 128)
    stored = Image.fromarray(STORED[orientation](colours)).convert(mode)
    found = read_back("a.tif", lambda path: stored.save(path, tiffinfo={274: orientation}))
    assert_array_equal(found, colours)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_stains_as_pages(tmp_path, kind, count):
    samples, shades = samples_of("u2", count)
    options = {kind: True, "photometric": "minisblack"}
    stack = np.moveaxis(samples, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "CYX"}, **options)
    assert_allclose(load(tmp_path).train.images[0], shades, rtol=1e-6)
    stack = np.stack([stack, 0 * stack])
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "ZCYX"}, **options)
    with pytest.warns(UserWarning, match="only the first of several pages"):
        assert_allclose(load(tmp_path).train.images[0], shades, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png"])
def test_frames_that_are_left_out_are_named(tmp_path, name):
    first, second = (Image.new("L", (4, 4), value) for value in (10, 200))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.warns(UserWarning, match=f"{name}, only the first"):
        assert load(tmp_path).train.images.max() == 10


@pytest.mark.parametrize("count", [2, 5])
def test_an_array_that_was_saved_with_its_channels_last(count):
    samples = pixels(12, 10, count)
    assert_array_equal(read_back("a.tif", lambda path: tifffile.imwrite(path, samples)), samples)


def test_damaged_exif_data_costs_only_the_rotation(tmp_path):
    Image.new("L", (4, 4), 9).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    with pytest.warns(UserWarning, match="EXIF data is damaged"):
        assert load(tmp_path).train.images.max() == 9


def test_a_thumbnail_is_no_loss(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(pixels(8, 8), metadata=None)
        file.write(pixels(3, 5), metadata=None, subfiletype=1)
    assert_array_equal(load(tmp_path).train.images[0, ..., 0], pixels(8, 8))


def test_bands_that_cannot_be_kept_are_named(tmp_path):
    samples = pixels(5, 7, 4)
    write_tiff(tmp_path / "a.tif", samples, "rgb")
    with pytest.warns(UserWarning, match="first 3 of 4 channels"):
        assert_array_equal(load(tmp_path, channels=3).train.images[0], samples[..., :3])
    Image.new("L", (7, 5)).save(tmp_path / "b.png")
    with pytest.warns(UserWarning, match=r"a\.tif, only .* not all pictures have as many"):
        assert load(tmp_path).train.images.shape == (2, 5, 7, 3)


@pytest.mark.parametrize(("role", "red"), [("unassalpha", 65535), ("assocalpha", 13107)])
def test_deep_transparency_is_laid_over_white(tmp_path, role, red):
    samples = np.full((5, 7, 4), (red, 0, 0, 13107), np.uint16)  # a fifth is covered
    write_tiff(tmp_path / "a.tif", samples, "rgb", extrasamples=[role])
    assert_allclose(load(tmp_path).train.images[0, 0, 0], (255, 204, 204), rtol=1e-6)


def test_a_band_that_is_marked_as_transparency_is_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels(5, 7, 4))
    with pytest.warns(UserWarning, match="looks like a band"):
        load(tmp_path)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (16, 16)}])
def test_a_tiffs_missing_parts_are_not_read_as_black(tmp_path, layout):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((32, 32), np.uint16), compression="zlib", **layout)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageLength"].overwrite(48)
    with pytest.raises(DataError, match="more strips or tiles"):
        load(tmp_path)


def test_a_tiff_whose_pages_loop_is_read_once(tmp_path):
    image = np.arange(16, dtype=np.uint8).reshape(4, 4)
    tifffile.imwrite(path := tmp_path / "a.tif", image, metadata=None, byteorder="<")
    content = bytearray(path.read_bytes())
    first = int.from_bytes(content[4:8], "little")
    following = first + 2 + 12 * content[first]
    content[following : following + 4] = content[4:8]
    path.write_bytes(content)
    assert_array_equal(load(tmp_path).train.images[0, ..., 0], image)


def test_bad_tiffs_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "nan.tif", np.full((4, 4), np.nan))
    tifffile.imwrite(tmp_path / "cut.tif", pixels(30, 30))
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:-100])
    with pytest.raises(DataError, match=r"(?s)2 of 2 .*cut\.tif.*nan\.tif: it has NaN"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("bits", "channels"),
    [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2), (8, 3), (8, 4), (16, 1), (16, 3), (16, 4)],
)
@settings(max_examples=5)
@given(seed=SEEDS)
def test_png(bits, channels, seed):
    samples = np.random.default_rng(seed).integers(0, 2**bits, (5, 7, channels))
    found = read_back("a.png", lambda path: path.write_bytes(png_bytes(samples, bits)))
    shades = samples / (2**bits - 1)
    if channels in (2, 4):
        shades = 1 - (1 - shades[..., :-1]) * shades[..., -1:]
    assert_allclose(found, 255 * shades, atol=0.51 if bits == 8 else 1e-4)


@pytest.mark.parametrize("white", [255, 1023, 65535])
def test_pgm(white):
    samples = np.random.default_rng(0).integers(0, white, (5, 7, 1))
    content = b"P5 7 5 %d\n" % white + samples.astype(">u2" if white > 255 else "u1").tobytes()
    found = read_back("a.pgm", lambda path: path.write_bytes(content))
    assert_allclose(found, 255 * samples / white, atol=0.5 / 257)


@pytest.mark.parametrize(
    "content",
    [
        b"P6 1 1 65535\n" + 3 * b"\x80\x01",
        b"P3 1 1 65535\n" + 3 * b"32769 ",
        png_bytes(np.array([[[0x8001, 65535]]]), 16),
    ],
)
def test_depth_that_pillow_would_cut_is_kept(content):
    found = read_back("a.png", lambda path: path.write_bytes(content))
    assert found.item() == pytest.approx(0x8001 / 257)


@pytest.mark.parametrize("name", ["a.png", "deep.png", "a.webp", "a.jpg"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(name, orientation):
    shades, exif = pixels(2, 3).repeat(8, 0).repeat(8, 1), Image.Exif()
    exif[274] = orientation
    stored = STORED[orientation](shades.astype("u2") * 257 if name == "deep.png" else shades)
    options = {"exif": exif, "lossless": True, "quality": 100}
    found = read_back(name, lambda path: Image.fromarray(stored).save(path, **options))
    assert_allclose(found[..., 0], shades, atol=name == "a.jpg")


def test_depths_share_one_scale_and_survive_resizing(tmp_path):
    Image.new("L", (40, 40), 100).save(tmp_path / "a.png")
    Image.fromarray(np.full((50, 40), 25_701, np.uint16)).save(tmp_path / "b.png")
    Image.new("F", (8, 8), 0.2).save(tmp_path / "c.tif")
    assert_allclose(load(tmp_path).train.images[:, 9, 9, 0], [100, 100 + 1 / 257, 51], rtol=1e-6)


def test_floats_beyond_white_beside_other_pictures_are_named(tmp_path):
    Image.new("F", (8, 8), 200).save(tmp_path / "a.tif")
    assert load(tmp_path).train.images.max() == 200 * 255
    Image.new("L", (8, 8), 200).save(tmp_path / "b.png")
    with pytest.warns(UserWarning, match=r"a\.tif, values go far beyond white"):
        load(tmp_path)


@pytest.mark.parametrize(("name", "channels"), [("a.png", 1), ("a.png", 3), ("a.tif", 3)])
def test_a_model_of_bytes_gets_deep_pictures_as_its_own_were_made(tmp_path, name, channels):
    """Version 0.1 rounded grey, and cut colour to its top byte, before resizing."""
    samples = np.random.default_rng(0).integers(0, 1000, (20, 20, channels), np.uint16)
    if name == "a.png":
        (tmp_path / name).write_bytes(png_bytes(samples, 16))
    else:
        write_tiff(tmp_path / name, samples, "rgb")
    made = np.uint8(samples // 256 if channels == 3 else np.rint(samples / 257)).squeeze()
    expected = np.atleast_3d(Image.fromarray(made).resize((8, 8), Image.Resampling.BICUBIC))

    found = load_for_a_model(tmp_path, (8, 8), channels).train.images
    assert_array_equal(found[0], expected, strict=True)


@pytest.mark.parametrize("step", [1, 256, 257])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_palette_runs_to_255_or_to_65535(step, compression):
    indices, colours = pixels(5, 7), pixels(256, 3, seed=1)
    options = {"colormap": step * colours.T.astype("u2"), "compression": compression}
    found = read_back("a.tif", lambda path: tifffile.imwrite(path, indices, **options))
    assert_array_equal(found, colours[indices])


@pytest.mark.usefixtures("no_codecs")
@pytest.mark.parametrize("compression", [None, "lzw"])  # tifffile reads one, and Pillow the other
@pytest.mark.parametrize("marked", [True, False])
def test_a_thumbnail_that_comes_first_is_passed_over(tmp_path, compression, marked):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(pixels(6 if marked else 3, 4), metadata=None, subfiletype=int(marked))
        file.write(pixels(8, 8), metadata=None, compression=compression)
    with nullcontext() if marked else pytest.warns(UserWarning, match="thumbnails apart"):
        assert_array_equal(load(tmp_path).train.images[0, ..., 0], pixels(8, 8))


def test_a_picture_that_is_nested_in_its_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(pixels(3, 5), metadata=None, subfiletype=1, subifds=1)
        file.write(pixels(8, 8), metadata=None)
    assert_array_equal(load(tmp_path).train.images[0, ..., 0], pixels(8, 8))


def test_a_deep_png_that_stops_short(tmp_path):
    content = bytearray(png_bytes(np.full((2, 3, 3), 999), 16))
    content[20:24] = struct.pack(">I", 9)  # the height
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(DataError, match="truncated"):
        load(tmp_path)
