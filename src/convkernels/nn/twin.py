"""Building the finite network whose wide limit has a given network's kernels.

The recursion assumes that an activation's input is Gaussian, and that a residual's branches are
uncorrelated. A literal translation can break either, and then tends to some other kernel. A *mixer*
repairs both: a 1×1 convolution with unit variance makes fresh Gaussian channels and leaves K as it
is, and with fixed weights it adds nothing to Θ. So the builder follows what is known of the
channels, and puts a mixer only where one is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from .. import layers as L
from .._support.checks import MAX_SIDE, whole
from .._support.curve import Curve
from ..exact.plan.geometry import pool_matrix
from ..exact.plan.standard import NO_FAN_IN
from ..exact.shapes import IMAGES, axes_of, for_images
from .blur import BoxBlur
from .modules import (
    ChannelNorm,
    Erf,
    MatrixPool,
    Sampled,
    ScaledConv,
    Sign,
    Sinusoid,
    Sum,
    Twin,
    both,
    margins,
    span,
)


def finite(
    network: L.Layer,
    image_shape: Sequence[int],
    width: int,
    outputs: int = 1,
    *,
    widen: bool = False,
    seed: int | None = None,
) -> nn.Module:
    """A randomly initialised, trainable network that tends to ``network``'s kernels as it widens.

    Each output's covariance over initialisations tends to the NNGP kernel, and the inner product
    of its gradients to the NTK. Fixed 1×1 convolutions are added where that requires them.

    Parameters
    ----------
    network : Layer
        Any network that ends in a 1×1 image and has no `Exponential`.
    image_shape : (H, W, C)
        Or (L, C) if the network is for signals, or (F,) if it is for vectors.
    width : int
        The channels of each hidden layer.
    outputs : int
    widen : bool
        Multiply the channels by the stride at each strided convolution, as ResNets do.
    seed : int, optional
        By default the weights come from PyTorch's global generator.

    Returns
    -------
    torch.nn.Module
        Maps images of shape (N, C, H, W), or (N, C, L) or (N, F), to (N, outputs).
    """
    L.check_layer("network", network)
    if len(image_shape) - 1 not in (IMAGES, axes := axes_of(network)):
        wanted = ("(F,) or (H, W, C)", "(L, C)", "(H, W, C)")[axes]
        raise ValueError(f"image_shape must be {wanted}, got {tuple(image_shape)}")
    sides = [whole("an image's side", side, 1, MAX_SIDE) for side in image_shape[:-1]]
    rows, cols = [1, 1, *sides][-2:]
    channels = whole("an image's channels", image_shape[-1], 1)
    width, outputs = whole("width", width, 1), whole("outputs", outputs, 1)
    generator = None
    if seed is not None:
        generator = torch.Generator().manual_seed(whole("seed", seed, 0, 2**32 - 1))

    builder = _Builder(generator, widen)
    layers = L.unnested(for_images(network, rows))
    last = None  # unless the network ends in a layer with weights, a mixer gives the outputs
    if layers and isinstance(layers[-1], L.Conv | L.Dense):
        last, layers = layers[-1], layers[:-1]
    image = _Signal((rows, cols), channels, width, frozenset(["image"]), standard=channels)
    modules, hidden = builder.build(L.Sequential(*layers), image)
    readout, end = builder.linear(last, hidden, outputs)
    if end.size != (1, 1):
        raise ValueError(
            f"the network ends in a {end.size[0]}×{end.size[1]} image; "
            "end it with Dense() or GlobalAvgPool()"
        )
    return Twin(nn.Sequential(*modules, *readout), (channels, *sides))


@dataclass(frozen=True)
class _Signal:
    """What is known, in the wide limit, of one channel between two layers."""

    size: tuple[int, int]
    channels: int
    width: int  # of the next hidden layer
    sources: frozenset[object]  # the independent variables that the channel is a function of
    gaussian: bool = False
    centred: bool = False
    standard: int | None = None  # the channels that the standard parameterisation counts


_Built = tuple[list[nn.Module], _Signal]


@dataclass(frozen=True)
class _Builder:
    """Makes the PyTorch module of each layer, and draws its weights."""

    generator: torch.Generator | None
    widen: bool

    def build(self, layer: L.Layer, signal: _Signal) -> _Built:
        match layer:
            case L.Sequential():
                modules = []
                for child in layer:
                    added, signal = self.build(child, signal)
                    modules += added
                return modules, signal
            case L.Residual():
                return self.residual(layer, signal)
            case L.Conv() | L.Dense():
                if self.widen and isinstance(layer, L.Conv):
                    signal = replace(signal, width=signal.width * max(both(layer.stride)))
                return self.linear(layer, signal, signal.width)
            case L.Activation():
                activation = _activation(layer)
                mixer, signal = self.mix(signal, needed=not signal.gaussian)
                odd = isinstance(layer, L.Erf | L.Sign)
                return [*mixer, activation], replace(signal, gaussian=False, centred=odd)
            case L.LayerNorm():
                return [ChannelNorm()], signal
            case L.LocalAvgPool(int(radius), int(step), padding):
                return [BoxBlur(radius, step, padding)], signal
            case L.AvgPool(size, stride):
                window, steps = both(size), both(stride or size)
                pooled = _slide(layer, signal.size, window, steps)
                return [nn.AvgPool2d(window, steps)], replace(signal, size=pooled)
            case L.GaussianPool() | L.LocalAvgPool():
                rows, cols = (pool_matrix(layer, signal.size[axis], axis) for axis in (0, 1))
                return [MatrixPool(rows, cols)], replace(signal, size=(len(rows), len(cols)))
            case L.GlobalAvgPool():
                return [nn.AdaptiveAvgPool2d(1)], replace(signal, size=(1, 1))
        raise TypeError(f"unknown layer {layer!r}")

    def linear(self, layer: L.Conv | L.Dense | None, signal: _Signal, channels: int) -> _Built:
        """A layer with weights, or for None a mixer."""
        modules: list[nn.Module] = []
        conv, size, inputs = L.Conv(1), signal.size, signal.channels
        pixels = 1  # that become channels
        if isinstance(layer, L.Conv):
            padded = [side + sum(margins(layer, side, axis)) for axis, side in enumerate(size)]
            window = span(layer, 0), span(layer, 1)
            conv, size = layer, _slide(layer, padded, window, both(layer.stride))
        elif isinstance(layer, L.Dense):
            conv = L.Conv(1, weight_var=layer.weight_var, bias_var=layer.bias_var)
            size, pixels = (1, 1), size[0] * size[1]
            modules += [nn.Flatten(), nn.Unflatten(1, (inputs * pixels, 1, 1))]
        counted, standard = None, signal.standard
        if layer is not None and layer.standard_width:
            if signal.standard is None:
                raise ValueError(NO_FAN_IN)
            counted, standard = signal.standard * pixels, layer.standard_width
        trained, fresh = layer is not None, frozenset([object()])
        modules.append(
            ScaledConv(conv, inputs * pixels, channels, self.generator, trained, counted)
        )
        return modules, _Signal(
            size, channels, signal.width, fresh, gaussian=True, centred=True, standard=standard
        )

    def mix(self, signal: _Signal, needed: bool) -> _Built:
        return self.linear(None, signal, signal.width) if needed else ([], signal)

    def residual(self, layer: L.Residual, signal: _Signal) -> _Built:
        body, a = self.build(layer.body, signal)
        shortcut, b = self.build(layer.shortcut or L.Sequential(), signal)
        if a.size != b.size:
            raise ValueError(
                f"a Residual's body gives a {a.size[0]}×{a.size[1]} image and its shortcut a "
                f"{b.size[0]}×{b.size[1]} one; give them the same stride and padding"
            )
        b = replace(b, width=a.width)
        shortcut_mixer, b = self.mix(b, needed=b.channels != b.width or "image" in b.sources)
        # E[ab] = 0 if the two are independent and either has mean 0. Where not, mix the body,
        # which keeps the identity path that makes a deep network trainable.
        uncorrelated = a.sources.isdisjoint(b.sources) and (a.centred or b.centred)
        body_mixer, a = self.mix(a, needed=not uncorrelated or "image" in a.sources)
        joined = Sum(nn.Sequential(*body, *body_mixer), nn.Sequential(*shortcut, *shortcut_mixer))
        return [joined], replace(
            a,
            sources=a.sources | b.sources,
            gaussian=a.gaussian and b.gaussian,
            centred=a.centred and b.centred,
            standard=a.standard if a.standard == b.standard else None,
        )


def _activation(layer: L.Activation) -> nn.Module:
    match layer:
        case L.ReLU():
            return nn.ReLU()
        case L.LeakyReLU(slope):
            return nn.LeakyReLU(slope)
        case L.Erf():
            return Erf()
        case L.GELU():
            return nn.GELU()
        case L.Abs():
            return nn.LeakyReLU(-1.0)
        case L.Sign():
            return Sign()
        case L.Wave():
            return Sinusoid(layer)
        case L.Elementwise(Curve() as curve):
            return Sampled(curve)
    raise ValueError(
        f"{layer!r} has no finite twin, because it is defined by its kernel and not by a function "
        "of each pixel; use another activation, such as ReLU()"
    )


def _slide(
    layer: L.Layer, size: Sequence[int], window: tuple[int, int], stride: tuple[int, int]
) -> tuple[int, int]:
    """The positions of a window along each axis."""
    rows, cols = size
    for side, spanned in zip(size, window, strict=True):
        if spanned > side:
            raise ValueError(
                f"{layer!r} spans {spanned} pixels, but its input is {rows}×{cols}; "
                "use larger images or shrink them less"
            )
    return (rows - window[0]) // stride[0] + 1, (cols - window[1]) // stride[1] + 1
