"""What defines a kernel's values."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._checks import flag, one_of
from ..features import PatchFeatures
from ..layers import Layer, check_layer

KINDS = ("nngp", "ntk")


class Output(NamedTuple):
    network: Layer
    kind: str
    flip: bool


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """One kernel for each network × kind × flip, all computed in one pass."""

    networks: tuple[Layer, ...]
    kinds: tuple[str, ...] = ("nngp",)
    flips: tuple[bool, ...] = (False,)
    normalize: bool = False
    dtype: str = "float32"
    features: PatchFeatures | None = None

    def __post_init__(self) -> None:
        for network in self.networks:
            check_layer("the network", network)
        for kind in self.kinds:
            one_of("kind", kind, KINDS)
        if not isinstance(self.features, PatchFeatures | None):
            raise TypeError(f"features must be a PatchFeatures or None, got {self.features!r}")
        object.__setattr__(self, "flips", tuple(flag("flip", flip) for flip in self.flips))
        object.__setattr__(self, "normalize", flag("normalize", self.normalize))
        object.__setattr__(self, "dtype", dtype_name(self.dtype))

    @property
    def outputs(self) -> list[Output]:
        """The kernels, in the order of a tile's first axis."""
        return [Output(*each) for each in product(self.networks, self.kinds, self.flips)]


def dtype_name(dtype: Any) -> str:
    try:
        name = np.dtype(dtype).name if dtype is not None else None
    except TypeError:
        name = dtype
    return one_of("dtype", name, ("float32", "float64"))
