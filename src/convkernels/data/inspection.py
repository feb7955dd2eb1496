"""Good and defective parts: what their folders and labels are called, and where their masks are."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from .._support.files import StrPath
from . import npz, pictures
from .arrays import checked_images, checked_labels
from .dataset import Split, numbered
from .errors import DataError, listing, reading
from .labelling import Labelling
from .layout import list_files, split_folders
from .loading import framed, load_framed
from .masks import mask_pixels, painted
from .pictures import Frame

GOOD = "good"
UNKNOWN = ""

_DEFECT = (
    r"bad|defect(ive)?|def|ko|ng|nok|nio|abnormal|anomal(y|ies|ous)|fault[y]?|fail(ed)?|"
    r"reject(ed)?|scrap|damaged?|broken|flaw(ed)?|"
    r"(scratch|crack|hole|stain|dent|chip|tear|spot|rust)(e?d|es)?"
)
_GOOD = rf"good|ok(ay)?|io|normal|nominal|pass(ed)?|accept(ed)?|(no|non|not|without) ?({_DEFECT})s?"
_GOOD += rf"|({_DEFECT}) ?free"
_DEFECTIVE = rf"({_DEFECT})s?|(no|non|not) ?(good|ok|normal)"
_FILLER = r"\b(parts?|pictures?|images?|imgs?|samples?|more|new|front|train|test)\b"
_MASKS = r"ground ?truth|gt|masks?"
_MASK_ENDING = re.compile(r"[_\-. ](mask|gt)$", re.IGNORECASE)


class Parts(NamedTuple):
    """Pictures whose labels are `GOOD`, a kind of defect, or `UNKNOWN`."""

    train: Split
    test: Split | None
    masks: np.ndarray | None  # (N, H, W) Booleans for the test split, or without one for the other


def conditions(split: Split, source: StrPath) -> np.ndarray:
    """Return `GOOD`, the kind of defect or `UNKNOWN` for each picture, by its label or its folders.

    Beside good pictures, every other class is a defect. If nothing inside ``source`` tells, its own
    name does.
    """
    labels = [None] * len(split) if split.labels is None else split.labels.tolist()
    named, classes = [], []
    for name, label in zip(split.names.tolist(), labels, strict=True):
        folders = list(PurePosixPath(name).parent.parts)
        words = folders if label is None or str(label) in folders else [str(label)]
        is_mask = _in_mask_folder(name)
        named.append(
            UNKNOWN if is_mask else next(filter(None, map(_meaning, words[::-1])), UNKNOWN)
        )
        classes.append(UNKNOWN if is_mask or label is None else words[-1])
    if GOOD in named:
        return np.array([own or other for own, other in zip(named, classes, strict=True)])
    if any(named):
        return np.array(named)
    return np.full(len(split), _meaning(Path(source).expanduser().resolve().name))


def load_parts(
    source: StrPath, frame: Frame, labelling: Labelling, channel_axis: int | str, testing: bool
) -> Parts:
    """Read class folders, as they are or under train and test, or any data that `load` reads.

    Only with ``testing`` are the test split and the masks read. An .npz may then have test_labels,
    in which 0 is good, and perhaps test_masks and test_kinds.
    """
    path = Path(source).expanduser()
    with reading(path):
        names = list(filter(pictures.is_picture, list_files(path))) if path.is_dir() else []
        folders = {folder for name in names for folder in PurePosixPath(name).parent.parts}
        if not labelling.is_named and GOOD in map(_meaning, folders):
            return _from_folders(path, names, frame, testing)
        is_archive = path.suffix.lower() == ".npz" and path.is_file()
        if testing and is_archive and "train_images" in (arrays := npz.arrays_in(path)):
            return _from_arrays(path, arrays, frame, channel_axis)
    dataset = load_framed(source, frame, labelling, channel_axis)

    def sorted_out(split: Split) -> Split:
        if (known := dataset.class_names) and split.labels is not None:
            split = replace(split, labels=np.array([known.get(x, str(x)) for x in split.labels]))
        found = conditions(split, source)
        classes = set() if split.labels is None else set(split.labels[split.has_label].tolist())
        if len(classes) > 1 and not any(found):
            raise DataError(
                f"{source} has {len(classes)} classes, and none is named good, ok or normal; "
                "rename the good one, or name the folder that holds only good pictures"
            )
        return replace(split, labels=found)

    test = sorted_out(dataset.test) if testing and dataset.test else None
    return Parts(sorted_out(dataset.train), test, None)


def _meaning(name: str) -> str:
    """`GOOD`, or the name itself if it is that of defects, or else `UNKNOWN`."""
    words = " ".join(re.sub(_FILLER, "", _words(name)).split())
    if re.fullmatch(_GOOD, words):
        return GOOD
    return name if re.fullmatch(_DEFECTIVE, words) else UNKNOWN


def _words(name: str) -> str:
    return re.sub(r"[\W\d_]+", " ", name.lower()).strip()


def _in_mask_folder(name: str) -> bool:
    return any(re.fullmatch(_MASKS, _words(x)) for x in PurePosixPath(name).parent.parts)


def _from_folders(root: Path, names: list[str], frame: Frame, testing: bool) -> Parts:
    stems = {str(PurePosixPath(name).with_suffix("")) for name in names}

    def is_mask(name: str) -> bool:
        stem, endings = _MASK_ENDING.subn("", str(PurePosixPath(name).with_suffix("")))
        return _in_mask_folder(name) or (endings > 0 and stem in stems)

    splits = split_folders([x for x in names if not is_mask(x)], root, False)[: 1 + testing]
    chosen = [name for split in splits for name in split]
    images, sizes = pictures.read(root, chosen, frame, len(splits[0]))
    classes = np.array([PurePosixPath(name).parent.name or None for name in chosen], object)
    both = Split(images, classes, np.array(chosen), sizes)
    both = replace(both, labels=conditions(both, root))
    # A picture that lies beside the class folders, and not in one, could be either.
    above = {
        x.parent for name in both.names[both.labels == GOOD] for x in PurePosixPath(name).parents
    }
    is_above = np.array([PurePosixPath(name).parent in above for name in chosen])
    if (is_loose := is_above & (both.known_labels != GOOD)).any():
        raise DataError(
            f"{root}: move {listing(both.names[is_loose])} to the folder of good pictures, or to a "
            "defect's folder"
        )
    train, test = both[: len(splits[0])], both[len(splits[0]) :] or None
    drawn = list(filter(is_mask, names))
    return Parts(train, test, _masks(root, drawn, test or train) if testing and drawn else None)


def _masks(root: Path, drawn: list[str], split: Split) -> np.ndarray | None:
    """Find each defective picture's mask by its name, and among namesakes by its folder."""
    by_stem = defaultdict(list)
    for path in map(PurePosixPath, drawn):
        by_stem[_MASK_ENDING.sub("", path.stem)].append(path)
    rows, found, lacking = np.flatnonzero(split.labels != GOOD), [], []
    kinds = {PurePosixPath(name).parent.name for name in split.names}
    for path in map(PurePosixPath, split.names[rows]):
        others = kinds - {path.parent.name}
        own = [x for x in by_stem[path.stem] if x.parent.name not in others]
        own = [x for x in own if x.parent.name == path.parent.name] or own
        if len(own) == 1:
            found.append(root / own[0])
        else:
            lacking.append(path)
    if lacking:
        raise DataError(f"{root} has no one mask, such as NAME_mask.png, for {listing(lacking)}")
    if not found:
        return None
    masks = np.zeros(split.images.shape[:3], bool)
    masks[rows] = painted(found, masks.shape[1:], mask_pixels)
    return masks


