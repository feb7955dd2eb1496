"""``convkernels export``"""

from pathlib import Path
from typing import Annotated

import typer

from .._support.machine import size_text
from .destinations import check_writable
from .options import Json, Model
from .output import say, say_json


def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="Where to write the ONNX file.", metavar="FILE.onnx")],
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, for programs in other languages.

    It takes decoded pictures of any size. Resizing, calibration and any threshold are inside. The
    file is first compared with the model in ONNX Runtime. This needs the extra onnx.
    """
    from ..learning.export import write
    from ..learning.files import model_file

    check_writable(out, inputs=[model])
    size, difference, outputs = write(model_file.read(model), out)
    if as_json:
        say_json({"model": str(out), "bytes": size, "outputs": outputs, "difference": difference})
    else:
        say(f"Wrote {out} ({size_text(size)}), with the outputs {', '.join(outputs)}.")
        say(f"The largest difference in ONNX Runtime is {difference:.1e} of an output's range.")
