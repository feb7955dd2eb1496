"""The tables and plots of a page."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..gp import reliability
from ..learning.inspection import Choice
from ..learning.review.assessment import Assessment
from ..learning.review.errors import Errors
from .markup import Namer

_MOST_CLASSES = 40  # in the confusion matrix; beyond that, those most often confused
_SIDE = 300
_MOST_DOTS = 400  # in one strip of scores
_STRIP = 56  # its height, with its title
_DIAGONAL = f'<path d="M0 {_SIDE}L{_SIDE} 0" stroke="#5a6475" stroke-dasharray="4"/>'
_PERCENTS = [(k / 5, f"{20 * k}%") for k in range(6)]

Ticks = Sequence[tuple[float, str]]  # places from 0 to 1, and their text


def confusion(assessment: Assessment, name: Namer) -> str:
    labels, predicted = assessment.labels.tolist(), assessment.predicted.tolist()
    counts, totals = Counter(zip(labels, predicted, strict=True)), Counter(labels)
    classes = sorted({*labels, *predicted}, key=lambda label: (isinstance(label, str), label))
    note = (
        "Rows are true classes, and columns are predictions. Recall is the share of a class that "
        "is labelled correctly."
    )
    if len(classes) > _MOST_CLASSES:
        note += f" Of {len(classes)} classes, these {_MOST_CLASSES} have the most mistakes."
        worst = sorted(classes, key=lambda c: counts[c, c] - totals[c])[:_MOST_CLASSES]
        classes = [label for label in classes if label in worst]

    def cell(true: Any, guess: Any) -> str:
        if not (count := counts[true, guess]):
            return "<td></td>"
        colour = "42,127,186" if true == guess else "209,73,91"
        opacity = 0.08 + 0.6 * count / totals[true]
        return f'<td style="background:rgba({colour},{opacity:.2f})">{count}</td>'

    recall = assessment.recall
    head = "".join(f'<th scope="col"><span>{name(label)}</span></th>' for label in classes)
    rows = "\n".join(
        f'<tr><th scope="row">{name(true)}</th>{"".join(cell(true, c) for c in classes)}'
        f'<td class="quiet">{f"{recall[true]:.0%}" if true in recall else ""}</td></tr>'
        for true in classes
    )
    table = (
        f'<table><tr><td></td>{head}<th scope="col"><span>Recall</span></th></tr>\n{rows}</table>'
    )
    return f'<p class="quiet">{note}</p><div class="scroll">{table}</div>'


def calibration(assessment: Assessment) -> str:
    bins = reliability(assessment.confidence, assessment.correct, bins=10)
    dots = [
        _dot(confidence, accuracy, 2 + 9 * np.sqrt(count / bins.counts.max()), f"{count} pictures")
        for count, confidence, accuracy in zip(*bins, strict=True)
        if count
    ]
    return _plot([_DIAGONAL, *dots], "Stated probability", _PERCENTS, "How often right", _PERCENTS)


def scatter(errors: Errors) -> str:
    both = np.array([errors.values, errors.predicted])[:, :2000]
    low, span = both.min(), np.ptp(both) or 1
    ticks = [(k / 4, f"{low + span * k / 4:.3g}") for k in range(5)]
    dots = [_dot(x, y, 2.5, "") for x, y in ((both - low) / span).T]
    return _plot([_DIAGONAL, *dots], "Measured", ticks, "Predicted", ticks)


def learning_curve(curve: Sequence[tuple[int, float]], measure: str, form: str) -> str:
    """``form`` is the format of the measure's values."""
    counts, values = np.array(curve).T
    across = 0.05 + 0.9 * np.log(counts / counts[0]) / np.log(counts[-1] / counts[0])
    floor = np.clip(np.floor(4 * values.min()) / 4, 0, 0.75)
    up = np.clip((values - floor) / (1 - floor), 0, 1)
    line = "L".join(
        f"{_SIDE * x:.1f} {_SIDE * (1 - y):.1f}" for x, y in zip(across, up, strict=True)
    )
    marks = [f'<path d="M{line}" fill="none" stroke="#2a7fba"/>']
    marks += [_dot(x, y, 4, format(v, form)) for x, y, v in zip(across, up, values, strict=True)]
    x_ticks = [(x, f"{count:,.0f}") for x, count in zip(across, counts, strict=True)]
    y_ticks = [(k / 5, format(floor + (1 - floor) * k / 5, form)) for k in range(6)]
    return _plot(marks, "Labelled pictures", x_ticks, measure, y_ticks)


