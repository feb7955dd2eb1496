"""Telling training data from test data by the name of a file, a folder or an array."""

import re
from collections.abc import Iterable

from .errors import DataError, warn

_ROLES = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(("test", "testing", "testset", "t10k"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "valset"), "val"),
}
# These have other meanings too, so they count only in a name that has none of the above.
_LOOSE_ROLES = dict.fromkeys(("dev", "eval", "evaluation", "holdout", "heldout"), "val")
_FILLERS = ("set", "data", "dataset", "split", "image", "images", "imgs", "jpg", "png", "v", "")


def words(name: str) -> list[str]:
    """The lower-case words of a name such as ``trainLabels.csv``, ``X_test`` or ``ytest``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(
        r"[^\W_]+", re.sub(r"\b([xy]?)(train|test|val)([xy]?)\b", r"\1 \2 \3", spaced)
    )


def role_of(name: str) -> str | None:
    """Which of "train", "test" and "val" the ``name`` says, if any."""
    bare = _bare_words(name)
    return next((known[x] for known in (_ROLES, _LOOSE_ROLES) for x in bare if x in known), None)


def subject(name: str) -> str:
    """What a name says besides its role: "stress" of "stress test", and nothing of "test_set"."""
    skipped = (*_ROLES, *_LOOSE_ROLES, *_FILLERS)
    return " ".join(word for word in _bare_words(name) if word not in skipped)


def _bare_words(name: str) -> list[str]:
    return [word.rstrip("0123456789") for word in words(name)]


def choose_splits(names: Iterable[str], where: object) -> list[str]:
    """Of the names of a source's parts, the one to train on and then any to test on."""
    by_role: dict[str, str] = {}
    for name in names:
        role = role_of(name) or "train"
        if by_role.setdefault(role, name) != name:
            raise DataError(
                f"{where} holds both {by_role[role]} and {name}, and either could be the "
                f"{role} split; pass the one to read, or move the other away"
            )
    chosen = [by_role[role] for role in ("train", "val", "test") if role in by_role]
    if len(chosen) == 3:
        warn(f"{where}: {chosen.pop(1)} is not used, since there is a test split as well")
    return chosen
