"""The model file: an `archive` that holds a `Fitted`. docs/formats.md describes it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._files import StrPath
from .._version import __version__
from ..maps import FeatureMap, feature_map
from ..network_file import decode, encode
from ..symmetry import group_name
from . import archive
from .exact import ExactFitted
from .fitted import Fitted
from .linear import LinearFitted
from .method import Method
from .rows import Featurizer

FORMAT = "convkernels-model"
VERSION = 2

_PLAIN_FIELDS = ("standardize", "alpha", "size", "rescale", "rank", "components", "seed")
_LAYOUT = {"image_shape": None, "channel_axis": "auto"}  # how an estimator reads its X
_SCALARS = ("alpha", "jitter", "residual", "flat_targets", "class_names", "temperature")


def write(path: StrPath, fitted: Fitted, estimator: str, **given: Any) -> None:
    """``given`` are those of an estimator's parameters that its method doesn't settle."""
    method, classes = fitted.method, fitted.classes
    network, kind, symmetry = method.outputs[0]
    header, arrays = archive.encode_preprocessing(fitted.preprocessing)
    header |= {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": estimator,
        "network": encode(network),
        "kind": kind,
        "symmetry": symmetry,
        "normalize": method.normalize,
        "dtype": method.dtype,
        "parameters": {name: getattr(method, name) for name in _PLAIN_FIELDS} | _LAYOUT | given,
        "fitted": {name: getattr(fitted, name) for name in (*_SCALARS, "image_shape", "peak")},
    }
    if classes is not None and classes.dtype == object:  # from pandas; only a pickle holds those
        classes = np.array(classes.tolist())
    arrays |= {"weights": fitted.weights, "classes": classes}
    if isinstance(fitted, LinearFitted):
        header["steps"] = feature_map.encode(fitted.featurizer.map.steps, arrays)
    elif isinstance(fitted, ExactFitted):
        arrays |= {"images": fitted.images, "diagonal": fitted.diagonal, "targets": fitted.targets}
    archive.write(path, header, arrays, compress=True)


def read(path: StrPath, estimator: str) -> tuple[Fitted, dict[str, Any]]:
    """The model, and what `write` was given."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a convkernels model, or is empty")
        try:
            header = archive.read_header(file)
            if not (problem := _refusal(header, estimator)):
                arrays = archive.read_arrays(file)
                return _decode(_upgraded(header, arrays), arrays)
        except archive.DAMAGE as error:
            problem = f"is truncated or damaged ({error}); copy it again, or fit the model again"
    raise ValueError(f"{path} {problem}")


def _refusal(header: dict[str, Any], estimator: str) -> str | None:
    if header.get("format") != FORMAT:
        return "is not a convkernels model"
    if header["version"] > VERSION:
        return (
            f"has the newer format version {header['version']}, and this release reads up to "
            f"version {VERSION}; upgrade convkernels"
        )
    if header["estimator"] != estimator:
        return f"holds a {header['estimator']}, not a {estimator}"
    return None


def _upgraded(header: dict[str, Any], arrays: archive.Arrays) -> dict[str, Any]:
    if header["version"] == 1:
        header["symmetry"] = group_name(header["flip"])
        header["parameters"] |= {"rank": None, "components": None, "seed": 0}
        images = arrays["images"]
        header["fitted"] |= {"image_shape": images.shape[1:], "peak": float(images.max())}
    return header


def _decode(header: dict[str, Any], arrays: archive.Arrays) -> tuple[Fitted, dict[str, Any]]:
    given: dict[str, Any] = {
        name: tuple(value) if type(value) is list else value
        for name, value in header["parameters"].items()
    }
    steps = archive.decode_preprocessing(header, arrays)
    method = Method(
        (decode(header["network"]),),
        (header["kind"],),
        (header["symmetry"],),
        header["normalize"],
        header["dtype"],
        steps.features and replace(steps.features, filters=None),
        whitening=steps.whitening and replace(steps.whitening, matrix=None),
        **{name: given.pop(name) for name in _PLAIN_FIELDS},
    )
    weights, classes = arrays["weights"], arrays.get("classes")
    shape = tuple(header["fitted"]["image_shape"])
    common = {name: header["fitted"][name] for name in (*_SCALARS, "peak")}
    common |= {"method": method, "preprocessing": steps, "image_shape": shape}
    common |= {"weights": weights, "classes": classes}
    fitted: Fitted
    if method.rank is None:
        images, targets = arrays["images"], arrays["targets"]
        fitted = ExactFitted(images=images, diagonal=arrays["diagonal"], targets=targets, **common)
        fits = images.shape == (len(weights), *shape) and targets.shape == weights.shape
    else:
        learned = feature_map.decode(header["steps"], arrays)
        settings = header["symmetry"], method.normalize, method.dtype
        features = FeatureMap(shape, steps.features, learned, *settings)
        fitted = LinearFitted(featurizer=Featurizer(steps, features), **common)
        fits = features.width == len(weights)
    if classes is None and header["estimator"] == "KernelClassifier":
        raise ValueError("it has no classes")
    if not fits or len(shape) != 3 or (classes is not None and len(classes) != weights.shape[1]):
        raise ValueError("its arrays do not fit together")
    if not np.isfinite(weights).all():
        raise ValueError("its weights are not finite")
    return fitted, given
