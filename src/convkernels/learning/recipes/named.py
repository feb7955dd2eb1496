"""What the recipes share whose kernel the user names, and the one that is given a matrix."""

from dataclasses import replace

import numpy as np

from ...exact.preprocessing import Preprocessing
from ...features import Pictures
from ..kernels import Kernel, Precomputed
from ..model import Examples, Intake, Method
from ..request import DEFAULT_ALPHA
from .base import Recipe


class NamedRecipe(Recipe):
    """It has nothing to choose but the ridge, which it leaves to the solver."""

    def method(self, kernel: Kernel) -> Method:
        alpha = DEFAULT_ALPHA if self.request.alpha is None else self.request.alpha
        # What a rank's features miss looks like noise, so error bars must include the noise.
        measured = self.request.measured
        return Method(kernel, alpha, measured, noisy=measured or self.request.rank is not None)

    @property
    def _present(self) -> Pictures:
        whole = self.weights is None or self.weights.all()
        return self.train if whole else self.train[np.asarray(self.weights) > 0]

    def _preprocessing(self, rows: np.ndarray | slice = slice(None)) -> Preprocessing:
        """As learned from these of the pictures that have any weight."""
        request = self.request
        steps = request.standardize, request.rescale, request.whitening, request.features
        weights = None if self.weights is None else self.weights[self.weights > 0][rows]
        return Preprocessing.fit(self._present.images[rows], *steps, weights)


class PrecomputedRecipe(NamedRecipe):
    """Its pictures are the rows of the user's matrix."""

    @classmethod
    def intake(cls, images: np.ndarray, resizes: bool, sizes: np.ndarray) -> Intake:
        return replace(Intake.of(images, resizes, sizes), peak=0.0)  # a kernel has no usual scale

    def select(self, examples: Examples) -> Method:
        return self.method(Precomputed.of(self.train.images))
