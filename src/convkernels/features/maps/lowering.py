"""From a network to steps, with every shape settled and nothing learned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ... import layers as L
from ...exact.plan.activations import traits
from ...exact.plan.geometry import PADDING, pool_matrix
from ...exact.shapes import for_images
from ..steps import Embed, Flatten, Join, Mix, Normalize, Patches, Pool, Scale, Shape, Step

# A quarter of the rank costs a quarter as much in the next layer, and loses under a point.
_KEPT, _LEAST_KEPT = 1 / 4, 32
_SUBSPACE = 256
_POOL_TOLERANCE = 1e-3  # of the trace of BᵀB, along each axis


def activations(layer: L.Layer | None) -> int:
    if isinstance(layer, L.Sequential):
        return sum(map(activations, layer))
    if isinstance(layer, L.Residual):
        return activations(layer.body) + activations(layer.shortcut)
    return int(isinstance(layer, L.Activation))


def lower(
    network: L.Layer,
    shape: Shape,
    count: int,
    ranks: Sequence[int],
    components: Sequence[int | None],
    mirrored: bool,
) -> tuple[Step, ...]:
    """``count`` images will be learned from. The sequences have an entry for each activation."""
    steps: list[Step] = [Scale(shape, shape[2] ** -0.5)]
    # Folding takes all that follows the last activation to be linear.
    mirrored &= not any(isinstance(layer, L.LayerNorm) for layer in L.leaves(network))
    _Lowering(count, ranks, components, mirrored).add(for_images(network, shape[0]), steps)
    height, width, _ = steps[-1].shape
    if (height, width) != (1, 1):
        raise ValueError(
            f"the network ends with a {height}×{width} image, and a kernel needs a single pixel; "
            "end it with Dense() or GlobalAvgPool()"
        )
    return tuple(steps)


@dataclass
class _Lowering:
    """The state of the walk through a network's layers."""

    count: int
    ranks: Sequence[int]
    components: Sequence[int | None]
    mirrored: bool  # whether the views' mean is so far its own mirror image, in the exact kernel
    done: int = 0  # activations

    def add(self, layer: L.Layer, steps: list[Step]) -> None:
        """Append the layer's steps. The last step so far gives the shape."""
        match layer:
            case L.Sequential():
                for child in layer:
                    self.add(child, steps)
            case L.Residual(body, shortcut):
                steps.append(self._join(body, shortcut or L.Sequential(), steps[-1].shape))
            case L.Conv():
                self._convolve(layer, steps)
            case L.Dense(weight_var, bias_var):
                pixels = steps[-1].pixels
                if self._can_fold(steps):
                    _fold_pool(steps)
                else:
                    _shorten_pool(steps)
                steps.append(Flatten((1, 1, length := math.prod(steps[-1].shape))))
                gain, bias = math.sqrt(weight_var / pixels), math.sqrt(bias_var)
                steps.append(Scale((1, 1, length + (bias > 0)), gain, bias))
            case L.LayerNorm():
                steps.append(Normalize(steps[-1].shape))
            case L.Elementwise():
                raise ValueError(
                    f"explicit features (rank) cannot be made for {layer!r}; leave the rank out "
                    "for the exact engine, or use an activation with a closed form"
                )
            case L.Activation():
                self._embed(layer, steps)
            case L.Pooling():
                rows, cols = (pool_matrix(layer, steps[-1].shape[axis], axis) for axis in (0, 1))
                self.mirrored &= np.allclose(cols, cols[::-1, ::-1])
                if not all(np.array_equal(m, np.eye(len(m))) for m in (rows, cols)):
                    earlier = _last_pool(steps)
                    both = (rows @ earlier.rows, cols @ earlier.cols) if earlier else (rows, cols)
                    _set_pool(steps, *both)
            case _:
                raise TypeError(f"{type(layer).__name__} is not one of the library's layers")

    def _join(self, body: L.Layer, shortcut: L.Layer, shape: Shape) -> Join:
        a: list[Step] = [Step(shape)]
        b: list[Step] = [Step(shape)]
        self.add(body, a)
        self.add(shortcut, b)
        if a[-1].shape[:2] != b[-1].shape[:2]:
            raise ValueError(
                "a Residual's body gives a {}×{} image and its shortcut a {}×{} one; pass a "
                "shortcut that matches, such as Conv(1, stride=2)".format(
                    *a[-1].shape[:2], *b[-1].shape[:2]
                )
            )
        height, width, channels = a[-1].shape
        return Join((height, width, channels + b[-1].shape[2]), tuple(a[1:]), tuple(b[1:]))

    def _convolve(self, layer: L.Conv, steps: list[Step]) -> None:
        unscaled, width = Patches.of(steps[-1].shape, layer), steps[-1].shape[1]
        rows, cols = unscaled.rows, unscaled.cols
        if (taps := rows.shape[1] * cols.shape[1]) > 1:
            self._narrow(steps)
        self.mirrored &= np.array_equal(
            cols[::-1, ::-1], np.where(cols == PADDING, cols, width - 1 - cols)
        )
        gain, bias = math.sqrt(layer.weight_var) / math.sqrt(taps), math.sqrt(layer.bias_var)
        steps.append(Patches.of(steps[-1].shape, layer, gain, bias))

    def _narrow(self, steps: list[Step]) -> None:
        """Keep only principal components, since a filter multiplies the channels by its taps."""
        height, width, channels = steps[-1].shape
        if embed := _last_embed(steps):
            if self.components[self.done - 1] is None and not self._has_every_patch(embed):
                kept = min(max(int(_KEPT * channels), _LEAST_KEPT), channels)
                steps[-1] = Mix((height, width, kept), channels)
            return
        rank = self.ranks[min(self.done, len(self.ranks) - 1)]
        if channels > (kept := min(max(rank, _LEAST_KEPT), max(self.count * height * width, 256))):
            steps.append(Mix((height, width, kept), channels))

    def _embed(self, layer: L.Activation, steps: list[Step]) -> None:
        inputs = height, width, _ = steps[-1].shape
        rank = min(self.ranks[self.done], self.count * height * width)
        kept = min(self.components[self.done] or rank, rank)
        own = traits(layer)
        embed = Embed((height, width, rank), own.formula, own.parameter, own.factor, inputs)
        embed = replace(embed, coefficients=own.coefficients)
        if isinstance(steps[-1], Patches):
            embed = replace(embed, patches=steps[-1])
            steps.pop()
        if not self._has_every_patch(embed):
            narrower = replace(embed, subspace=_SUBSPACE)
            embed = narrower if narrower.flops < 0.7 * embed.flops else embed
        steps += [embed, Mix((height, width, kept), rank)]
        self.done += 1

    def _can_fold(self, steps: list[Step]) -> bool:
        """Only after principal components. Landmarks alone are not closed under mirroring, so with
        them the two halves of an image are different views of the same features."""
        embed = _last_embed(steps)
        is_cut = bool(embed and embed.pool and steps[-1].shape[2] < embed.shape[2])
        return self.mirrored and is_cut and self.done == len(self.ranks)

    def _has_every_patch(self, embed: Embed) -> bool:
        """Then the features are exact on the fitted images, and nothing is cut unasked."""
        return embed.shape[2] == self.count * embed.inputs[0] * embed.inputs[1]


