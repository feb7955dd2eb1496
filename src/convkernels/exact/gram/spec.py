"""What defines a kernel's values."""

import os
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._support.checks import flag, one_of
from ..._support.symmetry import GROUPS
from ...layers import Layer, check_layer
from ..plan.literal import warn_unless_literal
from ..preprocessing import PatchFeatures

KINDS = ("nngp", "ntk")
PRECISION_VARIABLE = "CONVKERNELS_PATCH_PRODUCTS"
_MOST_WHOLE_PATCHES = 32  # so few channels are quicker made whole than multiplied in chunks


class Output(NamedTuple):
    """One of the kernel matrices that a pass computes."""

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
    # What features in chunks are rounded to. It is no argument: it is read from the environment
    # once, so that a store can record it and every back end and worker uses the same.
    products = None

    def __post_init__(self) -> None:
        for network in self.networks:
            check_layer("the network", network)
            warn_unless_literal(network)
        for kind in self.kinds:
            one_of("kind", kind, KINDS)
        for symmetry in self.symmetries:
            one_of("symmetry", symmetry, tuple(GROUPS))
        if not isinstance(self.features, PatchFeatures | None):
            raise TypeError(f"features must be a PatchFeatures or None, got {self.features!r}")
        object.__setattr__(self, "normalize", flag("normalize", self.normalize))
        object.__setattr__(self, "dtype", dtype_name(self.dtype))
        if self.features_in_chunks and self.dtype == "float32":
            given = os.environ.get(PRECISION_VARIABLE) or "float32"
            one_of(PRECISION_VARIABLE, given, ("float32", "float16"))
            object.__setattr__(self, "products", given)

    @property
    def features_in_chunks(self) -> bool:
        """Whether there are too many patch features to make an image's all at once."""
        return self.features is not None and self.features.patches > _MOST_WHOLE_PATCHES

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
