"""Networks as JSON: a list of ``[layer name, arguments]`` under a format version."""

import json
from dataclasses import asdict, fields
from typing import Any

from .. import layers
from .._support.checks import MAX_NESTING
from ..layers import Layer, Residual, Sequential, check_layer, leaves, named_axes

FORMAT = "convkernels-network"
VERSION = 2

_SINCE_2 = layers.Abs, layers.Elementwise, layers.LayerNorm, layers.Sign, layers.Wave

_LAYERS: dict[str, type[Layer]] = {
    name: cls
    for name, cls in vars(layers).items()
    if isinstance(cls, type) and issubclass(cls, Layer) and cls not in layers.BASES
}


def to_json(network: Layer) -> str:
    """Return the text of a network file, which `from_json` and every command accept."""
    check_layer("network", network)
    head = f'{{"format": "{FORMAT}", "version": {_version(network)}, '
    if not isinstance(network, Sequential):
        return f'{head}"layer": {json.dumps(encode(network))}}}\n'
    lines = ",\n".join(f"  {json.dumps(encode(layer))}" for layer in network)
    return f'{head}"layers": [\n{lines}\n]}}\n'


def _version(network: Layer) -> int:
    """The oldest that can hold the network, so that as many releases as possible read it."""
    is_new = named_axes(network) or any(
        isinstance(layer, _SINCE_2) or getattr(layer, "standard_width", None)
        for layer in leaves(network)
    )
    return 2 if is_new else 1


def from_json(text: str | bytes) -> Layer:
    """Read what `to_json` wrote, or a bare list of ``[layer name, arguments]``."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise ValueError(f"layers may be nested at most {MAX_NESTING} deep") from None
    except ValueError as error:
        raise ValueError(f"the network is not valid JSON: {error}") from None
    if isinstance(document, list):
        return _decode_list(document, 1)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'not a network: expected a list of layers, or "format": "{FORMAT}"')
    if document.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"the network file has format version {document.get('version')!r}, and this release "
            f"reads up to version {VERSION}; upgrade convkernels"
        )
    if "layer" in document:
        return decode(document["layer"])
    return _decode_list(document.get("layers"), 1)


def encode(layer: Layer) -> list[Any]:
    """One layer as ``[name, arguments]``, with every argument spelled out but an unused width."""
    if _LAYERS.get(type(layer).__name__) is not type(layer):
        raise ValueError(
            f"{type(layer).__name__} is a subclass of a layer, and a file can hold only the "
            f"package's own: {', '.join(_LAYERS)}; use one of those, or pickle the model"
        )
    arguments = {field.name: getattr(layer, field.name) for field in fields(layer)}
    for name, value in arguments.items():
        if name == "function":
            arguments[name] = asdict(value)
        elif isinstance(value, Sequential) or name == "layers":
            arguments[name] = [encode(child) for child in value]
    if arguments.get("standard_width") is None:  # which version 1 would refuse
        arguments.pop("standard_width", None)
    return [type(layer).__name__, json.loads(json.dumps(arguments))]  # tuples become lists


def decode(entry: object, depth: int = 0) -> Layer:
    """The inverse of `encode`. Arguments that are left out take their defaults."""
    match entry:
        case [str(name), dict(arguments)] if name in _LAYERS:
            pass
        case [str(name), dict()]:
            raise ValueError(f"unknown layer {name!r}; the layers are {', '.join(_LAYERS)}")
        case _:
            raise ValueError(f'a layer must look like ["Conv", {{"size": 3}}], got {entry!r:.60}')
    known = [field.name for field in fields(_LAYERS[name])]
    if unknown := sorted(arguments.keys() - known):
        raise ValueError(f"{name} has no argument {unknown[0]!r}; it takes {known}")
    if name == Sequential.__name__:
        return _decode_list(arguments.get("layers"), depth + 1)
    if name == Residual.__name__:
        arguments = {
            key: _decode_list(value, depth + 1)
            for key, value in arguments.items()
            if value is not None
        }
    try:
        return _LAYERS[name](**arguments)
    except TypeError as error:
        raise ValueError(str(error).replace(".__init__()", "")) from None


def _decode_list(entries: object, depth: int) -> Sequential:
    if depth > MAX_NESTING:
        raise ValueError(f"layers may be nested at most {MAX_NESTING} deep")
    if not isinstance(entries, list):
        raise ValueError(f"expected a list of layers, got {entries!r:.60}")
    return Sequential(*(decode(entry, depth) for entry in entries))
