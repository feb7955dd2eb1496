"""The operators that meet a picture's own size, which is unknown until the graph runs."""

from typing import Any

import numpy as np

from ...data.resizing import LUMA, stretched
from ..model import Intake
from .graph import Graph
from .tracing import Traced

BLUR = 0.5  # of a pixel, as a heat map is brought to its picture's size
_PILLOWS: dict[str, Any] = {"cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}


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
    """As `data.resize` does it. Bytes are rounded after each axis, so the axes' order counts."""
    height, width, _ = intake.shape

    def side(x: str, axis: int) -> str:
        return graph.add("Shape", x, start=axis, end=axis + 1)

    def resized(x: str, *sides: Any) -> str:
        sizes = graph.add("Concat", graph.add("Shape", x, end=2), *sides, axis=0)
        return graph.add("Resize", x, "", "", sizes, mode="cubic", **_PILLOWS)

    def as_bytes(x: str) -> str:
        whole = graph.add("Floor", graph.add("Add", x, np.float32(0.5)))
        return graph.add("Clip", whole, np.float32(0), np.float32(255))

    if intake.pixel_type != np.uint8:
        x = resized(planes, [height], [width])
        low, high = (graph.add(name, planes, [2, 3]) for name in ("ReduceMin", "ReduceMax"))
        return _rounded(graph, graph.add("Min", graph.add("Max", x, low), high), intake)
    x, rows, columns = planes, side(planes, 2), side(planes, 3)
    if _pillow_takes_tall_pictures_down_first():
        twice = graph.add("Mul", graph.add("Max", graph.add("Sub", columns, width), 0), 2)
        is_tall = graph.add("Greater", graph.add("Sub", rows, height), twice)
        rows = graph.add("Where", is_tall, [height], rows)
        x = as_bytes(resized(x, rows, columns))
    return as_bytes(resized(as_bytes(resized(x, rows, [width])), [height], [width]))


def _pillow_takes_tall_pictures_down_first() -> bool:
    """Newer releases do, if a picture loses over twice as many rows as columns."""
    tall = np.random.default_rng(0).integers(256, size=(1, 16, 9, 1), dtype=np.uint8)
    return not np.array_equal(stretched(tall, 8, 8), stretched(stretched(tall, 16, 8), 8, 8))


def _rounded(graph: Graph, x: str, intake: Intake) -> str:
    return x if intake.pixel_type.kind == "f" else graph.add("Round", x)


def enlarged(maps: Traced, picture: str) -> str:
    """`features.pictures.enlarged`, from one (h, w) map to the picture's size if that differs."""
    graph, one = maps.graph, np.float32(1)
    size = graph.add("Shape", picture, end=2)
    differences = graph.add("ReduceL1", graph.cast(graph.add("Sub", size, maps.shape), np.float32))
    is_same = graph.add("Equal", differences, np.float32(0))
    rate = graph.add("Where", is_same, np.float32(-1e4), np.float32(-0.5 / BLUR**2))

    def weights(axis: int) -> Any:
        old, new = maps.shape[axis], graph.cast(graph.add("Gather", size, axis), np.float32)
        centres = graph.add("Unsqueeze", graph.add("Range", one / 2, new, one), [1])
        centres = graph.add("Mul", centres, graph.add("Div", np.float32(old), new))
        gaps = graph.add("Sub", centres, np.arange(old, dtype=np.float32) + one / 2)
        return graph.add("Softmax", graph.add("Mul", graph.add("Mul", gaps, gaps), rate))

    rows = graph.add("MatMul", weights(0), maps.astype(np.float32).name)
    return graph.add("MatMul", rows, graph.add("Transpose", weights(1)))
