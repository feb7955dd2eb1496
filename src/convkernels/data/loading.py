"""Finding out what a source is, and handing it to its reader."""

import warnings
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from .._support.files import StrPath
from . import cifar, folders, idx, label_csv, named, npz, pictures, pixel_csv, table
from .dataset import Dataset, Split
from .errors import DataError, listing, reading
from .labelling import Labelling
from .labels import warn_of_doubts
from .layout import list_files
from .pictures import FULL_SIZE, Frame
from .resizing import COLOUR_LOST, Size, as_size, stretched, with_channels
from .roles import choose_splits
from .streams import Parser, opened, parse_tar, plain_name

_NUMPY = (".npz", ".npy")
_TAR = (".tar", ".tgz", ".tar.bz2", ".tar.xz")
_FORMATS = "pictures, idx or CIFAR files, .npz or .npy arrays, or a CSV of pixels"
_UNREAD = {
    ".mat": "a MATLAB file; read it with scipy.io.loadmat",
    **dict.fromkeys((".h5", ".hdf5"), "an HDF5 file; read it with h5py"),
    ".nii": "a NIfTI volume; read it with nibabel",
}


def load(
    source: StrPath,
    *,
    size: Size | None = None,
    channels: int | None = None,
    labels: StrPath | None = None,
    label_column: str | None = None,
    channel_axis: int | str = "auto",
) -> Dataset:
    """Read images, and their labels if they have any.

    Parameters
    ----------
    source : str or path
        A file, a folder, or "mnist", "fashion-mnist", "cifar10" or "cifar100".
    size : int or (int, int), optional
        The side, or height and width, to stretch every image to. By default images keep their
        size, and pictures of mixed sizes get a typical one.
    channels : {1, 3}, optional
        Convert to grey or RGB. By default arrays keep theirs, and pictures get 1 if all are grey
        and keep any further bands that all have.
    labels : str or path, optional
        For a folder of pictures, a table of file names and labels. For a .npy file, another.
    label_column : str, optional
        The title of a table's column of labels. By default it must be plain which that is.
    channel_axis : {"auto", 1, -1}
        Where arrays have their channels.

    Raises
    ------
    DataError
        If the source can't be read, could be read in more than one way, or doesn't fit in memory.
    """
    shape = None if size is None else as_size(size)
    if channels not in (None, 1, 3):
        raise ValueError(f"channels must be 1 or 3, got {channels!r}")
    frame = replace(FULL_SIZE, size=shape, channels=channels)
    labelling = Labelling(None if labels is None else Path(labels), label_column)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", COLOUR_LOST)  # here the caller has asked for that
        dataset = load_framed(source, frame, labelling, channel_axis)
    warn_of_doubts(dataset.train.labels, dataset.test.labels if dataset.test else None, source)
    return dataset


def load_framed(
    source: StrPath, frame: Frame, labelling: Labelling, channel_axis: int | str = "auto"
) -> Dataset:
    """`load` without its doubts about the classes, for a caller that knows more."""
    if labelling.table is not None:
        labelling = replace(labelling, table=labelling.table.expanduser())
    with reading(source):
        path = _locate(source)
        dataset = _read(path, frame, labelling, channel_axis)
    if labelling.column is not None and not dataset.label_title:
        raise DataError(f"{path} has no table of labels, so no column titled {labelling.column}")
    is_planes = dataset.train.images.shape[::3] == (3, 1) and dataset.train.labels is None
    if is_planes and frame.channels == 3 and channel_axis == "auto" and not dataset.resizable:
        raise DataError(
            f"{path} could be one colour picture with its channels first, or three grey ones; "
            "save it as X[None] for the first, or pass --channel-axis -1 for the second"
        )
    splits = [framed(x, frame, path) for x in (dataset.train, dataset.test) if x is not None]
    return _reconciled(dataset, splits, path)


def framed(split: Split, frame: Frame, where: object) -> Split:
    """``split`` with the size and the channels that ``frame`` gives, if it gives any."""
    images = stretched(split.images, *frame.size) if frame.size else split.images
    return replace(split, images=with_channels(images, frame.channels or images.shape[3], where))


def files_of(source: StrPath) -> list[Path]:
    """The files that are, or may be, the data of ``source``."""
    with reading(source), warnings.catch_warnings(action="ignore"):  # `load` gives them
        path = _locate(source)
        if not path.is_dir():
            return [path, *idx.labels_beside(path)]
        names = list_files(path)
    if _holds_pictures(names):
        tables = [name for name in names if name.lower().endswith(label_csv.SUFFIXES)]
        return [path / name for name in (*filter(pictures.is_picture, names), *tables)]
    return [path / name for name in _data_files(names)]


def sample() -> Dataset:
    """The first 1,000 training and 1,000 test images of Fashion-MNIST, shipped in the package."""
    return load(Path(__file__).with_name("fashion_sample"))


def _locate(source: StrPath) -> Path:
    if source == "":
        raise DataError("the data's path is empty; pass a file, a folder or a data set's name")
    path = Path(source).expanduser()
    if path.exists():
        return path
    if name := named.known_name(str(source)):
        return named.locate(name)
    raise DataError(
        f"{source} doesn't exist; pass a file, a folder or one of {listing(named.REMOTES)}"
    )


