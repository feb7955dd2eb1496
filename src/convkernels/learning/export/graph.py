"""An ONNX graph in the making: its operators, and the constants that they read."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..._support.machine import size_text

OPSET = 18  # the first with an antialiased Resize
IR_VERSION = 8  # the oldest that has that operator set
MOST_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the operators


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Values are known by their names. A constant that is given twice is stored once."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._names: dict[Any, str] = {}  # of the constants, by their contents

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Append an operator, and return its first output. An input is a name, or a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        own = [f"v{len(self._nodes)}{'_' * k}" for k in range(outputs)]
        self._nodes.append(helper.make_node(operator, names, own, **attributes))
        return own[0]

    def cast(self, name: str, dtype: Any) -> str:
        return self.add("Cast", name, to=element_type(dtype))

    def constant(self, values: Any) -> str:
        """Return the name of an array. Python's own numbers are taken as int64."""
        is_numpys = isinstance(values, np.ndarray | np.generic)
        values = np.asarray(values, None if is_numpys else np.int64, order="C")
        key = values.dtype.str, values.shape, hashlib.sha256(values.data).digest()
        if key not in self._names:
            self._names[key] = name = f"c{len(self._names)}"
            self._constants[name] = values
        return self._names[key]

    def inline(self, other: onnx.GraphProto, given: str) -> str:
        """Append a graph that has one input and one output, and return the latter."""
        prefix, names = f"g{len(self._nodes)}", {"": "", other.input[0].name: given}
        for each in other.initializer:
            names[each.name] = self.constant(numpy_helper.to_array(each))
        for node in other.node:
            names |= {name: f"{prefix}_{len(names) + k}" for k, name in enumerate(node.output)}
            inputs, outputs = ([names[n] for n in each] for each in (node.input, node.output))
            own = helper.make_node(node.op_type, inputs, outputs, domain=node.domain or None)
            own.attribute.extend(node.attribute)
            self._nodes.append(own)
        return names[other.output[0].name]

    def finished(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        """Return the part of the graph that the outputs need."""
        needed, nodes = {each.name for each in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        kept = {name: values for name, values in self._constants.items() if name in needed}
        check_size(sum(values.nbytes for values in kept.values()))
        constants = [numpy_helper.from_array(values, name) for name, values in kept.items()]
        return helper.make_graph(nodes[::-1], "one picture", inputs, outputs, constants)


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(
            f"this model takes {size_text(size)}, and one ONNX file holds {size_text(MOST_BYTES)} "
            "at most; fit it with a lower effort or fewer pictures, or with a named network and a "
            "rank, whose size doesn't grow with the pictures"
        )
