"""The CUDA C++ for a program: some constants, its recipes' formulas, and then kernel.cu."""

from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ...plan import Recipe
from ..coefficients import ARCTAN
from ..formulas import FORMULAS, Term, Two, finish_cell, polynomial
from . import tables

ENTRY = "run_stage"
# The formulas say where to fuse. A compiler that chose for itself could round an image's variance
# and its covariance with itself differently. CuPy adds -ftz=true.
OPTIONS = ("--std=c++17", "--fmad=false")


class Variant(NamedTuple):
    """All that the source depends on. Networks with the same recipes use one compiled kernel."""

    recipes: tuple[Recipe, ...]
    dtype: str
    planes: int
    records: bool  # this is a plan's variances program
    on_chip: bool  # slabs are in shared memory, and not in device memory


class Expression:
    """A C++ variable. Arithmetic on it declares another."""

    def __init__(self, writer: "Writer", text: str) -> None:
        self.writer, self.text = writer, text

    def __add__(self, other: "Operand") -> "Expression":
        return self.writer.let("{} + {}", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self.writer.let("{} - {}", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return self.writer.let("{} * {}", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return self.writer.let("{} / {}", self, other)

    def __rtruediv__(self, other: float) -> "Expression":
        return self.writer.let("{} / {}", other, self)

    def __neg__(self) -> "Expression":
        return self.writer.let("-{}", self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Expression | float


class Writer:
    """Collects statements. It is the `Arithmetic` that the formulas run on."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.lines: list[str] = []

    def array(self, name: str, length: int) -> list[Expression]:
        return [Expression(self, f"{name}[{index}]") for index in range(length)]

    def let(self, template: str, *operands: Operand) -> Expression:
        texts = [v.text if isinstance(v, Expression) else f"real({float(v)!r})" for v in operands]
        name = f"v{len(self.lines)}"
        self.lines.append(f"const real {name} = {template.format(*texts)};")
        return Expression(self, name)

    def _call(self, function: str, *operands: Operand) -> Expression:
        suffix = "f" if self.dtype == "float32" else ""
        return self.let(f"{function}{suffix}({', '.join(['{}'] * len(operands))})", *operands)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Expression:
        return self._call("fma", a, b, c)

    def maximum(self, a: Operand, b: Operand) -> Expression:
        """As on the CPU, a NaN in ``b`` comes through, so that an overflow gets reported."""
        if isinstance(b, Expression):
            return self.let("{0} > {1} ? {0} : {1}", a, b)
        return self._call("fmax", a, b)

    def abs(self, a: Expression) -> Expression:
        return self._call("fabs", a)

    def copysign(self, a: Expression, b: Expression) -> Expression:
        return self._call("copysign", a, b)

    def sqrt(self, a: Expression) -> Expression:
        return self._call("sqrt", a)

    def quick_sqrt(self, a: Expression) -> tuple[Expression, float]:
        """rsqrtf is one instruction, and within 2 units in the last place."""
        root = a * self._call("rsqrt", a) if self.dtype == "float32" else self.sqrt(a)
        return root, 1.0

    def exp2(self, a: Expression) -> Expression:
        return self._call("exp2", a)

    def arctan(self, a: Expression) -> Expression:
        return a * polynomial(self, ARCTAN[self.dtype], a * a)

    def table_sum(
        self, values: list[Expression], indices: np.ndarray, numbers: np.ndarray, term: Term
    ) -> Expression:
        total = f"v{len(self.lines)}"
        self.lines += [
            f"real {total} = 0; {{",
            f"const real values[] = {{{', '.join(value.text for value in values)}}};",
            _table("short indices", indices),
            _table("real numbers", numbers.astype(self.dtype)),
            "#pragma unroll 1",
            f"for (int row = 0; row < {len(indices)}; ++row) {{",
        ]
        picked = [Expression(self, f"values[indices[row][{k}]]") for k in range(indices.shape[1])]
        added = term(picked, self.array("numbers[row]", numbers.shape[1]))
        self.lines.append(f"{total} += {added.text}; }} }}")
        return Expression(self, total)


def _table(declared: str, array: np.ndarray) -> str:
    entries = ", ".join(map(repr, array.ravel().tolist()))
    return f"static const {declared}[][{array.shape[1]}] = {{{entries}}};"


_RECIPE = """\
struct Recipe{number} {{
    static constexpr int down = {recipe.window[0]}, across = {recipe.window[1]};
    static constexpr bool skips = {skips:d}, activates = {activates:d};
    static INLINE void finish(
        real* cell, const real* skip, const real* constants, real* x, real* z, bool record) {{
        {body}
    }}
}};"""


def _recipe(number: int, recipe: Recipe, variant: Variant) -> str:
    m = Writer(variant.dtype)

    def summaries(cov: Expression) -> tuple[Two, Two]:
        if variant.records and recipe.activation:
            m.lines.append("if (record) {")
            for k, own in enumerate(FORMULAS[recipe.activation].summarize(m, cov)):
                m.lines.append(f"x[{k}] = z[{k}] = {m.let('{}', own).text};")
            m.lines.append("}")
        x, z = m.array("x", 2), m.array("z", 2)
        return (x[0], x[1]), (z[0], z[1])

    gain, bias, skip_gain = m.array("constants", 3)
    sums = [m.let("{}", value) for value in m.array("cell", variant.planes)]
    skip = m.array("skip", variant.planes)
    cell = finish_cell(m, recipe, sums, (gain, bias, skip_gain), lambda: skip, summaries)
    m.lines += [f"cell[{k}] = {value.text};" for k, value in enumerate(cell)]
    return _RECIPE.format(
        number=number,
        recipe=recipe,
        skips=recipe.skip is not None,
        activates=recipe.activation is not None,
        body="\n        ".join(m.lines),
    )


@lru_cache(maxsize=64)
def source(variant: Variant) -> str:
    single = variant.dtype == "float32"
    # Three blocks' 32×32 slabs fit an H100's shared memory, so their registers should fit too.
    light = single and variant.on_chip and all(recipe.taps <= 3 for recipe in variant.recipes)
    constants = {
        "PLANES": variant.planes,
        "RECORDS": variant.records,
        "ON_CHIP": variant.on_chip,
        "RESIDENT_BLOCKS": 3 if light else 1,
        **tables.CONSTANTS,
    }
    cases = " ".join(f"CASE({number})" for number in range(len(variant.recipes)))
    parts = [
        f"using real = {'float' if single else 'double'};",
        f"#define FMA {'fmaf' if single else 'fma'}",
        "#define INLINE __device__ __forceinline__",
        f"#define EACH_RECIPE(CASE) {cases}",
        *(f"constexpr int {name} = {value:d};" for name, value in constants.items()),
        *(_recipe(number, recipe, variant) for number, recipe in enumerate(variant.recipes)),
        files(__package__).joinpath("kernel.cu").read_text(encoding="ascii"),
    ]
    return "\n".join(parts)
