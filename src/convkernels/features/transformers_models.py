"""Letting Transformers build a vision model, and its preprocessor, from a folder.

Weights come from safetensors only, and no code from a model's repository is ever run.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
PREPROCESSORS = "preprocessor_config.json", "processor_config.json"  # the second nests the first

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
# Settings through which Transformers would read other files, or fetch code from the hub.
_IGNORED = ("_", "attn_impl", "experts_impl", "auto_map", "quantization", "transformers_weights")


class Unsuitable(ValueError):
    """A sound model that can't be a backbone. The message follows the model's name."""


def network(folder: Path, weights: str | dict[str, Any]) -> Any:
    """Return the model, with the weights in the file of that name, or with those given."""
    from transformers import CONFIG_MAPPING, MODEL_MAPPING

    kind = str((given := settings(folder / CONFIG)).get("model_type"))
    if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in MODEL_MAPPING:
        raise Unsuitable(
            f"is of a type that Transformers doesn't know ({kind}), and a model's own code is "
            "never run; upgrade Transformers"
        )
    builder = MODEL_MAPPING[CONFIG_MAPPING[kind]]
    is_vision = getattr(builder, "main_input_name", None) == "pixel_values"
    if not is_vision or {"backbone", "backbone_config"} & {*given}:  # such as a detector
        raise Unsuitable("is not a plain model of pictures")
    config = CONFIG_MAPPING[kind].from_dict(given)
    options = {"config": config, "dtype": "float32", "output_loading_info": True}
    if isinstance(weights, dict):
        model, report = builder.from_pretrained(None, state_dict=weights, **options)
    elif (folder / "adapter_config.json").exists():
        raise Unsuitable("has an adapter; merge that into the weights, and save them elsewhere")
    else:
        config.transformers_weights = weights
        # Mapped weights would change with their file.
        model, report = builder.from_pretrained(folder, disable_mmap=True, **options)
    if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {lacking[0]}")
    return model.eval()


def colours(folder: Path, files: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and offset with which the model's input is ``rgb @ matrix + offset``.

    They are measured on the model's own preprocessor, with RGB from 0 to 1. So we follow its
    scaling, normalising and order of channels, at any size and depth of picture.
    """
    if not (own := [settings(folder / file) for file in PREPROCESSORS if file in files]):
        return normalising(**IMAGENET)
    preprocessor = _preprocessor(settings(folder / CONFIG), own[0].get("image_processor", own[0]))
    probes = np.array([[0, 0, 0], *255 * np.eye(3), [51, 102, 204]], np.uint8)
    plain = [np.full((32, 32, 3), colour, np.uint8) for colour in probes]
    seen = np.array(preprocessor(plain)["pixel_values"], np.float64)
    black, *primaries, mixed = seen[..., seen.shape[-2] // 2, seen.shape[-1] // 2]
    matrix = primaries - black
    if matrix.shape != (3, 3) or not np.allclose(probes[4] / 255 @ matrix + black, mixed, 0, 1e-3):
        raise Unsuitable("has a preprocessor that does more to colours than scale and shift them")
    return matrix.astype(np.float32), black.astype(np.float32)


def normalising(image_mean: Any, image_std: Any) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and offset that subtract a mean, and divide by a deviation."""
    mean, std = np.full(3, image_mean, np.float32), np.full(3, image_std, np.float32)
    return np.diag(1 / std), -mean / std


def _preprocessor(config: dict[str, Any], given: dict[str, Any]) -> Any:
    from transformers import ViTImageProcessorPil
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    with TemporaryDirectory() as folder:  # so that it sees only these settings
        Path(folder, CONFIG).write_text(json.dumps(config))
        Path(folder, PREPROCESSORS[0]).write_text(json.dumps(given))
        try:
            return AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        except (ImportError, ValueError) as error:
            if "torchvision" not in str(error).lower():  # a few, such as DINOv3's, need it
                raise
            return ViTImageProcessorPil.from_dict(IMAGENET | given)


def grid_shape(config: Any, size: tuple[int, ...], tokens: int) -> tuple[int, int]:
    """The grid of patches that follows any class, distillation and register tokens."""
    leading = {0, 1, 2, 1 + getattr(config, "num_register_tokens", 0)}
    step = getattr(config, "patch_size", 1)
    while step <= max(size):  # some models merge their patches, two by two, at each stage
        for rounded in (math.floor, math.ceil):
            height, width = (rounded(side / step) for side in size)
            if height * width and tokens - height * width in leading:
                return height, width
        step *= 2
    raise ValueError(f"its {tokens} tokens form no grid that we can be sure of")


def settings(path: Path) -> dict[str, Any]:
    def kept(given: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in given.items() if not key.startswith(_IGNORED)}

    return json.loads(path.read_bytes(), object_hook=kept)


@contextmanager
def reading(name: str, remedy: str) -> Iterator[None]:
    """Name the backbone in any error, and silence the list of unused layers."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Unsuitable as error:
        raise ValueError(f"the backbone {name} {error}; or try 'dinov2'") from None
    except Exception as error:  # the parsers raise many kinds
        raise ValueError(
            f"the backbone {name} is damaged ({first_line(error)}); restore it with {remedy}"
        ) from None
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
