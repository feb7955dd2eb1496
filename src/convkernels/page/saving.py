"""Saving the model that `fit` would make of the labels, and its guesses for the other pictures."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._support.files import replacing
from .._support.progress import track
from ..estimators import KernelClassifier
from ..gp.matrix import spans
from ..learning.labelling import LEAST_CHECKS, NO_LABEL
from ..report.table import render_csv
from .desk import Desk, Json
from .folder import Folder, Settings

_BLOCK = 256  # pictures that are read at once


class Outputs(NamedTuple):
    """Where the button saves."""

    model: Path
    guesses: Path


def save(desk: Desk, settings: Settings, outputs: Outputs) -> Json:
    """Write both files. Return the counts, and the saved model's own figure on the checks."""
    classes, labels, checks = desk.snapshot()
    known, rest = np.flatnonzero(labels != NO_LABEL), np.flatnonzero(labels == NO_LABEL)
    model = KernelClassifier(**asdict(settings))
    groups = None if desk.groups is None else desk.groups[known]
    model.fit(desk.folder.paths(known), [classes[k] for k in labels[known]], groups=groups)
    guesses = _guesses(model, desk.folder, rest)
    with replacing(outputs.guesses) as temporary:  # so that neither is replaced if one can't be
        temporary.write_text(render_csv(guesses), "utf-8", newline="")
        model.save(outputs.model)

    figure = None
    if len(checks.rows) >= LEAST_CHECKS:
        left_out = model.leave_one_out()[np.searchsorted(known, checks.rows)]
        numbers = np.array([classes.index(name) for name in left_out])
        figure = checks.figure(numbers, numbers)._asdict()
    return {"labels": len(known), "guesses": len(guesses["file"]), "figure": figure}


def _guesses(model: KernelClassifier, folder: Folder, rows: np.ndarray) -> dict[str, list[object]]:
    """The columns that `predict` writes, with a line for each file."""
    lines = []
    with track("Guessing the rest", len(rows)) as advance:
        for block in spans(len(rows), _BLOCK):
            probabilities = model.predict_proba(folder.paths(rows[block]))
            for row, own in zip(rows[block], probabilities, strict=True):
                guess = str(model.classes_[own.argmax()]), round(float(own.max()), 4)
                lines += [(name, *guess) for name in folder.files[row]]
            advance(len(probabilities))
    lines.sort()
    titles = "file", "label", "probability"
    return {title: [line[k] for line in lines] for k, title in enumerate(titles)}
