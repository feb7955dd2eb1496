"""The pieces of a finite twin that PyTorch doesn't have."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import Conv


class Twin(nn.Module):
    """A whole network: images (N, C, H, W) in, (N, outputs) out."""

    def __init__(self, layers: nn.Module, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.layers, self.shape = layers, shape

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] != self.shape:
            raise ValueError(
                f"this network takes images of shape (N, C, H, W) with (C, H, W) = {self.shape}, "
                f"got {tuple(images.shape)}; for (N, H, W, C) pass images.permute(0, 3, 1, 2)"
            )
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
    """A convolution in the NTK parameterisation: standard normal parameters, scaled when used."""

    def __init__(
        self,
        layer: Conv,
        inputs: int,
        outputs: int,
        generator: torch.Generator | None,
        trained: bool = True,
    ) -> None:
        super().__init__()
        self.layer = layer
        self.weight_std = math.sqrt(layer.weight_var / (inputs * layer.size**2))
        self.bias_std = math.sqrt(layer.bias_var)
        weight = torch.randn(outputs, inputs, layer.size, layer.size, generator=generator)
        if trained:
            self.weight = nn.Parameter(weight)
        else:  # a buffer is saved and moved with the module, but no optimiser sees it
            self.register_buffer("weight", weight)
        self.bias = None
        if layer.bias_var:
            self.bias = nn.Parameter(torch.randn(outputs, 1, 1, generator=generator))

    def forward(self, images: Tensor) -> Tensor:
        layer = self.layer
        out = functional.conv2d(
            self._pad(images), self.weight, None, layer.stride, 0, layer.dilation
        )
        out = self.weight_std * out
        return out if self.bias is None else out + self.bias_std * self.bias

    def _pad(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        top, bottom = margins(self.layer, height)
        left, right = margins(self.layer, width)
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
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, images: Tensor) -> Tensor:
        return self.body(images) + self.shortcut(images)


class Erf(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return torch.erf(images)


def span(layer: Conv) -> int:
    """The pixels from a filter's first tap to its last."""
    return (layer.size - 1) * layer.dilation + 1


def margins(layer: Conv, side: int) -> tuple[int, int]:
    """The padding before and after a line of ``side`` pixels."""
    if isinstance(layer.padding, int):
        return layer.padding, layer.padding
    if layer.padding == "valid":
        return 0, 0
    total = max((math.ceil(side / layer.stride) - 1) * layer.stride + span(layer) - side, 0)
    return total // 2, total - total // 2
