"""Find where a network, built exactly as written, would not tend to the kernel that is computed.

The recursion assumes that each activation's input is Gaussian, and that the two branches of each
residual are uncorrelated. Where that fails, the result is still a valid kernel: that of the network
with a fixed random 1×1 convolution inserted, which `convkernels.nn.finite` builds.
"""

import warnings
from typing import NamedTuple

import numpy as np

from ... import layers as L

_INSTEAD = (
    "The kernel is that of the network with a fixed random 1×1 convolution {}, as "
    "convkernels.nn.finite builds it. To avoid this, {}"
)


class _Channel(NamedTuple):
    """What is known of one channel between two layers, in the wide limit."""

    sources: frozenset[object]  # the independent variables that it is a function of
    gaussian: bool = False
    centred: bool = False


class _Differs(Exception):
    """How the network as written differs from the one whose kernel is computed."""


def warn_unless_literal(network: L.Layer) -> None:
    """Warn if the kernel is not the wide limit of ``network`` as it is written."""
    if _is_residual_cnn_gp(network):
        return
    try:
        _follow(network, _Channel(frozenset(["image"])))
    except _Differs as difference:
        warnings.warn(str(difference), stacklevel=1)  # from one place, so that it is shown once


def _is_residual_cnn_gp(network: L.Layer) -> bool:
    """Whether it has the form of Garriga-Alonso et al.'s, which their kernel defines.

    No wide network has that form literally, as its first sum would add the image's own channels.
    """
    first = next(iter(L.unnested(network)), None)
    hidden = list(L.leaves(network))[:-1]
    return (
        isinstance(first, L.Residual)
        and first.shortcut is None
        and all(isinstance(layer, L.Conv) for layer in hidden[::2])
        and all(isinstance(layer, L.Activation) for layer in hidden[1::2])
    )


def _follow(layer: L.Layer | None, channel: _Channel) -> _Channel:
    match layer:
        case L.Sequential():
            for child in layer:
                channel = _follow(child, channel)
        case L.Residual(body, shortcut):
            a, b = _follow(body, channel), _follow(shortcut, channel)
            if not (a.sources.isdisjoint(b.sources) and (a.centred or b.centred)):
                raise _Differs(
                    f"the branches of {layer!r} are correlated or both have a mean other than 0, "
                    "and the kernel of a Residual leaves out their product. "
                    + _INSTEAD.format("after the body", "end the body with a Conv or Dense")
                )
            both = a.gaussian and b.gaussian, a.centred and b.centred
            return _Channel(a.sources | b.sources, *both)
        case L.Conv() | L.Dense():
            return _Channel(frozenset([object()]), gaussian=True, centred=True)
        case L.Exponential():  # defined by its kernel, so it has no literal form to differ from
            return _Channel(frozenset([object()]), centred=True)
        case L.Activation():
            if not channel.gaussian:
                raise _Differs(
                    f"the input of {layer!r} is not Gaussian, as an activation's kernel assumes. "
                    + _INSTEAD.format("before it", "put a Conv or Dense before the activation")
                )
            return _Channel(channel.sources, centred=_is_odd(layer))
    return channel


def _is_odd(layer: L.Activation) -> bool:
    if isinstance(layer, L.Elementwise):
        u = np.linspace(0, layer.max_variance**0.5, 9)
        return np.allclose(layer.function(u), -layer.function(-u), atol=1e-6)
    return isinstance(layer, L.Erf | L.Sign) or (isinstance(layer, L.Sin) and layer.c == 0)
