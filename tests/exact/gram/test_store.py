import errno
import json
import re
import shutil
import signal
import tracemalloc
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels.exact.gram import KernelSpec, store, stored
from convkernels.gp import solve
from tests.exact.gram.jobs import NETWORK, SPEC, TEST, TRAIN, CountingGram, assert_identical, python

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "store-v1.zarr"


@pytest.fixture(scope="module")
def expected():
    return CountingGram().to_array()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "kernel.zarr"
    return path, store.fill(path, CountingGram())


@pytest.fixture
def full(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "kernel.zarr")


def files(path):
    return {str(f.relative_to(path)): f.read_bytes() for f in path.rglob("*") if f.is_file()}


def test_values_are_those_of_the_dense_reference(original):
    options = {"flip": True, "normalize": True, "backend": "reference"}
    for matrix, kind in zip(original[1], ("nngp", "ntk"), strict=True):
        assert (matrix.shape, matrix.dtype) == ((19, 19), np.float32)
        reference = ck.kernel(NETWORK, TRAIN, kind=kind, **options)
        np.testing.assert_allclose(matrix[:, :], reference, rtol=1e-4)


def test_files_do_not_depend_on_threads(original, tmp_path):
    store.fill(tmp_path, CountingGram(n_jobs=1))
    assert files(tmp_path) == files(original[0])


@settings(max_examples=40)
@given(st.slices(19), st.slices(19))
def test_any_slices_can_be_read(original, expected, rows, cols):
    np.testing.assert_array_equal(original[1][1][rows, cols], expected[1][rows, cols], strict=True)


def test_other_indices_are_refused(original):
    with pytest.raises(TypeError, match="two slices"):
        original[1][0][3, 4]


def test_the_solver_reads_a_store(original, expected):
    targets = np.arange(19.0)[:, None]
    weights = np.linalg.solve(expected[1].astype(float) + 0.1 * np.eye(19), targets)
    np.testing.assert_allclose(solve(original[1][1], targets, 0.1).weights, weights, rtol=1e-9)


