"""The work on one folder, as the page sees it. A change is saved before it is learnt."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from ..data import labels, table
from ..learning.labelling import LEAST_CHECKS, NO_LABEL, Checks, How, Learner, Question
from .folder import Folder
from .sheet import Entry, Sheet

Json = dict[str, Any]

_LONGEST_NAME = 100


class Seen(NamedTuple):
    """A picture as the user saw it when answering."""

    row: int
    version: int  # of its entry
    guess: str | None  # that was in view
    is_check: bool = False


class Snapshot(NamedTuple):
    """What a model is fitted on and judged by. ``labels`` has a class's number for each row."""

    classes: list[str]
    labels: np.ndarray
    checks: Checks


class Desk:
    """Joins a folder, its table and the learning. Several threads may call it.

    ``given`` are labels from class folders. They enter the table with the first change.
    """

    def __init__(
        self,
        folder: Folder,
        sheet: Sheet,
        given: dict[str, Entry] | None = None,
        groups: dict[str, str] | None = None,
    ) -> None:
        self.folder, self.sheet, self._given = folder, sheet, given or {}
        self.groups = np.array([groups[files[0]] for files in folder.files]) if groups else None
        self.learner = Learner(folder.features.points, folder.features.families, self.groups)
        self.classes: list[str] = []  # it only grows, so that a class keeps its number
        self._listed: list[str] = []  # the classes in the page's order
        self._entries = [Entry()] * len(folder.files)
        self._history: list[dict[int, tuple[Entry, Entry]]] = []  # entries before and after
        self._lock = RLock()
        self._take_up()

    def summary(self) -> Json:
        """Return the counts, the classes, and how good the model is."""
        with self._current():
            state = self.learner
            figure, trend = state.assessment
            given, guessed = (
                np.bincount(each[each != NO_LABEL], minlength=len(self.classes)).tolist()
                for each in (state.labels, state.guesses[state.is_open])
            )
            numbers = {name: self.classes.index(name) for name in self._listed}
            return {
                "pictures": len(self._entries),
                "labelled": sum(given),
                "open": int(state.is_open.sum()),
                "skipped": len(self._skipped()),
                "classes": [
                    {"name": name, "labelled": given[k], "guessed": guessed[k]}
                    for name, k in numbers.items()
                ],
                "canGuess": state.can_guess,
                "checksNeeded": max(LEAST_CHECKS - len(state.checks.rows), 0),
                "figure": figure and figure._asdict(),
                "trend": trend and trend._asdict(),
            }

    def questions(self, count: int, pending: list[Question], only_checks: bool = False) -> Json:
        """Return new cards to label, and the ``pending`` ones with their latest guesses."""
        with self._current():
            state = self.learner
            new = (state.ask_checks if only_checks else state.ask)(count, pending)
            cards = [
                self._card(row, NO_LABEL if is_check else state.guesses[row], is_check)
                for row, is_check in pending + new
            ]
            return {"pending": cards[: len(pending)], "cards": cards[len(pending) :]}

    def page(self, view: str, label: str | None, start: int, count: int) -> Json:
        """Return some cards of a view: guesses or labels of a class, suspects, or skipped."""
        with self._current():
            state = self.learner
            number = self.classes.index(label) if label in self.classes else len(self.classes)
            if view == "guesses":
                rows = state.guessed(number)
                guesses = np.full(len(rows), number)
            elif view == "review":
                rows, guesses = state.suspects()
                is_new = np.array([not self._entries[row].reviewed for row in rows], bool)
                rows, guesses = rows[is_new], guesses[is_new]
            else:
                rows = self._skipped() if label is None else np.flatnonzero(state.labels == number)
                rows = rows[np.argsort(-state.steps[rows], kind="stable")]
                guesses = np.full(len(rows), NO_LABEL)
            start = start if start < len(rows) else max(len(rows) - count, 0)
            shown = slice(start, start + count)
            cards = list(map(self._card, rows[shown].tolist(), guesses[shown]))
            return {"cards": cards, "start": start, "total": len(rows)}

    def answer(self, answers: list[tuple[Seen, str | None]]) -> Json:
        """Give each picture a label, or with None skip it.

        A picture that has changed since it was seen, as in another tab, is left as it is.
        """
        with self._current():
            step, changes, stale = int(self.learner.steps.max()) + 1, {}, []
            for seen, label in answers:
                old = self._entries[seen.row]
                label = None if label is None else self._class_named(label)
                if old.version == seen.version:
                    changes[seen.row] = _answered(old, seen, label, step)
                elif old.label != (label or ""):
                    stale.append(seen.row)
            change = self._change(changes)
            cards = [self._card(seen.row) for seen, _ in answers]
            return {"change": change, "cards": cards, "stale": stale}

    def undo(self, change: int) -> Json:
        """Take back a change, but for the pictures that have changed again since."""
        with self._current():
            if not 0 <= change < len(self._history):
                raise ValueError("There is no such change to undo.")
            pairs = self._history[change].items()
            restored = {row: old for row, (old, new) in pairs if self._entries[row] == new}
            self._change(restored)
            return {"rows": list(restored)}

    def add_class(self, name: str) -> Json:
        with self._current():
            return {"name": self._class_named(name)}

    def rename_class(self, old: str, name: str) -> Json:
        """Rename a class, or merge it into another. An unused class is removed by an empty name."""
        with self._current():
            rows = [row for row, entry in enumerate(self._entries) if entry.label == old]
            if old not in self._listed or (rows and not name.strip()):
                raise ValueError("Only a class without labels can be removed.")
            others = [each for each in self._listed if each != old]
            name = _spelt(name, others) if name.strip() else ""
            renamed = [
                name if each == old and name not in others else each for each in self._listed
            ]
            change = self._change({row: self._entries[row]._replace(label=name) for row in rows})
            self._list([name] if name else [])
            self._listed = [each for each in renamed if each and (each != old or name == old)]
            return {"change": change, "name": name, "labels": len(rows)}

    def snapshot(self) -> Snapshot:
        """Return the work as it stands, once the table has every label."""
        with self._current():
            if not self.learner.can_guess:
                raise ValueError("A model needs labels of two classes.")
            self._change({})
            return Snapshot(self.classes.copy(), self.learner.labels.copy(), self.learner.checks)

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._lock, self.sheet.current() as has_changed:
            if has_changed:
                self._take_up()
            yield

    def _take_up(self) -> None:
        """Learn what the table says. Copies whose labels differ are asked about."""
        known, entries = self._given | self.sheet.entries, {}
        self._unsaved = {name: known[name] for name in known.keys() - self.sheet.entries.keys()}
        for row, files in enumerate(self.folder.files):
            own = [known[name] for name in files if name in known]
            labelled = [entry for entry in own if entry.label]
            agree = len({entry.label for entry in labelled}) < 2
            entries[row] = (labelled or own or [Entry()])[0] if agree else Entry()
            if label := entries[row].label:
                lacking = (name for name in files if known.get(name, Entry()).label != label)
                self._unsaved |= dict.fromkeys(lacking, entries[row])
        self._unsaved = dict(sorted(self._unsaved.items()))
        self._learn(entries)

    def _change(self, entries: dict[int, Entry]) -> int:
        files = {name: entry for row, entry in entries.items() for name in self.folder.files[row]}
        if files or self._unsaved:
            self.sheet.write(self._unsaved | files)
        self._unsaved = {}
        self._history.append({row: (self._entries[row], new) for row, new in entries.items()})
        self._learn(entries)
        return len(self._history) - 1

    def _learn(self, entries: dict[int, Entry]) -> None:
        if not entries:
            return
        for row, entry in entries.items():
            self._entries[row] = entry
        names, how, steps, _ = zip(*entries.values(), strict=True)
        self._list(name for _, name in sorted(zip(steps, names, strict=True)) if name)
        numbers = {name: k for k, name in enumerate(self.classes)} | {"": NO_LABEL}
        self.learner.record(np.array(list(entries)), [numbers[x] for x in names], how, steps)

    def _list(self, names: Iterable[str]) -> None:
        for name in dict.fromkeys(names):
            for known in (self.classes, self._listed):
                if name not in known:
                    known.append(name)

    def _class_named(self, name: str) -> str:
        self._list([name := name if name in self._listed else _spelt(name, self._listed)])
        return name

    def _skipped(self) -> np.ndarray:
        return np.flatnonzero((self.learner.labels == NO_LABEL) & ~self.learner.is_open)

    def _card(self, row: int, guess: int = NO_LABEL, is_check: bool = False) -> Json:
        entry = self._entries[row]
        return {
            "row": row,
            "name": self.folder.files[row][0],
            "copies": len(self.folder.files[row]),
            "version": entry.version,
            "label": None if is_check else entry.label or None,
            "guess": None if guess == NO_LABEL else self.classes[guess],
            "isCheck": is_check,
        }


