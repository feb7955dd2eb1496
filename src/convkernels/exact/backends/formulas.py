"""The activations, written once for every back end.

A formula is plain arithmetic on symbolic values. The CPU back end runs it on values that emit SIMD
instructions, and the CUDA back end on values that emit C++. Each has two halves: `summarize` turns
one image's variance at one pixel into two numbers, once per image, and `apply` turns a cell's
covariance and the two images' summaries into E[φ(u)φ(v)] and E[φ′(u)φ′(v)].
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..plan import Recipe
from ..plan.quadrature import Series
from .coefficients import EXP2, RELU_ANGLE, RELU_VALUE

Value = Any  # supports + − × / with other values and with floats
Two = tuple[Value, Value]
Term = Callable[[list[Value], list[Value]], Value]


class Arithmetic(Protocol):
    """What a back end supplies. It must not reorder or fuse operations by itself."""

    dtype: str

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        """a·b + c"""

    def maximum(self, a: Value, b: Value) -> Value: ...

    def abs(self, a: Value) -> Value: ...

    def copysign(self, a: Value, b: Value) -> Value: ...

    def sqrt(self, a: Value) -> Value:
        """Correctly rounded."""

    def quick_sqrt(self, a: Value) -> tuple[Value, float]:
        """√a as a value times a constant, to a few units in the last place, for a normal a > 0."""

    def exp2(self, a: Value) -> Value:
        """For a ≤ 0."""

    def arctan(self, a: Value) -> Value:
        """For |a| ≤ 1."""

    def table_sum(
        self, values: list[Value], indices: np.ndarray, numbers: np.ndarray, term: Term
    ) -> Value:
        """Σ term(the values at indices[row], numbers[row]), as a loop: the rows may be many."""


def polynomial(m: Arithmetic, coefficients: Sequence[float], x: Value) -> Value:
    if hasattr(m, "polynomial"):  # see tracing.py
        return m.polynomial(coefficients, x)
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = m.fma(total, x, coefficient)
    return total


def _tiny(m: Arithmetic) -> float:
    return float(np.finfo(m.dtype).tiny)


def _deviation(m: Arithmetic, variance: Value) -> Two:
    """σ and 1/σ. The latter is rounded up, so that variance / σ² is never below 1.

    Two equal neighbourhoods then have ρ = 1 exactly. The NTK has a square-root singularity there,
    which would turn a rounding error of 1e-7 into 1e-4 in every layer.
    """
    above_one = 1 + 2 * float(np.finfo(m.dtype).eps)
    # Infinity, which gets reported, if 1/σ² could be denormal; that would give a silent ρ = 0.
    sigma = m.sqrt(m.maximum(0.0, variance * 4.0)) * 0.5
    return sigma, m.sqrt(above_one / m.maximum(variance, _tiny(m)))


def _gap(m: Arithmetic, s: Value, x: Two, z: Two) -> Value:
    """w = 1 − ρ, one operation after s, since the product of the summaries need not wait for it.

    That shortens the run of dependent instructions, which is what the processor must overlap.
    """
    return m.maximum(m.fma(-s, x[1] * z[1], 1.0), _tiny(m))


def _relu(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """Twice the expectations: s + σ_x·σ_z·(sin θ − θ cos θ)/π and 1 − θ/π, where cos θ = ρ."""
    size = m.abs(s) if recipe.signed else s
    w, u = _gap(m, size, x, z), m.fma(x[0], z[0], -size)
    root, factor = m.quick_sqrt(w)  # the factor costs nothing in the coefficients
    of_value, of_angle = ([factor * c for c in fit[m.dtype]] for fit in (RELU_VALUE, RELU_ANGLE))
    rectified = m.maximum(0.0, s) if recipe.signed else s
    value = m.fma(u * polynomial(m, of_value, w), root, rectified)
    angle = polynomial(m, of_angle, w)
    if recipe.signed:  # θ(−ρ) = π − θ(ρ)
        return value, 0.5 + m.copysign(m.fma(-root, angle, 0.5), s)
    return value, m.fma(-root, angle, 1.0)


def _leaky_relu(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """Twice the expectations, from φ(u) = a·u + (1 − a)·max(u, 0)."""
    a = recipe.parameter
    value, slope = _relu(m, recipe, s, x, z)
    return m.fma(value, (1 - a) ** 2, s * (2 * a)), m.fma(slope, (1 - a) ** 2, 2 * a)


def _exponential(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    gamma = recipe.parameter
    decay = m.exp2(_gap(m, s, x, z) * (-gamma / math.log(2)))
    return x[0] * z[0] * decay, decay * gamma


def _determinant(m: Arithmetic, s: Value, p: Value, q: Value) -> Value:
    return m.maximum(p * q - s * s, 0.0)  # unfused, so that it is exactly 0 where p = q = s


def _variance_and_root(factor: float) -> Callable[[Arithmetic, Value], Two]:
    def summarize(m: Arithmetic, variance: Value) -> Two:
        # NaN, which gets reported, if a determinant could overflow; infinity would give a silent 0.
        checked = variance + (variance * variance * 8.0) * 0.0
        return checked, m.sqrt(m.fma(variance, factor, 1.0))

    return summarize


def _erf(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """(2/π)·arcsin(2s / √((1+2p)(1+2q))), as a half angle, which stays accurate near ρ = 1."""
    (p, root_p), (q, root_q) = x, z
    side = m.sqrt(m.fma(_determinant(m, s, p, q), 4.0, m.fma(p + q, 2.0, 1.0)))
    half_angle = m.arctan((s + s) / m.fma(root_p, root_q, side))
    return half_angle * (4 / math.pi), (4 / math.pi) / side


def _gelu(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """Tsuchida et al. 2021, with the same half angle."""
    (p, root_p), (q, root_q) = x, z
    side = m.sqrt(_determinant(m, s, p, q) + (p + q + 1.0))
    hypotenuse = root_p * root_q
    angle = m.fma(m.arctan(s / (side + hypotenuse)), 2.0, math.pi / 2)
    tangent, inverse = s / side, 1.0 / (hypotenuse * hypotenuse)
    value = m.fma(s, angle, m.fma(p * q * inverse, side, s * inverse * tangent))
    slope = m.fma(tangent, m.fma(p + q + 2.0, inverse, 1.0 / (side * side)), angle)
    return value * (0.5 / math.pi), slope * (0.5 / math.pi)


def _arcsine(m: Arithmetic, s: Value, x: Two, z: Two, slack: float = 0.0) -> Value:
    """(2/π)·arcsin ρ, as a half angle. Where 1 − ρ² is within the slack, ρ counts as ±1."""
    w = _gap(m, m.abs(s), x, z)
    cosine = m.sqrt(m.maximum(m.fma(w, m.fma(w, -1.0, 2.0), -slack), 0.0))
    # σ_x·σ_z·0 is NaN where a variance has overflowed, which would otherwise give a silent 0.
    rho = m.fma(s, x[1] * z[1], x[0] * z[0] * 0.0)
    return m.arctan(rho / (cosine + 1.0)) * (4 / math.pi)


def _sign(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """Parallel neighbourhoods miss ρ = ±1 by a rounding error, whose root would be the error."""
    return _arcsine(m, s, x, z, slack=16 * float(np.finfo(m.dtype).eps)), s * 0.0


def _half_variance(m: Arithmetic, variance: Value) -> Two:
    half = m.fma(variance, 0.5, variance * 0.0)  # NaN, which gets reported, after an overflow
    return half, half


def _wave(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """E[sin u sin v] and E[cos u cos v] are exp(−(p + q)/2) times sinh s and cosh s."""
    odd, even = recipe.coefficients
    size, rate = m.abs(s), recipe.parameter / math.log(2)
    envelope = m.exp2(m.maximum(0.0, x[0] + z[0] - size) * -rate)
    # sinh |s| / exp |s| = (1 − 2^power)/2. Its part down to a power of −1 is a polynomial, since
    # subtracting from 1 would leave a small covariance with few digits.
    power = size * (-2 * rate)
    first = m.maximum(-1.0, power)
    near = first * polynomial(m, EXP2[m.dtype], first)
    half = m.fma(near + 1.0, m.exp2(power - first) - 1.0, near) * -0.5
    sines, cosines = m.copysign(half, s) * envelope, m.fma(-half, envelope, envelope)
    slope = m.fma(cosines, odd, sines * even) * recipe.parameter
    return m.fma(sines, odd, cosines * even), slope


def _inverse_deviation(m: Arithmetic, variance: Value) -> Two:
    """1/σ, or 0 where σ is 0."""
    inverse = m.sqrt(m.maximum(0.0, variance)) / m.maximum(variance, _tiny(m))
    return inverse, inverse


def _layer_norm(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    factor = x[0] * z[0]
    return s * factor, factor


def _fitted(m: Arithmetic, recipe: Recipe, s: Value, x: Two, z: Two) -> Two:
    """The series of `plan.quadrature`. Beyond the deviations that it is for, it gives NaN."""
    fit = recipe.fit
    assert fit is not None
    deviations, stretch = (x[0], z[0]), 2 * (fit.most + fit.knee) / fit.most
    variables = [
        m.fma(sigma / (sigma + fit.knee), stretch, m.sqrt(-sigma + fit.most * 1.000001) * 0.0) - 1.0
        for sigma in deviations
    ] + [_arcsine(m, s, x, z)]

    def term(picked: list[Value], coefficients: list[Value]) -> Value:
        x_i, z_j, x_j, z_i, *of_y = picked
        total = of_y[0] * coefficients[0]
        for value, coefficient in zip(of_y[1:], coefficients[1:], strict=True):
            total = m.fma(value, coefficient, total)
        return total * (x_i * z_j + x_j * z_i)  # unfused, so that x and z may be exchanged

    every = np.r_[fit.value.tables[m.dtype].degrees, fit.slope.tables[m.dtype].degrees]
    side = int(every[:, 0].max()) + 1
    counts = side, side, int(every[:, 2:].max()) + 1
    values = [t for v, n in zip(variables, counts, strict=True) for t in _chebyshev(m, v, n)]

    def evaluate(series: Series) -> Value:
        degrees, coefficients = series.tables[m.dtype]
        i, j, k = degrees[:, 0], degrees[:, 1], degrees[:, 2:]
        total = m.table_sum(
            values, np.c_[i, side + j, j, side + i, 2 * side + k], coefficients, term
        )
        shifted = (x[0] + fit.knee) * (z[0] + fit.knee)
        for factor, power in zip((x[0] * z[0], shifted), series.powers, strict=True):
            for _ in range(abs(power)):
                total = total * factor if power > 0 else total / factor
        return total

    return evaluate(fit.value), evaluate(fit.slope)


def _chebyshev(m: Arithmetic, t: Value, count: int) -> list[Value]:
    """T_0(t) to T_{count − 1}(t). All are NaN if t is."""
    values, twice = [m.fma(t, 0.0, 1.0), t], t + t
    while len(values) < count:
        values.append(m.fma(twice, values[-1], -values[-2]))
    return values[:count]


class Formula(NamedTuple):
    """An activation's two halves."""

    summarize: Callable[[Arithmetic, Value], Two]
    apply: Callable[[Arithmetic, Recipe, Value, Two, Two], Two]
    steep: bool = False  # whether the value too, and not only the slope, can be steep at ρ = 1


