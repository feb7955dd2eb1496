"""A network's variances as two lists, which can be read and replaced.

They have an entry for each `Conv` and `Dense`, in the order in which the network prints them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..layers import Conv, Dense, Layer, Residual, Sequential, leaves


def weighted_layers(network: Layer) -> list[Conv | Dense]:
    return [leaf for leaf in leaves(network) if isinstance(leaf, Conv | Dense)]


def with_variances(
    network: Layer,
    weight_var: float | Sequence[float] | None = None,
    bias_var: float | Sequence[float] | None = None,
) -> Layer:
    """The network with other variances: one number for all its layers, or a list of one each."""
    count, given = len(weighted_layers(network)), {}
    for name, values in (("weight_var", weight_var), ("bias_var", bias_var)):
        if values is None:
            continue
        if count == 0:
            raise ValueError(f"{name} was given, but the network has no Conv or Dense")
        each = list(values) if isinstance(values, Sequence) else [values] * count
        if len(each) != count:
            raise ValueError(
                f"{name} must be one number, or one for each of the network's {count} Conv and "
                f"Dense layers, got {len(each)}"
            )
        given[name] = iter(each)
    return _replaced(network, given) if given else network


def _replaced(layer: Layer, given: dict[str, Iterator[float]]) -> Layer:
    if isinstance(layer, Sequential):
        return Sequential(*(_replaced(child, given) for child in layer))
    if isinstance(layer, Residual):
        body = _replaced(layer.body, given)
        return Residual(body, None if layer.shortcut is None else _replaced(layer.shortcut, given))
    if isinstance(layer, Conv | Dense):
        return replace(layer, **{name: next(values) for name, values in given.items()})  # type: ignore[arg-type]
    return layer
