"""Version 3 of the model file, and version 2 of the store of features, as today's types.

They are encoded as today's are. Each type whose fields have changed since has a function here,
which takes its old fields under their names in the file, and returns today's value.
"""

from collections.abc import Callable
from typing import Any

from ...features.landmarks import Landmarks
from ...features.pixels import Pixels
from ..inspection import version3
from ..model import Calibration, Examples, HeldOut, Model
from ..tasks import Classes, Values


def _landmarks(embed: Any, mix: Any, action: Any, **of_pixels: Any) -> Landmarks:
    pixels = Pixels(embed.inputs[:2], dtype=mix.dtype.name, **of_pixels)
    return Landmarks(pixels, embed, mix, action)


def _examples(
    classes: Any, class_names: Any, class_weight: Any, flat: bool, prints: Any, **same: Any
) -> Examples:
    task = Values(flat) if classes is None else Classes(classes, class_names, class_weight)
    return Examples(task=task, **same)


def _held_out(**same: Any) -> HeldOut:
    return HeldOut(certain=same["groups"], **same)


def _model(held: Any, temperature: float, scales: Any, watch: Any, **same: Any) -> Model:
    return Model(calibration=Calibration(held, temperature, scales), memory_bank=watch, **same)


UPGRADES: dict[str, Callable[..., Any]] = {
    "Examples": _examples,
    "HeldOut": _held_out,
    "Model": _model,
    "Inspector": version3.inspector,
    "Landmarks": _landmarks,
}
