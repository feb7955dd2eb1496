"""The page of a model's predictions for new pictures."""

from collections import Counter

import numpy as np

from ..features.novelty import USUAL
from ..learning.review.prediction import Prediction
from . import markup
from .explanations import explained
from .markup import code, counted
from .pictures import Album

_SHOWN = 8
_CLASSES = 12
_SURE = 0.8


def prediction_page(title: str, prediction: Prediction, names: np.ndarray) -> str:
    model, strange = prediction.model, prediction.unfamiliar
    name, steps = markup.namer(model), []
    orders = {"Unfamiliar pictures": np.argsort(-strange)[: np.sum(strange > 1)]}
    if model.classes is None:
        values, stds = (
            prediction.predicted.scores[:, 0],
            model.deviations(prediction.predicted)[:, 0],
        )
        said = [f"<b>{name(x)}</b> ± {std:.2g}" for x, std in zip(values, stds, strict=True)]
        headline = (
            f"{counted(len(names))} measured, from {name(values.min())} to {name(values.max())}."
        )
        detail = f"A typical error is ± {np.median(stds):.2g}."
        orders |= {"The highest": np.argsort(-values), "The lowest": np.argsort(values)}
    else:
        labels, chances = model.classes[prediction.outputs].tolist(), prediction.chances.max(axis=1)
        said = [f"<b>{name(x)}</b> at {p:.0%}" for x, p in zip(labels, chances, strict=True)]
        counts, unsure = Counter(labels), int(np.sum(chances < _SURE))
        headline = (
            f"{counted(len(names))} labelled, {len(names) - unsure:,} of them with confidence."
        )
        detail = ", ".join(f"{name(x)}: {n:,}" for x, n in counts.most_common(_CLASSES))
        detail += ", …" * (len(counts) > _CLASSES) + "."
        orders |= {"The least sure": np.argsort(chances), "The surest": np.argsort(-chances)}
        if unsure:
            steps.append(
                f"Check by eye the {counted(unsure)} with a probability under {_SURE:.0%}. The "
                "least sure are below."
            )
    doubts, count = [], int(np.sum(strange > 1))
    if count > max(3 * (1 - USUAL) * len(names), 2) or count == len(names):
        verb = "is" if count == 1 else "are"
        detail = f"{headline} {detail}"
        headline = f"{count:,} of {counted(len(names))} {verb} unlike the training pictures."
        doubts.append("Don't trust the predictions for those, however sure they look.")
        steps.insert(
            0, f"Label some unfamiliar pictures, and add them with {code('convkernels add')}."
        )
    elif count:
        steps.append(f"Look at the {counted(count, 'unfamiliar picture')} below.")
    opening = markup.verdict(headline, detail, doubts, steps or ["Nothing needs checking."])

    shown: dict[str, list[int]] = {}
    texts: dict[int, str] = {}
    most = min(_SHOWN, -(-len(names) // 2))  # so that both ends of an order get some
    for heading, order in orders.items():
        shown[heading] = [k for k in order[: 3 * _SHOWN].tolist() if k not in texts][:most]
        for k in shown[heading]:
            texts[k] = f'{said[k]}<br><span class="quiet">Novelty score {strange[k]:.2f}</span>'
    album = Album(prediction.pictures.images, names, model.intake.peak)
    known = None if model.gallery is None else Album(model.gallery, model.examples.names)
    runtime = prediction.pictures.runtime
    legend, rows = explained(model, album, texts, prediction.outputs, known, runtime)
    note = (
        f"A novelty score over 1 marks a picture as unfamiliar. About {1 - USUAL:.0%} of ordinary "
        "pictures get one."
    )
    if known is None and model.basis is not None:
        note += f" To see the training pictures here, fit with {code('--keep-pictures')}."
    sections = [opening, f'<p class="quiet">{note}</p>']
    for heading, own in shown.items():
        if own:
            sections.append(markup.section(heading, "", legend, *(rows[k] for k in own)))
    return markup.page(title, "Predictions for", sections, str(model))
