"""The operators that meet a picture's own size, which is unknown until the graph runs."""

from typing import Any

import numpy as np

from ...data.resizing import LUMA
from ..model import Intake
from .graph import Graph
from .tracing import Traced

_BICUBIC = {
    "mode": "cubic",
    "cubic_coeff_a": -0.5,
    "antialias": 1,
    "exclude_outside": 1,
}  # Pillow's


def admitted(graph: Graph, picture: str, intake: Intake, example: np.ndarray) -> Traced:
    """`Intake.admit`, from an (H, W, C) picture to a batch of one, like ``example``."""
    x = graph.add("Unsqueeze", graph.cast(picture, np.float32), [0])
    height, width, channels = intake.shape
    if takes_any_size(intake):
        planes = graph.add("Transpose", x, perm=[0, 3, 1, 2])
        x = graph.add("Transpose", _stretched(graph, planes, intake), perm=[0, 2, 3, 1])
    if takes_any_colours(intake):
        x = graph.add("Expand", x, [1, 1, 1, 3])  # fails unless there are 1 or 3 channels
        if channels == 1:
            x = _rounded(graph, graph.add("MatMul", x, np.array(LUMA, np.float32)[:, None]), intake)
    return Traced(graph, graph.add("Reshape", x, [1, height, width, channels]), example)


def takes_any_size(intake: Intake) -> bool:
    """Picture files are always resized. Vectors and signals are one pixel high, and are not."""
    return intake.resizes or intake.shape[0] > 1


def takes_any_colours(intake: Intake) -> bool:
    return takes_any_size(intake) and intake.shape[2] in (1, 3)


def _stretched(graph: Graph, planes: str, intake: Intake) -> str:
    """As `data.resize` does it, one axis at a time."""
    x, is_bytes = planes, intake.pixel_type == np.uint8
    for axis in (3, 2):
        sizes = graph.add(
            "Concat",
            *(
                [intake.shape[axis - 2]] if k == axis else graph.add("Shape", x, start=k, end=k + 1)
                for k in range(4)
            ),
            axis=0,
        )
        x = graph.add("Resize", x, "", "", sizes, **_BICUBIC)
        if is_bytes:
            x = graph.add("Clip", _rounded(graph, x, intake), np.float32(0), np.float32(255))
    if is_bytes:
        return x
    low, high = (graph.add(name, planes, [2, 3]) for name in ("ReduceMin", "ReduceMax"))
    return _rounded(graph, graph.add("Min", graph.add("Max", x, low), high), intake)


def _rounded(graph: Graph, x: str, intake: Intake) -> str:
    return x if intake.pixel_type.kind == "f" else graph.add("Round", x)


def enlarged(maps: Traced, picture: str, blur: float = 0.5) -> str:
    """`features.pictures.enlarged`, from one (h, w) map to the picture's size if that differs."""
    graph, one = maps.graph, np.float32(1)
    size = graph.add("Shape", picture, end=2)
    differences = graph.add("ReduceL1", graph.cast(graph.add("Sub", size, maps.shape), np.float32))
    is_same = graph.add("Equal", differences, np.float32(0))
    rate = graph.add("Where", is_same, np.float32(-1e4), np.float32(-0.5 / blur**2))

    def weights(axis: int) -> Any:
        old, new = maps.shape[axis], graph.cast(graph.add("Gather", size, axis), np.float32)
        centres = graph.add("Unsqueeze", graph.add("Range", one / 2, new, one), [1])
        centres = graph.add("Mul", centres, graph.add("Div", np.float32(old), new))
        gaps = graph.add("Sub", centres, np.arange(old, dtype=np.float32) + one / 2)
        return graph.add("Softmax", graph.add("Mul", graph.add("Mul", gaps, gaps), rate))

    rows = graph.add("MatMul", weights(0), maps.astype(np.float32).name)
    return graph.add("MatMul", rows, graph.add("Transpose", weights(1)))
