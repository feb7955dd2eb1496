"""What the planner must know about each activation. The formulas are in `backends.formulas`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import layers as L


class Traits(NamedTuple):
    formula: str
    parameter: float
    # If scaling the input's covariance scales the output's alike, the constant that the formula
    # leaves out. Otherwise None: the formula must be given true values.
    factor: float | None
    positive: bool  # K ≥ 0 afterwards whatever came before; every activation keeps K ≥ 0
    variance: Callable[[np.ndarray], np.ndarray]  # the output's, roughly, for choosing scales


def traits(layer: L.Activation) -> Traits:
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
    raise TypeError(f"{type(layer).__name__} is not one of the library's activations")