def test_export(original, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_EXPORT_SIDE", 8)
    original[1][1].export(tmp_path / "ntk.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "ntk.npy"), expected[1], strict=True)


def test_plain_zarr_reads_tiles_and_sees_nan_for_a_missing_one(full, expected):
    (full / "train/c/0/2/1").unlink()
    values = zarr.open_group(full, mode="r")["train"][:]
    np.testing.assert_array_equal(np.tril(values[1]) + np.tril(values[1], -1).T, expected[1])
    assert np.isnan(values[0, 8:12, 4:8]).all()


def test_equal_images_in_any_form_and_any_back_end_find_nothing_to_do(full, expected):
    images = np.asfortranarray(np.where(TRAIN == 0, -0.0, TRAIN))
    gram = CountingGram(images, backend="reference", side=16)
    assert (store.remaining(full, gram), gram.side) == (0, 16)
    assert_identical(store.fill(full, gram), expected)
    assert (gram.computed, gram.side) == ([], 4)


def test_remaining_counts_entries_and_creates_nothing(full, tmp_path):
    assert store.remaining(tmp_path / "new", CountingGram()) == 19 * 20 // 2
    assert store.remaining(full, CountingGram(TEST, TRAIN), "test") == 10 * 19
    assert not (tmp_path / "new").exists()
    assert not (full / "test").exists()
    (full / "train/c/1/4/0").unlink()
    (full / "train/c/0/1/1").write_bytes(b"")
    assert store.remaining(full, CountingGram(side=8)) == 3 * 4 + 10


def test_each_set_of_test_images_has_its_own_array(full):
    for first_time in (True, False):
        for images in (TEST[:5], TEST[5:], TRAIN[:1]):
            gram = CountingGram(images, TRAIN)
            expected = CountingGram(images, TRAIN).to_array()
            assert_identical(store.fill(full, gram, "test"), expected)
            assert bool(gram.computed) == first_time
    assert zarr.open_array(full / "test").shape == (2, 5, 19)


def test_tiles_of_zeros_are_kept(tmp_path):
    black = np.zeros((6, 4, 4, 1))
    store.fill(tmp_path, CountingGram(black))
    assert_identical(store.fill(tmp_path, gram := CountingGram(black)), np.zeros((2, 6, 6), "f4"))
    assert gram.computed == []


def test_memory_does_not_grow_with_the_matrix(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_EXPORT_SIDE", 256)
    spec = replace(SPEC, networks=(ck.Dense(),), kinds=("nngp",), symmetries=("none",))
    images = np.random.default_rng(0).random((2048, 1, 1, 1))
    store.fill(tmp_path / "imports", CountingGram(images[:256], spec=spec, side=256))
    tracemalloc.start()
    try:
        (matrix,) = store.fill(tmp_path / "store", CountingGram(images, spec=spec, side=256))
        matrix.export(tmp_path / "matrix.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "matrix.npy").stat().st_size / 3


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[9] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "removed": Path.unlink,
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-7]),
    "emptied": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "flipped": flip_a_byte,
    "misplaced": lambda file: shutil.copy(file.with_name("0"), file),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_tile_is_never_read_and_is_recomputed(damage, full, original, tmp_path):
    matrix = store.fill(full, CountingGram())[1]
    DAMAGE[damage](full / "train/c/1/3/1")
    with pytest.raises(OSError, match=r"tile \(3, 1\) .* damaged .* again"):
        matrix.export(tmp_path / "matrix.npy")
    assert list(tmp_path.iterdir()) == [full]
    store.fill(full, gram := CountingGram())
    assert gram.computed == [(3, 1)]
    assert files(full) == files(original[0])


def test_tiles_and_seals_from_another_store_are_recomputed(full, original, tmp_path):
    store.fill(tmp_path / "other", CountingGram(TRAIN[::-1]))
    metadata = shutil.ignore_patterns("zarr.json")
    shutil.copytree(tmp_path / "other", full, ignore=metadata, dirs_exist_ok=True)
    store.fill(full, CountingGram())
    assert files(full) == files(original[0])


PAUSE_BEFORE_RENAME = """
import os, pathlib
def pausing(rename):
    def wrapper(source, target, **options):
        if str(target).endswith(sys.argv[2]):
            print("paused", flush=True)
            sys.stdin.read()
        return rename(source, target, **options)
    return wrapper
pathlib.Path.replace = pausing(pathlib.Path.replace)
store.fill(sys.argv[1], CountingGram())
"""


@pytest.mark.parametrize(
    ("file", "finished"), [("zarr.json", 0), ("train/zarr.json", 0), ("train/c/1/3/1", 7)]
)
def test_a_second_writer_is_refused_and_sigkill_loses_one_tile(file, finished, original, tmp_path):
    with python(PAUSE_BEFORE_RENAME, tmp_path, file) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            before = files(tmp_path)
            with pytest.raises(BlockingIOError, match="another job is writing"):
                store.fill(tmp_path, CountingGram())
            assert files(tmp_path) == before
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    store.fill(tmp_path, gram := CountingGram())
    assert gram.computed == gram.tiles[finished:]
    assert files(tmp_path) == files(original[0])


FILL_THE_DISK = """
import resource
class Filling(CountingGram):
    def compute(self, tile, advance):
        if tile == (3, 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30))
        return super().compute(tile, advance)
try:
    store.fill(sys.argv[1], Filling())
except OSError as error:
    print(error)
print(*{"dask", "distributed"} & sys.modules.keys())
"""


def test_a_full_disk_loses_nothing(original, tmp_path):
    message, cluster_modules = python(FILL_THE_DISK, tmp_path).communicate()[0].splitlines()
    assert message.startswith(f"[Errno {errno.EFBIG}] no room left for the store {tmp_path}")
    assert cluster_modules == ""
    store.fill(tmp_path, gram := CountingGram())
    assert gram.computed == gram.tiles[7:]
    assert files(tmp_path) == files(original[0])


WIDER = ck.Sequential(ck.Conv(3, weight_var=2.0), ck.ReLU(), ck.LocalAvgPool(2), ck.Dense())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"networks": (WIDER,)}, r"layer 3 of the network is LocalAvgPool\(.*1.*, not .*2"),
        ({"networks": (ck.Dense(),)}, r"the network is (?s:.*), not Dense"),
        ({"networks": (NETWORK, WIDER)}, "the number of networks is 1, not 2"),
        ({"kinds": ("ntk",)}, "kind is 'nngp' and 'ntk', not 'ntk'"),
        (
            {"symmetries": ("none",), "normalize": False},
            "flip is True, not False; normalize is True",
        ),
        ({"dtype": "float64"}, "dtype is 'float32', not 'float64'"),
        ({"features": ck.PatchFeatures(2, 2).fit(TRAIN)}, "no patch features, not 2 patches"),
    ],
)
def test_another_kernel_is_refused(change, message, original):
    with pytest.raises(ValueError, match=message):
        store.fill(original[0], CountingGram(spec=replace(SPEC, **change)))


def test_other_patches_are_refused(tmp_path):
    first, second = (
        CountingGram(TRAIN[:2], spec=replace(SPEC, features=features), backend="reference")
        for features in (ck.PatchFeatures(2, 2, seed=seed).fit(TRAIN) for seed in (0, 1))
    )
    store.fill(tmp_path, first)
    with pytest.raises(ValueError, match="the patches are another sample"):
        store.fill(tmp_path, second)


def test_other_training_images_are_refused(original):
    changed = TRAIN.copy()
    changed[-1, -1, -1] += 1
    with pytest.raises(ValueError, match="training images have other values"):
        store.fill(original[0], CountingGram(TEST, changed), "test")
    with pytest.raises(ValueError, match=r"shape \(19, 4, 4, 1\), not \(18, 4, 4, 1\)"):
        store.remaining(original[0], CountingGram(TRAIN[:18]))


