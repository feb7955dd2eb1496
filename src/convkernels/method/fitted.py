"""A solved job: all that prediction needs, and all that a model file holds."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._checks import real
from .._progress import showing, track
from ..data.pictures import Frame
from ..layers import Layer
from ..runtime import Runtime
from ..solve import PLAIN, Sampling, Solution, fit_temperature, probabilities
from ..solve.matrix import spans
from .cost import rows_to_leave_out
from .lookout import SAMPLE, Lookout
from .method import Method

_BATCH_VALUES = 25_000_000  # of `cross` at a time: 100 MB in float32


@dataclass(eq=False, kw_only=True)
class Fitted(ABC):
    """Its methods take checked (M, H, W, C) images, of the training images' shape."""

    method: Method
    image_shape: tuple[int, ...]
    peak: float  # the largest pixel of the training images
    eight_bits: bool  # whether they were bytes
    targets: np.ndarray  # (N, outputs), less ``offset``. A file with no images has no rows of it.
    offset: np.ndarray  # (outputs,)
    sampling: Sampling = PLAIN
    weights: np.ndarray  # (training images or features, outputs)
    alpha: float
    jitter: float
    residual: float
    flat_targets: bool = False  # a regressor's y was a vector
    classes: np.ndarray | None = None
    class_names: list[str] | None = None  # for display, where the labels are only numbers
    temperature: float = 1.0
    names: np.ndarray | None = None  # of the training pictures' files
    solved: Solution | None = None  # a model file leaves it out
    watching: Lookout | None = None
    typical_error: np.ndarray | None = None  # left out, for a regressor that cannot be solved again

    @abstractmethod
    def _scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray: ...

    @abstractmethod
    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that multiplies ``weights``, and K(z, z) for each image."""

    @abstractmethod
    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """K(Z, Z)."""

    @abstractmethod
    def solution(self, runtime: Runtime) -> Solution:
        """``solved``, made again if it can be."""

    @abstractmethod
    def extended(self, images: np.ndarray, runtime: Runtime, **changes: Any) -> Self:
        """With more training images. ``changes`` has the targets and sampling of them all."""

    def gallery(self) -> np.ndarray | None:
        """The training images, or small copies, if `cross` has a column for each."""
        return None

    def evidence(
        self, images: np.ndarray, mixes: np.ndarray, runtime: Runtime
    ) -> np.ndarray | None:
        """(M, H, W): what each pixel adds to its image's ``scores @ mixes[m]``, if known."""
        return None

    def smaller_fits(self) -> list[tuple[int, np.ndarray]]:
        """Numbers of images, each with the left-out scores that so many give, if cheap."""
        return []

    def _lookout_sample(self) -> tuple[np.ndarray, Sampling]:
        images = self.gallery()
        assert images is not None
        return lookout_sample(images, self.sampling)

    def __str__(self) -> str:
        return str(self.method)

    @property
    def network(self) -> Layer | str:
        return self.method.networks[0]

    @property
    def frame(self) -> Frame:
        """How to read pictures for this model."""
        height, width, channels = self.image_shape
        wanted = channels if channels in (1, 3) else None
        return Frame((height, width), wanted, eight_bits=self.eight_bits)

    def label(self, row: int) -> Any:
        """A training image's class, or its first measurement."""
        if self.classes is None:
            return float(self.targets[row, 0] + self.offset[0])
        return self.classes.tolist()[self.targets[row].argmax()]

    def lookout(self, runtime: Runtime) -> Lookout:
        if self.watching is None:
            images, sampling = self._lookout_sample()
            self.watching = Lookout.fit(images, self.method.symmetries[0], sampling, runtime)
        return self.watching

    def check(self, images: np.ndarray) -> None:
        """Refuse images of another shape, and warn of another scale."""
        if images.shape[1:] != self.image_shape:
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the model was "
                f"fitted on {self.image_shape}; resize them"
            )
        warn_of_other_scale(float(images.max()), self.peak)

    def with_prior(self, images: np.ndarray, prior: Any, joint: bool) -> np.ndarray:
        """What `mean_and_std` takes, or if ``joint``, `mean_and_cov`."""
        if prior is not None:
            raise ValueError("prior= is for a precomputed kernel")
        return images

    def scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        """The predictive mean, of shape (M, outputs)."""
        with showing(runtime.progress):
            return self._scores(images, runtime) + self.offset

    def decide(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of a classifier's scores, the best class's index and its probability."""
        chances = probabilities(scores, self.temperature)
        return chances.argmax(axis=1), chances.max(axis=1)

    def calibrate(self, runtime: Runtime) -> None:
        rows = rows_to_leave_out(len(self.targets))
        labels, weights = self.targets[rows].argmax(axis=1), self.sampling[rows].weights
        self.temperature = fit_temperature(self.held_out(runtime, rows), labels, weights)

    def mean_and_std(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """The function's deviation, for the outputs' shared scale. `spreads` gives each its own."""
        solution, means, variances = self.solution(runtime), [], []
        with showing(runtime.progress), track("Test images", len(images)) as advance:
            for batch in spans(len(images), -(-_BATCH_VALUES // len(self.weights))):
                cross, diagonal = self.cross(images[batch], runtime)
                means.append(cross @ self.weights + self.offset)
                variances.append(solution.variance(cross, diagonal))
                advance(len(cross))
        return np.concatenate(means), np.sqrt(np.concatenate(variances))

    def mean_and_cov(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        solution = self.solution(runtime)
        with showing(runtime.progress):
            cross, _ = self.cross(images, runtime)
            covariance = solution.covariance(cross, self.prior(images, runtime))
            return cross @ self.weights + self.offset, covariance

    def spreads(self, runtime: Runtime) -> np.ndarray:
        """Each output's own deviation, as a multiple of the shared one."""
        scales = self.solution(runtime).scales
        return np.sqrt(scales / scales.mean()) if scales.any() else np.ones(len(scales))

    def gain(self, amplitude: float | None, runtime: Runtime) -> float:
        """The factor that takes a variance from the fitted output scale to ``amplitude``."""
        if amplitude is None:
            return 1.0
        return real("amplitude", amplitude, 0) / self.solution(runtime).scale

    def noise(self, runtime: Runtime) -> float:
        """The variance that a measurement adds to the function's, for the shared scale."""
        typical = np.median(self.sampling.noise(len(self.targets)))
        return float(self.solution(runtime).scale * (self.alpha + self.jitter) * typical)

    def leave_one_out(self, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
        """The scores of training images, each from a model fitted on all the other groups."""
        with showing(runtime.progress):
            return self.solution(runtime).leave_one_out(rows) + self.offset

    def held_out(self, runtime: Runtime, rows: np.ndarray) -> np.ndarray:
        """The same, but allowing for the method having been chosen on those images."""
        return self.leave_one_out(runtime, rows)


def of_solution(solution: Solution) -> dict[str, Any]:
    """Those of a `Fitted`'s fields that solving settles."""
    names = "weights", "alpha", "jitter", "residual"
    return {name: getattr(solution, name) for name in names} | {"solved": solution}


def lookout_sample(images: np.ndarray, sampling: Sampling) -> tuple[np.ndarray, Sampling]:
    rows = np.random.default_rng(0).permutation(len(images))[:SAMPLE]
    return images[rows], sampling[rows]


def warn_of_other_scale(peak: float, training_peak: float) -> None:
    """Catch mixtures of pixels in [0, 1], bytes, 12 bits and 16 bits."""
    low, high = sorted((peak, training_peak))
    if low > 0 and high > max(32, 12 * low):
        warnings.warn(
            f"these pixels reach {peak:g} and the training images' {training_peak:g}; if their "
            "scales differ, the predictions mean nothing",
            stacklevel=6,
        )
