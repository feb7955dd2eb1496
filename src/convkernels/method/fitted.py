"""A solved job: all that prediction needs, and all that a model file holds."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._progress import showing, track
from ..features import Preprocessing
from ..runtime import Runtime
from ..solve import Solution, probabilities
from ..solve.matrix import spans
from .method import Method

_BATCH_VALUES = 25_000_000  # of `cross` at a time: 100 MB in float32


@dataclass(eq=False, kw_only=True)
class Fitted(ABC):
    """Its methods take checked (M, H, W, C) images, of the training images' shape."""

    method: Method
    preprocessing: Preprocessing
    image_shape: tuple[int, ...]
    peak: float  # the largest pixel of the training images
    weights: np.ndarray  # (training images or features, outputs)
    alpha: float
    jitter: float
    residual: float
    flat_targets: bool = False  # a regressor's y was a vector
    classes: np.ndarray | None = None
    class_names: list[str] | None = None  # for display, where the labels are only numbers
    temperature: float = 1.0
    solved: Solution | None = None  # a model file leaves it out

    @abstractmethod
    def scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """The predictive mean, of shape (M, outputs)."""

    @abstractmethod
    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that multiplies ``weights``, and K(z, z) for each image."""

    @abstractmethod
    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """K(Z, Z)."""

    @abstractmethod
    def solution(self, runtime: Runtime) -> Solution:
        """``solved``, made again if it can be."""

    def check(self, images: np.ndarray) -> None:
        """Refuse images of another shape, and warn of another scale."""
        if images.shape[1:] != self.image_shape:
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the model was "
                f"fitted on {self.image_shape}; resize them"
            )
        warn_of_other_scale(float(images.max()), self.peak)

    def decide(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of a classifier's scores, the best class's index and its probability."""
        chances = probabilities(scores, self.temperature)
        return chances.argmax(axis=1), chances.max(axis=1)

    def mean_and_std(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        solution, means, variances = self.solution(runtime), [], []
        with showing(runtime.progress), track("Test images", len(images)) as advance:
            for batch in spans(len(images), -(-_BATCH_VALUES // len(self.weights))):
                cross, diagonal = self.cross(images[batch], runtime)
                means.append(cross @ self.weights)
                variances.append(solution.variance(cross, diagonal))
                advance(len(cross))
        return np.concatenate(means), np.sqrt(np.concatenate(variances))

    def mean_and_cov(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        solution = self.solution(runtime)
        with showing(runtime.progress):
            cross, _ = self.cross(images, runtime)
            return cross @ self.weights, solution.covariance(cross, self.prior(images, runtime))

    def leave_one_out(self, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
        """The scores of training images, each from a model fitted on all the others."""
        with showing(runtime.progress):
            return self.solution(runtime).leave_one_out(rows)


def warn_of_other_scale(peak: float, training_peak: float) -> None:
    """Catch mixtures of pixels in [0, 1], bytes, 12 bits and 16 bits."""
    low, high = sorted((peak, training_peak))
    if low > 0 and high > max(32, 12 * low):
        warnings.warn(
            f"these pixels reach {peak:g} and the training images' {training_peak:g}; if their "
            "scales differ, the predictions mean nothing",
            stacklevel=5,
        )
