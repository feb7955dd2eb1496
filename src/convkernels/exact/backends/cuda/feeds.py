"""How a program's first covariance reaches its kernels: as pixels, or as matrix products."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...plan import Plan, Program
from .. import products
from ..engine import FeatureMap
from .device import Device
from .work import Input

_ALL = 2**30  # couples
_MOST_COUPLES = 32  # on each side of a product: 1,792 rows of 28×28 maps, enough for full speed


class Pixels:
    """For kernel.cu, which multiplies the channels itself. Images are counted in couples."""

    def __init__(self, device: Device, plan: Plan) -> None:
        self.device, self.xp, self.plan = device, device.xp, plan

    def arrange(self, couples: Any) -> Any:
        """What a batch holds of (couples, 2, H, W, C) images."""
        return self.xp.ascontiguousarray(couples.transpose(0, 4, 2, 3, 1))

    def block(self, program: Program) -> tuple[int, int]:
        """How many x and z to cross at a time."""
        return _ALL, _ALL

    def span(self, program: Program) -> int:
        """How many to pair at a time."""
        return _ALL

    def side(self, images: Any) -> Any:
        """What `cross` takes, which serves for all blocks of these images."""
        return images

    def cross(self, program: Program, x: Any, z: Any) -> Input:
        height, width, _ = self.plan.image_shape
        size = math.prod(x.shape[1:]) // 2
        return Input(x, z, size, size, 2 * height * width)

    def paired(self, program: Program, x: Any, z: Any) -> Input:
        return self.cross(program, x, z)


class Slots(Pixels):
    """For the layouts in registers, which read two channels at a time."""

    def arrange(self, couples: Any) -> Any:
        *shape, channels = couples.shape
        even = self.xp.zeros((*shape, channels + channels % 2), couples.dtype)
        even[..., :channels] = couples
        return self.xp.ascontiguousarray(even.reshape(*shape, -1, 2).transpose(0, 4, 2, 3, 1, 5))


class LinkProducts(Pixels):
    """For kernel.cu: features, multiplied for the needed links alone, in many small products."""

    def __init__(self, device: Device, plan: Plan, features: FeatureMap, dtype: str) -> None:
        super().__init__(device, plan)
        self.features, self.dtype = features, dtype

    def arrange(self, couples: Any) -> Any:
        return couples

    def _pairs(self, program: Program) -> int:
        """How many pairs' products to hold at a time."""
        rows, cols = program.input_links
        size = len(rows) * len(cols) * np.dtype(self.dtype).itemsize
        return self.device.free_bytes() // 4 // max(size, 1)

    def block(self, program: Program) -> tuple[int, int]:
        pixels = math.prod(self.plan.image_shape[:2])
        tall, wide = products.block_shape(self._pairs(program), pixels, (2, 2))
        return tall // 2, wide // 2

    def span(self, program: Program) -> int:
        return max(self._pairs(program) // 2, 1)

    def cross(self, program: Program, x: Any, z: Any) -> Input:
        x, z, links = _singly(x), _singly(z), program.input_links
        cov = self.xp.zeros((*map(len, links), len(x), len(z)), self.dtype)
        products.cross(self.features, links, x, z, cov, map, self.xp)
        return Input(cov, cov, len(z), 1, len(x) * len(z))

    def paired(self, program: Program, x: Any, z: Any) -> Input:
        left, links = _singly(x), program.input_links
        right = left if z is x else _singly(z)
        cov = self.xp.zeros((*map(len, links), len(left)), self.dtype)
        products.paired(self.features, links, left, right, cov, map, self.xp)
        return Input(cov, cov, 1, 0, len(left))


class RowProducts(Pixels):
    """For the layouts: one product for each row of x's pixels, with the rows of z that it needs.

    The variances come from such a product too, of the same rounded features. So float16 gives the
    exact kernel of slightly different features, in which an image's correlation with itself is 1.
    """

    def __init__(self, device: Device, plan: Plan, features: FeatureMap, dtype: str) -> None:
        super().__init__(device, plan)
        self.features, self.dtype = features, dtype
        self._height, self._width, channels = plan.image_shape
        self._side = 2 * self._height * self._width  # of two couples' matrix of covariances
        self._couple_bytes = self._side * channels * np.dtype(dtype).itemsize
        self._channels = 0

    def arrange(self, couples: Any) -> Any:
        if not self._channels:  # those of the plan, except in a trial
            chunks = range(self.features.chunk_count)
            first = couples[0, :1]
            self._channels = sum(self.features.chunk(first, k, self.xp).shape[-1] for k in chunks)
        return couples

    def block(self, program: Program) -> tuple[int, int]:
        room = self.device.free_bytes() // 4
        most = min(math.isqrt(room // (4 * self._side**2)), room // (2 * self._couple_bytes))
        return (couples := 2 ** int(math.log2(min(max(most, 1), _MOST_COUPLES)))), couples

    def span(self, program: Program) -> int:
        each = 2 * self._couple_bytes + 4 * self._side**2
        return min(max(self.device.free_bytes() // 4 // each, 1), _MOST_COUPLES)

    def _features(self, images: Any, order: tuple[int, ...]) -> Any:
        """With the axes of (couples, 2, H, W, channels) in this order."""
        shape = len(images), 2, self._height, self._width, self._channels
        result, done = self.xp.empty([shape[axis] for axis in order], self.dtype), 0
        for index in range(self.features.chunk_count):
            chunk = self.features.chunk(_singly(images), index, self.xp).reshape(*shape[:-1], -1)
            result[..., done : done + chunk.shape[-1]] = chunk.transpose(order)
            done += chunk.shape[-1]
        return result

    def side(self, images: Any) -> Any:
        return self._features(images, (2, 0, 3, 1, 4)).reshape(self._height, -1, self._channels)

    @cached_property
    def _reach(self) -> tuple[int, int]:
        x_rows, z_rows = self.plan.kernels.input_links[0].T
        return int((x_rows - z_rows).max()), int((z_rows - x_rows).max())

    def cross(self, program: Program, x: Any, z: Any) -> Input:
        (height, tall, channels), wide, (up, down) = x.shape, z.shape[1], self._reach
        pitch = height * wide
        cov = self.xp.empty((height, tall, pitch), "float32")
        for row in range(height):
            first, last = max(row - up, 0), min(row + down + 1, height)
            band = z[first:last].reshape(1, -1, channels)
            out = cov[row : row + 1, :, first * wide : last * wide]
            self.device.multiply(x[row : row + 1], band, out)
        return Input(cov, cov, self._width * pitch, self._width, pitch, tall * pitch, wide)

    def paired(self, program: Program, x: Any, z: Any) -> Input:
        def matrices(images: Any) -> Any:
            return self._features(images, (0, 2, 3, 1, 4)).reshape(len(images), side, -1)

        side, row = self._side, 2 * self._width
        left, cov = matrices(x), self.xp.empty((len(x), side, side), "float32")
        self.device.multiply(left, left if z is x else matrices(z), cov)
        return Input(cov, cov, side**2 // 2, 0, side, row * side, row)


def _singly(couples: Any) -> Any:
    return couples.reshape(-1, *couples.shape[2:])
