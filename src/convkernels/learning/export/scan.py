"""From a function of one picture to an ONNX model that takes any number of them, of any size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ..._support.runtime import Runtime
from ...features import Pictures
from ..model import Intake
from . import resizing
from .graph import IR_VERSION, OPSET, element_type
from .renderer import Onnx

INPUT = "pictures"
HEAT = "heat"  # the one output that has the picture's own size

Outputs = dict[str, Any]


def traced(function: Callable[[Pictures], Outputs], intake: Intake) -> onnx.ModelProto:
    """Return the model of ``function``, which is array code for a batch that has been admitted.

    A `Scan` takes the pictures in turn, so a large batch needs no more working memory than one.
    """
    renderer, pixel_type = Onnx(), element_type(intake.pixel_type)
    graph, example = renderer.graph, np.ones((1, *intake.shape), np.float32)
    images: Any = resizing.admitted(graph, "picture", intake, example)
    size = ["height", "width"] if resizing.takes_any_size(intake) else intake.shape[:2]
    shape = [*size, "channels" if resizing.takes_any_colours(intake) else intake.shape[2]]

    of_one, of_all = [], []
    for name, values in function(Pictures(images, Runtime("cpu", 1)).on(renderer)).items():
        one = values[0].astype(np.float32 if values.dtype.kind == "f" else values.dtype)
        own, sides = (
            (resizing.enlarged(one, "picture"), size) if name == HEAT else (one.name, one.shape)
        )
        kind = element_type(one.dtype)
        of_one.append(helper.make_tensor_value_info(graph.add("Identity", own), kind, sides))
        of_all.append(helper.make_tensor_value_info(name, kind, ["count", *sides]))

    body = graph.finished([helper.make_tensor_value_info("picture", pixel_type, shape)], of_one)
    names = [each.name for each in of_all]
    scan = helper.make_node("Scan", [INPUT], names, body=body, num_scan_inputs=1)
    pictures = helper.make_tensor_value_info(INPUT, pixel_type, ["count", *shape])
    whole = helper.make_graph([scan], "convkernels", [pictures], of_all)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(whole, ir_version=IR_VERSION, opset_imports=opsets)


def session(model: bytes) -> Any:
    """Return ONNX Runtime's session on the CPU."""
    import onnxruntime

    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
