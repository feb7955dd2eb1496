"""Version 3 of the model file, and version 2 of the store of features, as today's types.

They are encoded as today's are. Each type whose fields have changed since has a function here,
which takes its old fields under their names in the file, and returns today's value.
"""

from collections.abc import Callable
from typing import Any

from ...features.landmarks import Landmarks
from ...features.pixels import Pixels


def _landmarks(embed: Any, mix: Any, action: Any, **of_pixels: Any) -> Landmarks:
    pixels = Pixels(embed.inputs[:2], dtype=mix.dtype.name, **of_pixels)
    return Landmarks(pixels, embed, mix, action)


UPGRADES: dict[str, Callable[..., Any]] = {"Landmarks": _landmarks}
