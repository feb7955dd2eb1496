"""The renderer for ONNX. It traces the stages' array code, and overrides what has an operator."""

import io
import warnings
from dataclasses import dataclass, field
from inspect import unwrap
from typing import Any

import numpy as np
import onnx

from ..._support.runtime import Runtime
from ...exact.backends.cpu.eight_bit import LEVELS
from ...exact.plan.geometry import PADDING
from ...exact.preprocessing import ZCA, LocalZCA, PatchFeatures, Preprocessing
from ...exact.preprocessing.whitening import unit_rows
from ...features.pixels import Pixels
from ...features.pretrained import Network
from ...features.renderer import Multiplier, Renderer
from ...features.steps import Embed, Patches, embed
from ...features.transformers_models import first_line
from .embedding import exponential
from .graph import OPSET, Graph
from .tracing import Traced, constant


@dataclass(frozen=True)
class Onnx(Renderer):
    """Its batch is one picture, as a `Traced` array."""

    graph: Graph = field(default_factory=Graph)

    def put(self, values: np.ndarray, dtype: Any = None) -> Traced:
        """ONNX Runtime works out all that follows from constants alone, as it loads the file."""
        if values.dtype.kind == "i" and values.size:  # indices take the fewest bytes that hold them
            narrow = np.min_scalar_type(-1 - int(np.abs(values).max()))
            return constant(self.graph, values.astype(narrow)).astype(dtype or values.dtype)
        return constant(self.graph, values).astype(dtype or values.dtype)

    def require(self, condition: Any, error: Exception) -> None:
        """A graph cannot raise an error."""

    def multiplier(self, rows: np.ndarray) -> Multiplier:
        if rows.dtype != np.int8:
            return lambda others: others @ rows.T

        def multiply(levels: Traced) -> Traced:
            # x86 multiplies unsigned by signed bytes. With this offset, no pair's sum overflows.
            shifted = (levels.astype(np.int32) + LEVELS).astype(np.uint8)
            example = self.inner(levels.example, rows).astype(np.int32)
            return shifted.then(example, "MatMulInteger", rows.T, np.uint8(LEVELS))

        return multiply

    def embed(self, step: Embed, x: Any) -> Any:
        return (exponential if step.formula == "exponential" else unwrap(embed))(self, step, x)

    def gather_taps(self, step: Patches, x: Any) -> Any:
        """The table of taps is left for the runtime to make, since it may outweigh the model."""
        padded = np.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0)))
        rows, cols = (self.put(each - PADDING) for each in (step.rows, step.cols))
        places = rows[:, None, :, None] * padded.shape[2] + cols[None, :, None, :]
        return padded.reshape(len(x), -1, x.shape[3]).take(places.reshape(-1), axis=1)

    def whiten(self, stage: Pixels, pixels: Any) -> Any:
        assert stage.whitening is not None
        return self._locally_whitened(stage.whitening, pixels)

    def preprocess(self, steps: Preprocessing, images: Any, dtype: str) -> Any:
        x = (images - steps.mean) / steps.deviation
        match steps.whitening:
            case LocalZCA(matrix=np.ndarray() as filters):
                x = self._locally_whitened(filters, x)
            case ZCA(matrix=np.ndarray() as matrix):
                x = (unit_rows(x) @ self.put(matrix)).reshape(x.shape)
        return x.astype(dtype)

    def patch_features(self, features: PatchFeatures, images: Any) -> Any:
        assert features.filters is not None
        responses, chunks = self._convolved(images, features.filters), list[Any]()
        for columns in features.chunks:
            chunks += responses[..., columns], -responses[..., columns]
        return np.maximum(np.concatenate(chunks, -1) - features.threshold, 0)

    def _locally_whitened(self, filters: np.ndarray, x: Any) -> Any:
        for axis in (1, 2):
            reflected = np.pad(np.arange(x.shape[axis]), len(filters) // 2, "reflect")
            x = x.take(self.put(reflected), axis)
        return self._convolved(x, np.moveaxis(filters, 3, 0))

    def _convolved(self, x: Traced, filters: np.ndarray) -> Traced:
        """(N, H, W, C) images with (outputs, size, size, C) filters, without padding."""
        windows = np.lib.stride_tricks.sliding_window_view(x.example, filters.shape[1:3], (1, 2))
        weights = np.moveaxis(filters, 3, 1).astype(np.float32)
        example = np.einsum("nijcuv,ocuv->noij", windows, weights).astype(np.float32)
        planes = x.astype(np.float32).transpose(0, 3, 1, 2).then(example, "Conv", weights)
        return planes.transpose(0, 2, 3, 1).astype(x.dtype)

    def hidden_state(self, network: Network, pixels: Traced, local: bool, runtime: Runtime) -> Any:
        """PyTorch writes the backbone's own graph."""
        example = network.state(np.ascontiguousarray(pixels.example), local, runtime)
        own = _backbone(network, pixels.example, local)
        return Traced(self.graph, self.graph.inline(own, pixels.name), example)


def _backbone(network: Network, pixels: np.ndarray, local: bool) -> onnx.GraphProto:
    import torch

    class Layer(torch.nn.Module):
        """The backbone, cut at the layer that is used."""

        def __init__(self) -> None:
            super().__init__()
            self.model = network.model

        def forward(self, inputs: Any) -> Any:
            return network.layer(inputs, local)

    file: Any = io.BytesIO()
    inputs = (torch.tensor(pixels),)
    try:
        with warnings.catch_warnings(action="ignore"):  # of shapes taken for constants, as they are
            torch.onnx.export(Layer().eval(), inputs, file, opset_version=OPSET, dynamo=False)
    except Exception as error:  # the exporter raises many kinds
        raise ValueError(
            f"PyTorch cannot export the backbone {network.checkpoint} ({first_line(error)}); "
            "fit the model with 'dinov2'"
        ) from None
    return onnx.load_from_string(file.getvalue()).graph
