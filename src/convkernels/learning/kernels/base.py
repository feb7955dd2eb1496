"""What every kernel can do."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..._support.runtime import Runtime
from ...features import Pictures
from ...layers import Layer


class Kernel(ABC):
    """Turns pictures into *points*, which are what a model keeps of them, and compares points.

    A model's *basis* is the training points that carry its weights.
    """

    has_evidence: ClassVar[bool] = False
    forgets_pictures: ClassVar[bool] = False  # whether a point holds a picture's features instead

    @property
    @abstractmethod
    def network(self) -> Layer | str: ...

    @property
    @abstractmethod
    def symmetry(self) -> str: ...

    @property
    def brief(self) -> str:
        """What ``str`` gives, in about a line."""
        return str(self)

    @property
    def has_backbone(self) -> bool:
        return False

    def embed(self, pictures: Pictures) -> np.ndarray:
        """Return the points, with one entry for each picture."""
        return pictures.images.copy()

    def pictures_in(self, points: np.ndarray | None) -> np.ndarray | None:
        """Return the images, if the points hold them."""
        return points

    def basis(self, points: np.ndarray | None) -> np.ndarray | None:
        """Return the points that carry a solution's weights, or None if features carry them."""
        return points

    def require_pictures(self, action: str) -> None:
        """Refuse what only a kernel of pictures can do, such as "take more pictures"."""
        return

    @abstractmethod
    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        """Return the matrix that multiplies a solution's weights."""

    def cross_of_batch(self, batch: Pictures, basis: np.ndarray) -> Any:
        """Return `cross` for a batch of pictures, by array code that can be traced for export."""
        self.require_pictures("be exported")
        raise ValueError(
            "an exact kernel cannot be exported, since it compares every pixel with every training "
            "picture's; fit with the network 'auto', or give this network a rank"
        )

    @abstractmethod
    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        """Return the kernel among the points, or unless ``joint``, its diagonal."""

    @abstractmethod
    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return ``cross @ weights``, in memory that doesn't grow with the number of pictures."""

    def evidence(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each pixel's part, (M, H, W), in the scores that have (M, basis) ``weights``."""
        raise ValueError(
            "evidence needs the network 'auto': other kernels have no features for each place"
        )
