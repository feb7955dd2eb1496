"""The options that say which kernel to use, and how to fit it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from .. import presets
from ..layers import Exponential, Layer
from ..network_file import from_json
from .options import Network, Seed, option

if TYPE_CHECKING:
    import numpy as np

    from ..estimators import KernelClassifier

POSTER_PRESETS = {
    "convnet-gp": presets.convnet_gp(),
    "residual-cnn-gp": presets.residual_cnn_gp(),
    "resnet-gp": presets.resnet_gp(),
}
PRESETS = (
    POSTER_PRESETS
    | {f"myrtle{depth}": presets.myrtle(depth) for depth in (5, 7, 10)}
    | {f"myrtle{depth}-exp": presets.myrtle(depth, Exponential()) for depth in (5, 7, 10)}
)


def read_network(name: str | None) -> Layer | None:
    """A preset or a file. "lap" is None: Li et al.'s network, which other options shape."""
    key = (name or "").lower().replace("_", "-").replace("myrtle-", "myrtle")
    if name is None or key in ("lap", "lap-net"):
        return None
    if key in PRESETS:
        return PRESETS[key]
    if not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of lap, {', '.join(PRESETS)}")
    try:
        return from_json(Path(name).read_bytes())
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@dataclass(frozen=True)
class Method:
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

    def ridge(self) -> float | str:
        from ..estimators.fitting import DEFAULT_ALPHA

        if self.alpha in (None, "auto"):
            return self.alpha or DEFAULT_ALPHA
        try:
            return float(self.alpha)
        except ValueError:
            raise ValueError(f"--alpha takes a number or auto, got {self.alpha!r}") from None

    def bias(self) -> float:
        return self.gamma if self.gamma is not None else 3.0 if self.patches else 0.0

    def steps(self) -> dict[str, Any]:
        from ..features import ZCA, PatchFeatures

        return {
            "whitening": ZCA() if self.zca else None,
            "features": PatchFeatures(self.patches, seed=self.seed) if self.patches else None,
        }


@dataclass(frozen=True)
class Model(Method):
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
    protocol: Annotated[
        Literal["standard", "poster"] | None,
        option(
            "Network",
            "standard: standardised pixels, unit diagonal. poster: pixels in [0, 1], the kernel "
            "as it is, no ridge; the default for the three -gp networks.",
            metavar="NAME",
        ),
    ] = None

    def classifier(self, images: "np.ndarray", **settings: Any) -> "KernelClassifier":
        from ..estimators import KernelClassifier
        from ..experiments.poster import poster_protocol
        from ..features import Preprocessing

        network = read_network(self.network)
        if network is None:
            channels = 4 * self.patches if self.patches else images.shape[3]
            shape = self.depth or 5, self.radius or 0, self.step or 1
            if 0 < shape[1] < shape[2]:
                raise ValueError(f"--step {self.step} would leave radius {self.radius} no shifts")
            bias = self.bias()
            network = presets.lap_net(*shape, gamma=bias, channels=channels if bias else None)
        elif (self.depth, self.radius, self.step, self.gamma) != (None,) * 4:
            raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
        if self.protocol == "poster" or (not self.protocol and network in POSTER_PRESETS.values()):
            settings |= poster_protocol(images)
        settings |= self.steps() | ({} if self.alpha is None else {"alpha": self.ridge()})
        settings |= {"flip": bool(self.flip), "dtype": self.dtype, "channel_axis": -1}
        model = KernelClassifier(network, self.kind, **settings)
        if self.zca:  # slow, so it is fitted once for both the check of the job and the job
            steps = Preprocessing.fit(images, model.standardize, model.rescale, model.whitening)
            model.set_params(whitening=steps.whitening)
        return model
