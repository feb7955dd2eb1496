"""Writing a model as one ONNX file. It needs the extra `onnx`.

`tracing` turns array code into operators, `renderer` runs the stages in that way, `scan` wraps the
result for any batch, `outputs` says what each kind of model gives, and `check` tries the file.
"""

import json
from importlib.util import find_spec
from typing import NamedTuple

from ..._support.files import StrPath, replacing
from ..._support.version import __version__
from ..inspection import Inspector
from ..model import Model

FORMAT, VERSION = "convkernels-onnx", 1


class Written(NamedTuple):
    """What `write` wrote."""

    size: int  # bytes
    difference: float  # the largest from the model, as a share of an output's range
    outputs: list[str]


def write(model: Model | Inspector, path: StrPath) -> Written:
    """Export the model, unless ONNX Runtime would give other results than it does."""
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise ImportError("exporting needs ONNX; run `pip install 'convkernels[onnx]'`")
    from onnx.helper import set_model_props

    from . import check, outputs, scan

    own = outputs.of(model)
    exported = scan.traced(own.of_batch, model.intake)
    exported.producer_name, exported.producer_version = "convkernels", __version__
    exported.doc_string = str(model)
    metadata = {key: json.dumps(value, default=str) for key, value in own.metadata().items()}
    set_model_props(exported, {"format": FORMAT, "version": str(VERSION)} | metadata)
    contents = exported.SerializeToString()
    difference = check.largest_difference(contents, own)
    with replacing(path) as temporary:
        temporary.write_bytes(contents)
    return Written(len(contents), difference, [each.name for each in exported.graph.output])