def _read(path: Path, frame: Frame, labelling: Labelling, channel_axis: int | str) -> Dataset:
    files, labels = list_files(path) if path.is_dir() else [], labelling.table
    if _holds_pictures(files):
        return folders.read(path, files, frame, labelling)
    if labels and path.suffix.lower() == ".npy":
        return npz.read_pair(path, labels, channel_axis)
    if labels:
        raise DataError(
            f"{labels} can label only a folder of pictures or a .npy file, and {path} is neither; "
            "leave the labels out"
        )
    if path.is_dir():
        return _read_folder(path, files, channel_axis, labelling)
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device; save the data to a file first")
    if pictures.is_picture(path.name):
        images, sizes = pictures.read(path.parent, [path.name], frame, 1)
        return Dataset(Split(images, None, np.array([path.name]), sizes), resizable=True)
    return _read_file(path, channel_axis, labelling)


def _holds_pictures(files: list[str]) -> bool:
    """A preview picture beside idx or CIFAR files doesn't make a folder of pictures."""
    packed = any("/" not in name and _parser_for(plain_name(name)) for name in files)
    return any(map(pictures.is_picture, files)) and not packed


def _read_file(path: Path, channel_axis: int | str, labelling: Labelling) -> Dataset:
    name = plain_name(path).lower()
    with opened(path) as stream:
        start = stream.read(6)
    if not start:
        raise DataError(f"{path} is empty; download or save it again")
    if what := _UNREAD.get(PurePosixPath(name).suffix):
        raise DataError(f"{path} is {what}, and save it with numpy.savez(file, x=images, y=labels)")
    if name.endswith(_TAR):
        return _assemble(parse_tar(path, _parser_for), path, channel_axis)
    if name.endswith((*table.SUFFIXES, ".txt")):
        return pixel_csv.read(path, channel_axis, labelling)
    if name.endswith((*_NUMPY, ".zip")) or start == b"\x93NUMPY":
        return npz.read([path], path, channel_axis)
    if idx.parser_for(name) or (idx.has_magic(start) and not name.endswith(".bin")):
        return idx.read_file(path, channel_axis)
    if name.endswith(".bin") or start.startswith(b"\x80") or cifar.parser_for(name):
        parse = cifar.parse_binary if name.endswith(".bin") else cifar.parse_python
        with opened(path) as stream:
            return cifar.assemble({plain_name(path): parse(stream, str(path))}, path)
    raise DataError(f"{path} is in no known format; pass {_FORMATS}")


def _read_folder(
    root: Path, files: list[str], channel_axis: int | str, labelling: Labelling
) -> Dataset:
    """Read the one data set in a folder that has no pictures, however deep it lies."""
    found = _data_files(files)
    if not found:
        raise DataError(f"{root} holds no data; it should have {_FORMATS}")
    places = sorted({str(PurePosixPath(name).parent) for name in found})
    if len(places) > 1 and "." not in places:
        raise DataError(f"{root} has data in several folders: {listing(places)}; pass one")
    folder = root if "." in places else root / places[0]
    paths = [root / name for name in found if (root / name).parent == folder]

    if _parser_for(plain_name(found[0])):
        parts = {}
        for path in paths:  # torchvision keeps each file both zipped and not
            if plain_name(path) not in parts and (parse := _parser_for(plain_name(path))):
                with opened(path) as stream:
                    parts[plain_name(path)] = parse(stream, str(path))
        return _assemble(parts, folder, channel_axis)
    if plain_name(found[0]).lower().endswith(_NUMPY):
        return npz.read(paths, folder, channel_axis)
    chosen = [folder / name for name in choose_splits([path.name for path in paths], folder)]
    first = _read_file(chosen[0], channel_axis, labelling)
    if len(chosen) == 1:
        return first
    try:
        second = _read_file(chosen[1], channel_axis, labelling)
    except pixel_csv.NoSuchColumnError:  # a competition's test split has no labels
        second = _read_file(chosen[1], channel_axis, replace(labelling, column=None))
    return replace(first, test=second.train)


def _data_files(files: list[str]) -> list[str]:
    """Those of the first format that a folder without pictures has."""

    def ending(*suffixes: str) -> list[str]:
        return [name for name in files if plain_name(name).lower().endswith(suffixes)]

    packed = [name for name in files if _parser_for(plain_name(name))]
    csvs = [name for name in ending(*table.SUFFIXES) if "submission" not in name.lower()]
    return packed or ending(*_NUMPY) or csvs or ending(*_TAR) or ending(*_UNREAD)[:1]


def _parser_for(name: str) -> Parser | None:
    return idx.parser_for(name) or cifar.parser_for(name)


def _assemble(parts: dict, where: Path, channel_axis: int | str) -> Dataset:
    if not parts:
        raise DataError(f"{where} holds no idx or CIFAR files; unpack it and pass the folder")
    if all(map(idx.parser_for, parts)):
        return idx.assemble(parts, where, channel_axis)
    if all(map(cifar.parser_for, parts)):
        return cifar.assemble(parts, where)
    raise DataError(f"{where} holds both idx and CIFAR files; give each its own folder")


def _reconciled(dataset: Dataset, splits: list[Split], path: Path) -> Dataset:
    """``dataset`` with these splits, once they agree on the images' shape and the labels' type."""
    shapes = [split.images.shape[1:] for split in splits]
    if shapes[0] != shapes[-1]:
        raise DataError(
            f"{path} has training images of shape {shapes[0]} and test images of shape "
            f"{shapes[-1]}; pass a size and a number of channels to bring them to"
        )
    columns = [split.labels for split in splits if split.labels is not None]
    if len({column.dtype.kind == "U" for column in columns if column.dtype != object}) > 1:
        splits = [replace(split, labels=np.asarray(split.labels, str)) for split in splits]
    return replace(dataset, train=splits[0], test=splits[1] if len(splits) > 1 else None)
