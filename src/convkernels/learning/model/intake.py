"""What a model expects of a picture, so that Python and the commands show it the same thing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._support.warnings import warn
from ...data.pictures import Frame
from ...data.resizing import stretched, with_channels

_FAR = 3  # times the training pictures' side, or a third of it


@dataclass(frozen=True, eq=False)
class Intake:
    shape: tuple[int, ...]  # (H, W, C)
    peak: float  # the largest training pixel. With 0 the scale is not checked.
    eight_bits: bool  # whether the training pixels were bytes
    resizes: bool  # or else images of another shape are refused
    sides: tuple[float, float] | None = None  # the least and most of the pictures, as they came

    @classmethod
    def of(cls, images: np.ndarray, resizes: bool, sizes: np.ndarray | None) -> Self:
        """``images`` are as the kernel takes them, and ``sizes`` (N, 2) as they were given."""
        sizes = np.array([images.shape[1:3]]) if sizes is None else sizes
        sides, eight_bits = np.sqrt(np.prod(sizes, axis=1, dtype=float)), images.dtype == np.uint8
        extremes = float(sides.min()), float(sides.max())
        return cls(images.shape[1:], float(images.max()), eight_bits, resizes, extremes)

    @property
    def frame(self) -> Frame:
        """How to read picture files."""
        height, width, channels = self.shape
        wanted = channels if channels in (1, 3) else None
        return Frame((height, width), wanted, eight_bits=self.eight_bits)

    def admit(self, images: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
        """Return (N, H, W, C) images in the model's shape. ``sizes`` are those of their files."""
        if self.resizes:
            self._warn_of_size(np.array([images.shape[1:3]]) if sizes is None else sizes)
            images = stretched(images, *self.shape[:2])
            if {images.shape[3], self.shape[2]} == {1, 3}:
                images = with_channels(images, self.shape[2], "X")
        if images.shape[1:] != self.shape:
            remedy = "give them as many channels" if self.resizes else "resize them"
            raise ValueError(
                f"X's images have the shape (H, W, C) = {images.shape[1:]}, and the model was "
                f"fitted on {self.shape}; {remedy}"
            )
        low, high = sorted((peak := float(images.max()), self.peak))
        if low > 0 and high > max(32, 12 * low):  # pixels in [0, 1], bytes, 12 bits or 16 bits
            warn(
                f"these pixels reach {peak:g} and the training images' {self.peak:g}; if their "
                "scales differ, the predictions mean nothing"
            )
        return images

    def _warn_of_size(self, sizes: np.ndarray) -> None:
        if self.sides is None:
            return
        sides, (least, most) = np.sqrt(np.prod(sizes, axis=1, dtype=float)), self.sides
        for far, how, usual in (
            (sides > _FAR * most, "larger", most),
            (sides < least / _FAR, "smaller", least),
        ):
            if far.any():
                warn(
                    "some pictures, such as one of {}×{}, are far {} than the training pictures, "
                    "whose side was about {:.0f}. They are resized whole, so check that they show "
                    "the subject at the same scale".format(*sizes[far][0], how, usual)
                )
