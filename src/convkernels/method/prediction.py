"""All that `convkernels predict` says of new pictures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..runtime import Runtime
from ..solve import probabilities
from . import advice
from .fitted import Fitted


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each part is computed when it is first wanted."""

    fitted: Fitted
    images: np.ndarray
    runtime: Runtime

    @cached_property
    def scores(self) -> np.ndarray:
        if self.fitted.classes is None:
            return self.measured[0]
        return self.fitted.scores(self.images, self.runtime)

    @cached_property
    def measured(self) -> tuple[np.ndarray, np.ndarray]:
        """A regressor's values, and the deviation of a new measurement from each: (M, outputs)."""
        fitted, runtime = self.fitted, self.runtime
        if fitted.typical_error is not None and fitted.solved is None:
            mean = fitted.scores(self.images, runtime)
            return mean, np.broadcast_to(fitted.typical_error, mean.shape)
        mean, std = fitted.mean_and_std(self.images, runtime)
        return mean, np.outer(np.sqrt(std**2 + fitted.noise(runtime)), fitted.spreads(runtime))

    @cached_property
    def chances(self) -> np.ndarray:
        return probabilities(self.scores, self.fitted.temperature)

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return advice.unfamiliar(self.fitted, self.images, self.runtime)

    def to_label(self, count: int) -> np.ndarray:
        return advice.to_label(self.fitted, self.images, self.scores, count, self.runtime)

    def columns(self, files: np.ndarray, top: int = 1, details: bool = False) -> dict[str, list]:
        fitted, columns = self.fitted, {"file": files.tolist()}
        if fitted.classes is None:
            for k, both in enumerate(zip(*(each.T for each in self.measured), strict=True)):
                for title, values in zip(("value", "std"), both, strict=True):
                    columns[_numbered(title, k)] = [float(f"{each:.9g}") for each in values]
        else:
            order = np.argsort(-self.chances, axis=1, kind="stable")[:, :top]
            for k, best in enumerate(order.T):
                chances = self.chances[np.arange(len(best)), best]
                columns[_numbered("label", k)] = fitted.classes[best].tolist()
                columns[_numbered("probability", k)] = chances.round(4).tolist()
                if fitted.class_names:
                    columns[_numbered("name", k)] = [fitted.class_names[index] for index in best]
        if details:
            columns["unfamiliar"] = self.unfamiliar.round(3).tolist()
        return columns


def nearest(fitted: Fitted, images: np.ndarray, runtime: Runtime) -> np.ndarray | None:
    """For each image, the training images in order of their kernel with it, if they are kept."""
    if fitted.gallery() is None:
        return None
    return np.argsort(-fitted.cross(images, runtime)[0], axis=1, kind="stable")


def evidence_for(
    fitted: Fitted, images: np.ndarray, outputs: np.ndarray, runtime: Runtime
) -> np.ndarray | None:
    """`Fitted.evidence` for each image's output, or for a class over the mean of all classes."""
    count = fitted.weights.shape[1]
    mixes = np.eye(count)[outputs] - (fitted.classes is not None) / count
    return fitted.evidence(images, mixes, runtime)


def _numbered(title: str, index: int) -> str:
    return f"{title}_{index + 1}" if index else title
