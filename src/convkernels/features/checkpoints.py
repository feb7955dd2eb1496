"""Finding a pretrained network's files, checking them, and building the network from them.

Weights come from safetensors only, and no code from a model's repository is ever run.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

NAMES = {"dinov2": "facebook/dinov2-small"}

_FILES = _CONFIG, _PREPROCESSOR, _WEIGHTS = (
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
)
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
# Settings through which Transformers would read other files, or fetch code from the hub.
_IGNORED = ("_", "attn_impl", "experts_impl", "auto_map", "quantization", "transformers_weights")


@dataclass(frozen=True)
class Checkpoint:
    name: str  # on the Hugging Face hub, or a folder's absolute path
    revision: str | None  # the hub's commit, or None for a folder
    digest: str  # SHA-256 of the weights and the configuration

    @classmethod
    def named(cls, name: Any) -> Self:
        """``name`` is "dinov2", a model's name on the hub, or a folder."""
        if not isinstance(name, str | Path) or not name:
            raise ValueError(f"backbone must be a model's name or a folder, got {name!r}")
        _check_extra()
        if name not in NAMES and (folder := Path(name).expanduser()).is_dir():
            return cls(str(folder.absolute()), None, _digest(folder))
        if isinstance(name, Path) or name.startswith((".", "/", "~")) or Path(name).is_file():
            raise ValueError(
                f"the backbone {name} is not a folder; name the one that has {_CONFIG}"
            )
        name = NAMES.get(name, name)
        folder = _downloaded(name, None)
        return cls(name, folder.name, _digest(folder))

    def __str__(self) -> str:
        return self.name if self.revision else Path(self.name).name

    def verify(self) -> Path:
        """Return the folder of the weights, which must be those that were recorded."""
        _check_extra()
        if self.revision:
            folder = _downloaded(self.name, self.revision)
        elif not (folder := Path(self.name)).is_dir() and not (folder := Path(str(self))).is_dir():
            raise ValueError(
                f"this model needs its backbone's folder, {self.name}, which is missing; restore "
                "it, or put it in the working directory"
            )
        if _digest(folder) != self.digest:
            raise ValueError(
                f"the backbone in {folder} has other weights than those that this model was "
                "fitted with; restore them, or fit the model again"
            )
        return folder

    def load(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the PyTorch model, and the mean and deviation of the colours that it expects.

        Transformers gets the settings and the tensors, and never the folder. So it reads no file
        that the digest leaves out.
        """
        folder = self.verify()
        from safetensors.torch import load_file
        from transformers import CONFIG_MAPPING, MODEL_MAPPING

        with self._reading():
            settings = _settings(folder / _CONFIG)
            colours = _IMAGENET | _settings(folder / _PREPROCESSOR)
            mean, std = (np.full(3, colours[key], np.float32) for key in _IMAGENET)
            kind = str(settings.get("model_type"))
        if kind not in CONFIG_MAPPING or CONFIG_MAPPING[kind] not in MODEL_MAPPING:
            raise ValueError(
                f"the backbone {self} is of a type that Transformers doesn't know ({kind}), and a "
                "model's own code is never run; upgrade Transformers, or try 'dinov2'"
            )
        builder = MODEL_MAPPING[CONFIG_MAPPING[kind]]
        is_vision = getattr(builder, "main_input_name", None) == "pixel_values"
        if not is_vision or {"backbone", "backbone_config"} & {*settings}:  # such as a detector
            raise ValueError(f"the backbone {self} is not a plain model of pictures; try 'dinov2'")
        with self._reading():
            files = sorted(folder.glob(_WEIGHTS))
            model, report = builder.from_pretrained(
                None,
                config=CONFIG_MAPPING[kind].from_dict(settings),
                state_dict={key: x for file in files for key, x in load_file(file).items()},
                dtype="float32",
                output_loading_info=True,
            )
            if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
                raise ValueError(f"its weights lack {lacking[0]}")
        return model.eval(), mean, std

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Name the backbone in any error, and silence the list of unused layers."""
        from transformers.utils import logging

        level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except Exception as error:  # the parsers raise many kinds
            remedy = f"hf download {self} --force-download" if self.revision else "a fresh copy"
            raise ValueError(
                f"the backbone {self} is damaged ({first_line(error)}); restore it with {remedy}"
            ) from None
        finally:
            logging.set_verbosity(level)
            if bars:
                logging.enable_progress_bar()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _check_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ImportError('a backbone needs an extra: pip install "convkernels[pretrained]"')


def _settings(path: Path) -> dict[str, Any]:
    def kept(given: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in given.items() if not key.startswith(_IGNORED)}

    return json.loads(path.read_bytes(), object_hook=kept) if path.is_file() else {}


def _downloaded(name: str, revision: str | None) -> Path:
    """Return the folder in Hugging Face's cache. The hub is asked only for what is not there."""
    from huggingface_hub import errors, snapshot_download

    wanted: dict[str, Any] = {"revision": revision, "allow_patterns": list(_FILES)}
    with suppress(OSError, ValueError):
        if _is_whole(folder := Path(snapshot_download(name, local_files_only=True, **wanted))):
            return folder
    try:
        return Path(snapshot_download(name, **wanted))
    except Exception as error:  # the hub's client raises many kinds
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        answers = (getattr(each, "response", None) for each in (error, cause))
        is_absent = {401, 403, 404} & {getattr(each, "status_code", None) for each in answers}
        if is_absent or isinstance(error, errors.HFValidationError):
            raise ValueError(
                f"the backbone {name} is neither a folder nor an open model on the Hugging Face "
                "hub; check its name, or try 'dinov2'"
            ) from None
        raise ConnectionError(
            f"the backbone {name} is not in the cache, and could not be fetched from the Hugging "
            f"Face hub ({first_line(cause)}); connect once, or name a folder that holds it"
        ) from None


def _is_whole(folder: Path) -> bool:
    return (folder / _CONFIG).is_file() and any(folder.glob(_WEIGHTS))


def _digest(folder: Path) -> str:
    if not _is_whole(folder):
        raise ValueError(
            f"the backbone in {folder} needs config.json and model.safetensors; weights in other "
            "formats can hold code, and are not read"
        )
    digest = hashlib.sha256()
    for path in (path for pattern in _FILES for path in sorted(folder.glob(pattern))):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
