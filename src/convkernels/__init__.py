"""Exact kernels of infinitely wide convolutional networks, and classifiers built on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import presets
from ._support.version import __version__
from .exact.network_file import from_json, to_json
from .layers import (
    GELU,
    Abs,
    AvgPool,
    Conv,
    Cos,
    Dense,
    Elementwise,
    Erf,
    Exponential,
    GaussianPool,
    GlobalAvgPool,
    Layer,
    LayerNorm,
    LeakyReLU,
    LocalAvgPool,
    ReLU,
    Residual,
    Sequential,
    Sign,
    Sin,
)

if TYPE_CHECKING:
    from .estimators import (
        ConvKernel,
        GradientFlow,
        KernelClassifier,
        KernelFeatures,
        KernelInspector,
        KernelRegressor,
    )
    from .exact.gram import kernel, kernel_diag
    from .exact.preprocessing import ZCA, LocalZCA, PatchFeatures
    from .experiments.sweep import sweep

# These need NumPy, LLVM or scikit-learn, so they are imported on first use.
_LAZY = {
    "ConvKernel": "estimators",
    "GradientFlow": "estimators",
    "KernelClassifier": "estimators",
    "KernelFeatures": "estimators",
    "KernelInspector": "estimators",
    "KernelRegressor": "estimators",
    "LocalZCA": "exact.preprocessing",
    "PatchFeatures": "exact.preprocessing",
    "ZCA": "exact.preprocessing",
    "kernel": "exact.gram",
    "kernel_diag": "exact.gram",
    "sweep": "experiments.sweep",
}

__all__ = [
    "GELU",
    "ZCA",
    "Abs",
    "AvgPool",
    "Conv",
    "ConvKernel",
    "Cos",
    "Dense",
    "Elementwise",
    "Erf",
    "Exponential",
    "GaussianPool",
    "GlobalAvgPool",
    "GradientFlow",
    "KernelClassifier",
    "KernelFeatures",
    "KernelInspector",
    "KernelRegressor",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "LocalAvgPool",
    "LocalZCA",
    "PatchFeatures",
    "ReLU",
    "Residual",
    "Sequential",
    "Sign",
    "Sin",
    "__version__",
    "from_json",
    "kernel",
    "kernel_diag",
    "presets",
    "sweep",
    "to_json",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