def scores(series: Mapping[str, np.ndarray], threshold: float) -> str:
    """Return a strip of dots for each series of scores, across which the threshold runs."""
    series = {title: np.sort(own) for title, own in series.items() if len(own)}
    everything, unit = np.concatenate([[threshold], *series.values()]), max(threshold, 1.0)
    # The axis turns logarithmic, so that gross defects leave room around the threshold.
    low, high = np.arcsinh(np.array([min(everything.min(), 0), everything.max() + unit / 4]) / unit)
    rng, marks, bottom = np.random.default_rng(0), [], 20 + _STRIP * len(series)

    def across(score: float) -> float:
        return round(float(15 + 370 * (np.arcsinh(score / unit) - low) / (high - low)), 1)

    line = across(threshold)
    marks.append(f'<path d="M{line} 18V{bottom}" stroke="#1c2330" stroke-dasharray="4"/>')
    marks.append(_text(float(np.clip(line, 50, 350)), 12, f"Threshold, {threshold:.2f}"))
    for index, (title, own) in enumerate(series.items()):
        top, over = 20 + _STRIP * index, np.sum(own > threshold)
        marks.append(_text(0, top + 14, f"{title}: {over:,} of {len(own):,} over it", "start"))
        for score in own[np.linspace(0, len(own) - 1, min(len(own), _MOST_DOTS), dtype=int)]:
            colour = "#d1495b" if score > threshold else "#2a7fba"
            place = f'cx="{across(score)}" cy="{top + rng.uniform(24, _STRIP - 8):.0f}"'
            marks.append(f'<circle {place} r="2.5" fill="{colour}" fill-opacity="0.7"/>')
    marks.append(f'<path d="M0 {bottom}H400" stroke="#5a6475"/>')
    for tick in (float(f"{unit * x:.2g}") for x in np.sinh(np.linspace(low, high, 6))):
        marks.append(f'<path d="M{across(tick)} {bottom}v4" stroke="#5a6475"/>')
        marks.append(_text(across(tick), bottom + 17, f"{tick:g}"))
    return (
        f'<svg class="wide" viewBox="0 0 400 {bottom + 24}" role="img" '
        f'aria-label="Scores against the threshold">{"".join(marks)}</svg>'
    )


def catches(choices: Sequence[Choice]) -> str:
    """Return the share of defects caught at each rate of false alarms, with both intervals."""
    widest, marks = math.ceil(10 * max(each.false_alarms_interval[1] for each in choices)) / 10, []
    for each in choices:
        x, y = each.false_alarms / widest, each.caught
        left, right = (_SIDE * end / widest for end in each.false_alarms_interval)
        bottom, top = (_SIDE * (1 - end) for end in each.caught_interval)
        bars = (
            f"M{left:.1f} {_SIDE * (1 - y):.1f}H{right:.1f}M{_SIDE * x:.1f} {bottom:.1f}V{top:.1f}"
        )
        marks += [f'<path d="{bars}" stroke="#2a7fba"/>', _dot(x, y, 4, f"{y:.0%} caught")]
    ticks = [(k / 5, f"{widest * k / 5:.0%}") for k in range(6)]
    return _plot(marks, "False alarms", ticks, "Defects caught", _PERCENTS)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _dot(x: float, y: float, radius: float, title: str) -> str:
    place = f'cx="{_SIDE * x:.1f}" cy="{_SIDE * (1 - y):.1f}" r="{radius:.1f}"'
    return f'<circle {place} fill="#2a7fba" fill-opacity="0.8"><title>{title}</title></circle>'


def _plot(marks: list[str], x_title: str, x_ticks: Ticks, y_title: str, y_ticks: Ticks) -> str:
    grid = []
    for at, text in x_ticks:
        grid.append(f'<path d="M{_SIDE * at:.0f} 0V{_SIDE}" stroke="#dde2ea"/>')
        grid.append(_text(_SIDE * at, _SIDE + 18, text))
    for at, text in y_ticks:
        grid.append(f'<path d="M0 {_SIDE * (1 - at):.0f}H{_SIDE}" stroke="#dde2ea"/>')
        grid.append(_text(-8, _SIDE * (1 - at) + 4, text, "end"))
    return (
        f'<svg viewBox="-72 -15 400 360" role="img" aria-label="{y_title} against {x_title}">'
        f"{''.join(grid + marks)}{_text(_SIDE / 2, _SIDE + 38, x_title)}"
        f'<text transform="translate(-58 {_SIDE // 2}) rotate(-90)" text-anchor="middle">'
        f"{y_title}</text></svg>"
    )
