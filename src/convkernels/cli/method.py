"""The options that say which kernel to use, and how to fit it."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from .options import Network, Seed, option, whole_numbers

if TYPE_CHECKING:
    import numpy as np

    from ..learning.fitting import Request


@dataclass(frozen=True)
class FixedOptions:
    """All that `sweep` holds fixed."""

    network: Network = None
    step: Annotated[
        int | None,
        option(
            "Network",
            "Pool only over shifts that are multiples of S: S² times quicker.",
            min=1,
            metavar="S",
        ),
    ] = None
    gamma: Annotated[
        float | None,
        option(
            "Network",
            "The biases' standard deviation. By default 0, or 3 with --patches.",
            min=0,
            metavar="G",
        ),
    ] = None
    patches: Annotated[
        int | None,
        option("Network", "Start with the features of P random patches.", min=0, metavar="P"),
    ] = None
    zca: Annotated[bool, option("Network", "Whiten the images first.", "--zca")] = False
    alpha: Annotated[
        str | None,
        option("Network", "The ridge, or auto. By default 5e-5 for an exact kernel.", metavar="A"),
    ] = None
    dtype: Annotated[
        Literal["float32", "float64"], option("Running", "float32 or float64.", metavar="TYPE")
    ] = "float32"
    seed: Seed = 0
    symmetry: Annotated[
        Literal["none", "mirror", "mirrors", "turns", "all"] | None,
        option(
            "Network",
            "Views that count as training data too: none, mirror, mirrors, turns or all.",
            metavar="NAME",
        ),
    ] = None

    @property
    def bias(self) -> float:
        from ..experiments.protocols import PATCH_GAMMA

        return self.gamma if self.gamma is not None else PATCH_GAMMA if self.patches else 0.0

    def common(self) -> dict[str, Any]:
        """Those of a `Request`'s fields that do not depend on the network."""
        from ..exact.preprocessing import ZCA, PatchFeatures

        try:
            alpha = self.alpha if self.alpha in (None, "auto") else float(self.alpha)
        except ValueError:
            raise ValueError(f"--alpha takes a number or auto, got {self.alpha!r}") from None
        features = PatchFeatures(self.patches, seed=self.seed) if self.patches else None
        steps = {"features": features, "whitening": ZCA() if self.zca else None}
        return {"alpha": alpha, "dtype": self.dtype, "seed": self.seed, **steps}


@dataclass(frozen=True)
class MethodOptions(FixedOptions):
    """The options that choose a network and its kernel."""

    depth: Annotated[
        int | None, option("Network", "The number of convolutions.", min=1, metavar="D")
    ] = None
    radius: Annotated[
        int | None,
        option(
            "Network", "The radius of local average pooling; 0 is no pooling.", min=0, metavar="C"
        ),
    ] = None
    kind: Annotated[
        Literal["nngp", "ntk"],
        option(
            "Network",
            "The Gaussian process kernel (nngp) or the neural tangent kernel (ntk).",
            metavar="KIND",
        ),
    ] = "nngp"
    flip: Annotated[
        bool | None, option("Network", "Count mirror images as training data.", "--flip/--no-flip")
    ] = None
    rank: Annotated[
        str | None,
        option(
            "Network",
            "Approximate the kernel in linear time, with R landmarks for each activation, or with "
            "a number for each activation, as in 256,2048.",
            metavar="R",
        ),
    ] = None
    effort: Annotated[
        Literal["low", "medium", "high"] | None,
        option(
            "Network",
            "How much work auto may spend: low, medium (the default) or high.",
            metavar="LEVEL",
        ),
    ] = None
    backbone: Annotated[
        str | None,
        option(
            "Network",
            "Add a pretrained network's features to auto's: dinov2, a model's name on the Hugging "
            "Face hub, or a folder. It needs the extra pretrained.",
            metavar="NAME",
        ),
    ] = None
    protocol: Annotated[
        Literal["standard", "poster"] | None,
        option(
            "Network",
            "standard: standardised pixels, unit diagonal. poster: pixels in [0, 1], the kernel "
            "as it is, no ridge; the default for the three -gp names.",
            metavar="NAME",
        ),
    ] = None

    @property
    def is_auto(self) -> bool:
        """The network is "auto", unless an option names or shapes another."""
        if self.network is not None:
            return self.network == "auto" and not Path("auto").is_file()
        from ..learning.request import defaults_to_auto

        return defaults_to_auto(
            kind=self.kind,
            rank=self.rank,
            effort=self.effort,
            backbone=self.backbone,
            is_shaped={*self._shape, self.patches, self.protocol} != {None} or self.zca,
        )

    @property
    def _shape(self) -> tuple[float | None, ...]:
        return self.depth, self.radius, self.step, self.gamma

    def request(self, size: tuple[int, int] | None, *pixels: "np.ndarray") -> "Request":
        """``pixels`` are whole splits, so that no choice among their images changes the scale.

        Without any, the request is good only for deciding how to read them.
        """
        from ..experiments import protocols
        from ..learning.fitting import Request

        if not self.is_auto and (given := self.effort or self.backbone):
            name = "--effort" if given == self.effort else "--backbone"
            raise ValueError(f"{name} applies only with --network auto")
        ranks = whole_numbers("--rank", self.rank) if self.rank else [None]
        rank: Any = ranks[0] if len(ranks) == 1 else tuple(ranks)
        own = {"size": size, "rank": rank, "effort": self.effort, "backbone": self.backbone}
        common = self.common() | own
        network = self._network(common["features"], pixels)
        request = Request(network, self.kind, self._symmetry(), **common)
        is_poster = protocols.canonical(self.network) in protocols.POSTER_NETWORKS
        if not pixels or (self.protocol or ("poster" if is_poster else "standard")) != "poster":
            return request
        poster = protocols.poster_protocol(request, *pixels)
        return poster if self.alpha is None else replace(poster, alpha=request.alpha)

    def _network(self, features: Any, pixels: "tuple[np.ndarray, ...]") -> Any:
        from ..exact.preprocessing.patches import network_input
        from ..experiments import protocols
        from ..presets import lap_net

        if (network := "auto" if self.is_auto else protocols.read_network(self.network)) is None:
            depth, radius, step = self.depth or 5, self.radius or 0, self.step or 1
            if 0 < radius < step:
                raise ValueError(f"--step {step} would leave radius {radius} no shifts")
            channels = network_input(pixels[0].shape[1:], features)[2] if pixels else 1
            return lap_net(
                depth, radius, step, gamma=self.bias, channels=channels if self.bias else None
            )
        if self._shape != (None,) * 4:
            raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
        is_file = network != "auto" and protocols.canonical(self.network) not in protocols.NETWORKS
        if pixels and is_file and not self.protocol:
            warnings.warn("a file has the standard protocol; --protocol chooses", stacklevel=2)
        return network

    def _symmetry(self) -> str | None:
        from .._support.symmetry import GROUPS, MIRRORED, group_name

        if self.flip is None and self.symmetry is None:
            return None
        group = group_name(bool(self.flip), self.symmetry)
        if self.flip is False and MIRRORED in GROUPS[group]:
            raise ValueError(f"--no-flip contradicts --symmetry {group}")
        return group
