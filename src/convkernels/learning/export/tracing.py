"""Arrays that write down what NumPy does to them, as ONNX operators.

Each holds its values for one example too. NumPy works those out, and so settles every shape and
dtype. No branch can depend on them, since a traced array has no truth value.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .graph import Graph

_MANY_ROWS = 16  # from which it pays to gather whole columns, and not one entry at a time
_RUN = 120  # entries; ONNX Runtime finds their least several times sooner than its index


class Untraceable(TypeError):
    """Some array code has no form in ONNX."""


class Traced(NDArrayOperatorsMixin):
    """A value in a `Graph`. It takes over NumPy's functions, as CuPy's arrays do."""

    def __init__(self, graph: Graph, name: str, example: Any) -> None:
        self.graph, self.name, self.example = graph, name, np.asarray(example)
        self.shape, self.dtype, self.ndim = np.shape(example), self.example.dtype, np.ndim(example)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise Untraceable("a traced array was used as one of NumPy's own")

    def __bool__(self) -> bool:
        raise Untraceable("a branch depends on a picture's values")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__":
            raise Untraceable(f"{ufunc.__name__}.{method} has no form in ONNX")
        result = _elementwise(ufunc, inputs)
        if out is None:
            return result
        out[0].name, out[0].example = (
            _name(self.graph, result, out[0].dtype),
            result.example.astype(out[0].dtype),
        )
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.asarray:  # with like=
            return constant(self.graph, np.asarray(*args, **kwargs))
        if function not in _FUNCTIONS:
            raise Untraceable(f"{function.__name__} has no form in ONNX")
        return _FUNCTIONS[function](*args, **kwargs)

    def then(self, example: Any, operator: str, *others: Any, **attributes: Any) -> "Traced":
        """Return the operator's result for this and other inputs. ``example`` is NumPy's."""
        names = [each.name if isinstance(each, Traced) else each for each in others]
        return Traced(
            self.graph, self.graph.add(operator, self.name, *names, **attributes), example
        )

    def astype(self, dtype: Any, **layout: Any) -> "Traced":
        return Traced(
            self.graph, _name(self.graph, self, dtype), self.example.astype(dtype, copy=False)
        )

    def copy(self) -> "Traced":
        return Traced(self.graph, self.name, self.example)

    def reshape(self, *shape: Any) -> "Traced":
        example = self.example.reshape(*shape)
        if example.shape == self.shape:
            return self.copy()
        return self.then(example, "Reshape", _integers(example.shape), allowzero=1)

    def transpose(self, *axes: int) -> "Traced":
        order = list(axes or range(self.ndim)[::-1])
        return self.then(self.example.transpose(order), "Transpose", perm=order)

    T = property(transpose)

    def swapaxes(self, first: int, second: int) -> "Traced":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(*order)

    def take(self, indices: Any, axis: int) -> "Traced":
        example = self.example.take(_example(indices), axis)
        if self.ndim == 2 and axis == 1 and example.ndim == 2 and len(self) >= _MANY_ROWS:
            return self.T.take(indices, 0).T
        return self.then(example, "Gather", _name(self.graph, indices), axis=axis)

    def __getitem__(self, key: Any) -> "Traced":
        """Slices, whole numbers and new axes, or else slices and one array of indices."""
        key = key if isinstance(key, tuple) else (key,)
        example = self.example[tuple(map(_example, key))]
        parts = [each for each in key if each is not None]
        for at in (at for at, each in enumerate(parts) if each is ...):
            parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
        picks = [_example(each) for each in parts if not isinstance(each, slice)]
        if any(np.ndim(each) for each in picks) and (
            len(picks) > 1 or np.asarray(picks[0]).dtype == bool
        ):
            raise Untraceable("a mask, or several arrays of indices, have no form in ONNX")
        result = self
        for axis, part in reversed(list(enumerate(parts))):
            result = (
                result._slice(part, axis) if isinstance(part, slice) else result.take(part, axis)
            )
        return result.reshape(example.shape)

    def _slice(self, part: slice, axis: int) -> "Traced":
        start, stop, step = part.indices(length := self.shape[axis])
        if (start, stop, step) == (0, length, 1):
            return self
        example = self.example[(slice(None),) * axis + (part,)]
        stop = stop if stop >= 0 else -length - 1  # to ONNX, −1 is the last entry
        return self.then(example, "Slice", *(_integers([n]) for n in (start, stop, axis, step)))

    def _reduce(
        self,
        function: Any,
        operator: str,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
    ) -> "Traced":
        x = self.astype(dtype or function(self.example).dtype)
        axes = _integers(range(x.ndim) if axis is None else np.atleast_1d(axis))
        example = function(x.example, axis=axis, keepdims=keepdims)
        return x.then(example, operator, axes, keepdims=keepdims)

    sum = partialmethod(_reduce, np.sum, "ReduceSum")
    mean = partialmethod(_reduce, np.mean, "ReduceMean")
    max = partialmethod(_reduce, np.max, "ReduceMax")
    min = partialmethod(_reduce, np.min, "ReduceMin")

    def all(self, axis: Any = None) -> "Traced":
        return self.astype(np.int32).min(axis) > 0

    def any(self, axis: Any = None) -> "Traced":
        return self.astype(np.int32).max(axis) > 0

    def std(self, axis: Any = None, dtype: Any = None) -> "Traced":
        return np.sqrt(np.square(self - self.mean(axis, dtype, keepdims=True)).mean(axis))

    def argmax(self, axis: int) -> "Traced":
        return self.then(self.example.argmax(axis), "ArgMax", axis=axis, keepdims=False)

    def argmin(self, axis: int) -> "Traced":
        if self.ndim == 2 and axis == 1 and self.shape[1] > 4 * _RUN:
            return _argmin_by_runs(self)
        return self.then(self.example.argmin(axis), "ArgMin", axis=axis, keepdims=False)


def constant(graph: Graph, values: Any) -> Traced:
    return Traced(graph, graph.constant(values), values)


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Traced) else value


def _integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def _name(graph: Graph, value: Any, dtype: Any = None) -> str:
    """The name of a traced array or of a constant, in this dtype."""
    if not isinstance(value, Traced):
        return graph.constant(np.asarray(value, dtype))
    return value.name if dtype is None or value.dtype == dtype else graph.cast(value.name, dtype)


def _graph(values: Sequence[Any]) -> Graph:
    return next(each.graph for each in values if isinstance(each, Traced))


_OPERATORS = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow",
    np.negative: "Neg", np.abs: "Abs", np.sign: "Sign", np.rint: "Round", np.floor: "Floor",
    np.maximum: "Max", np.minimum: "Min", np.matmul: "MatMul", np.sqrt: "Sqrt", np.exp: "Exp",
    np.log: "Log", np.tanh: "Tanh", np.arctan: "Atan",
    np.greater: "Greater", np.greater_equal: "GreaterOrEqual", np.equal: "Equal",
    np.less: "Less", np.less_equal: "LessOrEqual",
    np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not",
}  # fmt: skip
_FORMULAS: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.sinh: lambda x: (np.exp(x) - np.exp(-x)) / 2,
    np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
    np.copysign: lambda x, sign: np.where(sign < 0, -abs(x), abs(x)),
    np.not_equal: lambda a, b: ~(a == b),
    np.isfinite: lambda x: abs(x) < np.inf,
}


def _elementwise(ufunc: Any, inputs: Sequence[Any]) -> Traced:
    if ufunc in _FORMULAS:
        return _FORMULAS[ufunc](*inputs)
    if ufunc not in _OPERATORS:
        raise Untraceable(f"{ufunc.__name__} has no form in ONNX")
    graph, operator, examples = _graph(inputs), _OPERATORS[ufunc], list(map(_example, inputs))
    with np.errstate(all="ignore"):
        example = ufunc(*examples)
    dtype = np.result_type(*examples) if example.dtype == bool else example.dtype
    if operator == "Atan":  # which ONNX Runtime has in float32 alone
        name = graph.add(operator, _name(graph, inputs[0], np.float32))
        return Traced(graph, graph.cast(name, dtype), example)
    return Traced(graph, graph.add(operator, *(_name(graph, x, dtype) for x in inputs)), example)


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Traced:
    graph, example = _graph(arrays), np.concatenate(list(map(_example, arrays)), axis)
    names = [_name(graph, each, example.dtype) for each in arrays]
    return Traced(graph, graph.add("Concat", *names, axis=axis) if names[1:] else names[0], example)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Traced:
    shape = np.expand_dims(_example(arrays[0]), axis).shape
    return _concatenate([each.reshape(shape) for each in arrays], axis)


def _where(condition: Any, yes: Any, no: Any) -> Traced:
    graph, example = _graph([condition, yes, no]), np.where(*map(_example, (condition, yes, no)))
    names = [_name(graph, condition, bool), *(_name(graph, x, example.dtype) for x in (yes, no))]
    return Traced(graph, graph.add("Where", *names), example)


def _pad(x: Traced, widths: Any, constant_values: float = 0) -> Traced:
    example = np.pad(x.example, widths, constant_values=constant_values)
    before_and_after = _integers(np.broadcast_to(widths, (x.ndim, 2))).T.ravel()
    return x.then(example, "Pad", before_and_after, np.array(constant_values, x.dtype))


def _einsum(equation: str, a: Any, b: Any) -> Traced:
    graph, example = _graph([a, b]), np.einsum(equation, _example(a), _example(b))
    operands, kept = equation.split("->")
    left, right = operands.split(",")
    if left == right != kept and left.startswith(kept):  # which is far quicker
        return (a * b).sum(tuple(range(len(kept) - len(left), 0)))
    names = [_name(graph, each, example.dtype) for each in (a, b)]
    return Traced(graph, graph.add("Einsum", *names, equation=equation), example)


def _argmin_by_runs(x: Traced) -> Traced:
    """Find each row's best run, and then the best entry within it."""
    if spare := -x.shape[1] % _RUN:
        x = _pad(x, ((0, 0), (0, spare)), np.inf)
    runs = x.reshape(len(x), -1, _RUN)
    best = runs.min(axis=2).argmin(axis=1)
    chosen = runs.reshape(-1, _RUN).take(best + runs.shape[1] * np.arange(len(x)), axis=0)
    return best * _RUN + chosen.argmin(axis=1)


