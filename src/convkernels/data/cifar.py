"""CIFAR-10 and CIFAR-100, in the binary version and the Python one."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import unpickle
from .dataset import Dataset, numbered, of_splits
from .errors import DataError, damaged
from .roles import role_of
from .streams import Parser, plain_name, read_all

Batch = tuple[np.ndarray, np.ndarray]  # rows of pixels, labels

_PIXELS = 3 * 32 * 32
_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")


def parser_for(name: str) -> Parser | None:
    if _BATCH.fullmatch(name):
        return parse_binary if name.endswith(".bin") else parse_python
    if name in ("batches.meta.txt", "fine_label_names.txt"):
        return _parse_names
    return _parse_python_names if name in ("batches.meta", "meta") else None


def parse_binary(stream: IO[bytes], where: str) -> Batch:
    """A record is a label, or CIFAR-100's coarse and fine labels, then three planes of pixels."""
    content = np.frombuffer(read_all(stream, where), np.uint8)
    for limits in ([10], [20, 100]):
        width = len(limits) + _PIXELS
        if len(content) and len(content) % width == 0:
            records = content.reshape(-1, width)
            if (records[:, : len(limits)] < limits).all():
                return records[:, -_PIXELS:], records[:, len(limits) - 1]
    raise damaged(where, f"its {len(content):,} bytes are not whole CIFAR-10 or CIFAR-100 records")


def parse_python(stream: IO[bytes], where: str) -> Batch:
    batch = unpickle.load_dict(bytes(read_all(stream, where)), where)
    rows, labels = batch.get("data"), batch.get("fine_labels", batch.get("labels"))
    if isinstance(labels, list) and all(isinstance(label, int) for label in labels):
        labels = np.array(labels)
    if not (
        isinstance(rows, np.ndarray)
        and isinstance(labels, np.ndarray)
        and labels.dtype.kind in "iu"
        and rows.shape == (*labels.shape, _PIXELS)
        and labels.ndim == 1
    ):
        raise DataError(
            f"{where} is not a CIFAR batch, which has 'data' of shape (N, {_PIXELS}) and N "
            "'labels'; save other arrays with numpy.savez"
        )
    return rows, labels


def assemble(parts: dict[str, Any], where: Path) -> Dataset:
    """Join the parsed files, which ``parts`` holds by name."""
    batches = {name: part for name, part in parts.items() if isinstance(part, tuple)}
    if not batches:
        raise DataError(f"{where} has CIFAR's class names but no batches; pass the whole folder")
    if any(name.endswith(".bin") for name in batches):  # both versions may share a folder
        batches = {name: part for name, part in batches.items() if name.endswith(".bin")}
    names = sorted(batches, key=lambda name: (len(name), name))
    test = [name for name in names if role_of(name) == "test"]
    train = [name for name in names if name not in test]
    if names != [plain_name(where)]:
        for number, name in enumerate(train, 1):
            if name.startswith("data_batch") and name.split(".")[0] != f"data_batch_{number}":
                raise DataError(f"{where} lacks data_batch_{number}; download or copy it again")

    splits = []
    for group in filter(None, (train, test)):
        rows, labels = map(np.concatenate, zip(*(batches[name] for name in group), strict=True))
        images = np.ascontiguousarray(rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
        splits.append(numbered(images, labels.astype(np.int64), where))
    return of_splits(splits, next((part for part in parts.values() if isinstance(part, list)), []))


def _parse_names(stream: IO[bytes], where: str) -> list[str]:
    return read_all(stream, where).decode("utf-8-sig", "replace").split()


def _parse_python_names(stream: IO[bytes], where: str) -> list[str]:
    meta = unpickle.load_dict(bytes(read_all(stream, where)), where)
    names = meta.get("fine_label_names", meta.get("label_names"))
    if not isinstance(names, list) or not all(isinstance(name, str | bytes) for name in names):
        raise damaged(where, "it has no list of label names")
    return [unpickle.text(name) for name in names]
