"""The scikit-learn classes: thin faces on the method package."""

from .classifier import KernelClassifier
from .flow import GradientFlow
from .regressor import KernelRegressor
from .sklearn_kernel import ConvKernel
from .transformer import KernelFeatures

__all__ = ["ConvKernel", "GradientFlow", "KernelClassifier", "KernelFeatures", "KernelRegressor"]