def _norm(x: Traced, axis: int, keepdims: bool = False) -> Traced:
    return np.sqrt(np.square(x).sum(axis, keepdims=keepdims))


def _sort(x: Traced, axis: int = -1) -> Traced:
    example, count = np.sort(x.example, axis), _integers([x.shape[axis]])
    return x.then(example, "TopK", count, outputs=2, axis=axis, largest=False)


def _quantile(x: Traced, shares: Any, axis: Any) -> Any:
    axes = np.atleast_1d(axis)
    x = _moveaxis(x, axes, range(len(axes)))
    x = _sort(x.reshape(-1, *x.shape[len(axes) :]), 0)
    at = np.multiply(shares, len(x) - 1)
    below, above = (x.take(rounded(at).astype(int), 0) for rounded in (np.floor, np.ceil))
    return below + (above - below) * np.reshape(at % 1, at.shape + (1,) * (x.ndim - 1))


def _moveaxis(x: Traced, source: Any, destination: Any) -> Traced:
    numbered = np.empty(range(x.ndim))  # its sides number the axes, and it holds nothing
    return x.transpose(*np.moveaxis(numbered, source, destination).shape)


def _broadcast_to(x: Traced, shape: Any) -> Traced:
    return x.then(np.broadcast_to(x.example, shape), "Expand", _integers(shape))


def _method(name: str, x: Traced, *args: Any, **kwargs: Any) -> Traced:
    return getattr(x, name)(*args, **kwargs)


_METHODS = "all any argmax argmin max mean min reshape std sum swapaxes take".split()  # noqa: SIM905
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): partial(_method, name) for name in _METHODS},
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.where: _where,
    np.pad: _pad,
    np.einsum: _einsum,
    np.linalg.norm: _norm,
    np.sort: _sort,
    np.quantile: _quantile,
    np.moveaxis: _moveaxis,
    np.broadcast_to: _broadcast_to,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
