"""The renderer for ONNX. It traces the stages' array code, and overrides what has an operator."""

import io
import warnings
from dataclasses import dataclass, field, replace
from inspect import unwrap
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from ..._support.runtime import Runtime
from ...exact.backends.cpu.eight_bit import LEVELS
from ...exact.plan.geometry import PADDING
from ...exact.preprocessing import ZCA, LocalZCA, PatchFeatures, Preprocessing
from ...exact.preprocessing.whitening import unit_rows
from ...features.moments import Filter, project
from ...features.pixels import Pixels
from ...features.pretrained import Network
from ...features.renderer import Multiplier, Renderer
from ...features.steps import Embed, Patches, embed
from ...features.transformers_models import first_line
from .embedding import exponential, patches_by_entry
from .graph import OPSET, Graph
from .tracing import Traced, constant

_STRIP = 8  # columns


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
        if x.shape[3] < _STRIP:  # Gather is slow for so few entries at a time
            return patches_by_entry(replace(step, gain=1, bias=0), x).T
        padded = np.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0)))
        rows, cols = (self.put(each - PADDING) for each in (step.rows, step.cols))
        places = rows[:, None, :, None] * padded.shape[2] + cols[None, :, None, :]
        return padded.reshape(len(x), -1, x.shape[3]).take(places.reshape(-1), axis=1)

    def project(self, own: Filter, grid: Any) -> Any:
        if own.size != 3 or own.dilation != 1:
            return unwrap(project)(self, own, grid)
        padded = np.pad(grid, ((0, 0), (1, 1), (1, 1), (0, 0)))
        filters = self.put(own.basis).T.reshape(-1, 3, 3, grid.shape[3])
        return _convolved(padded, filters).reshape(-1, len(filters))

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
        responses, chunks = _convolved(images, self.put(features.filters)), list[Any]()
        for columns in features.chunks:
            chunks += responses[..., columns], -responses[..., columns]
        return np.maximum(np.concatenate(chunks, -1) - features.threshold, 0)

    def _locally_whitened(self, filters: np.ndarray, x: Any) -> Any:
        """So few channels would leave the SIMD lanes empty, so each filter gives a strip."""
        (size, _, channels, _), (_, height, width, _) = filters.shape, x.shape
        for axis, spare in (1, 0), (2, -width % _STRIP):
            reflected = np.pad(np.arange(x.shape[axis]), (size // 2, size // 2 + spare), "reflect")
            x = x.take(self.put(reflected), axis)
        own = self.put(np.moveaxis(filters, 3, 0))
        strips = [np.pad(own, ((0, 0), (0, 0), (k, _STRIP - 1 - k), (0, 0))) for k in range(_STRIP)]
        whitened = _convolved(x, np.concatenate(strips), _STRIP)
        return whitened.reshape(1, height, -1, channels)[:, :, :width]

    def hidden_state(self, network: Network, pixels: Traced, local: bool, runtime: Runtime) -> Any:
        """PyTorch writes the backbone's own graph."""
        example = network.state(np.ascontiguousarray(pixels.example), local, runtime)
        own = _backbone(network, pixels.example, local)
        return Traced(self.graph, self.graph.inline(own, pixels.name), example)


def _convolved(x: Any, filters: Any, step: int = 1) -> Any:
    """(N, H, W, C) images with (outputs, h, w, C) filters, at every ``step``-th column."""
    planes, weights = (each.astype(np.float32).transpose(0, 3, 1, 2) for each in (x, filters))
    windows = sliding_window_view(planes.example, weights.shape[2:], (2, 3))[:, :, :, ::step]
    example = np.einsum("ncijuv,ocuv->noij", windows, weights.example, optimize=True)
    result = planes.then(example, "Conv", weights, strides=[1, step])
    return result.transpose(0, 2, 3, 1).astype(x.dtype)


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
