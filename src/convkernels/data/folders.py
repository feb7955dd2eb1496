"""Folders of pictures: which split each belongs to, and its label."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from . import label_csv, pictures, table
from .dataset import Dataset, Split, of_splits
from .errors import DataError, listing, reading, warn
from .roles import choose_splits, role_of

Labelled = dict[str, Any]  # each picture's label, or None, in the order of the split

_JUNK = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r")


def list_files(root: Path) -> list[str]:
    """The paths of all files under ``root``, but for hidden ones and junk, with 2 before 10."""

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        if (real := folder.resolve()) in above:  # a link that loops
            return
        for entry in folder.iterdir():
            if not entry.name.startswith(".") and entry.name.lower() not in _JUNK:
                yield from walk(entry, (*above, real)) if entry.is_dir() else [entry]

    with reading(root):
        return sorted((file.relative_to(root).as_posix() for file in walk(root, ())), key=_natural)


def read(root: Path, files: list[str], labels: Path | None, frame: pictures.Frame) -> Dataset:
    """Read the pictures among ``files``, the paths under ``root``."""
    names = [name for name in files if pictures.is_picture(name)]
    csvs = [root / name for name in files if name.lower().endswith(table.SUFFIXES)]
    others = [name for name in files if not pictures.is_picture(name) and root / name not in csvs]
    if labels:
        others = [name for name in others if (root / name).resolve() != labels.resolve()]
        tables = [label_csv.read(labels, root, names, asked=True)]
    else:
        tables = _find_tables(root, csvs, names)
    if others:
        warn(f"{root}: files that aren't pictures are left out: {listing(others)}")

    groups = _split_folders(names, root)
    if len(groups) == 1 and len(tables) == 2:  # one pool of pictures, train.csv and test.csv
        _warn_unlisted(names, tables[0] | tables[1], root)
        groups = [list(listed) for listed in tables]
    listed = {name: label for found in tables for name, label in found.items()}
    parts: list[Labelled] = []
    for group in groups:
        members = set(group)
        if part := {name: label for name, label in listed.items() if name in members}:
            _warn_unlisted(group, part, root)
            if not labels:
                _warn_overruled(part, root)
        known = {str(label) for label in parts[0].values()} if parts else set()
        parts.append(part or _class_folders(group, known, root))

    images = pictures.read(root, [name for part in parts for name in part], frame, len(parts[0]))
    splits = []
    for part, block in zip(parts, np.split(images, [len(parts[0])]), strict=False):
        column = None if None in part.values() else np.array(list(part.values()))
        splits.append(Split(block, column, np.array(list(part))))
    return of_splits(splits, resizable=True)


def _find_tables(root: Path, csvs: list[Path], names: list[str]) -> list[Labelled]:
    """The labels in the CSV files that fit the pictures: one file, or one for each split."""
    tables = {}
    for path in csvs:
        try:
            tables[path.relative_to(root).as_posix()] = label_csv.read(
                path, root, names, asked=False
            )
        except label_csv.NotLabelsError as error:
            warn(f"not used as labels: {error}")
    if len({role_of(name) or "train" for name in tables}) < len(tables):
        raise DataError(
            f"{root} has several files of labels: {listing(tables)}; pass one as the labels"
        )
    return [tables[name] for name in choose_splits(tables, root)]


def _warn_unlisted(names: list[str], listed: Labelled, root: Path) -> None:
    if unlisted := [name for name in names if name not in listed]:
        warn(f"{root}: pictures with no row of labels are left out: {listing(unlisted)}")


def _warn_overruled(listed: Labelled, root: Path) -> None:
    folders, _ = _by_folder(list(listed))
    differ = (str(listed[name]) != folder for folder in folders for name in folders[folder])
    if "" not in folders and any(differ):
        warn(
            f"{root}: the labels come from the CSV file in it, not from the folders' names; "
            "move that file away if the folders are the classes"
        )


def _split_folders(names: list[str], root: Path) -> list[list[str]]:
    """The training pictures and then any test pictures."""
    folders, _ = _by_folder(names)
    splits = [folder for folder in folders if role_of(folder)]
    others = folders.keys() - {"", *splits}
    # "train" is also a class, beside "bus" and "car". Only a split has classes of its own.
    nested = {folder for folder in folders if len(_by_folder(folders[folder])[0]) > 1}
    stands_out = nested.intersection(splits) and (len(splits) > 1 or not nested & others)
    if not splits or (others and not stands_out):
        return [names]
    inside = {name for split in splits for name in folders[split]}
    if outside := [name for name in names if name not in inside]:
        warn(f"{root}: pictures outside {listing(splits)} are left out: {listing(outside)}")
    return [folders[split] for split in choose_splits(splits, root)]


def _class_folders(names: list[str], known: set[str], root: Path) -> Labelled:
    """Label pictures by their folders, taking from each in turn so that any start is balanced."""
    folders, above = _by_folder(names)
    if "" not in folders:
        turns = zip_longest(*([(name, label) for name in folders[label]] for label in folders))
        return dict(pair for turn in turns for pair in turn if pair)
    if len(folders) > 1:
        warn(
            f"{root}: folder names are not taken as labels, since some pictures are in no class "
            f"folder: {listing(folders[''])}"
        )
    # A test split may have a single class.
    return dict.fromkeys(names, above if len(folders) == 1 and above in known else None)


def _by_folder(names: list[str]) -> tuple[dict[str, list[str]], str]:
    """Pictures by subfolder, "" for none, of the deepest folder that holds all; and its name."""
    paths = [unicodedata.normalize("NFC", name).split("/")[:-1] for name in names]
    shared = os.path.commonprefix(paths)  # noqa: RUF071 (these are lists of folders)
    folders = defaultdict(list)
    for name, path in zip(names, paths, strict=True):
        folders[path[len(shared)] if len(path) > len(shared) else ""].append(name)
    return dict(folders), shared[-1] if shared else ""


def _natural(name: str) -> tuple[str, str]:
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
    return unicodedata.normalize("NFC", padded), name
