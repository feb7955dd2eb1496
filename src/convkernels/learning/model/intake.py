"""What a model expects of a picture, so that Python and the commands show it the same thing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._support.warnings import warn
from ...data.pictures import Frame
from ...data.resizing import NOTICED, stretched, with_channels

_FAR = 3  # a ratio of sides, or of shapes, that is unusual however varied the training pictures

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Intake:
    """The shape and the shades of a model's pictures, and the sizes that they came in."""

    shape: tuple[int, ...]  # (H, W, C)
    peak: float  # the largest training pixel. With 0 the scale is not checked.
    eight_bits: bool  # whether the training pixels were bytes
    resizes: bool  # or else images of another shape are refused
    sides: Range | None = None  # the least and most √(H W) of the pictures, as they came
    aspects: Range | None = None  # and of their H / W
    dtype: str | None = None  # of the training pixels. Older files lack it.
    least: float = 0.0  # the smallest of them

    @classmethod
    def of(cls, images: np.ndarray, resizes: bool, sizes: np.ndarray | None) -> Self:
        """``images`` are as the kernel takes them, and ``sizes`` (N, 2) as they were given."""
        sizes = np.array([images.shape[1:3]]) if sizes is None else sizes
        sides, aspects = ((float(x.min()), float(x.max())) for x in _sides_and_aspects(sizes))
        least, peak, dtype = float(images.min()), float(images.max()), images.dtype.name
        return cls(images.shape[1:], peak, dtype == "uint8", resizes, sides, aspects, dtype, least)

    @property
    def pixel_type(self) -> np.dtype:
        return np.dtype(self.dtype or ("uint8" if self.eight_bits else "float32"))

    @property
    def frame(self) -> Frame:
        """How to read picture files."""
        height, width, channels = self.shape
        wanted = channels if channels in (1, 3) else None
        return Frame((height, width), wanted, eight_bits=self.eight_bits)

    def admit(self, images: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
        """Return (N, H, W, C) images in the model's shape. ``sizes`` are those of their files."""
        if sizes is None and self.resizes and images.shape[1:3] != self.shape[:2]:
            sizes = np.array([images.shape[1:3]])
        if sizes is not None:
            self._warn_of_size(sizes)
        if self.resizes:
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
        """Say so if pictures are stretched otherwise than the training pictures were."""
        if self.sides is None:
            return
        (side,), (aspect,) = _sides_and_aspects(np.array([self.shape[:2]]))
        # An older file has no shapes, but pictures that were not resized had the model's.
        usual = self.aspects or ((aspect, aspect) if np.allclose(self.sides, side) else None)
        sides, aspects = _sides_and_aspects(sizes)
        wider, taller = _beyond(aspects, usual) if usual else (sides[:0], sides[:0])
        smaller, larger = _beyond(sides, self.sides)
        odd = {"wider": wider, "taller": taller, "larger": larger, "smaller": smaller}
        for how, rows in odd.items():
            if len(rows):
                warn(
                    "some pictures, such as one of {}×{}, are {} than the training pictures, and "
                    "are stretched whole to {}×{}. That changes the scale of what they show; crop "
                    "them if it matters, as it does for counts and sizes".format(
                        *sizes[rows[0]], how, *self.shape[:2]
                    )
                )
                return


def _sides_and_aspects(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.sqrt(np.prod(sizes, axis=1, dtype=float)), sizes[:, 0] / sizes[:, 1]


def _beyond(values: np.ndarray, usual: Range) -> tuple[np.ndarray, np.ndarray]:
    """The rows below and above a range. One that is wide is allowed half its width again."""
    least, most = usual
    margin = min(NOTICED * (most / least) ** 0.5, _FAR)
    return np.flatnonzero(values < least / margin), np.flatnonzero(values > most * margin)
