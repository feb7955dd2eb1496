"""The model file: a zip of one JSON header and some .npy arrays. It holds no pickle."""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._files import StrPath, replacing
from .._version import __version__
from ..features import ZCA, PatchFeatures, Preprocessing
from ..network_file import decode, encode
from .fitted import Fitted
from .method import Method

FORMAT = "convkernels-model"
VERSION = 1

_HEADER = "header.json"
_PLAIN_FIELDS = ("standardize", "alpha", "size", "rescale")  # of the method
_LAYOUT = {"image_shape": None, "channel_axis": "auto"}  # how an estimator reads its X
_SCALARS = ("alpha", "jitter", "residual", "flat_targets", "class_names", "temperature")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, MemoryError)


def write(path: StrPath, fitted: Fitted, estimator: str, **layout: Any) -> None:
    method, classes = fitted.method, fitted.classes
    whitening, features = fitted.preprocessing.whitening, fitted.preprocessing.features
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": estimator,
        "network": encode(method.networks[0]),
        "kind": method.kinds[0],
        "flip": method.flips[0],
        "normalize": method.normalize,
        "dtype": method.dtype,
        "whitening": whitening and [whitening.epsilon],
        "features": features
        and [features.patches, features.size, features.threshold, features.seed],
        "parameters": {name: getattr(method, name) for name in _PLAIN_FIELDS} | _LAYOUT | layout,
        "fitted": {name: getattr(fitted, name) for name in _SCALARS},
    }
    arrays = {
        "images": fitted.images,
        "diagonal": fitted.diagonal,
        "targets": fitted.targets,
        "weights": fitted.weights,
        "mean": fitted.preprocessing.mean,
        "deviation": fitted.preprocessing.deviation,
        "whitening": whitening.matrix if whitening else None,
        "filters": features.filters if features else None,
        # Labels from pandas are Python objects, which only a pickle could hold as they are.
        "classes": np.array(classes.tolist())
        if classes is not None and classes.dtype == object
        else classes,
    }
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, default=lambda value: value.tolist()))
        for name, array in arrays.items():
            if array is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: StrPath, estimator: str) -> tuple[Fitted, dict[str, Any]]:
    """The model, and the layout that it was saved with."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a convkernels model, or is empty")
        try:
            with zipfile.ZipFile(file) as archive:
                header = _header(archive, path, estimator)
                return _decode(header, _arrays(archive))
        except _Refusal:
            raise
        except (*_DAMAGE, ValueError, LookupError, TypeError, OSError) as error:
            raise ValueError(
                f"{path} is truncated or damaged ({error}); copy it again, or fit the model again"
            ) from None


class _Refusal(ValueError):
    """The file is whole, and is not one that can be loaded here."""


def _header(archive: zipfile.ZipFile, path: StrPath, estimator: str) -> dict[str, Any]:
    header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _Refusal(f"{path} is not a convkernels model")
    if header["version"] > VERSION:
        raise _Refusal(
            f"{path} has the newer format version {header['version']}, and this release reads up "
            f"to version {VERSION}; upgrade convkernels"
        )
    if header["estimator"] != estimator:
        raise _Refusal(f"{path} holds a {header['estimator']}, not a {estimator}")
    return header


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays = {}
    for name in set(archive.namelist()) - {_HEADER}:
        with archive.open(name) as member:
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is verified on reaching the end
    return arrays


def _decode(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[Fitted, dict[str, Any]]:
    whitening = header["whitening"] and ZCA(*header["whitening"])
    features = header["features"] and PatchFeatures(*header["features"])
    parameters: dict[str, Any] = {
        name: tuple(value) if type(value) is list else value
        for name, value in header["parameters"].items()
    }
    method = Method(
        (decode(header["network"]),),
        (header["kind"],),
        (header["flip"],),
        header["normalize"],
        header["dtype"],
        features,
        whitening=whitening,
        **{name: parameters[name] for name in _PLAIN_FIELDS},
    )
    steps = Preprocessing(
        arrays["mean"],
        arrays["deviation"],
        whitening and replace(whitening, matrix=arrays["whitening"]),
        features and replace(features, filters=arrays["filters"]),
    )
    images, targets, weights = arrays["images"], arrays["targets"], arrays["weights"]
    classes = arrays.get("classes")
    if classes is None and header["estimator"] == "KernelClassifier":
        raise ValueError("it has no classes")
    outputs = weights.shape[1] if classes is None else len(classes)
    if images.ndim != 4 or not targets.shape == weights.shape == (len(images), outputs):
        raise ValueError("its arrays do not fit together")
    if not np.isfinite(weights).all():
        raise ValueError("its weights are not finite")
    scalars = {name: header["fitted"][name] for name in _SCALARS}
    fitted = Fitted(
        method, steps, images, arrays["diagonal"], targets, weights, classes=classes, **scalars
    )
    return fitted, {name: parameters[name] for name in _LAYOUT}
