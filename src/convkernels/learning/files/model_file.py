"""The model file: an archive of a `Model` or an `Inspector`. See docs/reference/formats.md."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._support import archive
from ..._support.files import StrPath, is_stream, real_path
from ..._support.runtime import Runtime
from ..._support.version import __version__
from ..inspection import Inspector
from ..model import Model
from . import legacy, version3
from .header import check_numbers, checksum
from .schema import Decoder, Encoder

FORMAT = "convkernels-model"
VERSION = 4

Stamp = tuple[Path, int, int, int]  # it differs once a file has been written again


def write(
    path: StrPath,
    model: Model | Inspector,
    runtime: Runtime,
    keep_pictures: bool = False,
    estimator: str | None = None,
    replaces: Stamp | None = None,
) -> None:
    """``replaces`` is the stamp of the file that the model grew from, which must not be newer."""
    if isinstance(model, Model):
        model = _for_file(model, runtime, keep_pictures)
    encode = Encoder()
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    header |= {"estimator": estimator or _estimator(model), "model": encode(model)}
    header["checksum"] = checksum(header["model"])
    if replaces and replaces[0] == real_path(path) and stamp(path) not in (None, replaces):
        raise ValueError(
            f"{path} has been written by another program since it was read, and saving would lose "
            "that; read it and add the pictures again, or save under another name"
        )
    compress = isinstance(model, Model) and model.pictures is not None
    archive.write(path, header, encode.arrays, compress)


def _for_file(model: Model, runtime: Runtime, keep_pictures: bool) -> Model:
    """The model without the pictures and names that it can do without."""
    model.kernel.require_pictures("be saved in a model file; use pickle")
    if keep_pictures or model.needs_pictures:
        return model
    examples = model.examples
    if model.pictures is None:
        return replace(model, examples=replace(examples, names=None), thumbnails=None)
    return replace(
        model,
        points=None,
        examples=replace(examples[:0], names=None),
        relatives=None,
        memory_bank=model.novelty(runtime),
        typical_error=np.sqrt(model.held_out(runtime).squared_errors()),
    )


def _estimator(model: Model | Inspector) -> str:
    return "KernelInspector" if isinstance(model, Inspector) else model.task.estimator


def read(path: StrPath, estimator: str | None = None) -> Any:
    """Return the `Model` or `Inspector`, which must be of this ``estimator`` if one is named."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a convkernels model, or is empty")
        try:
            header = archive.read_header(file)
            with archive.reading():
                if not (problem := _refusal(header, estimator)):
                    recorded = header["checksum"] if header["version"] >= 4 else None
                    check_numbers(header.get("model", header), recorded)
                    upgrades = version3.UPGRADES if header["version"] == 3 else {}
                    decode = Decoder(archive.read_arrays(file), upgrades)
                    is_old = header["version"] < 3
                    model = (
                        legacy.model(header, decode.arrays) if is_old else decode(header["model"])
                    )
                    _check(model)
        except archive.Damaged as error:
            problem = f"is truncated or damaged ({error}); copy it again, or fit the model again"
    if problem:
        raise ValueError(f"{path} {problem}")
    decode.verify_backbones()
    return model


def _refusal(header: dict[str, Any], estimator: str | None) -> str | None:
    if header.get("format") != FORMAT:
        return "is not a convkernels model"
    if header["version"] > VERSION:
        return (
            f"has the newer format version {header['version']}, and this release reads up to "
            f"version {VERSION}; upgrade convkernels"
        )
    if estimator not in (None, header["estimator"]):
        return f"holds a {header['estimator']}, not a {estimator}"
    return None


def _check(model: Model | Inspector) -> None:
    if isinstance(model, Inspector):
        model.check()
        return
    (rows, outputs), (count, columns) = model.weights.shape, model.examples.targets.shape
    fits = columns == outputs == len(model.offset) and len(model.intake.shape) == 3
    fits &= model.points is None or len(model.points) == count
    fits &= model.basis is None or len(model.basis) == rows
    if not fits or (model.classes is not None and len(model.classes) != outputs):
        raise ValueError("its arrays do not fit together")
    if not np.isfinite(model.weights).all():
        raise ValueError("its weights are not finite")


def stamp(path: StrPath) -> Stamp | None:
    with suppress(OSError):
        status = Path(path).stat()
        return real_path(path), status.st_ino, status.st_size, status.st_mtime_ns
    return None


@contextmanager
def locked(path: StrPath) -> Iterator[None]:
    """Wait for the file's other writers. The system frees the lock however a process ends.

    Where there are no locks, `write` still checks the stamp.
    """
    from filelock import FileLock

    real = real_path(path)
    lock = FileLock(real.parent / f".{real.name}.lock", fallback_to_soft=False)
    if real.is_file() and not is_stream(Path(path)):
        with suppress(OSError, NotImplementedError):
            lock.acquire()
    try:
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()
