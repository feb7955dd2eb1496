"""From an ordinary `torch.nn.Sequential` to the network that is its wide limit."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from .. import layers as L
from .._support.images import as_array
from . import draws
from .alterations import alterations, has_global_hooks
from .blur import BoxBlur

_SMOOTH = nn.ELU, nn.Mish, nn.SiLU, nn.Sigmoid, nn.Softsign, nn.Tanh, nn.Softplus, nn.GELU
_DROPOUTS = nn.Dropout, nn.Dropout1d, nn.Dropout2d
_AXES = {
    **dict.fromkeys([nn.Conv1d, nn.AvgPool1d, nn.AdaptiveAvgPool1d], 1),
    **dict.fromkeys([nn.Conv2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, BoxBlur], 2),
}
_DRAWS = "the limit needs a random initialisation by independent draws with mean 0"
_MOST_KURTOSIS = 0.35  # PyTorch's uniform default has 0.4 with two inputs, and 0.3 with three
_ZERO_BIAS = 1e-12  # a variance for biases that start at 0, so that the NTK still counts them


class _Unfit(Exception):
    """Why a layer can't be taken."""


def from_torch(module: nn.Sequential) -> L.Sequential:
    """Return the infinitely wide network that a PyTorch module tends to as its layers widen.

    Each layer's variances are measured from its present parameters, so call this before training.
    Each layer's width becomes its ``standard_width``, so the network's NTK is that of training all
    the module's parameters as they are.

    Raises
    ------
    ValueError
        If the module has no such limit. The message names the layer and the reason, such as an
        unsupported type, a hook, pruning, or parameters that are not independent draws with mean 0.
    """
    if type(module) is not nn.Sequential:
        raise TypeError(
            f"module must be a torch.nn.Sequential, got {type(module).__name__}, whose forward may "
            "do anything; for any other module, write its network with convkernels' layers"
        )
    if has_global_hooks():
        raise ValueError("a global hook may change what every module computes; remove it first")
    walk, layers = _Walk(), []
    for name, part in _parts(module):
        try:
            for reason in alterations(part):
                raise _Unfit(reason)
            layers += walk.take(name, part)
        except _Unfit as reason:
            shown = f"layer {name}, {type(part).__name__}({part.extra_repr()})"
            raise ValueError(f"can't convert {shown if name else 'the module'}: {reason}") from None
    if walk.last is None:
        raise ValueError("the module must end in a Linear or a convolution, or a pool after one")
    return L.Sequential(*layers)


def _parts(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The module, and then the contents of each Sequential, in the order in which they run."""
    yield name, module
    if type(module) is nn.Sequential:
        for key, part in module._modules.items():  # named_children would skip a repeated one
            assert part is not None
            yield from _parts(part, f"{name}.{key}" if name else key)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise _Unfit(reason)


class _Weights(NamedTuple):
    """One layer's parameters."""

    name: str
    weight: np.ndarray
    bias: np.ndarray | None


class _Walk:
    """Takes the layers in order. Subclasses are not taken, as they may do anything."""

    def __init__(self) -> None:
        self.last: _Weights | None = None  # the latest layer with weights, until an activation
        self.axes: int | None = None  # besides the batch and the channels; at first unknown
        self.owners: dict[int, str] = {}  # the layer of each parameter, by its address
        self.samples: dict[str, list[np.ndarray]] = {}  # of each layer's weights

    def take(self, name: str, part: Any) -> list[L.Layer]:
        kind = type(part)
        if kind in (nn.Sequential, nn.Identity):
            return []
        if kind in _DROPOUTS:
            _require(not (part.training and part.p), "it is random; call eval() first")
            return []
        if kind is nn.Flatten:
            _require(part.start_dim == 1 and part.end_dim == -1, "it must join all of an input")
            self.axes = 0
            return []
        if kind is nn.Linear:
            _require(not self.axes, "it acts on the last axis alone; put a Flatten before it")
            self.axes = 0
            return [L.Dense(**self._weights(name, part))]
        if kind in _AXES:
            _require(self.axes in (None, _AXES[kind]), "its input has another number of axes")
            self.axes = _AXES[kind]
        if kind in (nn.Conv1d, nn.Conv2d):
            _require(part.groups == 1, "it has groups")
            lengths = part.kernel_size, part.stride, _padding(part), part.dilation
            named = zip(
                ("size", "stride", "padding", "dilation"), map(_short, lengths), strict=True
            )
            return [L.Conv(**dict(named), **self._weights(name, part))]
        if (pool := _pool(part)) is not None:
            return [pool]
        activation = _activation(part)
        if self.last is None:
            raise _Unfit("its input must come from a Linear or a convolution, or their pool")
        _check_gaussian(self.last, activation)
        self.last = None
        return [activation]

    def _weights(self, name: str, part: Any) -> dict[str, Any]:
        if self.last is not None:  # a later activation would still see its bias
            _check_bias(self.last)
        weight = self._values(name, part.weight, "weights")
        bias = None if part.bias is None else self._values(name, part.bias, "bias")
        _require(weight.any(), "its weights are all 0")
        for fault in draws.weight_faults(weight):
            raise _Unfit(f"its weights {fault}, and {_DRAWS}")
        sample = draws.sample_of(weight)
        for other, earlier in self.samples.items():
            _require(
                not draws.are_related(sample, earlier),
                f"its weights are a copy of layer {other}'s, or correlated with them, and {_DRAWS}",
            )
        self.samples[name], self.last = sample, _Weights(name, weight, bias)
        return {
            "weight_var": draws.mean_square(weight) * weight[0].size,
            "bias_var": 0.0 if bias is None else max(draws.mean_square(bias), _ZERO_BIAS),
            "standard_width": len(weight),
        }

    def _values(self, name: str, parameter: torch.Tensor, what: str) -> np.ndarray:
        _require(not parameter.is_meta, "it is on the meta device, so it has no values")
        trained = isinstance(parameter, nn.Parameter) and parameter.requires_grad
        _require(trained, f"it is frozen: no gradient trains its {what}")
        _require(parameter.is_floating_point() and parameter.numel(), f"it has no real {what}")
        _require(parameter.isfinite().all(), f"there is NaN or infinity in its {what}")
        other = self.owners.setdefault(parameter.data_ptr(), name)
        _require(other == name, f"it shares its {what} with layer {other}")
        return as_array(parameter.cpu(), what)


def _check_bias(layer: _Weights) -> None:
    """Only the last layer's bias may be anything, as it just adds its mean square to the kernel."""
    if layer.bias is not None and layer.bias.any():
        start = f"can't convert layer {layer.name}: its biases"
        for fault in draws.value_faults(layer.bias):
            raise ValueError(f"{start} {fault}, and {_DRAWS}, or biases that are all 0")
        if draws.bias_follows(layer.weight, layer.bias):
            raise ValueError(f"{start} are correlated with its weights, and {_DRAWS}")


def _check_gaussian(layer: _Weights, activation: L.Layer) -> None:
    _check_bias(layer)
    # A ReLU's kernel was off by 3% at most in such cases, and tanh's by 7% to 50%.
    sensitive = not isinstance(activation, L.ReLU | L.LeakyReLU)
    if sensitive and abs(draws.excess_kurtosis(layer.weight, layer.bias)) > _MOST_KURTOSIS:
        warnings.warn(
            f"layer {layer.name}'s output is far from Gaussian, since it has few inputs or a large "
            "bias and its parameters are not drawn from a normal distribution. The module's "
            "kernels may differ from the limit's by 10% or more; use torch.nn.init.normal_",
            stacklevel=4,
        )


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
