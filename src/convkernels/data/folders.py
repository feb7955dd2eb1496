"""A folder of pictures, labelled by its subfolders or by tables."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from posixpath import commonpath

import numpy as np

from . import json_table, label_csv, labels, pictures
from .dataset import Dataset, Split, of_splits
from .errors import DataError, listing, warn
from .finder import Finder
from .label_csv import Listing, NotLabelsError
from .labelling import Labelling
from .layout import Labelled, by_folder, class_folders, split_folders
from .roles import choose_splits, role_of

_PASS_IT = "pass it as the labels to use it"


def read(root: Path, files: list[str], frame: pictures.Frame, labelling: Labelling) -> Dataset:
    """Read the pictures among ``files``, the paths under ``root``."""
    given, predicting, known = labelling.table, labelling.predicting, labelling.known
    names = [name for name in files if pictures.is_picture(name)]
    csvs = [name for name in files if name.lower().endswith(label_csv.SUFFIXES)]
    others = [name for name in files if not name.lower().endswith(label_csv.SUFFIXES)]
    others = [name for name in others if not pictures.is_picture(name)]
    groups = split_folders(names, root, predicting)
    if given:
        others = [name for name in others if (root / name).resolve() != given.resolve()]
        only = Listing(given, root, Finder(names), labelling)
        tables, title = [only.labelled()], only.title
    else:
        tables, title = _find_tables(root, csvs, names, groups, labelling)
    if others:
        warn(f"{root}: files that aren't pictures are left out: {listing(others)}")

    listed = {name: label for found in tables for name, label in found.items()}
    if len(groups) == 1 and len(tables) == 2:  # one pool of pictures, train.csv and test.csv
        _warn_unlisted([name for name in names if name not in listed], root)
        groups = [list(found) for found in tables]
    parts: list[Labelled] = []
    # A split's folder is no class, whatever its name, and nor is any above it.
    top = 0 if len(groups) == 1 else len(PurePosixPath(commonpath(names)).parts) + 2
    for group in groups:
        members = set(group)
        if part := {name: label for name, label in listed.items() if name in members}:
            unlisted = [name for name in group if name not in part]
            if predicting:
                part |= dict.fromkeys(unlisted)
            else:
                _warn_unlisted(unlisted, root)
                filled = {name: label for name, label in part.items() if label is not None}
                part = filled or part  # a competition's test split is listed, and blank
                if filled and not labelling.is_named:
                    _warn_overruled(part, root)
        parts.append(part or class_folders(group, root, known, top))
        known = [*known, *{str(label) for label in parts[0].values() if label is not None}]

    chosen = [name for part in parts for name in part]
    images, sizes, failures = pictures.read_some(root, chosen, frame, len(parts[0]))
    if not predicting:
        pictures.refuse(root, failures, len(chosen))
    splits, start = [], 0
    for part in parts:
        kept = [name for name in part if name not in failures]
        column = labels.as_column([part[name] for name in kept], labelling)
        rows, start = slice(start, start + len(kept)), start + len(kept)
        splits.append(Split(images[rows], column, np.array(kept, str), sizes[rows]))
    return replace(of_splits(splits, resizable=True), label_title=title, unreadable=failures)


def _find_tables(
    root: Path, csvs: list[str], names: list[str], groups: list[list[str]], labelling: Labelling
) -> tuple[list[Labelled], str]:
    """The labels in the tables that fit the pictures, for each split with any; and their title."""
    if not csvs and labelling.column is None:
        return [], ""
    finder = Finder(names)
    classes = [folders for group in groups if "" not in (folders := by_folder(group)[0])]
    in_classes = {PurePosixPath(x).parent for each in classes for y in each.values() for x in y}
    tables, reasons, title = dict[str, Labelled](), [], ""
    for name in sorted(csvs, key=_is_json):
        if _is_json(name) and not all(map(_is_json, tables)):  # beside a CSV, it has other things
            break
        try:
            if finder.has(name.rpartition(".")[0]):
                raise NotLabelsError(f"{root / name} is named after one picture")
            found = Listing(root / name, root, finder, labelling)
            if found.holds_predictions:
                raise NotLabelsError(f"{root / name} looks like predictions; {_PASS_IT}")
            # Only a table that says it has labels overrules class folders from within one,
            # or with a value of its own for most pictures.
            stray = NotLabelsError(f"{root / name} has no column titled label; {_PASS_IT}")
            if PurePosixPath(name).parent in in_classes and not found.says_labels:
                raise stray
            labelled = found.labelled()
            if classes and not found.says_labels and _mostly_unique(labelled):
                raise stray
            tables[name], title = labelled, title or found.title
        except DataError as error:
            if not (labelling.predicting or isinstance(error, NotLabelsError)):
                raise
            reasons.append(error)
    if labelling.column is not None and not tables:
        lack = f"{root} has no table of labels with a column titled {labelling.column}"
        raise DataError(listing([lack, *reasons], "\n  "))
    if reasons:
        warn("not used as labels: " + listing(reasons, "\n  "))
    return _by_split(tables, root, labelling.predicting), title


def _by_split(tables: dict[str, Labelled], root: Path, predicting: bool) -> list[Labelled]:
    """Tables of one split are joined if each has a folder, and pictures, of its own."""
    by_role = defaultdict(list)
    for name in tables:
        by_role[role_of(name) or "train"].append(name)
    joined = {}
    for names in by_role.values():
        labelled = {picture: label for name in names for picture, label in tables[name].items()}
        apart = len({PurePosixPath(name).parent for name in names}) == len(names)
        if not (apart and len(labelled) == sum(len(tables[name]) for name in names)):
            if not predicting:
                raise DataError(
                    f"{root} has several files of labels: {listing(names)}; pass one as the labels"
                )
            labelled = dict.fromkeys(labelled)
        joined[names[0]] = labelled
    return [joined[name] for name in choose_splits(joined, root)]


def _is_json(name: str) -> bool:
    return name.lower().endswith(json_table.SUFFIXES)


def _mostly_unique(labelled: Labelled) -> bool:
    filled = [label for label in labelled.values() if label is not None]
    return len(set(filled)) > max(len(filled) / 2, 5)


def _warn_unlisted(names: list[str], root: Path) -> None:
    if names:
        warn(f"{root}: pictures with no row of labels are left out: {listing(names)}")


def _warn_overruled(listed: Labelled, root: Path) -> None:
    folders, _ = by_folder(list(listed))
    differ = (str(listed[name]) != folder for folder in folders for name in folders[folder])
    if "" not in folders and any(differ):
        warn(
            f"{root}: the labels come from the CSV file in it, not from the folders' names; "
            "move that file away if the folders are the classes"
        )
