"""The options that say which kernel to use, and how to fit it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from .options import Network, Seed, option, whole_numbers

if TYPE_CHECKING:
    from ..method.options import Options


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
        option("Network", "The biases' deviation; 0, or 3 with --patches.", min=0, metavar="G"),
    ] = None
    patches: Annotated[
        int | None,
        option("Network", "Start with the features of P random patches.", min=0, metavar="P"),
    ] = None
    zca: Annotated[bool, option("Network", "Whiten the images first.", "--zca")] = False
    alpha: Annotated[
        str | None, option("Network", "The ridge, or auto. By default 5e-5.", metavar="A")
    ] = None
    dtype: Annotated[
        Literal["float32", "float64"], option("Running", "float32 or float64.", metavar="TYPE")
    ] = "float32"
    seed: Seed = 0

    def parsed(self) -> "Options":
        from ..method.options import Options

        try:
            alpha = self.alpha if self.alpha in (None, "auto") else float(self.alpha)
        except ValueError:
            raise ValueError(f"--alpha takes a number or auto, got {self.alpha!r}") from None
        ranks = whole_numbers("--rank", text) if (text := vars(self).get("rank")) else [None]
        rank: Any = ranks[0] if len(ranks) == 1 else tuple(ranks)
        return replace(Options(**vars(self)), alpha=alpha, rank=rank)


@dataclass(frozen=True)
class MethodOptions(FixedOptions):
    depth: Annotated[
        int | None, option("Network", "The number of convolutions.", min=1, metavar="D")
    ] = None
    radius: Annotated[
        int | None, option("Network", "Of local average pooling; 0 is none.", min=0, metavar="C")
    ] = None
    kind: Annotated[Literal["nngp", "ntk"], option("Network", "nngp or ntk.", metavar="KIND")] = (
        "nngp"
    )
    flip: Annotated[
        bool | None, option("Network", "Count mirror images as training data.", "--flip/--no-flip")
    ] = None
    symmetry: Annotated[
        Literal["none", "mirror", "mirrors", "turns", "all"] | None,
        option(
            "Network", "Views that count too: none, mirror, mirrors, turns or all.", metavar="NAME"
        ),
    ] = None
    rank: Annotated[
        str | None,
        option(
            "Network",
            "Approximate the kernel in linear time, with R landmarks for each activation; or give "
            "one each, as in 256,2048.",
            metavar="R",
        ),
    ] = None
    effort: Annotated[
        Literal["low", "medium", "high"] | None,
        option(
            "Network", "For --network auto: low, medium (the default) or high.", metavar="LEVEL"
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
