"""What the planner must know about each activation. The formulas are in `backends.formulas`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ... import layers as L
from .quadrature import Fit, fit


class Traits(NamedTuple):
    """What the engines need to know of an activation."""

    formula: str
    parameter: float
    # If scaling the input's covariance scales the output's alike, the constant that the formula
    # leaves out. Otherwise None: the formula must be given true values.
    factor: float | None
    positive: bool  # K ≥ 0 afterwards whatever came before
    variance: Callable[[np.ndarray], np.ndarray]  # the output's, roughly, for choosing scales
    coefficients: tuple[float, ...] = ()  # for a formula that needs more than a parameter
    fit: Fit | None = None
    keeps_sign: bool = True  # K ≥ 0 afterwards if it was so before
    fits_float32: bool = True


def traits(layer: L.Activation | L.LayerNorm) -> Traits:
    match layer:
        case L.ReLU():
            return Traits("relu", 0.0, 0.5, True, lambda v: v / 2)
        case L.LeakyReLU(slope):
            return Traits("leaky_relu", slope, 0.5, False, lambda v: v * (1 + slope * slope) / 2)
        case L.Exponential(gamma):
            return Traits("exponential", gamma, 1.0, True, lambda v: v)
        case L.Erf():
            return Traits("erf", 0.0, None, False, lambda v: 2 / np.pi * np.arcsin(v / (0.5 + v)))
        case L.GELU():
            return Traits("gelu", 0.0, None, False, lambda v: v * (0.5 - 0.25 / (1 + 2 * v)))
        case L.Abs():
            return traits(L.LeakyReLU(-1))._replace(positive=True)
        case L.Sign():  # as steep at ρ = 1 as an NTK, which in float32 would cost it four digits
            return Traits("sign", 0.0, None, False, np.sign, fits_float32=False)
        case L.Sin() | L.Cos():
            return _wave(layer)
        case L.Elementwise():
            return _fitted(fit(layer))
        case L.LayerNorm():
            return Traits("layer_norm", 0.0, None, False, np.sign)
    raise TypeError(f"{type(layer).__name__} is not one of the library's activations")


def _wave(layer: L.Wave) -> Traits:
    """The wave is a sum of sin(b·u) and cos(b·u), which are uncorrelated."""
    squares = [(layer.a * f(layer.c)) * (layer.a * f(layer.c)) for f in (math.cos, math.sin)]
    odd, even = squares if isinstance(layer, L.Sin) else squares[::-1]
    rate = layer.b * layer.b

    def variance(v: np.ndarray) -> np.ndarray:
        return even + (even - odd) * np.expm1(-2 * rate * v) / 2

    return Traits("wave", rate, None, False, variance, (odd, even))


def _fitted(found: Fit) -> Traits:
    def variance(v: np.ndarray) -> np.ndarray:
        return np.interp(v, *found.diagonal)

    own = Traits("fitted", 0.0, None, False, variance, fit=found)
    return own._replace(keeps_sign=False, fits_float32=found.fits_float32)
