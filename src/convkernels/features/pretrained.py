"""A pretrained network as a source of places. It needs the extra `pretrained`."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from .._support.machine import thread_count
from .._support.runtime import Runtime
from .._support.symmetry import GROUPS, unview, view
from ..gp import memory_budget
from ..gp.matrix import spans
from .checkpoints import Checkpoint
from .equivariance import Action
from .pictures import Pictures, resized, spread
from .renderer import Renderer, overridable
from .stage import Block, Grid
from .transformers_models import first_line

_SIDES = 140, 224  # pictures are enlarged twofold, within these bounds
_INSPECTED_SIDES = 224, 448  # these keep their size, within the bounds
_ANY_SIZE = ("dinov", "convnext")  # model types that take other sizes than their image_size
_BYTES_PER_PIXEL = 500  # of ResNet-50's activations. DINOv2-small's take less.
_BATCH_BYTES = {"cpu": 2e8, "cuda": 1e9}

_turn = threading.Lock()  # PyTorch has threads of its own, so one batch runs at a time


@dataclass(frozen=True, eq=False)
class Backbone(Grid):
    """The grid of one of a frozen network's layers."""

    checkpoint: Checkpoint
    size: tuple[int, int]
    black: float  # the pixels that stand for 0 and 1
    white: float
    local: bool  # a middle layer, whose places know their own surroundings best; or else the last
    symmetry: str  # the grid is the mean of these views', each turned back

    @classmethod
    def learn(cls, name: str, pictures: Pictures, local: bool, symmetry: str = "none") -> Self:
        """Only the pictures' shape and range are learned."""
        images, side = pictures.images, math.sqrt(math.prod(pictures.size))
        if images.shape[3] not in (1, 3):
            raise ValueError(
                f"a backbone takes grey or RGB pictures, and these have {images.shape[3]} "
                "channels; pick three of them, or leave the backbone out"
            )
        checkpoint, low, high = Checkpoint.named(name), float(images.min()), float(images.max())
        for white in (1.0, 255.0):  # other pixels, such as those of 16 bits, keep their own range
            if low >= 0 and high <= white and (white == 1 or high > 32 or images.dtype == np.uint8):
                low, high = 0.0, white
                break
        wanted = np.clip(side, *_INSPECTED_SIDES) if local else np.clip(2 * side, *_SIDES)
        factor = float(wanted) / side
        with _turn:
            _check_grid(checkpoint, local)
        size = _network(checkpoint).nearest_size([factor * each for each in pictures.size])
        return cls(checkpoint, size, low, high if high > low else low + 1, local, symmetry)

    def __str__(self) -> str:
        return str(self.checkpoint)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return self(Pictures(np.zeros((1, *self.size, 1), np.float32), Runtime("cpu"))).shape[1:]

    @property
    def action(self) -> Action:
        """It holds for the views of ``symmetry`` alone."""
        return Action.none(self.shape[2])

    def __call__(self, pictures: Pictures) -> Any:
        runtime, renderer = pictures.runtime, pictures.renderer
        views, grids = GROUPS[self.symmetry], []
        with _turn:
            network = _network(self.checkpoint)
            room = min(_BATCH_BYTES[_device(runtime)], memory_budget(runtime.memory) / 4)
        count = max(int(room / (_BYTES_PER_PIXEL * math.prod(self.size))), 1)
        for rows in spans(len(pictures), count):
            shades = resized(pictures.images[rows], self.size)
            shades = (shades - self.black) / (self.white - self.black)
            with _turn:
                seen = (network(view(shades, v), self.local, runtime, renderer) for v in views)
                total = sum(map(unview, seen, views))
            grids.append(total / np.float32(len(views)))
        return renderer.upload(np.concatenate(grids))


@dataclass(frozen=True, eq=False)
class Means(Block):
    """The mean of a grid's places."""

    places: Grid
    width: int

    def __str__(self) -> str:
        return self.source

    @property
    def source(self) -> str:
        return str(self.places)

    def __call__(self, pictures: Pictures) -> Any:
        return pictures.of(self.places).mean(axis=(1, 2))

    def attribute(self, pictures: Pictures, slopes: np.ndarray) -> np.ndarray:
        grid = pictures.of(self.places)
        amounts = np.einsum("nijc,nc->nij", grid, slopes) / math.prod(grid.shape[1:3])
        return spread(amounts, pictures.size)


