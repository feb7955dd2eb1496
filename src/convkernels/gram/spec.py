"""What defines a kernel's values."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._checks import flag, one_of
from ..features import PatchFeatures
from ..layers import Layer, check_layer
from ..symmetry import GROUPS

KINDS = ("nngp", "ntk")


class Output(NamedTuple):
    network: Layer
    kind: str
    symmetry: str


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """One kernel for each network × kind × symmetry, all computed in one pass."""

    networks: tuple[Layer, ...]
    kinds: tuple[str, ...] = ("nngp",)
    symmetries: tuple[str, ...] = ("none",)
    normalize: bool = False
    dtype: str = "float32"
    features: PatchFeatures | None = None

    def __post_init__(self) -> None:
        for network in self.networks:
            check_layer("the network", network)
        for kind in self.kinds:
            one_of("kind", kind, KINDS)
        for symmetry in self.symmetries:
            one_of("symmetry", symmetry, tuple(GROUPS))
        if not isinstance(self.features, PatchFeatures | None):
            raise TypeError(f"features must be a PatchFeatures or None, got {self.features!r}")
        object.__setattr__(self, "normalize", flag("normalize", self.normalize))
        object.__setattr__(self, "dtype", dtype_name(self.dtype))

    @property
    def outputs(self) -> list[Output]:
        """The kernels, in the order of a tile's first axis."""
        return [Output(*each) for each in product(self.networks, self.kinds, self.symmetries)]


def dtype_name(dtype: Any) -> str:
    try:
        name = np.dtype(dtype).name if dtype is not None else None
    except TypeError:
        name = dtype
    return one_of("dtype", name, ("float32", "float64"))
