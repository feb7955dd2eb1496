"""What a store's values depend on, as JSON, and how two such records differ."""

import hashlib
import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from ...layers import Layer, Sequential
from ..network_file import decode, encode
from .spec import PRECISION_VARIABLE, KernelSpec

Record = dict[str, Any]

_CHUNK = 1 << 18  # values hashed at a time, so that the images are never copied whole
_FLIPS = {"none": False, "mirror": True}  # larger groups go by their names
_OPTIONS = {"kinds": "kind", "flips": "flip", "normalize": "normalize", "dtype": "dtype"}


def of_array(array: np.ndarray) -> Record:
    """Equal for equal values, whatever their dtype and memory order."""
    digest, step = hashlib.sha256(), max(_CHUNK // array[0].size, 1)
    for start in range(0, len(array), step):
        values = np.array(array[start : start + step], "<f8", order="C")
        values += 0.0  # −0 becomes 0
        digest.update(values.data)
    return {"shape": list(array.shape), "sha256": digest.hexdigest()}


def of_kernel(spec: KernelSpec, training_images: np.ndarray) -> Record:
    features = None
    if spec.features is not None:
        assert spec.features.filters is not None  # a `Gram` has refused unfitted ones
        features = {"threshold": spec.features.threshold, **of_array(spec.features.filters)}
    return {
        "networks": [encode(network) for network in spec.networks],
        "kinds": list(spec.kinds),
        "flips": [_FLIPS.get(name, name) for name in spec.symmetries],
        "normalize": spec.normalize,
        "dtype": spec.dtype,
        "features": features,
        "images": of_array(training_images),
        **({"products": spec.products} if spec.products else {}),
    }


def checksum(record: Record) -> str:
    """The SHA-256 of a record, which tells a damaged one from that of another kernel."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def differences(stored: Record, wanted: Record) -> Iterator[str]:
    """Each way in which two results of `of_kernel` differ, as a phrase about the stored one."""
    # Compared as layers, so that an argument added in a later release takes its default.
    old, new = ([decode(entry) for entry in record["networks"]] for record in (stored, wanted))
    if len(old) != len(new):
        yield f"the number of networks is {len(old)}, not {len(new)}"
    elif old != new:
        yield next(_network_difference(a, b) for a, b in zip(old, new, strict=True) if a != b)
    for key, option in _OPTIONS.items():
        if stored[key] != wanted[key]:
            yield f"{option} is {_values(stored[key])}, not {_values(wanted[key])}"
    if stored["features"] != wanted["features"]:
        had, has = (_features(record["features"]) for record in (stored, wanted))
        yield "the patches are another sample" if had == has else f"it has {had}, not {has}"
    had, has = stored.get("products"), wanted.get("products")  # an older store doesn't say
    if had and has and had != has:
        yield f"{PRECISION_VARIABLE} is {had}, not {has}"
    if stored["images"] != wanted["images"]:
        had, has = (tuple(record["images"]["shape"]) for record in (stored, wanted))
        yield (
            "the training images have other values, another order or other preprocessing"
            if had == has
            else f"the training images have shape {had}, not {has}"
        )


def _network_difference(old: Layer, new: Layer) -> str:
    if isinstance(old, Sequential) and isinstance(new, Sequential):
        for number, (a, b) in enumerate(zip_longest(old, new, fillvalue="absent"), 1):
            if a != b:
                return f"layer {number} of the network is {a}, not {b}"
    return f"the network is {old}, not {new}"


def _values(value: object) -> str:
    return " and ".join(map(repr, value)) if isinstance(value, list) else repr(value)


def _features(record: Record | None) -> Any:
    if record is None:
        return "no patch features"
    filters, size = record["shape"][:2]
    return f"{filters // 2:,} patches of size {size} with threshold {record['threshold']}"
