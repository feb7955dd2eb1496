"""The nodes of a graph of features. A stage's fields name the stages that it follows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .equivariance import Action
from .pictures import Pictures
from .plain import Plain


class Stage(Plain):
    """Gives an array for a batch of pictures, inside `Pictures.map`.

    It gets its inputs with `Pictures.of`, so that stages which follow the same one share its work.
    """

    def __call__(self, pictures: Pictures) -> Any:
        raise NotImplementedError


class Grid(Stage):
    """A stage that gives a vector for each place, (N, h, w, channels). Any stage can follow it."""

    if TYPE_CHECKING:  # a grid has these as fields or as properties

        @property
        def shape(self) -> tuple[int, int, int]:
            """(h, w, channels)"""

        @property
        def action(self) -> Action:
            """What a mirroring or a turn of the picture does to a place's vector."""


class Block(Stage):
    """A stage that sums a grid up as one row for each picture, (N, width), for a kernel's part."""

    if TYPE_CHECKING:

        @property
        def width(self) -> int: ...

    @property
    def source(self) -> str:
        """What the block sees, in a few words."""
        raise NotImplementedError

    def attribute(self, pictures: Pictures, slopes: np.ndarray) -> np.ndarray:
        """Return each pixel's part of ``sum(slopes * rows, axis=1)``, of shape (N, H, W)."""
        raise NotImplementedError
