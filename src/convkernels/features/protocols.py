"""The two seams of the representation. Both are called on a batch, inside `Pictures.map`."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from .pictures import Pictures


class Places(Protocol):
    """Gives a vector for each place of a picture: `Landmarks`, or a pretrained `Backbone`."""

    def __call__(self, pictures: "Pictures") -> Any:
        """Return the grid, of shape (N, h, w, channels)."""


class Block(Protocol):
    """Sums a grid up as one row for each picture: `Moments`, or `Means`."""

    @property
    def width(self) -> int: ...

    @property
    def source(self) -> str:
        """What the block sees, in a few words."""

    def rows(self, pictures: "Pictures") -> Any:
        """Return the features, of shape (N, width)."""

    def attribute(self, pictures: "Pictures", slopes: np.ndarray) -> np.ndarray:
        """Return each pixel's part of ``sum(slopes * rows, axis=1)``, of shape (N, H, W)."""
