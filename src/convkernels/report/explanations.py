"""Why a model says what it does of some pictures: their evidence, and the nearest known ones."""

from collections.abc import Mapping

import numpy as np

from .._support.runtime import Runtime
from ..features import Pictures
from ..learning.model import Model
from ..learning.review import advice
from . import markup
from .colours import Palette
from .pictures import Album, figure

_NEAREST = 4


def explained(
    model: Model,
    album: Album,
    texts: Mapping[int, str],
    outputs: np.ndarray,
    known: Album | None,
    runtime: Runtime,
) -> tuple[str, dict[int, str]]:
    """Return a legend, and a row for each of the album's pictures that has a text.

    ``outputs`` has the class or measurement to explain for each of the album's pictures, and
    ``known`` the training pictures. Without those, the nearest are listed by their labels.
    """
    shown, name = np.array(list(texts)), markup.namer(model)
    pictures, legend = Pictures(album.images[shown], runtime), ""
    figures = {index: {"Picture": [album.figure(index)]} for index in texts}
    if model.kernel.has_evidence:
        maps = model.evidence(pictures, outputs[shown])
        palette = Palette.of_evidence(maps, model.classes is None)
        legend = palette.legend()
        for index, values in zip(texts, maps, strict=True):
            figures[index]["Evidence"] = [figure(album.under(index, values, palette))]
    if (nearest := advice.nearest(model, pictures, _NEAREST + 1)) is not None:
        for index, order in zip(texts, nearest.tolist(), strict=True):
            others = [each for each in order if known is not album or each != index][:_NEAREST]
            labels = map(name, model.examples.labels[others].tolist())
            figures[index]["The nearest training pictures"] = [
                known.figure(each, label) if known else f'<figure class="absent">{label}</figure>'
                for each, label in zip(others, labels, strict=True)
            ]
    return legend, {index: markup.row(text, figures[index]) for index, text in texts.items()}
