"""Finding a pretrained network's files, and making sure that they are those that were recorded."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np

from . import transformers_models as models
from .transformers_models import CONFIG, INDEX, PREPROCESSORS, WEIGHTS, first_line

NAMES = {"dinov2": "facebook/dinov2-small"}


@dataclass(frozen=True)
class Checkpoint:
    """Where a pretrained network's files are, and the digest by which they are recognised."""

    name: str  # on the Hugging Face hub, or a folder's absolute path
    revision: str | None  # the hub's commit, or None for a folder
    digest: str  # SHA-256 of the files
    files: tuple[str, ...]  # no other file in the folder is read

    @classmethod
    def named(cls, name: Any) -> Self:
        """``name`` is "dinov2", a model's name on the hub, or a folder."""
        if not isinstance(name, str | Path) or not name:
            raise ValueError(f"backbone must be a model's name or a folder, got {name!r}")
        _check_extra()
        if name not in NAMES and (folder := Path(name).expanduser()).is_dir():
            files = _needed(folder, lambda file: (folder / file).is_file())
            return cls(str(folder.resolve()), None, digest_of(folder, files), files)
        if isinstance(name, Path) or name.startswith((".", "/", "~")) or Path(name).is_file():
            raise ValueError(f"the backbone {name} is not a folder; name the one that has {CONFIG}")
        name = NAMES.get(name, name)
        folder, files = _fetched(name, None)
        return cls(name, folder.name, digest_of(folder, files), files)

    def __str__(self) -> str:
        # A Windows path splits at both kinds of slash, and the model may have been fitted there.
        return self.name if self.revision else PureWindowsPath(self.name).name

    def verify(self) -> tuple[Path, tuple[str, ...]]:
        """Return the folder that holds the recorded files, and their names."""
        _check_extra()
        folders = [folder for folder in self._folders() if folder.is_dir()]
        for folder in folders:
            for files in self._listings(folder):
                is_whole = all((folder / file).is_file() for file in files)
                if is_whole and digest_of(folder, files) == self.digest:
                    return folder, files
        if self.revision:
            found = "has other weights in the cache" if folders else "is not in the cache"
            raise ValueError(
                f"this model's backbone, {self}, {found}. If you trust that repository, fetch it "
                f"with: hf download {self} --revision {self.revision} --force-download"
            )
        if not folders:
            raise ValueError(
                f"this model needs its backbone's folder, {self.name}, which is missing; restore "
                "it, or put it in the working directory"
            )
        raise ValueError(
            f"the backbone in {folders[0]} has other weights or settings than those that this "
            "model was fitted with; restore them, or fit the model again"
        )

    def load(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the PyTorch model, and the matrix and offset that turn RGB into its input."""
        folder, files = self.verify()
        remedy = f"hf download {self} --force-download" if self.revision else "a fresh copy"
        with models.reading(str(self), remedy):
            return self._read(folder, files)

    def grid_shape(self, config: Any, size: tuple[int, ...], tokens: int) -> tuple[int, int]:
        """The grid that the last of a layer's ``tokens`` form, for pictures of this ``size``."""
        return models.grid_shape(config, size, tokens)

    def _read(self, folder: Path, files: tuple[str, ...]) -> tuple[Any, np.ndarray, np.ndarray]:
        model = models.network(folder, INDEX if INDEX in files else WEIGHTS)
        return model, *models.colours(folder, files)

    def _listings(self, folder: Path) -> list[tuple[str, ...]]:
        """The lists of files that the digest may be of."""
        return [self.files]

    def _folders(self) -> Iterator[Path]:
        """Where the files may be. Only our own default is downloaded on a model file's word."""
        if not self.revision:
            yield from map(Path, (self.name, os.path.normpath(self.name), str(self)))
        elif self.name in NAMES.values():
            yield _fetched(self.name, self.revision)[0]
        elif isinstance(config := _cached(self.name, self.revision, CONFIG), str):
            yield Path(config).parent


def digest_of(folder: Path, files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _check_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ImportError('a backbone needs an extra: pip install "convkernels[pretrained]"')


def _needed(folder: Path, has: Callable[[str], bool]) -> tuple[str, ...]:
    """The files that Transformers would build the model from. ``has`` may fetch the file."""
    weights = []
    if has(WEIGHTS):
        weights = [WEIGHTS]
    elif has(INDEX):
        with models.reading(str(folder), "a fresh copy"):
            shards = sorted({*json.loads((folder / INDEX).read_bytes())["weight_map"].values()})
        if all(Path(x).name == x and x.endswith(".safetensors") and has(x) for x in shards):
            weights = [INDEX, *shards]
    if not (weights and has(CONFIG)):
        raise ValueError(
            f"the backbone in {folder} needs {CONFIG} and all of {WEIGHTS}; weights in other "
            "formats can hold code, and are not read"
        )
    preprocessor = next(([file] for file in PREPROCESSORS if has(file)), [])
    return CONFIG, *preprocessor, *weights


def _fetched(name: str, revision: str | None) -> tuple[Path, tuple[str, ...]]:
    """Return the model's folder in Hugging Face's cache, and the files needed, which it holds."""
    if (config := _fetch(name, revision, CONFIG)) is None:
        raise ValueError(
            f"the backbone {name} is neither a folder nor an open model on the Hugging Face hub; "
            "check its name, or try 'dinov2'"
        )
    folder = config.parent
    fetch = partial(_fetch, name, folder.name)
    return folder, _needed(folder, lambda file: fetch(file) is not None)


def _cached(name: str, revision: str | None, file: str) -> object:
    """The file's path; None if it was never asked for; and another object if the hub lacks it."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        return try_to_load_from_cache(name, file, revision=revision)
    except errors.HFValidationError:
        return False


def _fetch(name: str, revision: str | None, file: str) -> Path | None:
    """Return the file in the cache, or None if the hub lacks it. Not knowing is an error."""
    from huggingface_hub import hf_hub_download

    if (known := _cached(name, revision, file)) is not None:
        return Path(known) if isinstance(known, str) else None
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub's client raises many kinds
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        answers = (getattr(each, "response", None) for each in (error, cause))
        if {401, 403, 404} & {getattr(each, "status_code", None) for each in answers}:
            return None
        raise ConnectionError(
            f"{file} of the backbone {name} is not in the cache, and could not be fetched from "
            f"the Hugging Face hub ({first_line(cause)}); connect once, or name a folder that "
            "holds the backbone"
        ) from None
