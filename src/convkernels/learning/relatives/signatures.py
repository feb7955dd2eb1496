"""A picture's signature: about a hundred numbers, which can be matched at any turn.

They are the coefficients of its detail in Gauss–Laguerre functions on a central disc. Turning the
picture by θ multiplies those of angular frequency m by exp(imθ), and mirroring conjugates them.
The functions are sums of products of Hermite functions, so a zoomed or shifted view costs little.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from .settings import SETTINGS

_SOFT = 0.5  # of the detail's root mean square


class Harmonics:
    """Takes pictures of one size to their signatures, and to those of their views."""

    def __init__(self, height: int, width: int) -> None:
        side = min(SETTINGS.grid, math.isqrt(height * width))
        oblong = float(np.clip(height / width, 0.5, 2)) ** 0.5  # longer strips are squeezed
        grid = round(side * oblong), round(side / oblong)
        self.order = min(SETTINGS.order, side)
        self._blurs = [
            (_smoother(height, grid[0], blur), _smoother(width, grid[1], blur).T)
            for blur in SETTINGS.blurs
        ]
        # Two more orders than a signature has give its derivatives.
        self._own = [_hermite(length, side, self.order, 1, 0)[0] for length in grid]
        self._views = [
            [_hermite(length, side, self.order, *each) for length in grid]
            for each in SETTINGS.zooms
        ]
        self._basis, self.frequencies = _laguerre(self.order)

    def signatures(self, images: np.ndarray) -> np.ndarray:
        """Return (N, numbers) bytes: the real and imaginary parts of the coefficients."""
        own = self._own[0] @ self._detail(images) @ self._own[1].T
        values = self.coefficients(own).view(np.float32)
        peaks = np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-30)
        return np.rint(127 * values / peaks).astype(np.int8)

    def views(self, images: np.ndarray) -> np.ndarray:
        """Return the Hermite coefficients at every zoom and shift: (N, views, terms, terms)."""
        detail, found = self._detail(images), []
        for rows, cols in self._views:
            shifts, terms, _ = rows.shape
            products = np.concatenate(rows) @ detail @ np.concatenate(cols).T
            products = products.reshape(len(images), shifts, terms, shifts, terms).swapaxes(2, 3)
            found.append(products.reshape(len(images), -1, terms, terms))
        return np.concatenate(found, axis=1)

    def coefficients(self, views: np.ndarray) -> np.ndarray:
        """Return the complex Gauss–Laguerre coefficients of (..., terms, terms) views."""
        flat = views.reshape(-1, len(self._basis)) @ self._basis
        return flat.view(np.complex64).reshape(*views.shape[:-2], -1)

    def tangents(self, views: np.ndarray) -> np.ndarray:
        """Return (N, 5, numbers): each view, and its derivatives in shifts, zoom and turn."""
        steps = np.diag(np.sqrt(np.arange(1, views.shape[1], dtype=np.float32) / 2), 1)
        times, slope = steps + steps.T, steps - steps.T  # x and d/dx, on Hermite functions
        down, across = slope @ views, views @ slope.T
        zoom, turn = times @ down + across @ times, times @ across - down @ times
        return self.coefficients(np.stack([views, down, across, zoom, turn], 1)).view(np.float32)

    def _detail(self, images: np.ndarray) -> np.ndarray:
        """The edges and specks, in grey. A plain picture has none."""
        grey = _grey(images)
        fine, broad = (down @ grey @ across for down, across in self._blurs)
        detail = fine - broad
        power = np.mean(detail**2, axis=(1, 2), keepdims=True)
        # A root keeps one strong outline from deciding. It is soft, or it would raise faint noise.
        detail /= np.sqrt(np.sqrt(detail**2 + _SOFT**2 * power + 1e-20))
        return detail * (power > 1e-10)  # any less is rounding error


def _grey(images: np.ndarray) -> np.ndarray:
    """The mean of the channels, scaled to [0, 1] in each picture."""
    values = images.astype(np.result_type(images.dtype, np.float32))
    channels = images.shape[3]
    grey = values @ np.full(channels, 0.5 / channels, values.dtype)  # halved, so no range overflows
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


def _hermite(length: int, side: int, order: int, zoom: float, steps: int) -> np.ndarray:
    """(shifts, order + 3, length): Hermite functions along one axis of the detail."""
    places = (np.arange(length) + 0.5 - length / 2) / side
    coarser = SETTINGS.order / order  # tiny pictures have less detail, and need fewer shifts
    steps = round(steps / coarser)
    shifts = SETTINGS.step * coarser * np.arange(-steps, steps + 1)[:, None]
    x = (places - shifts) / (zoom * SETTINGS.radius) * math.sqrt(2 * order + 1)
    functions = [0 * x, np.exp(-x * x / 2)]
    for n in range(order + 2):
        functions.append((2**0.5 * x * functions[-1] - n**0.5 * functions[-2]) / (n + 1) ** 0.5)
    values = np.stack(functions[1:], axis=1)
    return np.where(np.abs(values) > 1e-6, values, 0).astype(np.float32)


@cache
def _laguerre(order: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from Hermite to Gauss–Laguerre coefficients, and each one's angular frequency.

    The frequency 0 is left out, since round things such as cells and bottles all agree in it.
    """
    columns, frequencies = [], []
    for frequency in range(1, order + 1):
        for total in range(frequency, order + 1, 2):
            pairs, a = (total - frequency) // 2, np.arange(total + 1)
            weights = polynomial.polyfromroots([1j] * (total - pairs) + [-1j] * pairs)
            weights = weights / weights[0] / np.sqrt([math.comb(total, each) for each in a])
            column = np.zeros((order + 3, order + 3), np.complex64)
            column[a, total - a] = weights / np.linalg.norm(weights)
            columns.append(column.ravel())
            frequencies.append(frequency)
    return np.stack(columns, axis=1).view(np.float32), np.array(frequencies)
