"""The expectations of an `Elementwise` activation, by quadrature, fitted once as short series.

Each of E[φ(u)φ(v)] and E[φ′(u)φ′(v)] depends on two deviations and a correlation. It becomes

    h(σ_x)·h(σ_z)·Σ c[i, j, k]·T_i(t(σ_x))·T_j(t(σ_z))·T_k(y)

in Chebyshev polynomials. Here y = (2/π)·arcsin ρ, in which even a corner at 0 gives a smooth
kernel, t(σ) is σ / (σ + knee) stretched to [−1, 1], and h takes out most of the growth with σ.
"""

import math
import warnings
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ..._support.curve import Curve
from ...layers import Elementwise

ROW = 4  # terms in a row of a `Table`

_DEVIATIONS, _ANGLES = 40, 96  # nodes along σ, and along y
_RAYS, _RAY_TERMS = 80, 56
_KNEE = 1 / 4  # of the largest deviation
# For the value and for the slope, which only the NTK uses. Relative to the diagonal.
_TARGETS = {"float32": (5e-7, 1e-5), "float64": (5e-12, 1e-8)}
_WARN, _REFUSE = 1e-5, 1e-2


class Table(NamedTuple):
    """A series' terms. A row is (i, j, and `ROW` k's), with i ≥ j, and stands for (j, i) too."""

    degrees: np.ndarray  # (rows, 2 + ROW)
    coefficients: np.ndarray  # (rows, ROW)


