"""A solved job: all that prediction needs, and all that a model file holds."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._progress import showing, track
from ..features import Preprocessing
from ..gram import Gram
from ..runtime import Runtime
from ..solve import Posterior, probabilities
from . import matrices
from .method import Method

_BATCH_VALUES = 25e6  # of a test kernel at a time: 100 MB in float32


@dataclass(eq=False)
class Fitted:
    """Its methods take checked (M, H, W, C) images, of the training images' shape."""

    method: Method
    preprocessing: Preprocessing
    images: np.ndarray  # (N, H, W, C), before preprocessing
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
    solved: Posterior | None = None  # a model file leaves it out

    @cached_property
    def peak(self) -> float:
        """The largest pixel of the training images."""
        return float(self.images.max())

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.images.shape[1:]

    def check(self, images: np.ndarray) -> None:
        """Refuse images of another shape, and warn of another scale."""
        if images.shape[1:] != self.image_shape:
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the model was "
                f"fitted on {self.image_shape}; resize them"
            )
        warn_of_other_scale(float(images.max()), self.peak)

    def scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """The predictive mean, of shape (M, outputs)."""
        with showing(runtime.progress):
            return matrices.predictions(self.cross(images, runtime), [self.weights])[0]

    def decide(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of a classifier's scores, the best class's index and its probability."""
        chances = probabilities(scores, self.temperature)
        return chances.argmax(axis=1), chances.max(axis=1)

    def mean_and_std(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        posterior, size = self.posterior(runtime), math.ceil(_BATCH_VALUES / len(self.weights))
        means, variances = [], []
        with showing(runtime.progress), track("Test kernel", len(images)) as advance:
            for start in range(0, len(images), size):
                gram = self.cross(images[start : start + size], runtime)
                cross = gram.to_array()[0]
                means.append(cross @ self.weights)
                variances.append(posterior.variance(cross, gram.diagonal()[0]))
                advance(len(cross))
        return np.concatenate(means), np.sqrt(np.concatenate(variances))

    def mean_and_cov(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        gram = self.cross(images, runtime)
        with showing(runtime.progress):
            cross = gram.to_array()[0]
            prior = Gram(gram.spec, gram.x, None, runtime).to_array()[0]
            return cross @ self.weights, self.posterior(runtime).covariance(cross, prior)

    def leave_one_out(self, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
        """The scores of training images, each from a model fitted on all the others."""
        with showing(runtime.progress):
            return self.posterior(runtime).leave_one_out(rows)

    def posterior(self, runtime: Runtime) -> Posterior:
        """The factorisation, which a loaded model has to make again."""
        if self.solved is None:
            spec = self.method.kernels(self.preprocessing.features)
            gram = Gram(spec, self._inputs, None, runtime)
            with showing(runtime.progress):
                (self.solved,) = matrices.posteriors(gram, self.targets, self.alpha + self.jitter)
        return self.solved

    def cross(self, images: np.ndarray, runtime: Runtime) -> Gram:
        """The kernel between these images and the training images."""
        spec = self.method.kernels(self.preprocessing.features)
        inputs = self.preprocessing.apply(images, spec.dtype)
        return Gram(spec, inputs, self._inputs, runtime, z_diagonal=self.diagonal)

    @cached_property
    def _inputs(self) -> np.ndarray:
        return self.preprocessing.apply(self.images, self.method.dtype)


def warn_of_other_scale(peak: float, training_peak: float) -> None:
    """Catch mixtures of pixels in [0, 1], bytes, 12 bits and 16 bits."""
    low, high = sorted((peak, training_peak))
    if low > 0 and high > max(32, 12 * low):
        warnings.warn(
            f"these pixels reach {peak:g} and the training images' {training_peak:g}; if their "
            "scales differ, the predictions mean nothing",
            stacklevel=5,
        )