FORMULAS = {
    "relu": Formula(_deviation, _relu),
    "leaky_relu": Formula(_deviation, _leaky_relu),
    "exponential": Formula(_deviation, _exponential),
    "erf": Formula(_variance_and_root(2.0), _erf, steep=True),
    "gelu": Formula(_variance_and_root(1.0), _gelu, steep=True),
    "sign": Formula(_deviation, _sign, steep=True),
    "wave": Formula(_half_variance, _wave, steep=True),
    "layer_norm": Formula(_inverse_deviation, _layer_norm),
    "fitted": Formula(_deviation, _fitted, steep=True),
}


def finish_cell(
    m: Arithmetic,
    recipe: Recipe,
    sums: list[Value],
    constants: tuple[Value, Value, Value],
    skip: Callable[[], list[Value]],
    summaries: Callable[[Value], tuple[Two, Two]],
) -> list[Value]:
    """Everything in a `Pass` after the sum over taps. A cell is [K] or [K, Θ].

    ``constants`` are the gain, bias and skip gain. ``skip`` loads the residual's cell, and
    ``summaries`` gives x's and z's, being told K in case they must first be worked out from it.
    """
    gain, bias, skip_gain = constants

    def joined(cell: list[Value]) -> list[Value]:
        return [m.fma(other, skip_gain, own) for other, own in zip(skip(), cell, strict=True)]

    cov, *ntk = sums
    if recipe.affine:
        cov, ntk = m.fma(cov, gain, bias), [t * gain for t in ntk]
    added = cov
    if recipe.rates and ntk:
        added = m.fma(sums[0] * gain, recipe.rates[0], bias * recipe.rates[1])
    cell = [cov, *(t + added if recipe.weighted else t for t in ntk)]
    if recipe.skip == "before":
        cell = joined(cell)
    if recipe.activation:
        value, slope = FORMULAS[recipe.activation].apply(m, recipe, cell[0], *summaries(cell[0]))
        cell = [value, *(t * slope for t in cell[1:])]
    return joined(cell) if recipe.skip == "after" else cell
