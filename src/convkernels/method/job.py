"""A method applied to images: prepared once, and then costed, checked and solved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._progress import showing
from ..data import resize
from ..features import Preprocessing
from ..gram import Gram
from ..runtime import Runtime
from ..solve import Posterior, fit_temperature
from . import cost, matrices
from .fitted import Fitted, warn_of_other_scale
from .labels import one_hot
from .method import Method


@dataclass(frozen=True, eq=False)
class Job:
    """No kernel entry has been computed yet."""

    method: Method
    runtime: Runtime
    images: np.ndarray  # for training, at the method's size
    test_images: np.ndarray | None
    preprocessing: Preprocessing
    train: Gram
    test: Gram | None

    def cost(self, solved: bool = True) -> cost.Cost:
        """Takes a few seconds. Without ``solved``, the training kernel only goes to the store."""
        return cost.estimate(self.train, self.test, solved)

    def check(self, solved: bool = True) -> float:
        """Refuse a job that cannot end well. Otherwise return a lower bound on its seconds."""
        return cost.check(self.train, self.test, solved)

    def posteriors(self, targets: np.ndarray) -> Iterator[Posterior]:
        """Solve for each of the method's kernels in turn."""
        if len(targets) != len(self.images):
            raise ValueError(f"X has {len(self.images)} images, but y has {len(targets)} entries")
        return matrices.posteriors(self.train, targets, self.method.alpha)

    def test_scores(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        """(kernels, test images, outputs). With a store, the test kernel is kept there too."""
        assert self.test is not None
        with showing(self.runtime.progress):
            return matrices.predictions(self.test, weights, self.runtime.store)

    def regress(self, y: np.ndarray) -> Fitted:
        """Solve for real ``y``, of shape (N,) or (N, outputs)."""
        assert len(self.method.outputs) == 1
        targets = y.reshape(len(y), -1)
        with showing(self.runtime.progress):
            (posterior,) = self.posteriors(targets)
        given = self.method, self.preprocessing, self.images.copy(), self.train.z_diagonal, targets
        ridge = posterior.alpha, posterior.jitter, posterior.residual
        return Fitted(*given, posterior.weights, *ridge, flat_targets=y.ndim == 1, solved=posterior)

    def classify(self, y: Any, class_names: dict[int, str] | None = None) -> Fitted:
        """Solve for one-hot labels, and calibrate the probabilities by leave-one-out."""
        classes, targets = one_hot(y)
        fitted = self.regress(targets)
        rows = cost.rows_to_leave_out(len(targets))
        held_out = fitted.leave_one_out(self.runtime, rows)
        fitted.classes = classes
        fitted.temperature = fit_temperature(held_out, targets[rows].argmax(axis=1))
        if class_names:
            fitted.class_names = [class_names.get(each, str(each)) for each in classes.tolist()]
        return fitted


def prepare(
    method: Method, images: np.ndarray, runtime: Runtime, test: np.ndarray | None = None
) -> Job:
    """Fit the preprocessing, and plan the kernels, for checked (N, H, W, C) images."""
    if method.size is not None:
        images = resize(images, method.size)
        test = None if test is None else resize(test, method.size)
    steps = Preprocessing.fit(
        images, method.standardize, method.rescale, method.whitening, method.features
    )
    spec = method.kernels(steps.features)
    train = Gram(spec, steps.apply(images, spec.dtype), None, runtime)
    cross = None
    if test is not None:
        if (shape := images.shape[1:]) != test.shape[1:]:
            raise ValueError(f"the training images are {shape}, the test images {test.shape[1:]}")
        warn_of_other_scale(float(test.max()), float(images.max()))
        inputs = steps.apply(test, spec.dtype)
        cross = Gram(spec, inputs, train.x, runtime, z_diagonal=train.z_diagonal)
    return Job(method, runtime, images, test, steps, train, cross)
