"""Python operators that write LLVM instructions: integers, loops and SIMD vectors."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from ..coefficients import ARCTAN, EXP2
from ..formulas import Term, polynomial
from .target import Target, load

WORD = 8  # bytes in each entry of a table
_I64, _I32 = ir.IntType(64), ir.IntType(32)
_FLOATS = {"float32": ir.FloatType(), "float64": ir.DoubleType()}


class Int:
    """A 64-bit integer or address. ``address[k]`` is the k-th word there."""

    def __init__(self, builder: ir.IRBuilder, value: "ir.Value | Int | int") -> None:
        self.builder = builder
        self.value: ir.Value = _raw(value)

    def __add__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.add(self.value, _raw(other)))

    def __mul__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.mul(self.value, _raw(other)))

    def __and__(self, other: int) -> "Int":
        return Int(self.builder, self.builder.and_(self.value, _raw(other)))

    def __lt__(self, other: "Int | int") -> ir.Value:
        return self.builder.icmp_signed("<", self.value, _raw(other))

    def __gt__(self, other: "Int | int") -> ir.Value:
        return self.builder.icmp_signed(">", self.value, _raw(other))

    def __getitem__(self, index: "Int | int") -> "Int":
        return Int(self.builder, self.builder.load((self + index * WORD).pointer(_I64)))

    def __setitem__(self, index: "Int | int", word: "Int") -> None:
        self.builder.store(word.value, (self + index * WORD).pointer(_I64))

    def __call__(self, *arguments: "Int") -> None:
        function = self.pointer(ir.FunctionType(ir.VoidType(), [_I64] * len(arguments)))
        self.builder.call(function, [argument.value for argument in arguments])

    def pointer(self, kind: ir.Type) -> ir.Value:
        return self.builder.inttoptr(self.value, kind.as_pointer())


def _raw(value: "ir.Value | Int | int") -> ir.Value:
    return value.value if isinstance(value, Int) else _I64(value) if type(value) is int else value


class Vector:
    """A SIMD register for each *strand*, with one pair of images in each lane."""

    def __init__(self, emitter: "Emitter", parts: list[ir.Value]) -> None:
        self.emitter, self.parts = emitter, parts

    def __add__(self, other: "Operand") -> "Vector":
        return self.emitter.each(self.emitter.builder.fadd, self, other)

    def __sub__(self, other: "Operand") -> "Vector":
        return self.emitter.each(self.emitter.builder.fsub, self, other)

    def __mul__(self, other: "Operand") -> "Vector":
        return self.emitter.each(self.emitter.builder.fmul, self, other)

    def __truediv__(self, other: "Operand") -> "Vector":
        return self.emitter.each(self.emitter.builder.fdiv, self, other)

    def __rtruediv__(self, other: float) -> "Vector":
        return self.emitter.each(self.emitter.builder.fdiv, other, self)

    def __neg__(self) -> "Vector":
        return self.emitter.each(self.emitter.builder.fneg, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Vector | float


class Variable:
    """A `Vector` that can change. It is on the stack until LLVM puts it into registers."""

    def __init__(self, emitter: "Emitter", slots: list[ir.Value]) -> None:
        self.emitter, self.slots = emitter, slots

    def get(self) -> Vector:
        return Vector(self.emitter, [self.emitter.builder.load(slot) for slot in self.slots])

    def set(self, vector: Vector) -> None:
        for slot, part in zip(self.slots, vector.parts, strict=True):
            self.emitter.builder.store(part, slot)


class Emitter:
    """Writes ``void run(int64, ...)``. It is also the `Arithmetic` that the formulas run on."""

    def __init__(self, target: Target, dtype: str, strands: int, arguments: int) -> None:
        self.dtype = dtype
        self.lanes = target.vector_bytes // np.dtype(dtype).itemsize
        self.strands = range(strands)  # those that instructions are being written for
        self._turn = min(strands, target.strands_at_once)
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [_I64] * arguments)
        function = ir.Function(self.module, signature, "run")
        function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = [Int(self.builder, argument) for argument in function.args]
        self._rooms: dict[int, ir.Value] = {}
        self._tables: dict[bytes, ir.Value] = {}

    def finish(self) -> ir.Module:
        self.builder.ret_void()
        return self.module

    def compiled(self) -> Callable[..., None]:
        """Finish, and return the machine code as a function that runs without Python's lock."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(self.arguments))(load(self.finish()))

    # Control

    @contextmanager
    def loop(self, start: Int | int, stop: Int | int, step: int = 1) -> Iterator[Int]:
        builder = self.builder
        before, body, after = builder.block, *(builder.append_basic_block() for _ in range(2))
        builder.cbranch(Int(builder, start) < stop, body, after)
        builder.position_at_end(body)
        counter = builder.phi(_I64)
        yield Int(builder, counter)
        following = Int(builder, counter) + step
        counter.add_incoming(_raw(start), before)
        counter.add_incoming(following.value, builder.block)
        builder.cbranch(following < stop, body, after)
        builder.position_at_end(after)

    def only_if(self, condition: ir.Value) -> AbstractContextManager[None]:
        return self.builder.if_then(condition)

    def in_turns(self) -> Iterator[None]:
        """Write the body of a ``for`` again and again, each time for strands that fit in registers.

        LLVM will not move one turn's loads before the stores of the last, so it spills nothing, and
        the processor still overlaps the turns. Only broadcasts may be brought in from outside.
        """
        every = self.strands
        for first in every[:: self._turn]:
            self.strands = range(first, first + self._turn)
            yield
        self.strands = every

    def choose(self, condition: ir.Value, yes: Int | int, no: Int | int) -> Int:
        return Int(self.builder, self.builder.select(condition, _raw(yes), _raw(no)))

    def variable(self) -> Variable:
        """A vector that starts at zero and outlives a loop."""
        with self.builder.goto_entry_block():
            self.builder.position_at_start(self.builder.block)
            slots = [self.builder.alloca(self._type(self.dtype)) for _ in self.strands]
        variable = Variable(self, slots)
        variable.set(self.constant(0.0))
        return variable

    # Memory. ``stride`` is the bytes from one strand to the next; by default they are adjacent.

    def load(self, address: Int, stride: Int | int | None = None, dtype: str = "") -> Vector:
        kind = self._type(dtype or self.dtype)
        return self._per_strand(
            address, stride, dtype, lambda at: self.builder.load(at.pointer(kind), align=4)
        )

    def broadcast(self, address: Int, stride: int = 0, dtype: str = "") -> Vector:
        kind = self._type(dtype or self.dtype)

        def splat(at: Int) -> ir.Value:
            scalar = self.builder.load(at.pointer(kind.element))
            first = self.builder.insert_element(kind(ir.Undefined), scalar, _I32(0))
            return self.builder.shuffle_vector(first, first, ir.VectorType(_I32, self.lanes)(None))

        return self._per_strand(address, stride, dtype, splat)

    def store(self, vector: Vector, address: Int) -> None:
        parts, kind = iter(vector.parts), vector.parts[0].type
        dtype = "float64" if kind.element == ir.DoubleType() else "float32"
        self._per_strand(
            address, None, dtype, lambda at: self.builder.store(next(parts), at.pointer(kind), 4)
        )

    def prefetch(self, address: Int) -> None:
        """Ask for a cache line. An address outside the program's memory does no harm."""
        to_read, second_cache, as_data = _I32(0), _I32(2), _I32(1)
        pointer = address.pointer(_I64)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, to_read, second_cache, as_data)

    def _per_strand(
        self, address: Int, stride: Int | int | None, dtype: str, access: Callable[[Int], ir.Value]
    ) -> Vector:
        if stride is None:
            stride = self.lanes * np.dtype(dtype or self.dtype).itemsize
        if stride == 0:
            return Vector(self, [access(address)] * len(self.strands))
        return Vector(self, [access(address + stride * strand) for strand in self.strands])

    # Arithmetic

    def _type(self, dtype: str) -> ir.VectorType:
        return ir.VectorType(_FLOATS[dtype], self.lanes)

    def constant(self, value: float) -> Vector:
        return Vector(
            self, [self._type(self.dtype)([float(value)] * self.lanes)] * len(self.strands)
        )

    def each(self, operation: Callable[..., ir.Value], *operands: Operand) -> Vector:
        vectors = [v if isinstance(v, Vector) else self.constant(v) for v in operands]
        return Vector(self, list(map(operation, *(vector.parts for vector in vectors))))

    def call(self, name: str, result: ir.Type, *arguments: Any) -> ir.Value:
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [a.type for a in arguments]), name)
        return self.builder.call(self.module.globals[name], arguments)

    def _intrinsic(self, name: str, *operands: Operand) -> Vector:
        def one(*parts: ir.Value) -> ir.Value:
            kind = parts[0].type
            suffix = f"v{kind.count}{kind.element.intrinsic_name}"
            return self.call(f"llvm.{name}.{suffix}", kind, *parts)

        return self.each(one, *operands)

    def cast(self, vector: Vector, dtype: str) -> Vector:
        convert = self.builder.fpext if dtype == "float64" else self.builder.fptrunc
        return self.each(lambda part: convert(part, self._type(dtype)), vector)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Vector:
        return self._intrinsic("fmuladd", a, b, c)

    def maximum(self, a: Operand, b: Operand) -> Vector:
        builder = self.builder
        return self.each(lambda p, q: builder.select(builder.fcmp_ordered(">", p, q), p, q), a, b)

    def where_greater(self, a: Operand, b: Operand, yes: Operand, no: Operand) -> Vector:
        select, compare = self.builder.select, self.builder.fcmp_ordered
        return self.each(lambda p, q, *either: select(compare(">", p, q), *either), a, b, yes, no)

    def abs(self, a: Vector) -> Vector:
        return self._intrinsic("fabs", a)

    def copysign(self, a: Vector, b: Vector) -> Vector:
        return self._intrinsic("copysign", a, b)

    def sqrt(self, a: Vector) -> Vector:
        return self._intrinsic("sqrt", a)

    def quick_sqrt(self, a: Vector) -> tuple[Vector, float]:
        """AVX-512's square root is far slower than its 14-bit estimate and one Newton step."""
        if self.lanes != 16:
            return self.sqrt(a), 1.0
        name, every_lane = "llvm.x86.avx512.rsqrt14.ps.512", ir.IntType(16)(-1)
        inverse = self.each(lambda part: self.call(name, part.type, part, part, every_lane), a)
        return refined_sqrt(self, a, inverse)

    def arctan(self, a: Vector) -> Vector:
        return a * polynomial(self, ARCTAN[self.dtype], a * a)

    def table_sum(
        self, values: list[Vector], indices: np.ndarray, numbers: np.ndarray, term: Term
    ) -> Vector:
        """The values go to the stack, so that the loop can pick them by their offsets."""
        kind, size = self._type(self.dtype), np.dtype(self.dtype).itemsize
        spacing = len(self.strands) * self.lanes * size
        # The address is that of strand 0, which this turn may not be for.
        first = self._stack(kind, len(values) * len(self.strands))
        first += -self.strands[0] * self.lanes * size
        for index, value in enumerate(values):
            self.store(value, first + index * spacing)
        offsets, weights = self._table(indices * spacing, "int64"), self._table(numbers, self.dtype)
        total = self.variable()
        with self.loop(0, len(indices)) as row:
            picks, own = (
                offsets + row * indices[0].size * WORD,
                weights + row * numbers[0].size * size,
            )
            picked = [self.load(first + picks[k]) for k in range(indices.shape[1])]
            row_numbers = [self.broadcast(own + k * size) for k in range(numbers.shape[1])]
            total.set(total.get() + term(picked, row_numbers))
        return total.get()

    def table_spread(
        self,
        values: list[Vector],
        indices: np.ndarray,
        numbers: np.ndarray,
        terms: Callable[[list[Vector], list[Vector]], list[Vector]],
    ) -> list[Vector]:
        """The sums follow the values on the stack."""
        kind, size = self._type(self.dtype), np.dtype(self.dtype).itemsize
        spacing = len(self.strands) * self.lanes * size
        first = self._stack(kind, 2 * len(values) * len(self.strands))
        first += -self.strands[0] * self.lanes * size
        sums = first + len(values) * spacing
        for index, value in enumerate([*values, *[self.constant(0.0)] * len(values)]):
            self.store(value, first + index * spacing)
        offsets, weights = self._table(indices * spacing, "int64"), self._table(numbers, self.dtype)
        with self.loop(0, len(indices)) as row:
            picks = [offsets[row * indices.shape[1] + k] for k in range(indices.shape[1])]
            own = weights + row * numbers[0].size * size
            row_numbers = [self.broadcast(own + k * size) for k in range(numbers.shape[1])]
            parts = terms([self.load(first + pick) for pick in picks], row_numbers)
            for pick, part in zip(picks, parts, strict=True):
                self.store(self.load(sums + pick) + part, sums + pick)
        return [self.load(sums + index * spacing) for index in range(len(values))]

    def _stack(self, kind: ir.Type, count: int) -> Int:
        """Room that every call with the same count shares."""
        if count not in self._rooms:
            with self.builder.goto_entry_block():
                self.builder.position_at_start(self.builder.block)
                self._rooms[count] = self.builder.alloca(ir.ArrayType(kind, count))
        return Int(self.builder, self.builder.ptrtoint(self._rooms[count], _I64))

    def _table(self, array: np.ndarray, dtype: str) -> Int:
        """The address of a constant array, which is kept with the machine code."""
        data = np.ascontiguousarray(array, dtype).tobytes()
        if data not in self._tables:
            kind = ir.ArrayType(ir.IntType(8), len(data))
            table = ir.GlobalVariable(self.module, kind, f"table{len(self._tables)}")
            table.initializer, table.global_constant = kind(bytearray(data)), True
            table.linkage, table.align = "private", WORD
            self._tables[data] = table
        return Int(self.builder, self.builder.ptrtoint(self._tables[data], _I64))

    def exp2(self, a: Vector) -> Vector:
        info = np.finfo(self.dtype)
        a = self.maximum(float(info.minexp), a)
        whole = self._intrinsic("ceil", a)
        # Adding 2^nmant leaves the biased exponent in the low bits, to be shifted into place.
        biased = whole + float(2**info.nmant + info.maxexp - 1)
        bits = ir.VectorType(ir.IntType(info.bits), self.lanes)
        builder, shift = self.builder, bits([info.nmant] * self.lanes)
        power = self.each(
            lambda part: builder.bitcast(
                builder.shl(builder.bitcast(part, bits), shift), part.type
            ),
            biased,
        )
        fraction = a - whole
        return self.fma(power * fraction, polynomial(self, EXP2[self.dtype], fraction), power)


def refined_sqrt(m: Emitter, a: Vector, inverse: Vector) -> tuple[Vector, float]:
    """`quick_sqrt` from an estimate of 1/√a, with twice its number of correct bits.

    It gives 2√a and leaves the half to the caller's coefficients, which saves 4 to 8% of a pass.
    """
    root = a * inverse
    return root * m.fma(-root, inverse, 3.0), 0.5