def _last_embed(steps: list[Step]) -> Embed | None:
    return steps[-2] if len(steps) > 1 and isinstance(steps[-2], Embed) else None


def _last_pool(steps: list[Step]) -> Pool | None:
    if embed := _last_embed(steps):
        return embed.pool
    return steps[-1] if isinstance(steps[-1], Pool) else None


def _set_pool(steps: list[Step], rows: np.ndarray, cols: np.ndarray) -> None:
    """End with this pool, in place of any. It goes before a mix, which then has fewer pixels."""
    shape = len(rows), len(cols), steps[-1].shape[2]
    if embed := _last_embed(steps):
        pool = Pool((*shape[:2], embed.shape[2]), rows, cols)
        steps[-2:] = replace(embed, shape=pool.shape, pool=pool), replace(steps[-1], shape=shape)
    else:
        steps[len(steps) - isinstance(steps[-1], Pool) :] = [Pool(shape, rows, cols)]


def _fold_pool(steps: list[Step]) -> None:
    """Keep the left half of an image whose right half repeats it. That halves the rows' length."""
    pool = _last_pool(steps)
    assert pool is not None
    half, middle = divmod(len(pool.cols), 2)
    _set_pool(
        steps, pool.rows, np.r_[math.sqrt(2) * pool.cols[:half], pool.cols[half : half + middle]]
    )


def _shorten_pool(steps: list[Step]) -> None:
    """A trace depends on a pool B only through BᵀB, which for a wide blur has a low rank."""
    if pool := _last_pool(steps):
        shorter = []
        for matrix in (pool.rows, pool.cols):
            _, values, directions = np.linalg.svd(matrix, full_matrices=False)
            kept = np.cumsum(values[::-1] ** 2)[::-1] > _POOL_TOLERANCE * np.sum(values**2)
            shorter.append(values[kept, None] * directions[kept])
        if 2 * len(shorter[0]) * len(shorter[1]) <= pool.pixels:
            _set_pool(steps, *shorter)
