"""What a folder holds before labelling starts: pictures, and perhaps class folders or a table."""

from pathlib import Path, PurePosixPath

from .._support.warnings import warn
from ..data import DataError, labels, table
from ..data.errors import listing
from ..data.finder import Finder
from ..data.label_csv import SUFFIXES, Listing, NotLabelsError
from ..data.labelling import Labelling
from ..data.layout import by_folder, list_files
from ..data.pictures import is_picture
from ..data.roles import role_of, subject, words
from ..report.table import inert
from .sheet import Entry, Sheet

_NO_CLASS = {"unlabelled", "unlabeled", "unsorted", "unclassified", "todo", "inbox"}


def open_folder(
    root: Path, out: Path, start: Path | None = None, title: str | None = None
) -> tuple[list[str], Sheet]:
    """Return the pictures' names and their table, which begins as ``start`` or the folder's own."""
    if not root.is_dir():
        raise DataError(f"{root} is not a folder; pass a folder of pictures")
    if start and out.exists() and not start.samefile(out):
        warn(f"{out} is resumed, so {start} is not read")
    files = list_files(root)
    names = _nameable([name for name in files if is_picture(name)], root)
    if not names:
        raise DataError(f"{root} holds no pictures")
    if not (start or out.exists()):
        start = _own_table(root, files, names, title)
    sheet = Sheet(out, root, names, start, title)
    if sheet.strays:
        warn(f"{out} keeps rows for pictures that aren't in {root}: {listing(sheet.strays)}")
    return names, sheet


def folder_labels(names: list[str], sheet: Sheet) -> dict[str, Entry]:
    """Return labels from class folders, for the pictures that the table doesn't list.

    Once there is a table, only its classes count, since it may have been started without folders.
    """
    splits = by_folder(names)[0]
    has_splits = all(role_of(folder) and not subject(folder) for folder in splits)
    known = {entry.label for entry in sheet.entries.values()}
    entries: dict[str, Entry] = {}
    for part in splits.values() if has_splits else [names]:
        for folder, members in by_folder(part)[0].items():
            label = table.clean(folder)
            is_class = not labels.is_missing(label) and not _NO_CLASS & set(words(label))
            if label and (label in known or (is_class and not sheet.entries)):
                entries |= {name: Entry(label) for name in members if name not in sheet.entries}
    return entries


def _nameable(names: list[str], root: Path) -> list[str]:
    """The pictures whose labels would be found again in a table."""
    finder, kept, lost = Finder(names), list[str](), list[str]()
    for name in names:
        cell = table.clean(str(inert(name))).encode(errors="replace").decode()
        is_found = finder.find(cell, PurePosixPath("labels.csv")) == [name]
        (kept if is_found and (root / name).is_file() else lost).append(name)
    if lost:
        warn(
            f"{root}: these are left out, as broken links or names that a table can't hold: "
            + listing(map(repr, lost))
        )
    return kept


def _own_table(root: Path, files: list[str], names: list[str], title: str | None) -> Path | None:
    finder, found = Finder(names), []
    for path in (root / name for name in files if name.lower().endswith(SUFFIXES)):
        try:
            own = Listing(path, root, finder, Labelling(column=title))
        except NotLabelsError:
            continue
        if own.says_labels and not own.holds_predictions:
            found.append(path)
    if len(found) > 1:
        raise DataError(
            f"{root} has several tables of labels: {listing(found)}; pass one as --labels"
        )
    return found[0] if found else None
