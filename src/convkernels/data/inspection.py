"""Good pictures to learn from and a test of defects, as MVTec AD lays them out or as an .npz."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from .._support.files import StrPath
from . import npz, pictures
from .arrays import checked_images, checked_labels
from .dataset import Split, numbered
from .errors import DataError, listing, reading, warn
from .layout import by_folder, list_files
from .loading import framed
from .pictures import Frame

GOOD = "good"


class Inspection(NamedTuple):
    train: Split  # all good
    test: Split  # labelled "good", or with the kind of defect
    masks: np.ndarray | None  # (N, H, W) Booleans: where the test images' defects are


def load_inspection(source: StrPath, frame: Frame) -> Inspection:
    """Read a folder of train/good, test/KIND and perhaps ground_truth/KIND/NAME_mask.png.

    Or read an .npz of train_images, test_images and test_labels, in which 0 is good, and perhaps
    test_masks and test_kinds.
    """
    path = Path(source).expanduser()
    with reading(path):
        return _from_folder(path, frame) if path.is_dir() else _from_arrays(path, frame)


def _from_folder(root: Path, frame: Frame) -> Inspection:
    folders, _ = by_folder([name for name in list_files(root) if pictures.is_picture(name)])
    parts = {folder.lower(): names for folder, names in folders.items()}
    good = [name for name in parts.get("train", []) if _kind(name) == GOOD]
    if not good or not (tested := parts.get("test", [])):
        raise DataError(f"{root} should have pictures in train/good and in test/KIND")
    if others := [name for name in parts["train"] if _kind(name) != GOOD]:
        warn(f"{root}: training pictures outside train/good are left out: {listing(others)}")
    if loose := [name for name in tested if _kind(name).lower() == "test"]:
        raise DataError(f"{root}: move {listing(loose)} to test/good, or to a defect's folder")

    names = good + tested
    images, sizes = pictures.read(root, names, frame, len(good))
    both = Split(images, np.array([_kind(name) for name in names]), np.array(names), sizes)
    train, test = both[: len(good)], both[len(good) :]
    if "ground_truth" not in parts:
        return Inspection(train, test, None)

    drawn = {(_kind(x), Path(x).stem.removesuffix("_mask")): x for x in parts["ground_truth"]}
    found = {name: drawn.get((_kind(name), Path(name).stem)) for name in tested}
    if lacking := [name for name, mask in found.items() if not mask and _kind(name) != GOOD]:
        raise DataError(f"{root}: ground_truth/KIND has no NAME_mask.png for {listing(lacking)}")
    masks = np.zeros(test.images.shape[:3], bool)
    for index, mask in enumerate(found.values()):
        if mask:
            marked = pictures.read_files([root / mask], pictures.FULL_SIZE)[0][0].any(axis=2)
            masks[index] = _resized(marked, masks.shape[1:])
    return Inspection(train, test, masks)


def _from_arrays(path: Path, frame: Frame) -> Inspection:
    arrays = npz.arrays_in(path)
    if lacking := [x for x in ("train_images", "test_images", "test_labels") if x not in arrays]:
        raise DataError(f"{path} has no {listing(lacking)}; it holds {listing(arrays)}")

    def split(key: str, labels: np.ndarray | None) -> Split:
        where = f"{key} in {path}"
        images = checked_images(arrays[key], "auto", where)
        return framed(numbered(images, labels, where), frame, where)

    flags = checked_labels(arrays["test_labels"], f"test_labels in {path}")
    kinds = arrays.get("test_kinds", np.full(len(flags), "defect")).astype(str)
    if flags.dtype.kind == "U" or kinds.shape != flags.shape:
        raise DataError(
            f"{path} needs a number in test_labels for each test image, with 0 for good"
        )
    train, test = split("train_images", None), split("test_images", np.where(flags, kinds, GOOD))
    train = replace(train, labels=np.full(len(train), GOOD))
    if train.images.shape[1:] != test.images.shape[1:]:
        raise DataError(f"{path} has training and test images of different shapes; pass a size")
    if "test_masks" not in arrays:
        return Inspection(train, test, None)
    masks = checked_images(arrays["test_masks"], "auto", f"test_masks in {path}")
    if len(masks) != len(test):
        raise DataError(f"{path} has {len(test):,} test images but {len(masks):,} masks")
    size = test.images.shape[1:3]
    return Inspection(train, test, np.array([_resized(x.any(axis=2), size) for x in masks]))


def _kind(name: str) -> str:
    folder = PurePosixPath(name).parent.name
    return GOOD if folder.lower() == GOOD else folder


def _resized(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The pixels that are at least half covered or, if none is, those that are covered the most."""
    from PIL import Image

    picture = Image.fromarray(mask.astype(np.float32))
    cover = np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BILINEAR))
    return (cover > 0) & (cover >= min(cover.max(), 0.5))
