"""What a kernel is launched on.

A *couple* is two consecutive images, and a *task* is a couple of x with a couple of z.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .device import Code, Device


class Input(NamedTuple):
    """The images, or their products. Strides count numbers."""

    x: Any
    z: Any
    x_stride: int  # from one image to the next
    z_stride: int
    inner_stride: int  # from one channel, or one cell or matrix row of the products, to the next
    x_row_stride: int = 0  # in a matrix of products, from one row of pixels to the next
    z_row_stride: int = 0

    @property
    def arguments(self) -> tuple[Any, ...]:
        # CuPy passes scalars by their own type, without looking at the kernel's parameters.
        return self.x, self.z, *map(np.int64, self[2:])


class Work(NamedTuple):
    """One batch. All its arrays are on the device."""

    tasks: Any  # (tasks, 2)
    given: Input
    summaries: tuple[Any, Any]
    tensors: Any  # (tasks, cells, planes, 2, 2)


Launcher = Callable[[Work], None]


class Layout(Protocol):
    """A way to run a program's first stage with its slabs in registers."""

    codes: list[Code]
    cells: float  # that go through a step, for one pair
    task_bytes: int  # of scratch

    def on(self, device: Device, offset_of: Callable[[int], int]) -> Launcher:
        """Put the tables on the device. ``offset_of`` gives a tensor's first cell."""


def ints(*values: int) -> tuple[np.int32, ...]:
    return tuple(map(np.int32, values))
