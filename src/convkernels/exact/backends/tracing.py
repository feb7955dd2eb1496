"""Differentiate a formula by running it: an `Arithmetic` that notes each operation's rule.

At a corner, a variable that only equals a constant bound has no derivative, and 0 counts as
negative. So a correlation that is held at 1 has none, which keeps the diagonal finite.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Protocol

import numpy as np

from .formulas import Arithmetic, Term, Value, polynomial

# From a result's adjoint to its share in an operand's: a factor, or a function.
_Rule = Value | Callable[[Value], Value]


class Selecting(Arithmetic, Protocol):
    """What a back end supplies for derivatives."""

    def where_greater(self, a: Value, b: Value, yes: Value, no: Value) -> Value:
        """``yes`` where a > b, and otherwise ``no``, whatever the other one holds."""

    def table_spread(
        self,
        values: list[Value],
        indices: np.ndarray,
        numbers: np.ndarray,
        terms: Callable[[list[Value], list[Value]], list[Value]],
    ) -> list[Value]:
        """As `table_sum`, but with a term for each value picked, and a sum for each value."""


class Traced:
    """A value, and whether it depends on a variable. Operands are these or floats."""

    def __init__(self, trace: "Trace", value: Value, varies: bool) -> None:
        self.trace, self.value, self.varies = trace, value, varies

    def __add__(self, other: Value) -> "Traced":
        return self.trace.note(self.value + _raw(other), (self, _same), (other, _same))

    def __sub__(self, other: Value) -> "Traced":
        return self.trace.note(self.value - _raw(other), (self, _same), (other, _negated))

    def __rsub__(self, other: float) -> "Traced":
        return -self + other

    def __neg__(self) -> "Traced":
        return self.trace.note(-self.value, (self, _negated))

    def __mul__(self, other: Value) -> "Traced":
        return self.trace.note(self.value * _raw(other), (self, _raw(other)), (other, self.value))

    def __truediv__(self, other: Value) -> "Traced":
        return self.trace.divide(self, other)

    def __rtruediv__(self, other: float) -> "Traced":
        return self.trace.divide(other, self)

    __radd__, __rmul__ = __add__, __mul__


def _raw(operand: Value) -> Value:
    return operand.value if isinstance(operand, Traced) else operand


def _same(adjoint: Value) -> Value:
    return adjoint


def _negated(adjoint: Value) -> Value:
    return -adjoint


class Trace:
    """The `Arithmetic` of `Traced` values. ``m`` does the operations, both ways."""

    def __init__(self, m: Selecting) -> None:
        self.m, self.dtype = m, m.dtype
        self._notes: list[tuple[Traced, Traced, _Rule]] = []  # result, operand, rule

    def variable(self, value: Value) -> Traced:
        return Traced(self, value, varies=True)

    def fixed(self, value: Value) -> Traced:
        return Traced(self, value, varies=False)

    def note(self, value: Value, *operands: tuple[Value, _Rule]) -> Traced:
        varying = [(each, rule) for each, rule in operands if getattr(each, "varies", False)]
        result = Traced(self, value, bool(varying))
        self._notes += [(result, each, rule) for each, rule in varying]
        return result

    def adjoints(self, seeds: Iterable[tuple[Value, Value]]) -> dict[Traced, Value]:
        """From some (result, adjoint)s, the adjoint of every variable that they depend on."""
        found: dict[Traced, Value] = {}

        def add(value: Traced, adjoint: Value, rule: _Rule) -> None:
            if callable(rule):
                found[value] = found[value] + rule(adjoint) if value in found else rule(adjoint)
            elif value in found:
                found[value] = self.m.fma(adjoint, rule, found[value])
            else:
                found[value] = adjoint * rule

        for result, adjoint in seeds:
            if isinstance(result, Traced):
                add(result, adjoint, _same)
        for result, operand, rule in reversed(self._notes):
            if result in found:
                add(operand, found[result], rule)
        return found

    def divide(self, a: Value, b: Value) -> Traced:
        below = _raw(b)
        quotient = _raw(a) / below
        # In this order, since quotient / below can overflow where the adjoint is tiny.
        return self.note(quotient, (a, lambda g: g / below), (b, lambda g: -(g / below) * quotient))

    def fma(self, a: Value, b: Value, c: Value) -> Traced:
        total = self.m.fma(_raw(a), _raw(b), _raw(c))
        return self.note(total, (a, _raw(b)), (b, _raw(a)), (c, _same))

    def polynomial(self, coefficients: Sequence[float], x: Value) -> Traced:
        """As one operation. Step by step, the way back takes twice as many, and more registers."""
        slopes = [power * each for power, each in enumerate(coefficients)][1:] or [0.0]
        value, slope = (polynomial(self.m, each, _raw(x)) for each in (coefficients, slopes))
        return self.note(value, (x, slope))

    def maximum(self, a: Value, b: Value) -> Traced:
        value, where = self.m.maximum(_raw(a), _raw(b)), self.m.where_greater
        a, b = (a, b) if getattr(a, "varies", False) else (b, a)
        return self.note(
            value,
            (a, lambda g: where(_raw(a), _raw(b), g, 0.0)),
            (b, lambda g: where(_raw(a), _raw(b), 0.0, g)),
        )

    def _sign_of(self, a: Value) -> _Rule:
        return lambda g: self.m.where_greater(_raw(a), 0.0, g, -g)

    def abs(self, a: Value) -> Traced:
        return self.note(self.m.abs(_raw(a)), (a, self._sign_of(a)))

    def copysign(self, a: Value, b: Value) -> Traced:
        """``a`` is taken for a magnitude, even where rounding has left it just below 0."""
        return self.note(self.m.copysign(_raw(a), _raw(b)), (a, self._sign_of(b)))

    def sqrt(self, a: Value) -> Traced:
        root, least = self.m.sqrt(_raw(a)), math.sqrt(np.finfo(self.dtype).tiny)
        return self.note(root, (a, lambda g: g * 0.5 / self.m.maximum(root, least)))

    def quick_sqrt(self, a: Value) -> tuple[Traced, float]:
        root, factor = self.m.quick_sqrt(_raw(a))
        return self.note(root, (a, (0.5 / factor**2) / root)), factor

    def exp2(self, a: Value) -> Traced:
        power = self.m.exp2(_raw(a))
        return self.note(power, (a, power * math.log(2)))

    def arctan(self, a: Value) -> Traced:
        tangent = _raw(a)
        return self.note(self.m.arctan(tangent), (a, 1.0 / self.m.fma(tangent, tangent, 1.0)))

    def table_sum(
        self, values: list[Value], indices: np.ndarray, numbers: np.ndarray, term: Term
    ) -> Traced:
        def partials(picked: list[Value], row: list[Value]) -> list[Value]:
            outer, self._notes = self._notes, []  # the term is written for this very trace
            variables = [self.variable(value) for value in picked]
            found = self.adjoints([(term(variables, [self.fixed(n) for n in row]), 1.0)])
            self._notes = outer
            return [found[each] for each in variables]

        def plain(picked: list[Value], row: list[Value]) -> Value:
            return term(*([self.fixed(value) for value in each] for each in (picked, row))).value

        raw = [_raw(value) for value in values]
        spread = cache(partial(self.m.table_spread, raw, indices, numbers, partials))  # if needed
        rules = [lambda g, k=k: g * spread()[k] for k in range(len(values))]
        total = self.m.table_sum(raw, indices, numbers, plain)
        return self.note(total, *zip(values, rules, strict=True))
