"""From the commands' options to a `Method`: the named networks, and the papers' protocols."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import presets
from ..features import ZCA, PatchFeatures
from ..layers import Exponential, Layer
from ..network_file import from_json
from ..symmetry import GROUPS, MIRRORED, group_name
from .method import Method, network_input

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
_PATCH_GAMMA = 3.0  # Li et al., section 6.2


@dataclass(frozen=True)
class Options:
    """What a user asked for, under the names of the commands' options. None is left open."""

    network: str | None = None
    depth: int | None = None
    radius: int | None = None
    step: int | None = None
    gamma: float | None = None
    patches: int | None = None
    zca: bool = False
    kind: str = "nngp"
    flip: bool | None = None
    symmetry: str | None = None
    rank: int | tuple[int, ...] | None = None
    effort: str | None = None
    protocol: str | None = None
    alpha: float | str | None = None
    dtype: str = "float32"
    seed: int = 0
    size: tuple[int, int] | None = None

    @property
    def bias(self) -> float:
        return self.gamma if self.gamma is not None else _PATCH_GAMMA if self.patches else 0.0

    @property
    def is_auto(self) -> bool:
        return self.network == "auto" and not Path("auto").is_file()

    @property
    def is_lap(self) -> bool:
        return not self.is_auto and read_network(self.network) is None

    def method(self, *pixels: np.ndarray) -> Method:
        """``pixels`` are whole splits, so that no choice among their images changes the scale."""
        if self.effort is not None:
            raise ValueError("--effort applies only with --network auto")
        features = PatchFeatures(self.patches, seed=self.seed) if self.patches else None
        if (network := read_network(self.network)) is None:
            depth, radius, step = self.depth or 5, self.radius or 0, self.step or 1
            if 0 < radius < step:
                raise ValueError(f"--step {step} would leave radius {radius} no shifts")
            channels = network_input(pixels[0].shape[1:], features)[2] if self.bias else None
            network = presets.lap_net(depth, radius, step, gamma=self.bias, channels=channels)
        elif (self.depth, self.radius, self.step, self.gamma) != (None,) * 4:
            raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
        elif not self.protocol and _canonical(self.network) not in NETWORKS:
            warnings.warn("a file has the standard protocol; --protocol chooses", stacklevel=2)
        group = group_name(bool(self.flip), self.symmetry)
        if self.flip is False and MIRRORED in GROUPS[group]:
            raise ValueError(f"--no-flip contradicts --symmetry {group}")
        method = Method(
            (network,), (self.kind,), (group,), dtype=self.dtype, rank=self.rank, seed=self.seed
        )
        whitening = ZCA() if self.zca else None
        method = replace(method, size=self.size, features=features, whitening=whitening)
        usual = "poster" if _canonical(self.network) in POSTER_NETWORKS else "standard"
        if (self.protocol or usual) == "poster":
            method = poster_protocol(method, *pixels)
        return method if self.alpha is None else replace(method, alpha=self.alpha)


def read_network(name: str | None) -> Layer | None:
    """A preset or a file. "lap" is None: Li et al.'s network, which other options shape."""
    if name is None or _canonical(name) in ("lap", "lap-net"):
        return None
    if _canonical(name) in NETWORKS:
        return NETWORKS[_canonical(name)]
    if name == "auto" and not Path(name).is_file():
        raise ValueError("--network auto is for fit and evaluate")
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of lap, {', '.join(NETWORKS)}")
    try:
        return from_json(Path(name).read_bytes())
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def poster_protocol(method: Method, *pixels: np.ndarray) -> Method:
    """As Garriga-Alonso et al. 2019: pixels in [0, 1], the kernel as it is, and no ridge."""
    rescale = unit_scale(*pixels)
    return replace(method, rescale=rescale, standardize=False, normalize=False, alpha=0.0)


def unit_scale(*pixels: np.ndarray) -> float:
    """The one factor that brings every split of a data set into [0, 1]."""
    peak = max(float(images.max()) for images in pixels)
    if peak > 32 and any(each.dtype.kind == "f" and 0 < each.max() <= 1 for each in pixels):
        raise ValueError(f"one split lies in [0, 1], and another reaches {peak:g}; use one scale")
    return 1 / 255 if peak > 1 else 1.0


def _canonical(name: str | None) -> str:
    return (name or "").lower().replace("_", "-").replace("myrtle-", "myrtle")
