"""The papers' networks by name, and the poster's protocol."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import presets
from ..exact.network_file import from_json
from ..layers import Exponential, Layer
from ..learning.fitting import Request

# The protocol goes with the name. A network from a file has the standard one unless it is told.
POSTER_NETWORKS = {
    "convnet-gp": presets.convnet_gp(),
    "residual-cnn-gp": presets.residual_cnn_gp(),
    "resnet-gp": presets.resnet_gp(),
}
NETWORKS = (
    POSTER_NETWORKS
    | {f"myrtle{depth}": presets.myrtle(depth) for depth in (5, 7, 10)}
    | {f"myrtle{depth}-exp": presets.myrtle(depth, Exponential()) for depth in (5, 7, 10)}
)
PATCH_GAMMA = 3.0  # Li et al., section 6.2


def canonical(name: str | None) -> str:
    return (name or "").lower().replace("_", "-").replace("myrtle-", "myrtle")


def read_network(name: str | None) -> Layer | None:
    """A preset or a file. "lap" is None: Li et al.'s network, which other options shape."""
    if name is None or canonical(name) in ("lap", "lap-net"):
        return None
    if canonical(name) in NETWORKS:
        return NETWORKS[canonical(name)]
    if name == "auto" and not Path(name).is_file():
        raise ValueError("the network auto is for fit and evaluate")
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of lap, {', '.join(NETWORKS)}")
    try:
        return from_json(Path(name).read_bytes())
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def poster_protocol(request: Request, *pixels: np.ndarray) -> Request:
    """As Garriga-Alonso et al. 2019: pixels in [0, 1], the kernel as it is, and no ridge."""
    rescale = unit_scale(*pixels)
    return replace(request, rescale=rescale, standardize=False, normalize=False, alpha=0.0)


def unit_scale(*pixels: np.ndarray) -> float:
    """The one factor that brings every split of a data set into [0, 1]."""
    peak = max(float(images.max()) for images in pixels)
    if peak > 32 and any(each.dtype.kind == "f" and 0 < each.max() <= 1 for each in pixels):
        raise ValueError(f"one split lies in [0, 1], and another reaches {peak:g}; use one scale")
    return 1 / 255 if peak > 1 else 1.0
