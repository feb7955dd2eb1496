"""All that a fitted estimator needs in order to predict, and all that a model file holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..features import Preprocessing
from ..gram import KernelSpec


@dataclass(eq=False)
class Fitted:
    spec: KernelSpec
    preprocessing: Preprocessing
    images: np.ndarray  # (N, H, W, C), as they were given
    diagonal: np.ndarray  # (1, N): `Gram.z_diagonal`, which would cost as much as a prediction
    targets: np.ndarray  # (N, outputs)
    weights: np.ndarray  # (N, outputs)
    alpha: float
    jitter: float
    residual: float
    flat_targets: bool = False  # a regressor's y was a vector
    classes: np.ndarray | None = None
    class_names: list[str] | None = None  # for display, where the labels are only numbers
    temperature: float = 1.0

    @cached_property
    def peak(self) -> float:
        """The largest pixel of the training images."""
        return float(self.images.max())

    @cached_property
    def inputs(self) -> np.ndarray:
        """The training images as the kernel sees them."""
        return self.preprocessing.apply(self.images, self.spec.dtype)
