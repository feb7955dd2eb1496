"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

_MOST_LINKS = 40  # as many as Linux follows


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of ``path`` on success.

    A file that is replaced keeps its permissions. A stream, such as /dev/stdout, is added to.
    """
    path = Path(path)
    writing: AbstractContextManager[Path]
    writing = _adding(path) if is_stream(path) else _renaming(real_path(path))
    try:
        with writing as temporary:
            yield temporary
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def real_path(path: StrPath) -> Path:
    """Where the links lead. Unlike `Path.resolve`, this raises nothing at a loop."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether ``path`` is a device, a pipe, or a file that the process was handed open."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and real_path(path.parent) == real_path("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    temporary = path.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    old = path.stat() if path.is_file() else None
    try:
        temporary.touch(0o600 if old else 0o666)  # no one may open it while it is being written
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if old:
            _take_permissions(temporary, old)
        temporary.replace(path)
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            temporary.unlink()


def _take_permissions(path: Path, old: os.stat_result) -> None:
    """As far as the user's rights and the file system allow."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(OSError):
        path.chmod(old.st_mode & 0o777)


@contextmanager
def _adding(path: Path) -> Iterator[Path]:
    """Writers may seek, and opening /dev/stdout anew would empty the file that it leads to."""
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder, f"output{path.suffix}")
        yield temporary
        sys.stdout.flush()
        descriptor = _descriptor(path)
        with (
            temporary.open("rb") as source,
            path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as sink,
        ):
            shutil.copyfileobj(source, sink)
