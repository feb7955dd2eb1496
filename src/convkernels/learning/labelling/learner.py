"""The state of one labelling: the answers so far, and all that follows from them."""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..relatives import joined
from ..relatives.settings import SETTINGS
from .checks import Checks, Figure, Trend
from .choosing import most_informative
from .ridge import NO_LABEL, Ridge

LEAST_CHECKS = 8  # with fewer, the interval says nothing
_MOST_CHECKS = 1000  # they give ±3 points at worst, and each costs time at every label
_CHECK_EVERY = 4  # questions
_HELD_BACK = 1 / 3  # of the labels at most, which is more than the checks usually are
_OPENING = 12  # labels that only span the pool, since doubt means little before


class How(IntEnum):
    """How a picture came by its label, which decides whether it can test the model."""

    GIVEN = 0  # it came with the pictures, or there is none
    UNAIDED = 1  # no guess was in view
    CONFIRMED = 2  # it is the guess that was in view
    CORRECTED = 3  # it is not the guess that was in view
    REVISED = 4  # it replaced one of those above, and is the guess that was in view
    SKIPPED = 5


class Question(NamedTuple):
    """A picture to label. A check must be shown without a guess."""

    row: int
    is_check: bool


class Learner:
    """Active learning on a pool of distinct pictures, **which must come in random order**.

    The checks are the pool's first pictures, whatever became of them, so they are a fair sample.
    ``families`` (N,) are equal for look-alikes, and ``groups`` (N,) for pictures that are known to
    be related. A check is judged by a model without the labels of either.
    """

    def __init__(
        self, points: np.ndarray, families: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        self.labels = np.full(len(points), NO_LABEL)
        self.how = np.full(len(points), How.GIVEN)
        self.steps = np.zeros(len(points), int)
        self._families = np.unique(families, return_inverse=True)[1]
        self._groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        # The model of all the labels, of the earlier half, and of those that steer the user:
        # its guesses are the ones on show, and its doubts choose the questions.
        self._now, self._before, self._steering = Ridge(points), Ridge(points), Ridge(points)

    def record(self, rows: np.ndarray, labels: object, how: object, steps: object) -> None:
        """Set these pictures' classes (or NO_LABEL), their `How`, and when they were given."""
        self.labels[rows], self.how[rows], self.steps[rows] = labels, how, steps
        self._now.learn(self.labels)
        for name in ("_scores", "guesses", "checks", "assessment", "relatives", "_scenes"):
            self.__dict__.pop(name, None)
        self._steering.learn(self._steering_labels())

    @property
    def can_guess(self) -> bool:
        return len(np.unique(self.labels[self.labels != NO_LABEL])) > 1

    @property
    def is_open(self) -> np.ndarray:
        """Whether each picture is neither labelled nor skipped."""
        return (self.labels == NO_LABEL) & (self.how != How.SKIPPED)

    @cached_property
    def guesses(self) -> np.ndarray:
        """Each picture's likeliest class, or NO_LABEL until there are two classes."""
        if not self.can_guess:
            return np.full(len(self.labels), NO_LABEL)
        return self._scores.argmax(axis=1)

    def ask(self, count: int, pending: list[Question]) -> list[Question]:
        """Return up to ``count`` questions, to stand beside those that are ``pending``."""
        if not self.is_open.any():
            return []
        wanted = (count + len(pending)) // _CHECK_EVERY - sum(each.is_check for each in pending)
        checks = self.ask_checks(min(max(wanted, 0), count) * self.can_guess, pending)
        taken = np.array([each.row for each in pending + checks], int)
        chosen = self._worth_labelling(count - len(checks), taken)
        questions = [Question(row, False) for row in chosen]
        for k, check in enumerate(checks):
            questions.insert(_CHECK_EVERY * (k + 1) - 1, check)
        return questions

    def ask_checks(self, count: int, pending: list[Question]) -> list[Question]:
        """Return the next checks. A picture whose label is a confirmed guess is asked again."""
        due = np.setdiff1d(self._due(), [each.row for each in pending])
        return [Question(int(row), True) for row in due[:count]]

    def guessed(self, label: int) -> np.ndarray:
        """Return the open pictures that are guessed to be of this class, the surest first."""
        rows = np.flatnonzero(self.is_open & (self.guesses == label))
        if len(rows) == 0:
            return rows
        return rows[np.argsort(-_margins(self._scores[rows]), kind="stable")]

    def suspects(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pictures whose labels the others contradict, worst first, and the guesses."""
        rows = np.flatnonzero(self.labels != NO_LABEL)
        if not self.can_guess:
            return rows[:0], rows[:0]
        scores, labels = self._now.left_out(rows), self.labels[rows]
        doubt = scores.max(axis=1) - scores[np.arange(len(rows)), labels]
        doubt[np.bincount(labels)[labels] == 1] = 0  # nothing could speak for a class of one
        order = np.argsort(-doubt, kind="stable")[: np.sum(doubt > 0)]
        return rows[order], scores[order].argmax(axis=1)

    @cached_property
    def checks(self) -> Checks:
        """The pool's first pictures, up to the first that has no answer of its own."""
        due = self._due()
        drawn = np.arange(due[0] if len(due) else min(len(self.labels), _MOST_CHECKS))
        rows = drawn[self.how[drawn] != How.SKIPPED]
        revised = self.how[rows] == How.REVISED
        skipped = len(drawn) - len(rows)
        return Checks(rows, self.labels[rows], self.relatives[rows], revised, skipped)

    @cached_property
    def assessment(self) -> tuple[Figure | None, Trend | None]:
        """How good the guesses are, and whether labels still help, once that can be said."""
        checks = self.checks
        if len(checks.rows) < LEAST_CHECKS or not self.can_guess:
            return None, None
        alone, with_relatives = self._left_out(self._now)
        figure = checks.figure(alone, with_relatives)
        earlier = self._earlier_labels()
        if len(np.unique(earlier[earlier != NO_LABEL])) < 2:
            return figure, None
        self._before.learn(earlier)
        before = self._left_out(self._before)[0]
        # The checks are few, and the unlabelled pictures are the easy ones, so both must settle.
        changed = float(np.mean(before != alone))
        if (rest := self.labels == NO_LABEL).any():
            was, now = (each.scores()[rest].argmax(axis=1) for each in (self._before, self._now))
            among_rest = np.mean(was != now)
            changed = max(changed, float(among_rest))
        return figure, Trend.of(int(np.sum(earlier != self.labels)), changed, figure)

    @cached_property
    def _scores(self) -> np.ndarray:
        return self._steering.scores()

    @cached_property
    def _scenes(self) -> np.ndarray:
        """The families, but for those whose labels show them to be separate things.

        One label that differs from its family's may be a slip. Two are taken as proof. And as in
        `fit`, a family that is most of a class is just how that class looks.
        """
        labelled = self.labels != NO_LABEL
        pairs, counts = np.unique(
            np.c_[self._families, self.labels][labelled], axis=0, return_counts=True
        )
        commonest = np.zeros(len(self.labels), int)
        np.maximum.at(commonest, pairs[:, 0], counts)
        differing = np.bincount(pairs[:, 0], counts, len(self.labels)) - commonest
        is_parted = differing > 1
        most = SETTINGS.most * np.bincount(self.labels[labelled])[pairs[:, 1]]
        is_parted[pairs[counts > np.maximum(most, SETTINGS.few), 0]] = True
        own = len(self.labels) + np.arange(len(self.labels))
        return np.where(is_parted[self._families], own, self._families)

    @cached_property
    def relatives(self) -> np.ndarray:
        """Equal for pictures that are joined by scenes and groups, directly or through others."""
        if self._groups is None:
            return self._scenes
        return joined(self._scenes, self._groups)

    def _due(self) -> np.ndarray:
        """The checks that are still to be asked, in their order."""
        return np.flatnonzero((self.is_open | (self.how == How.CONFIRMED))[:_MOST_CHECKS])

    def _left_out(self, ridge: Ridge) -> tuple[np.ndarray, np.ndarray]:
        """The checks' guesses without their relatives' labels, and without only their own."""
        rows, groups = self.checks.rows, self.checks.groups
        with_relatives = ridge.left_out(rows).argmax(axis=1)
        alone, labelled = with_relatives.copy(), np.flatnonzero(ridge.labels != NO_LABEL)
        theirs = self.relatives[labelled]
        others = np.bincount(theirs, minlength=groups.max() + 1)[groups] - np.isin(rows, labelled)
        for group in np.unique(groups[others > 0]):
            own = groups == group
            alone[own] = ridge.without(labelled[theirs == group], rows[own]).argmax(axis=1)
        return alone, with_relatives

    def _earlier_labels(self) -> np.ndarray:
        """The labels as they were after half of the answers. Confirmed guesses add too little."""
        rows = np.flatnonzero(self.labels != NO_LABEL)
        rows = rows[np.argsort(self.steps[rows], kind="stable")]
        answers = np.cumsum(self.how[rows] != How.CONFIRMED)
        earlier = self.labels.copy()
        earlier[rows[answers > answers[-1] / 2]] = NO_LABEL
        return earlier

    def _steering_labels(self) -> np.ndarray:
        """The labels without the checks', but for a class that only checks have found.

        A check must not shape the other labels. It would turn the questions away from its
        neighbours, which made the figure up to 5 points too low. And guesses that it had swayed
        would vouch for it once confirmed, which made the figure up to 20 points too high. Someone
        who labels mostly checks still needs good guesses, so only the latest are held back.
        """
        labels, rows = self.labels.copy(), self.checks.rows
        most = int(_HELD_BACK * np.sum(labels != NO_LABEL))
        labels[rows[self.steps[rows] > 0][::-1][:most]] = NO_LABEL
        return np.where(np.isin(self.labels, labels), labels, self.labels)

    def _worth_labelling(self, count: int, pending: np.ndarray) -> list[int]:
        is_free = self.is_open
        is_free[pending] = False
        pool = np.flatnonzero(is_free)
        by_doubt = self.can_guess and np.sum(self.labels != NO_LABEL) >= _OPENING
        ranked = pool[::-1]
        if by_doubt:
            ranked = pool[np.argsort(_margins(self._scores[pool]), kind="stable")]
        # A look-alike waits while other scenes have not been seen, and so does a check to come.
        scenes = self._scenes[ranked]
        waits = np.isin(scenes, self._scenes[~is_free])
        waits |= ~np.isin(np.arange(len(ranked)), np.unique(scenes, return_index=True)[1])
        waits |= by_doubt & (ranked < min(len(self.labels) // _CHECK_EVERY, _MOST_CHECKS))
        chosen: list[int] = []
        for rows in (ranked[~waits], ranked[waits]):
            if len(rows) and (left := count - len(chosen)):
                taken = np.r_[pending, chosen].astype(int)
                chosen += most_informative(self._steering, rows, pool, taken, left, by_doubt)
        return chosen


def _margins(scores: np.ndarray) -> np.ndarray:
    """How far each row's best class leads the next."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return first - second