class Series(NamedTuple):
    """A series for one of an `Elementwise` activation's expectations."""

    powers: tuple[int, int]  # h(σ) = σ^first × (σ + knee)^second
    tables: dict[str, Table]  # by dtype
    error: float  # the largest at the nodes, relative to the diagonal, in float64
    cancellation: float  # the sum of the terms' sizes, over the least value on the diagonal


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The series for an activation's kernel, and for its derivative's."""

    name: str
    most: float  # the largest deviation
    value: Series
    slope: Series
    diagonal: tuple[np.ndarray, np.ndarray]  # some variances, and E[φ²] at each

    def __repr__(self) -> str:
        return f"Fit({self.name}, {self.most})"

    @property
    def knee(self) -> float:
        return _KNEE * self.most

    @property
    def fits_float32(self) -> bool:
        return self.value.cancellation < 30 and self.slope.cancellation < 1000


@lru_cache(maxsize=32)
def fit(layer: Elementwise) -> Fit:
    curve, most = layer.function, math.sqrt(layer.max_variance)
    assert isinstance(curve, Curve)
    deviations = _deviations(_DEVIATIONS, most)
    # Where φ(0) = 0 the factors u and v come out of the integral, or small values would be noise.
    power = int(curve.at_zero == 0)
    values = _expectations(curve.chord if power else curve, power, most)
    slopes = _expectations(curve.slope, 0, most)
    value, slope = _series(values, power, most, 0), _series(slopes, 0, most, 1)
    error = max(value.error, slope.error / 50)  # the ratio of the two kinds' tolerances in float32
    if not error < _REFUSE:
        raise ValueError(
            f"the kernel of {layer!r} cannot be fitted; lower its max_variance, or use a function "
            "that is smooth except at 0 and grows no faster than a low power"
        )
    if error > _WARN:
        warnings.warn(
            f"the kernel of {layer!r} is fitted only to {value.error:.0e}, and its NTK to "
            f"{max(value.error, slope.error):.0e}; a lower max_variance may help",
            stacklevel=2,
        )
    diagonal = np.einsum("ii->i", values[..., -1]) * deviations ** (2 * power)
    return Fit(curve.name, most, value, slope, (deviations**2, diagonal))


def _deviations(count: int, most: float) -> np.ndarray:
    """Those at which t is a Chebyshev node, in rising order."""
    share = (chebyshev.chebpts1(count) + 1) / 2 / (1 + _KNEE)
    return _KNEE * most * share / (1 - share)


def _transform(count: int) -> np.ndarray:
    """The matrix from values at the Chebyshev nodes to coefficients."""
    return np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(count), count - 1))


def _expectations(f: Callable[[np.ndarray], np.ndarray], power: int, most: float) -> np.ndarray:
    """E[f(u)f(v)·(uv / σ_x·σ_z)^power] at the nodes, of shape (σ_x, σ_z, y).

    In polar coordinates u = ±σ_x·r·sin β and v = ±σ_z·r·sin(L − β), over sectors of angle L that
    no corner crosses: π − θ where their signs agree, and θ where they differ. The integral along a
    ray depends on the two factors of r alone, so it is fitted first, for all the rays at once.
    """
    nodes, weights = legendre.leggauss(32)
    edges = np.r_[0, 2.0 ** np.arange(-6, 0), np.arange(1, 10)]
    radii = (edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2).ravel()
    mass = (np.diff(edges) * weights[:, None] / 2).ravel() * np.exp(-(radii**2) / 2)
    mass *= radii ** (1 + 2 * power) / (2 * np.pi)
    grid = np.outer(_deviations(_RAY_TERMS, most), radii)
    above, below = (_transform(_RAY_TERMS) @ f(sign * grid) for sign in (1, -1))
    agree = above * mass @ above.T + below * mass @ below.T
    differ = (above * mass @ below.T + below * mass @ above.T) * (-1) ** power

    nodes, weights = legendre.leggauss(_RAYS)
    half = _RAYS // 2
    result = np.zeros((_DEVIATIONS, _DEVIATIONS, _ANGLES))
    for k, sector in enumerate(np.pi / 2 * (1 + chebyshev.chebpts1(_ANGLES))):
        sines = np.sin(sector * (nodes + 1) / 2)
        factors = np.outer(sines, _deviations(_DEVIATIONS, most))
        t = 2 * (1 + _KNEE) * factors / (factors + _KNEE * most) - 1
        basis = np.moveaxis(chebyshev.chebvander(t, _RAY_TERMS - 1), 2, 0)  # (degree, β, σ)
        shares = weights * sector / 2 * (sines * sines[::-1]) ** power
        # The sector's second half is its first with x and z exchanged.
        left = np.reshape(basis[:, :half] * shares[:half, None], (_RAY_TERMS, -1))
        right = basis[:, : half - 1 : -1].reshape(-1, _DEVIATIONS)
        for index, rays in ((k, agree), (~k, differ)):
            part = (rays @ left).reshape(-1, _DEVIATIONS).T @ right
            result[..., index] += part + part.T
    return result


def _series(values: np.ndarray, power: int, most: float, which: int) -> Series:
    """The fewest terms that meet each dtype's target, or that come near the best there is."""
    shifted = _deviations(_DEVIATIONS, most) + _KNEE * most
    root = np.sqrt(np.abs(np.einsum("ii->i", values[..., -1])))
    root = root if root.all() else np.ones_like(root)
    growth = min(range(-2, 3), key=lambda n: np.ptp(np.log(root / shifted**n)))
    values = values / np.outer(shifted**growth, shifted**growth)[..., None]
    sizes = np.outer(root / shifted**growth, root / shifted**growth)[..., None]

    def along_axes(array: np.ndarray, side: np.ndarray, last: np.ndarray) -> np.ndarray:
        return side @ np.tensordot(side, array, 1) @ last.T

    side, last = _transform(_DEVIATIONS), _transform(_ANGLES)
    terms = along_axes(values, side, last)
    terms = (terms + terms.transpose(1, 0, 2)) / 2
    # The last degrees are always dropped, or the series would match the nodes whatever its error.
    terms[-4:] = terms[:, -4:] = terms[..., -12:] = 0
    side, last = np.linalg.inv(side), np.linalg.inv(last)

    def error(kept: np.ndarray) -> float:
        return float(np.max(np.abs(along_axes(kept, side, last) - values) / sizes))

    def above(floor: float) -> np.ndarray:
        return terms * (np.abs(terms) >= floor)

    floors, best, tables = [*sizes.max() * 2.0 ** -np.arange(10, 72), 0], error(terms), {}
    for dtype, targets in _TARGETS.items():
        enough = bisect_left(floors, -max(targets[which], 2 * best), key=lambda f: -error(above(f)))
        tables[dtype] = _table(kept := above(floors[enough]))
    return Series((power, growth), tables, error(kept), float(np.abs(kept).sum() / sizes.min()))


def _table(terms: np.ndarray) -> Table:
    degrees, coefficients = [[0] * (2 + ROW)], [[0.0] * ROW]  # so that it is never empty
    present = np.argwhere((terms != 0) & np.tri(len(terms), dtype=bool)[..., None])
    for (i, j), group in groupby(present.tolist(), key=lambda term: term[:2]):
        ks = [k for *_, k in group]
        for start in range(0, len(ks), ROW):
            row = ks[start : start + ROW]
            filling = [0] * (ROW - len(row))
            degrees.append([i, j, *row, *filling])
            coefficients.append([*terms[i, j, row] / (1 + (i == j)), *filling])
    # Backwards, so that the small terms are summed first.
    return Table(np.array(degrees[::-1]), np.array(coefficients[::-1]))