class Network:
    """A frozen vision model of Transformers, which gives a grid for each picture."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.model, self.matrix, self.offset = checkpoint.load()

    def nearest_size(self, wanted: Sequence[float]) -> tuple[int, int]:
        config = self.model.config
        fixed = getattr(config, "image_size", None)
        if isinstance(fixed, int) and not config.model_type.startswith(_ANY_SIZE):
            return fixed, fixed
        step = 32 if config.model_type.startswith("convnext") else getattr(config, "patch_size", 32)
        height, width = (step * max(round(min(side, 1024) / step), 1) for side in wanted)
        return height, width

    def __call__(self, shades: Any, local: bool, runtime: Runtime, renderer: Renderer) -> Any:
        """Return the grid, (N, h, w, C), of (N, H, W, 1 or 3) pictures with pixels from 0 to 1.

        That of the last layer has a mean of unit length, and beside it any class token.
        """
        rgb = np.broadcast_to(shades, (*shades.shape[:3], 3))
        pixels = np.moveaxis(rgb @ self.matrix + self.offset, 3, 1).astype(np.float32, order="C")
        state = hidden_state(renderer, self, pixels, local, runtime)
        token, grid = self._as_grid(state, shades.shape[1:3])
        if local:
            return grid / _lengths(grid)
        grid = grid / _lengths(grid.mean(axis=(1, 2), keepdims=True))
        if token is None:
            return grid
        token = np.broadcast_to((token / _lengths(token))[:, None, None], grid.shape)
        return np.concatenate([token, grid], axis=3)

    def state(self, pixels: np.ndarray, local: bool, runtime: Runtime) -> np.ndarray:
        """Run `layer` on (N, 3, H, W) pixels."""
        import torch

        device, threads = _device(runtime), torch.get_num_threads()
        torch.set_num_threads(min(threads, thread_count(runtime.n_jobs)))
        try:
            self.model.to(device)
            with torch.inference_mode():
                state = self.layer(torch.from_numpy(pixels).to(device), local).cpu().numpy()
        except torch.cuda.OutOfMemoryError:
            raise MemoryError(
                "the GPU has no room for the backbone; use the back end cpu"
            ) from None
        finally:
            torch.set_num_threads(threads)
        if not np.isfinite(state).all():
            raise ValueError("the backbone gives NaN; its weights may be damaged")
        return state

    def layer(self, inputs: Any, local: bool) -> Any:
        """Return the output of the layer that is used, as PyTorch's tensor."""
        output = self.model(pixel_values=inputs, output_hidden_states=local, return_dict=True)
        if not local:
            return output.last_hidden_state
        # Two thirds of the way through a transformer, and the second of four stages.
        return output.hidden_states[max(2 * (len(output.hidden_states) - 1) // 3, 1)]

    def _as_grid(self, state: np.ndarray, size: tuple[int, ...]) -> tuple[Any, np.ndarray]:
        if state.ndim == 4:
            return None, np.moveaxis(state, 1, 3)
        height, width = self.checkpoint.grid_shape(self.model.config, size, state.shape[1])
        grid = state[:, -height * width :].reshape(len(state), height, width, -1)
        return state[:, 0] if state.shape[1] > height * width else None, grid


_network = lru_cache(maxsize=2)(Network)


@overridable
def hidden_state(
    renderer: Renderer, network: Network, pixels: Any, local: bool, runtime: Runtime
) -> Any:
    return network.state(pixels, local, runtime)


@lru_cache(maxsize=8)
def _check_grid(checkpoint: Checkpoint, local: bool) -> None:
    """Refuse a model unless each quarter of its grid answers most to that quarter of a picture.

    Some models take other inputs, shuffle their patches, or keep them in an order of their own.
    """
    network = _network(checkpoint)
    try:
        height, width = network.nearest_size((128, 192))
        trials = np.random.default_rng(0).uniform(0.2, 0.4, (1, height, width, 3)).repeat(6, 0)
        for trial, quarter in zip(trials[2:], _quarters(height, width), strict=True):
            trial[quarter] = 1.0, 0.9, 0.0
        here = Runtime("cpu"), Renderer()
        first, again, *changed = (network(x[None], local, *here)[0] for x in trials)
        if not np.allclose(first, again, atol=1e-3):
            raise ValueError("its output is random")
        changes = np.linalg.norm(changed - first, axis=3)
        for own, (rows, columns) in enumerate(_quarters(*first.shape[:2])):
            answers = changes[:, rows, columns].sum(axis=(1, 2))
            if answers[own] < answers.max():
                raise ValueError("its places are not in the picture's order")
    except Exception as error:
        raise ValueError(
            f"the backbone {checkpoint} gives no usable features ({first_line(error)}); try "
            "'dinov2'"
        ) from None


def _quarters(height: int, width: int) -> list[tuple[slice, slice]]:
    """The four corners' rows and columns, without any middle one."""
    rows, columns = ((slice(n // 2), slice(n - n // 2, n)) for n in (height, width))
    return [(down, across) for down in rows for across in columns]


def _device(runtime: Runtime) -> str:
    import torch

    return "cuda" if runtime.backend in ("auto", "cuda") and torch.cuda.is_available() else "cpu"


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
