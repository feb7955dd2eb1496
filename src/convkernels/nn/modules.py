"""The pieces of a finite twin that PyTorch doesn't have."""

import math
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._support.curve import Curve
from ..exact.shapes import along
from ..layers import Conv, PerAxis, Sin, Wave


class Twin(nn.Module):
    """A whole network: (N, C, H, W), (N, C, L) or (N, F) in, and (N, outputs) out."""

    def __init__(self, layers: nn.Module, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layers, self.shape = layers, shape

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] != self.shape and len(self.shape) < 3:
            layout = "(N, F) vectors" if len(self.shape) == 1 else "(N, C, L) signals"
            raise ValueError(
                f"this network takes {layout}, each of shape {self.shape}, "
                f"got {tuple(images.shape)}"
            )
        if images.shape[1:] != self.shape:
            raise ValueError(
                f"this network takes images of shape (N, C, H, W) with (C, H, W) = {self.shape}, "
                f"got {tuple(images.shape)}; for (N, H, W, C) pass images.permute(0, 3, 1, 2)"
            )
        while images.ndim < 4:
            images = images.unsqueeze(2)
        return self.layers(images).flatten(1)


class MatrixPool(nn.Module):
    """``rows @ image @ cols.T`` for each channel."""

    rows: Tensor
    cols: Tensor

    def __init__(self, rows: np.ndarray, cols: np.ndarray) -> None:
        super().__init__()
        for name, matrix in (("rows", rows), ("cols", cols)):
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.get_default_dtype()))

    def forward(self, images: Tensor) -> Tensor:
        return self.rows @ images @ self.cols.T


class ScaledConv(nn.Module):
    """A convolution in the NTK parameterisation: standard normal parameters, scaled when used.

    With ``standard_inputs``, it is in the standard parameterisation for so many input channels:
    the parameters are drawn at their final scale, and only other ``inputs`` need a factor.
    """

    def __init__(
        self,
        layer: Conv,
        inputs: int,
        outputs: int,
        generator: torch.Generator | None,
        trained: bool = True,
        standard_inputs: int | None = None,
    ) -> None:
        super().__init__()
        self.layer = layer
        size = both(layer.size)
        self.weight_std = math.sqrt(layer.weight_var / (inputs * math.prod(size)))
        self.bias_std, drawn_bias_std = math.sqrt(layer.bias_var), 1.0
        weight = torch.randn(outputs, inputs, *size, generator=generator)
        if standard_inputs:
            factor = math.sqrt(standard_inputs / inputs)
            weight *= self.weight_std / factor
            self.weight_std, self.bias_std, drawn_bias_std = factor, 1.0, self.bias_std
        if trained:
            self.weight = nn.Parameter(weight)
        else:  # a buffer is saved and moved with the module, but no optimiser sees it
            self.register_buffer("weight", weight)
        self.bias = None
        if layer.bias_var:
            self.bias = nn.Parameter(
                drawn_bias_std * torch.randn(outputs, 1, 1, generator=generator)
            )

    def forward(self, images: Tensor) -> Tensor:
        layer = self.layer
        out = functional.conv2d(
            self._pad(images), self.weight, None, both(layer.stride), 0, both(layer.dilation)
        )
        out = self.weight_std * out
        return out if self.bias is None else out + self.bias_std * self.bias

    def _pad(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        top, bottom = margins(self.layer, height, 0)
        left, right = margins(self.layer, width, 1)
        if self.layer.padding != "circular":
            return functional.pad(images, (left, right, top, bottom))
        # PyTorch's own circular padding refuses to wrap more than once.
        rows = torch.arange(-top, height + bottom) % height
        cols = torch.arange(-left, width + right) % width
        return images[:, :, rows][:, :, :, cols]

    def extra_repr(self) -> str:
        outputs, inputs = self.weight.shape[:2]
        fixed = "" if isinstance(self.weight, nn.Parameter) else ", fixed"
        return f"{inputs} → {outputs}, {self.layer!r}{fixed}"


class Sum(nn.Module):
    """A residual block: the sum of its two branches."""

    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, images: Tensor) -> Tensor:
        return self.body(images) + self.shortcut(images)


class Erf(nn.Module):
    """The error function, as an activation."""

    def forward(self, images: Tensor) -> Tensor:
        return torch.erf(images)


class Sign(nn.Module):
    """The sign, as an activation."""

    def forward(self, images: Tensor) -> Tensor:
        return torch.sign(images)


class Sinusoid(nn.Module):
    """The activation of a `Wave` layer."""

    def __init__(self, layer: Wave) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, images: Tensor) -> Tensor:
        wave = torch.sin if isinstance(self.layer, Sin) else torch.cos
        return self.layer.a * wave(self.layer.b * images + self.layer.c)

    def extra_repr(self) -> str:
        return repr(self.layer)


class Sampled(nn.Module):
    """The function of an `Elementwise` layer, from the series that the layer keeps."""

    def __init__(self, curve: Curve) -> None:
        super().__init__()
        self.curve = curve

    def forward(self, images: Tensor) -> Tensor:
        curve, edges = self.curve, images.new_tensor(self.curve.edges)
        u = images.clamp(-curve.reach, curve.reach)
        piece = torch.bucketize(u.contiguous(), edges[1:-1])
        t = 2 * (u - edges[piece]) / edges.diff()[piece] - 1
        first, *rest = images.new_tensor(list(zip_longest(*curve.pieces, fillvalue=0.0)))
        last = before = torch.zeros_like(t)
        for coefficients in reversed(rest):  # Clenshaw's recurrence
            last, before = coefficients[piece] + 2 * t * last - before, last
        return curve.at_zero + images * (first[piece] + t * last - before)

    def extra_repr(self) -> str:
        return self.curve.name


class ChannelNorm(nn.Module):
    """Scales each pixel's channels to a mean square of 1, unless they are all 0."""

    def forward(self, images: Tensor) -> Tensor:
        squares = images.square().mean(1, keepdim=True)
        return images * torch.where(squares > 0, squares, 1).rsqrt()


def both(length: PerAxis) -> tuple[int, int]:
    return along(length, 0), along(length, 1)


def span(layer: Conv, axis: int | None = None) -> int:
    """The pixels from a filter's first tap to its last."""
    return (along(layer.size, axis) - 1) * along(layer.dilation, axis) + 1


def margins(layer: Conv, side: int, axis: int | None = None) -> tuple[int, int]:
    """The padding before and after a line of ``side`` pixels."""
    if not isinstance(layer.padding, str):
        return along(layer.padding, axis), along(layer.padding, axis)
    if layer.padding == "valid":
        return 0, 0
    stride = along(layer.stride, axis)
    total = max((math.ceil(side / stride) - 1) * stride + span(layer, axis) - side, 0)
    return total // 2, total - total // 2
