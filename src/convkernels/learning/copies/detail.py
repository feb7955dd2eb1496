"""A picture's detail: its edges and specks, in grey, on a small square grid."""

import math

import numpy as np

_SIDE = 32
_BLURS = (0.7, 1.4)  # in pixels of the grid; the detail is the difference of the two
_SOFT = 0.5  # of the detail's RMS
_KEPT = 2**23  # values of detail that may stay in memory
_BLOCK = 2**18  # values of the pictures that are converted at a time


class Details:
    """The details of ``images[rows]``. Indexing gives (n, side, side), of norm 1, or 0 if plain."""

    def __init__(self, images: np.ndarray, rows: np.ndarray) -> None:
        self._images, self._rows = images, rows
        height, width = images.shape[1:3]
        self.side = min(_SIDE, math.isqrt(height * width))
        self._blurs = [
            (_smoother(height, self.side, blur), _smoother(width, self.side, blur).T.copy())
            for blur in _BLURS
        ]
        self._kept: np.ndarray | None = None
        if len(rows) * self.side**2 <= _KEPT:
            self._kept = self[np.arange(len(rows))]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        if self._kept is not None:
            return self._kept[indices]
        details = np.empty((len(indices), self.side, self.side), np.float32)
        step = max(_BLOCK // self._images[0].size, 1)
        for start in range(0, len(indices), step):
            block = slice(start, start + step)
            details[block] = self._extract(self._images[self._rows[indices[block]]])
        return details

    def _extract(self, images: np.ndarray) -> np.ndarray:
        grey = _grey(images)
        fine, broad = (down @ grey @ across for down, across in self._blurs)
        detail = fine - broad
        power = np.mean(detail**2, axis=(1, 2), keepdims=True)
        # A root keeps one strong outline from deciding. It is soft, or it would raise faint noise.
        detail /= np.sqrt(np.sqrt(detail**2 + _SOFT**2 * power + 1e-20))
        norms = np.linalg.norm(detail, axis=(1, 2), keepdims=True)
        return detail / np.where(power > 1e-10, norms, np.inf)  # any less is rounding error


def view(squares: np.ndarray, which: int) -> np.ndarray:
    """One of the 8 symmetries of the last two axes. Bits 0, 1, 2: mirror, transpose, half turn."""
    squares = squares[..., ::-1] if which & 1 else squares
    squares = squares.swapaxes(-1, -2) if which & 2 else squares
    return squares[..., ::-1, ::-1] if which & 4 else squares


def blocks(rows: np.ndarray, size: int = 256) -> list[np.ndarray]:
    """Consecutive slices of ``rows``, each of at most ``size``."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _grey(images: np.ndarray) -> np.ndarray:
    """The mean of the channels, scaled to [0, 1] in each picture."""
    channels = images.shape[3]
    values = images.astype(np.result_type(images.dtype, np.float32), order="C")
    values[~np.isfinite(values)] = 0
    weights = np.full(channels, 0.5 / channels, values.dtype)  # halved, so no range overflows
    grey = np.dot(values.reshape(-1, channels), weights).reshape(images.shape[:3])
    grey -= grey.min(axis=(1, 2), keepdims=True)
    top = grey.max(axis=(1, 2), keepdims=True)
    return (grey / np.where(top > 0, top, 1)).astype(np.float32, copy=False)


def _smoother(length: int, side: int, blur: float) -> np.ndarray:
    """The (side, length) matrix that resamples a line with Gaussian weights.

    It fits a local slope too, so that a crop's border cutting through a ramp makes no edge.
    """
    scale = length / side
    offsets = np.arange(length) + 0.5 - (np.arange(side)[:, None] + 0.5) * scale
    weights = np.exp(-0.5 * (offsets / (blur * max(scale, 1))) ** 2)
    weights[weights < 1e-6] = 0  # subnormal products are slow
    first, second = ((weights * offsets**power).sum(axis=1, keepdims=True) for power in (1, 2))
    weights *= second - first * offsets
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
