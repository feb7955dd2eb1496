"""Exact kernels of infinitely wide convolutional networks, and classifiers built on them."""

from . import presets
from ._version import __version__
from .layers import (
    GELU,
    AvgPool,
    Conv,
    Dense,
    Erf,
    Exponential,
    GlobalAvgPool,
    Layer,
    LeakyReLU,
    LocalAvgPool,
    ReLU,
    Residual,
    Sequential,
)
from .network_file import from_json, to_json

__all__ = [
    "GELU",
    "AvgPool",
    "Conv",
    "Dense",
    "Erf",
    "Exponential",
    "GlobalAvgPool",
    "Layer",
    "LeakyReLU",
    "LocalAvgPool",
    "ReLU",
    "Residual",
    "Sequential",
    "__version__",
    "from_json",
    "presets",
    "to_json",
]
