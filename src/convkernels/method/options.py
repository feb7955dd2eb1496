"""From the commands' options to a `Method`: the named networks, and the papers' protocols."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import presets
from ..features import ZCA, PatchFeatures
from ..layers import Exponential, Layer
from ..network_file import from_json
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


def canonical(name: str | None) -> str:
    return ("lap" if name is None else name).lower().replace("_", "-").replace("myrtle-", "myrtle")


def read_network(name: str | None) -> Layer | None:
    """A preset or a file. "lap" is None: Li et al.'s network, which other options shape."""
    if name is None or canonical(name) in ("lap", "lap-net"):
        return None
    if canonical(name) in NETWORKS:
        return NETWORKS[canonical(name)]
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of lap, {', '.join(NETWORKS)}")
    try:
        return from_json(Path(name).read_bytes())
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def usual_gamma(gamma: float | None, patches: int | None) -> float:
    return gamma if gamma is not None else _PATCH_GAMMA if patches else 0.0


def poster_protocol(method: Method, pixels: Sequence[np.ndarray] = ()) -> Method:
    """As Garriga-Alonso et al. 2019: pixels in [0, 1], the kernel as it is, and no ridge."""
    rescale = unit_scale(pixels) if pixels else 1 / 255
    return replace(method, rescale=rescale, standardize=False, normalize=False, alpha=0.0)


def unit_scale(pixels: Sequence[np.ndarray]) -> float:
    """The one factor that brings every split of a data set into [0, 1]."""
    peaks = [float(images.max()) for images in pixels]
    for images, peak in zip(pixels, peaks, strict=True):
        if images.dtype.kind == "f" and 0 < peak <= 1 and max(peaks) > 32:
            raise ValueError(
                f"one split's pixels lie within [0, 1], and another's reach {max(peaks):g}; "
                "save both on one scale"
            )
    return 1 / 255 if max(peaks) > 1 else 1.0


def from_options(
    pixels: Sequence[np.ndarray],
    *,
    network: str | None = None,
    depth: int | None = None,
    radius: int | None = None,
    step: int | None = None,
    gamma: float | None = None,
    patches: int | None = None,
    zca: bool = False,
    kind: str = "nngp",
    flip: bool | None = None,
    protocol: str | None = None,
    alpha: float | str | None = None,
    dtype: str = "float32",
    seed: int = 0,
) -> Method:
    """The method that `convkernels evaluate` means by these options.

    ``pixels`` holds the images of each of the data's splits, whole, so that no choice among them
    changes the scale.
    """
    features = PatchFeatures(patches, seed=seed) if patches else None
    if (layers := read_network(network)) is None:
        if 0 < (radius or 0) < (step or 1):
            raise ValueError(f"--step {step} would leave radius {radius} no shifts")
        gamma = usual_gamma(gamma, patches)
        channels = network_input(pixels[0].shape[1:], features)[2] if gamma else None
        layers = presets.lap_net(depth or 5, radius or 0, step or 1, gamma=gamma, channels=channels)
    elif (depth, radius, step, gamma) != (None,) * 4:
        raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
    whitening = ZCA() if zca else None
    method = Method((layers,), (kind,), (bool(flip),), True, dtype, features, whitening=whitening)
    if protocol == "poster" or (protocol is None and canonical(network) in POSTER_NETWORKS):
        method = poster_protocol(method, pixels)
    return method if alpha is None else replace(method, alpha=alpha)
