"""The scikit-learn classes: thin faces on the method package."""

from .classifier import KernelClassifier
from .regressor import KernelRegressor
from .sklearn_kernel import ConvKernel
from .transformer import KernelFeatures

__all__ = ["ConvKernel", "KernelClassifier", "KernelFeatures", "KernelRegressor"]
