"""The model file: an `archive` that holds a `Fitted`. docs/formats.md describes it."""

from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._files import StrPath
from .._version import __version__
from ..features import Preprocessing
from ..maps import FeatureMap, feature_map
from ..network_file import decode, encode
from ..runtime import Runtime
from ..solve import Sampling
from ..symmetry import group_name
from . import archive
from .blend import BlendFitted
from .blend.parts import Part
from .cost import rows_to_leave_out
from .exact import ExactFitted
from .fitted import Fitted
from .linear import LinearFitted
from .lookout import Lookout
from .method import Method
from .rows import Featurizer
from .scales import Scale

FORMAT = "convkernels-model"
VERSION = 2

_PLAIN_FIELDS = ("standardize", "alpha", "size", "rescale", "rank", "components", "seed", "effort")
_LAYOUT = {"image_shape": None, "channel_axis": "auto"}  # how an estimator reads its X
_SCALARS = (
    "alpha",
    "jitter",
    "residual",
    "flat_targets",
    "class_names",
    "temperature",
    "peak",
    "eight_bits",
)


def write(
    path: StrPath, fitted: Fitted, estimator: str | None, runtime: Runtime, **given: Any
) -> None:
    """``given`` are those of an estimator's parameters that its method doesn't settle."""
    estimator = estimator or ("KernelRegressor" if fitted.classes is None else "KernelClassifier")
    method, classes = fitted.method, fitted.classes
    network, kind, symmetry = method.outputs[0]
    if classes is not None and classes.dtype == object:  # from pandas; only a pickle holds those
        classes = np.array(classes.tolist())
    arrays: dict[str, Any] = {
        "weights": fitted.weights,
        "classes": classes,
        "offset": fitted.offset,
    }
    header = {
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
        "fitted": {name: getattr(fitted, name) for name in (*_SCALARS, "image_shape")},
    }
    if isinstance(fitted, BlendFitted):
        header["scales"] = [scale.encode(arrays) for scale in fitted.scales]
        header["parts"] = [feature_map.encode(astuple(part), arrays) for part in fitted.parts]
        arrays |= {"allowance": fitted.allowance, "thumbnails": fitted.thumbnails}
    elif isinstance(fitted, LinearFitted):
        header["steps"] = feature_map.encode(fitted.featurizer.map.steps, arrays)
        _add_preprocessing(fitted.featurizer.preprocessing, header, arrays)
        arrays["typical_error"] = fitted.typical_error
        if classes is None and fitted.solved is not None:
            rows = rows_to_leave_out(len(fitted.targets))
            misses = fitted.leave_one_out(runtime, rows) - fitted.offset - fitted.targets[rows]
            arrays["typical_error"] = np.sqrt(np.mean(misses**2, axis=0))
    elif isinstance(fitted, ExactFitted):
        arrays |= {"images": fitted.images, "diagonal": fitted.diagonal}
        _add_preprocessing(fitted.preprocessing, header, arrays)
    # An exact model has the images to make a lookout from, when one is wanted.
    if fitted.watching or not isinstance(fitted, ExactFitted):
        header["lookout"] = fitted.lookout(runtime).encode(arrays)
    if fitted.gallery() is not None:
        arrays |= {"targets": fitted.targets, "names": fitted.names}
        arrays |= {"groups": fitted.sampling.groups, "sample_weights": fitted.sampling.weights}
    archive.write(path, header, arrays, compress=isinstance(fitted, ExactFitted))


def _add_preprocessing(
    steps: Preprocessing, header: dict[str, Any], arrays: archive.Arrays
) -> None:
    for whole, more in zip((header, arrays), archive.encode_preprocessing(steps), strict=True):
        whole.update(more)


def read(path: StrPath, estimator: str | None = None) -> tuple[Fitted, dict[str, Any]]:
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


def _refusal(header: dict[str, Any], estimator: str | None) -> str | None:
    if header.get("format") != FORMAT:
        return "is not a convkernels model"
    if header["version"] > VERSION:
        return (
            f"has the newer format version {header['version']}, and this release reads up to "
            f"version {VERSION}; upgrade convkernels"
        )
    if estimator not in (None, header["estimator"]):
        return f"holds a {header['estimator']}, not a {estimator}"
    return None


def _upgraded(header: dict[str, Any], arrays: archive.Arrays) -> dict[str, Any]:
    if header["version"] == 1:
        header["symmetry"] = group_name(header["flip"])
        header["parameters"] |= {"rank": None, "components": None, "seed": 0, "effort": None}
        images = arrays["images"]
        header["fitted"] |= {"image_shape": images.shape[1:], "peak": float(images.max())}
        header["fitted"]["eight_bits"] = images.dtype == np.uint8
        arrays["offset"] = np.zeros(arrays["weights"].shape[1])
    return header


def _decode(header: dict[str, Any], arrays: archive.Arrays) -> tuple[Fitted, dict[str, Any]]:
    given: dict[str, Any] = {
        name: tuple(value) if type(value) is list else value
        for name, value in header["parameters"].items()
    }
    steps = None if "parts" in header else archive.decode_preprocessing(header, arrays)
    patches, whitening = (steps.features, steps.whitening) if steps else (None, None)
    method = Method(
        (decode(header["network"]),),
        (header["kind"],),
        (header["symmetry"],),
        header["normalize"],
        header["dtype"],
        patches and replace(patches, filters=None),
        whitening=whitening and replace(whitening, matrix=None),
        **{name: given.pop(name) for name in _PLAIN_FIELDS},
    )
    weights, classes = arrays["weights"], arrays.get("classes")
    shape, targets = tuple(header["fitted"]["image_shape"]), arrays.get("targets", weights[:0])
    common = {name: header["fitted"][name] for name in _SCALARS}
    common |= {"method": method, "image_shape": shape, "weights": weights, "classes": classes}
    common |= {"targets": targets, "offset": arrays["offset"], "names": arrays.get("names")}
    common["sampling"] = Sampling(arrays.get("groups"), arrays.get("sample_weights"))
    common["typical_error"] = arrays.get("typical_error")
    if "lookout" in header:
        common["watching"] = Lookout.decode(header["lookout"], arrays)
    fitted: Fitted
    if steps is None:
        scales = [Scale.decode(each, arrays) for each in header["scales"]]
        parts = [Part(*feature_map.decode(each, arrays)) for each in header["parts"]]
        common |= {name: arrays[name] for name in ("allowance", "thumbnails")}
        fitted = BlendFitted(scales=scales, parts=parts, **common)
        fits = {len(part.training) for part in parts} == {len(weights)} == {len(targets)}
    elif method.rank is None:
        images, diagonal = arrays["images"], arrays["diagonal"]
        fitted = ExactFitted(preprocessing=steps, images=images, diagonal=diagonal, **common)
        fits = images.shape == (len(weights), *shape) and targets.shape == weights.shape
    else:
        learned = feature_map.decode(header["steps"], arrays)
        settings = header["symmetry"], method.normalize, method.dtype
        features = FeatureMap(shape, steps.features, learned, *settings)
        fitted = LinearFitted(featurizer=Featurizer(steps, features), **common)
        fits = features.width == len(weights) and fitted.watching is not None
    if classes is None and header["estimator"] == "KernelClassifier":
        raise ValueError("it has no classes")
    if not fits or len(shape) != 3 or (classes is not None and len(classes) != weights.shape[1]):
        raise ValueError("its arrays do not fit together")
    if not np.isfinite(weights).all():
        raise ValueError("its weights are not finite")
    return fitted, given