def _from_arrays(path: Path, arrays: dict, frame: Frame, channel_axis: int | str) -> Parts:
    if lacking := [x for x in ("test_images", "test_labels") if x not in arrays]:
        raise DataError(f"{path} has no {listing(lacking)}; it holds {listing(arrays)}")

    def split(part: str) -> Split:
        where = f"{part}_images in {path}"
        images = checked_images(arrays[f"{part}_images"], channel_axis, where)
        flags = arrays.get(f"{part}_labels", np.zeros(len(images), int))
        flags = checked_labels(flags, f"{part}_labels in {path}")
        kinds = arrays.get(f"{part}_kinds", np.full(len(flags), "defect")).astype(str)
        if flags.dtype.kind == "U" or kinds.shape != flags.shape:
            raise DataError(
                f"{path} needs a number in {part}_labels for each image, with 0 for good"
            )
        return framed(numbered(images, np.where(flags, kinds, GOOD), where), frame, where)

    train, test = split("train"), split("test")
    if train.images.shape[1:] != test.images.shape[1:]:
        raise DataError(f"{path} has training and test images of different shapes; pass a size")
    if "test_masks" not in arrays:
        return Parts(train, test, None)
    masks = checked_images(arrays["test_masks"], "auto", f"test_masks in {path}")
    if len(masks) != len(test):
        raise DataError(f"{path} has {len(test):,} test images but {len(masks):,} masks")
    return Parts(train, test, painted(list(masks), test.images.shape[1:3], np.asarray))
