"""The CUDA C++ that the kernels with slabs in registers begin with: constants and formulas."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from ...plan import Recipe
from ..formulas import FORMULAS, Two, finish_cell
from .device import Code
from .source import Expression, Operand, Writer

# The others divide, which is a call, and a call would push the slab out of the registers.
_ACTIVATIONS = (None, "relu", "leaky_relu", "exponential")

_RECIPE = """\
struct {name} {{
    static constexpr bool activates = {activates:d};
    static INLINE void finish(real* cell, const real* skip, const real* constants, real* x, real* z)
    {{
        {body}
    }}
}};"""


def has_formula(recipe: Recipe) -> bool:
    """False too for a recipe with any part that is not named here."""
    parts = recipe.taps, recipe.weighted, recipe.affine, recipe.skip, recipe.activation
    known = Recipe(*parts, recipe.parameter, recipe.signed)
    return recipe == known and recipe.activation in _ACTIVATIONS


class _QuickWriter(Writer):
    """Spares two instructions a cell, since the GPU's square root can take 0."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__("float32")
        self._gap_within_one = recipe.activation != "exponential" or not recipe.signed
        self._fused: dict[Operand, tuple[Operand, Operand, Operand]] = {}

    def fma(self, a: Operand, b: Operand, c: Operand) -> Expression:
        result = super().fma(a, b, c)
        self._fused[result] = a, b, c
        return result

    def maximum(self, a: Operand, b: Operand) -> Expression:
        """The floor under 1 − ρ becomes a clamp to [0, 1], which is a flag on its instruction."""
        if self._gap_within_one and a in self._fused and b == float(np.finfo(self.dtype).tiny):
            return self.let("clamped_fma({}, {}, {})", *self._fused[a])
        return super().maximum(a, b)

    def quick_sqrt(self, a: Expression) -> tuple[Expression, float]:
        return self.let("quick_sqrt({})", a), 1.0


def plain_recipe(name: str, recipe: Recipe, planes: int, records: bool) -> str:
    """For cells of [K, Θ]. With ``records`` it leaves the image's summary in ``x``."""
    m = _QuickWriter(recipe)

    def summaries(cov: Expression) -> tuple[Two, Two]:
        if records and recipe.activation:
            exact = Writer(m.dtype)
            exact.lines = m.lines
            for k, own in enumerate(FORMULAS[recipe.activation].summarize(exact, cov)):
                m.lines.append(f"x[{k}] = z[{k}] = {own.text};")
        return _two(m, "x"), _two(m, "z")

    gain, bias, skip_gain = m.array("constants", 3)
    sums, skip = [m.let("{}", each) for each in m.array("cell", planes)], m.array("skip", planes)
    cell = finish_cell(m, recipe, sums, (gain, bias, skip_gain), lambda: skip, summaries)
    return _struct(name, recipe, m, cell)


def summed_recipe(name: str, recipe: Recipe, planes: int) -> str:
    """For cells of [K, K + Θ], and a layer with weights and no residual."""
    m = _QuickWriter(recipe)
    gain, bias = _two(m, "constants")
    cov, *ntk = (
        m.fma(each, gain, bias) if recipe.affine else m.let("{}", each)
        for each in m.array("cell", planes)
    )
    value, slope = cov, 1.0
    if recipe.activation:
        value, slope = FORMULAS[recipe.activation].apply(m, recipe, cov, _two(m, "x"), _two(m, "z"))
    return _struct(name, recipe, m, [value, *(m.fma(each, slope, value) for each in ntk)])


def _two(m: Writer, name: str) -> Two:
    first, second = m.array(name, 2)
    return first, second


def _struct(name: str, recipe: Recipe, m: Writer, cell: list[Expression]) -> str:
    lines = [*m.lines, *(f"cell[{k}] = {value.text};" for k, value in enumerate(cell))]
    activates = recipe.activation is not None
    return _RECIPE.format(name=name, activates=activates, body="\n        ".join(lines))


def assemble(file: str, entry: str, constants: Mapping[str, int], parts: Iterable[str]) -> Code:
    declared = (f"constexpr int {name} = {value:d};" for name, value in constants.items())
    return Code(entry, "\n".join([_text("registers.cuh"), *declared, *parts, _text(file)]))


@cache
def _text(file: str) -> str:
    return files(__package__).joinpath(file).read_text(encoding="ascii")
