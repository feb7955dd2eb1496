"""The scikit-learn classes, and the model file."""

from .classifier import KernelClassifier
from .regressor import KernelRegressor
from .sklearn_kernel import ConvKernel

__all__ = ["ConvKernel", "KernelClassifier", "KernelRegressor"]
