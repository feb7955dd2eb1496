"""A backbone as version 3 of the model file, and version 2 of the store, recorded it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...features import transformers_models as models
from ...features.checkpoints import Checkpoint


@dataclass(frozen=True)
class OldCheckpoint(Checkpoint):
    """A checkpoint that lists no files. Its model was fitted to this reading of its folder."""

    files: tuple[str, ...] = field(default=(), init=False)

    def grid_shape(self, config: Any, size: tuple[int, ...], tokens: int) -> tuple[int, int]:
        height, width = (side // getattr(config, "patch_size", 1) for side in size)
        return (height, width) if height * width <= tokens else (math.isqrt(tokens),) * 2

    def _listings(self, folder: Path) -> list[tuple[str, ...]]:
        """A cache may have gained the preprocessor since."""
        weights = sorted(path.name for path in folder.glob("model*.safetensors"))
        return [(models.CONFIG, *some, *weights) for some in (models.PREPROCESSORS[:1], ())]

    def _read(self, folder: Path, files: tuple[str, ...]) -> tuple[Any, np.ndarray, np.ndarray]:
        from safetensors.torch import load

        weights, given = dict[str, Any](), models.IMAGENET
        for file in files[1:]:
            if file in models.PREPROCESSORS:
                given = given | models.settings(folder / file)
            else:
                weights |= load((folder / file).read_bytes())
        colours = models.normalising(given["image_mean"], given["image_std"])
        return models.network(folder, weights), *colours
