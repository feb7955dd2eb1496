"""From an ordinary `torch.nn.Sequential` to the network that is its wide limit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from .. import layers as L
from .blur import BoxBlur

_SMOOTH = nn.ELU, nn.Mish, nn.SiLU, nn.Sigmoid, nn.Softsign, nn.Tanh, nn.Softplus, nn.GELU
_DROPOUTS = nn.Dropout, nn.Dropout1d, nn.Dropout2d
_ZERO_BIAS = 1e-12  # a variance for biases that start at 0, so that the NTK still counts them


class _Unfit(Exception):
    """Why a layer can't be taken."""


def from_torch(module: nn.Sequential) -> L.Sequential:
    """The network whose kernels this module's tend to, as its hidden layers widen.

    Each layer's variances are measured from its present parameters, so call this before training.
    Its width becomes its ``standard_width``, so the NTK is that of training all the parameters as
    they are. A layer that can't be taken raises a ``ValueError`` that names it.
    """
    if type(module) is not nn.Sequential:
        raise TypeError(
            f"module must be a torch.nn.Sequential, got {type(module).__name__}; for any other, "
            "write its network with convkernels' layers"
        )
    walk, layers = _Walk(), []
    for name, part in _parts(module, ""):
        try:
            layers += walk.take(part)
        except _Unfit as reason:
            shown = f"{type(part).__name__}({part.extra_repr()})"
            raise ValueError(f"can't convert layer {name}, {shown}: {reason}") from None
    if not walk.gaussian:
        raise ValueError("the module must end in a Linear or a convolution, or a pool after one")
    return L.Sequential(*layers)


def _parts(module: nn.Sequential, prefix: str) -> Iterator[tuple[str, nn.Module]]:
    for name, part in module._modules.items():  # named_children would skip a repeated one
        assert part is not None
        if type(part) is nn.Sequential:
            yield from _parts(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise _Unfit(reason)


class _Walk:
    """Takes the layers in order. Subclasses are not taken, as they may do anything."""

    def __init__(self) -> None:
        self.gaussian = False  # whether the channels are, in the limit
        self.spatial = False  # whether there are axes that a Flatten has yet to join
        self.weights: set[torch.Tensor] = set()

    def take(self, part: Any) -> list[L.Layer]:
        kind = type(part)
        if kind is nn.Identity or kind in _DROPOUTS:
            _require(kind is nn.Identity or not part.training, "it is random; call eval() first")
            return []
        if kind is nn.Flatten:
            _require(part.start_dim == 1 and part.end_dim == -1, "it must join all of an input")
            self.spatial = False
            return []
        if kind is nn.Linear:
            _require(not self.spatial, "it acts on the last axis alone; put a Flatten before it")
            return [L.Dense(**self._weights(part))]
        if kind in (nn.Conv1d, nn.Conv2d):
            _require(part.groups == 1, "it has groups")
            self.spatial = True
            lengths = part.kernel_size, part.stride, _padding(part), part.dilation
            named = zip(
                ("size", "stride", "padding", "dilation"), map(_short, lengths), strict=True
            )
            return [L.Conv(**dict(named), **self._weights(part))]
        if (pool := _pool(part)) is not None:
            self.spatial = True
            return [pool]
        activation = _activation(part)
        _require(self.gaussian, "its input must come from a Linear or a convolution, or their pool")
        self.gaussian = False
        return [activation]

    def _weights(self, part: Any) -> dict[str, Any]:
        _require(part.weight not in self.weights, "it shares its weights with an earlier layer")
        _require(all(p.requires_grad for p in part.parameters()), "it is frozen")
        _require(part.weight.any(), "its weights are all 0")
        self.weights.add(part.weight)
        self.gaussian = True
        return {
            "weight_var": _mean_square(part.weight) * part.weight[0].numel(),
            "bias_var": 0.0 if part.bias is None else max(_mean_square(part.bias), _ZERO_BIAS),
            "standard_width": len(part.weight),
        }


def _mean_square(values: torch.Tensor) -> float:
    return values.detach().cpu().double().square().mean().item()


def _short(lengths: Any) -> Any:
    """One number in place of a pair of equal ones."""
    square = isinstance(lengths, tuple | list) and len(lengths) == 2 and lengths[0] == lengths[1]
    return lengths[0] if square else lengths


def _padding(conv: Any) -> Any:
    if conv.padding_mode == "zeros" or conv.padding == "valid":
        return conv.padding
    _require(conv.padding_mode == "circular", "only zeros and circular padding are taken")
    if conv.padding != "same":
        each = zip(conv.padding, conv.kernel_size, conv.dilation, conv.stride, strict=True)
        _require(
            all(2 * pad == (size - 1) * gap and stride == 1 for pad, size, gap, stride in each),
            "circular padding must keep the input's size",
        )
    return "circular"


def _pool(part: Any) -> L.Layer | None:
    kind = type(part)
    if kind in (nn.AvgPool1d, nn.AvgPool2d):
        plain = not (np.any(part.padding) or part.ceil_mode or getattr(part, "divisor_override", 0))
        _require(plain, "it has padding, ceil_mode or a divisor")
        return L.AvgPool(_short(part.kernel_size), _short(part.stride))
    if kind in (nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d):
        _require(np.all(np.equal(part.output_size, 1)), "its output must be one pixel")
        return L.GlobalAvgPool()
    return L.LocalAvgPool(part.radius, part.step, part.padding) if kind is BoxBlur else None


def _activation(part: Any) -> L.Layer:
    kind = type(part)
    if kind is nn.ReLU:
        return L.ReLU()
    if kind is nn.LeakyReLU:
        return L.LeakyReLU(part.negative_slope)
    if kind is nn.GELU and part.approximate == "none":
        return L.GELU()
    _require(kind in _SMOOTH, "none of convkernels' layers is its limit")
    return L.Elementwise(_on_arrays(part))


def _on_arrays(part: nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    def function(values: np.ndarray) -> np.ndarray:
        return part(torch.tensor(values)).numpy()

    function.__name__ = type(part).__name__
    return function
