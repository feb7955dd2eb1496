"""The pages of `fit` and `evaluate`, which say how good a classifier or a regressor is."""

from collections.abc import Sequence

import numpy as np

from .._support.runtime import Runtime
from ..data import Split
from ..learning.review.assessment import Assessment
from ..learning.review.errors import Errors
from . import charts, markup, verdicts
from .explanations import explained
from .markup import counted, section
from .pictures import Album

_SHOWN = 8
_SUSPECTS = 14
_COPIES = 6  # of one set


def fit_page(
    title: str,
    result: Assessment | Errors,
    train: Split,
    suspects: np.ndarray,
    copies: list[list[int]],
    runtime: Runtime,
) -> str:
    album, curve = Album(train.images, train.names), result.learning_curve(runtime)
    sections = [verdicts.of_fit(result, curve, runtime), _suspects(result, album, suspects)]
    if isinstance(result, Errors):
        note = "Each was made without its own picture. A perfect one lies on the diagonal."
        sections.append(section("Predictions", note, charts.scatter(result)))
    else:
        sections += [_confusion(result), _mistakes(result, album, album, runtime)]
    sections += [_typical(result, album, runtime), _curve(result, curve), _copies(album, copies)]
    if isinstance(result, Assessment):
        sections.append(_calibration(result))
    return markup.page(title, "Model fitted on", sections, str(result.model))


def evaluation_page(
    title: str, result: Assessment, test: Split, train: Split, runtime: Runtime
) -> str:
    albums = Album(test.images, test.names), Album(train.images, train.names)
    sections = [verdicts.of_test(result), _confusion(result), _mistakes(result, *albums, runtime)]
    settings = f"Fitted on {counted(len(result.model.examples.present))}. {result.model}"
    return markup.page(title, "Test on", [*sections, _calibration(result)], settings)


def _suspects(result: Assessment | Errors, album: Album, suspects: np.ndarray) -> str:
    name, labels = markup.namer(result.model), result.model.examples.labels.tolist()
    said = dict(zip(result.rows.tolist(), result.predicted.tolist(), strict=True))

    def figure(row: int) -> str:
        other = (
            f"<br>Looks like {name(said[row])}" if said.get(row, labels[row]) != labels[row] else ""
        )
        return album.figure(row, f"Labelled {name(labels[row])}{other}")

    note = "The other pictures contradict these labels the most. Some will only be hard cases."
    return section(
        "Labels to check", note, markup.shelf(map(figure, suspects[:_SUSPECTS].tolist()))
    )


def _confusion(result: Assessment) -> str:
    return section(
        "What is taken for what", "", charts.confusion(result, markup.namer(result.model))
    )


def _mistakes(result: Assessment, assessed: Album, train: Album, runtime: Runtime) -> str:
    name, rows = markup.namer(result.model), []
    for image, drivers, amounts in result.confident_mistakes(runtime, _SHOWN):
        text = (
            f"<b>{name(result.labels[image])}</b>, taken for "
            f"<b>{name(result.predicted[image])}</b> at {result.confidence[image]:.0%}"
        )
        behind = (train.figure(k, f"Adds {x:.2f}") for k, x in zip(drivers, amounts, strict=True))
        own = [assessed.figure(result.rows[image])]
        rows.append(markup.row(text, {"Picture": own, "Training pictures that misled it": behind}))
    note = (
        "Each stands beside the training pictures that added most to the wrong class's score, "
        "which is about 1 for a sure prediction. Look for wrong labels on both sides."
    )
    return section("The most confident mistakes", note if rows else "There were none.", *rows)


def _typical(result: Assessment | Errors, album: Album, runtime: Runtime) -> str:
    """The surest picture of each class, or pictures across the range of the measurements."""
    if isinstance(result, Assessment):
        surest = np.lexsort((-result.confidence, ~result.correct))
        chosen = surest[np.unique(result.labels[surest], return_index=True)[1]][:_SHOWN]
    else:
        chosen = np.argsort(result.values)[np.linspace(0, len(result.rows) - 1, 4, dtype=int)]
    model, examples = result.model, result.model.examples
    name, labels = markup.namer(model), examples.labels.tolist()
    texts = {row: f"<b>{name(labels[row])}</b>" for row in result.rows[chosen].tolist()}
    legend, rows = explained(model, album, texts, examples.strata, album, runtime)
    note = " The evidence should lie on the subject, and not on the background." * bool(legend)
    return section("What the model looks at", f"Typical pictures.{note}", legend, *rows.values())


def _curve(result: Assessment | Errors, curve: Sequence[tuple[int, float]]) -> str:
    if not curve:
        return ""
    (fewer, before), (more, after) = curve[-2:]
    measure, form = result.measure.capitalize(), result.form
    step = f"from {before:{form}} with {fewer:,} labels to {after:{form}} with {more:,}"
    note = f"{measure} went {step}."
    return section("Would more labels help?", note, charts.learning_curve(curve, measure, form))


def _copies(album: Album, copies: list[list[int]]) -> str:
    if not copies:
        return ""
    rows = (
        markup.row(counted(len(each)), {"Copies": map(album.figure, each[:_COPIES])})
        for each in copies[:_SHOWN]
    )
    note = (
        f"{sum(map(len, copies)):,} pictures are copies or look-alikes, in "
        f"{counted(len(copies), 'set')}. Each set is left out together, so copies don't flatter "
        "the figures above."
    )
    return section("Copies and look-alikes", note, *rows)


def _calibration(result: Assessment) -> str:
    note = (
        "On the diagonal, predictions are right as often as they claim. A larger dot holds more of "
        f"them. The expected calibration error is {result.calibration_error:.1%}."
    )
    return section("Can the probabilities be trusted?", note, charts.calibration(result))
