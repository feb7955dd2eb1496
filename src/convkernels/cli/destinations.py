"""Checking where a command will write: before the work, and so that no input is lost."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .._support.files import is_stream, real_path

_PREDICTIONS = b"file,label,probability", b"file,value,std", b"file,score,verdict"


def check_writable(
    *paths: Path | None, inputs: Sequence[str | Path | None], store: Path | None = None
) -> None:
    """An input may be a file, or data, all of whose files count. ``store`` is a folder."""
    outputs = [path for path in paths if path is not None]
    for index, path in enumerate(outputs):
        _check_file(path)
        if not is_stream(path) and real_path(path) in map(real_path, outputs[:index]):
            raise ValueError(f"{path} would overwrite another output; name another file")
    if existing := {_identity(path): path for path in outputs if path.is_file()}:
        for file in _files(inputs):
            if output := existing.get(_identity(file)):
                raise ValueError(f"{output} would overwrite an input, {file}; name another file")
    if store is not None:
        _check_store(store.expanduser(), outputs)


def check_folder(folder: Path | None, data: str) -> None:
    """A folder for new pictures must not lie among the data's, or they would be read as data."""
    if folder is None:
        return
    real, source = real_path(folder.expanduser()), real_path(Path(data).expanduser())
    if real.exists() and not real.is_dir():
        raise ValueError(f"{folder} is a file; name a folder")
    if real.is_relative_to(source) or (source.exists() and source.is_relative_to(real)):
        raise ValueError(f"{folder} and {data} overlap; name a folder apart from the pictures")


def check_picture(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise ValueError(f"{path} must end in .png, .pdf, .svg or .jpg")


def _check_file(path: Path) -> None:
    if is_stream(path):
        return
    real = real_path(path)
    if real.is_dir():
        raise ValueError(f"{path} is a folder; name a file")
    if real.is_symlink():
        raise ValueError(f"cannot write {path}: its links go round in a loop")
    if not real.parent.is_dir():
        folder = real.parent if path.is_symlink() else path.parent
        raise ValueError(f"cannot write {path}: there is no folder {folder}")
    # The folder counts too, since the file is written under another name and then renamed.
    if not all(os.access(each, os.W_OK) for each in (real, real.parent) if each.exists()):
        raise ValueError(f"cannot write {path}: permission denied")


def _check_store(store: Path, outputs: list[Path]) -> None:
    folder = real_path(store)
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise ValueError(f"cannot keep the store in {store}: {nearest} is not a folder")
    for path in outputs:
        real = real_path(path)
        is_its_own = real in (folder / "zarr.json", folder / ".lock") or (
            real.parent.parent.is_relative_to(folder)
        )
        if folder.is_relative_to(real) or is_its_own:
            raise ValueError(f"{path} is in the way of the store {store}; name another file")


def _files(inputs: Sequence[str | Path | None]) -> Iterator[Path]:
    from ..data import DataError
    from ..data.loading import files_of

    for source in filter(None, inputs):
        yield Path(source).expanduser()
        with suppress(DataError):  # it is a preset's name, or reading it will say what is wrong
            yield from (file for file in files_of(source) if not _holds_predictions(file))


def _holds_predictions(path: Path) -> bool:
    """`predict` may replace its earlier table beside the pictures, which nothing reads."""
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(64).startswith(_PREDICTIONS)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same through any link, and in any spelling on a file system that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
