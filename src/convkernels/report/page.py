"""The report: one web page with no scripts, which loads nothing from elsewhere."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Mapping
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image

from .._version import __version__
from ..data import Split
from ..method.assessment import Assessment
from ..solve import reliability

_MOST_CLASSES = 40  # in the confusion matrix; beyond that, those most often confused

Namer = Callable[[Any], str]


def render_page(
    title: str,
    assessment: Assessment,
    assessed: Split,
    train: Split,
    class_names: Mapping[Any, str] | None,
) -> str:
    """``assessed`` is the test split, or ``train`` itself for leave-one-out."""

    def name(label: Any) -> str:
        return escape(str((class_names or {}).get(label, label)))

    how = "by leaving out, one at a time," if assessed is train else "on"
    which = "training" if assessed is train else "test"
    (low, high), method = assessment.interval, escape(str(assessment.fitted.method))
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="convkernels {__version__}, report format 1">
<title>{escape(title)}</title>
<style>{files(__package__).joinpath("style.css").read_text("utf-8")}</style></head><body>
<h1>{escape(title)}</h1>
<p><span class="headline">{assessment.accuracy:.1%}</span> accuracy, measured {how}
{len(assessment.labels):,} {which} images.
The 95% confidence interval is {low:.1%} to {high:.1%}.</p>
<p class="quiet">Fitted on {len(train):,} images with <code>{method}</code></p>
<h2>Confusion matrix</h2>
{_confusion(assessment, name)}
<h2>Calibration</h2>
<p class="quiet">On the diagonal, predictions are right as often as they claim. A larger dot holds
more of them. The expected calibration error is {assessment.calibration_error:.1%}.</p>
{_calibration(assessment)}
<h2>The most confident mistakes</h2>
{_mistakes(assessment, assessed, train, name)}
</body></html>
"""


def _confusion(assessment: Assessment, name: Namer) -> str:
    labels, predicted = assessment.labels.tolist(), assessment.predicted.tolist()
    counts, totals = Counter(zip(labels, predicted, strict=True)), Counter(labels)
    classes = sorted({*labels, *predicted}, key=lambda label: (isinstance(label, str), label))
    note = "Rows are true classes, and columns are predictions."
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

    head = "".join(f'<th scope="col"><span>{name(label)}</span></th>' for label in classes)
    rows = "\n".join(
        f'<tr><th scope="row">{name(true)}</th>{"".join(cell(true, c) for c in classes)}</tr>'
        for true in classes
    )
    table = f"<table><tr><td></td>{head}</tr>\n{rows}</table>"
    return f'<p class="quiet">{note}</p><div class="scroll">{table}</div>'


def _calibration(assessment: Assessment) -> str:
    side, bins = 300, reliability(assessment.confidence, assessment.correct, bins=10)
    parts = [f'<path d="M0 {side}L{side} 0" stroke="#5a6475" stroke-dasharray="4"/>']
    for percent in range(0, 101, 20):
        at = side * percent // 100
        parts.append(
            f'<path d="M{at} 0V{side}M0 {at}H{side}" stroke="#dde2ea"/>'
            f'<text x="{at}" y="{side + 18}" text-anchor="middle">{percent}%</text>'
            f'<text x="-8" y="{side - at + 4}" text-anchor="end">{percent}%</text>'
        )
    for count, confidence, accuracy in zip(*bins, strict=True):
        if count:
            radius = 2 + 9 * np.sqrt(count / bins.counts.max())
            parts.append(
                f'<circle cx="{side * confidence:.1f}" cy="{side * (1 - accuracy):.1f}" '
                f'r="{radius:.1f}" fill="#2a7fba"><title>{count} images</title></circle>'
            )
    return (
        f'<svg viewBox="-62 -15 385 360" role="img" aria-label="Calibration plot">{"".join(parts)}'
        f'<text x="{side // 2}" y="{side + 38}" text-anchor="middle">Stated probability</text>'
        f'<text transform="translate(-48 {side // 2}) rotate(-90)" text-anchor="middle">'
        "How often right</text></svg>"
    )


def _mistakes(assessment: Assessment, assessed: Split, train: Split, name: Namer) -> str:
    low, high = float(train.images.min()), float(train.images.max())

    def figure(split: Split, index: int, note: str = "") -> str:
        source, caption = _png(split.images[index], low, high), escape(str(split.names[index]))
        return f'<figure><img alt="" src="{source}">{caption}{note}</figure>'

    rows = []
    for image, drivers, amounts in assessment.confident_mistakes(train.known_labels):
        verdict = (
            f"<p><b>{name(assessment.labels[image])}</b><br>taken for<br>"
            f"<b>{name(assessment.predicted[image])}</b> at {assessment.confidence[image]:.0%}</p>"
        )
        behind = "".join(
            figure(train, driver, f'<br><span class="quiet">adds {amount:.2f}</span>')
            for driver, amount in zip(drivers, amounts, strict=True)
        )
        mistaken = figure(assessed, assessment.rows[image])
        rows.append(f'<div class="mistake">{verdict}{mistaken}{behind}</div>')
    if not rows:
        return "<p>There were none.</p>"
    return (
        '<p class="quiet">Each stands beside the training images that added most to the wrong '
        "class's score, which is about 1 for a sure prediction. Look for wrong labels on both "
        "sides.</p>\n" + "\n".join(rows)
    )


def _png(image: np.ndarray, low: float, high: float) -> str:
    pixels = np.clip((image - low) / (high - low or 1), 0, 1)
    pixels = pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)
    buffer = io.BytesIO()
    Image.fromarray(np.round(255 * pixels).astype(np.uint8)).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