def _answered(old: Entry, seen: Seen, label: str | None, step: int) -> Entry:
    if label is None:  # a check hides any label that it has, so the user didn't reject that
        return Entry(old.label * seen.is_check, How.SKIPPED, step)
    if seen.is_check or (seen.guess is None and not old.label):
        return Entry(label, How.UNAIDED, step)
    if not old.label:
        return Entry(label, How.CONFIRMED if label == seen.guess else How.CORRECTED, step)
    if seen.guess is None:  # this is no review, so a slip can still be found in one
        return old if label == old.label else Entry(label, How.UNAIDED, old.step)
    if label == old.label:
        return old._replace(reviewed=True)
    if label != seen.guess:
        return Entry(label, How.CORRECTED, old.step, reviewed=True)
    how = How.CONFIRMED if old.how == How.CONFIRMED else How.REVISED
    return Entry(label, how, old.step, reviewed=True)


def _spelt(name: str, classes: list[str]) -> str:
    """The class that ``name`` spells, or a new one that `fit` will read as it is."""
    name = table.clean(" ".join(name.split()))
    for each in classes:
        if labels.likeness(each) == labels.likeness(name):
            return each
    if not name:
        raise ValueError("Type a name for the class.")
    if labels.is_missing(name):
        raise ValueError(f"In a table, {name} means that there is no label. Choose another name.")
    if not name.isprintable() or set(name) & set(";|") or len(name) > _LONGEST_NAME:
        raise ValueError(f"A name has at most {_LONGEST_NAME} visible characters, and no ; or |.")
    return name