def test_what_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "other.zarr")
    before = files(tmp_path)
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "other.zarr"):
        with pytest.raises(ValueError, match="not a convkernels store"):
            store.fill(path, CountingGram())
    assert files(tmp_path) == before


def test_a_newer_format_is_refused(full):
    zarr.open_group(full).attrs["version"] = 2
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        store.fill(full, CountingGram())


@pytest.mark.parametrize("file", ["zarr.json", "train/zarr.json"])
def test_damaged_metadata_is_named(file, full):
    (full / file).write_text("{")
    with pytest.raises(ValueError, match=f"kernel.zarr/{file} is damaged"):
        store.fill(full, CountingGram())


@pytest.mark.parametrize(
    "change",
    [
        {"data_type": "int32", "fill_value": 0},
        {"data_type": "float16"},
        {"shape": [2, 19, 18]},
        {"shape": [1, 19, 19]},
        {"node_type": "group"},
        {"codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]},
        {"chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}}},
        {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1, 0, 0]}}},
        *({"side": side} for side in (0, -4, 5, 4.0, "4", None, True)),
    ],
    ids=str,
)
def test_metadata_that_is_wrong_is_called_damaged(change, full):
    metadata = json.loads((full / "train/zarr.json").read_text())
    (metadata["attributes"] if "side" in change else metadata).update(change)
    (full / "train/zarr.json").write_text(json.dumps(metadata))
    before = files(full)
    with pytest.raises(ValueError, match=r"train/zarr\.json is damaged"):
        store.fill(full, CountingGram())
    assert files(full) == before


@pytest.mark.parametrize("file", ["zarr.json", "train/zarr.json", "train/seals", "train/c/1/1/0"])
def test_any_flipped_bit_gives_the_right_values_or_names_the_store(file, tmp_path):
    gram = CountingGram(TRAIN[:3], side=2)
    expected, path = gram.to_array(), tmp_path / "kernel.zarr"
    store.fill(whole := tmp_path / "whole", gram)
    content, rng = (whole / file).read_bytes(), np.random.default_rng(0)
    places = [place for place, byte in enumerate(content) if byte not in b" \n"]
    for place in rng.choice(places, 40 if file.endswith("json") else 4):
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.integers(4)
        (shutil.copytree(whole, path) / file).write_bytes(damaged)
        try:
            assert_identical(store.fill(path, gram), expected)
        except ValueError as error:
            assert re.search(r"kernel\.zarr.* (damaged|not a|version)", str(error))  # noqa: PT017
        shutil.rmtree(path)


def test_patch_products_of_two_precisions_do_not_mix(tmp_path, monkeypatch):
    features = ck.PatchFeatures(40, 2).fit(TRAIN)

    def fill(name, precision):
        monkeypatch.setenv("CONVKERNELS_PATCH_PRODUCTS", precision)
        spec = KernelSpec((ck.Dense(),), features=features)
        return store.fill(tmp_path / name, CountingGram(TRAIN[:3], spec=spec))[0][:, :]

    rows = features.transform(TRAIN[:3]).reshape(3, -1)
    for precision, other in (("float16", "float32"), ("float32", "float16")):
        rounded = rows.astype(precision).astype(float)
        expected = rounded @ rounded.T / rows.shape[1]
        np.testing.assert_allclose(fill(precision, precision), expected, rtol=1e-6)
        with pytest.raises(ValueError, match=f"PATCH_PRODUCTS is {precision}, not {other}"):
            fill(precision, other)
    # An older store doesn't say, and still opens.
    metadata = json.loads((file := tmp_path / "float32/zarr.json").read_text())
    del metadata["attributes"]["kernel"]["products"], metadata["attributes"]["checksum"]
    file.write_text(json.dumps(metadata))
    np.testing.assert_allclose(fill("float32", "float32"), expected, rtol=1e-6)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_gets_a_warning(number, expected, tmp_path, monkeypatch):
    pytest.importorskip("fcntl")
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(number, "")))
    (tmp_path / ".lock").write_text("12345\nanother-node\n")  # as a killed job's soft lock
    with pytest.warns(UserWarning, match="without locks"):
        assert_identical(store.fill(tmp_path, CountingGram()), expected)


def test_a_store_of_version_1_resumes(tmp_path, expected):
    """It is the first 7 training images' store, less one tile. Never make it anew."""
    path = shutil.copytree(VERSION_1, tmp_path / "old.zarr")
    assert json.loads((path / "zarr.json").read_text())["attributes"]["version"] == 1
    matrices = store.fill(path, gram := CountingGram(TRAIN[:7], side=64))
    assert gram.computed == [(1, 1)]
    # Another processor rounds differently.
    np.testing.assert_allclose([m[:, :] for m in matrices], expected[:, :7, :7], rtol=1e-4)
