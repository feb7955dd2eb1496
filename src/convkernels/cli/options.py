"""The options that commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .. import presets
from ..layers import Exponential, Layer
from ..network_file import from_json
from .output import tell

if TYPE_CHECKING:
    import numpy as np

    from ..data import Dataset, Split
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


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A folder of pictures, a data file, or mnist, fashion-mnist, cifar10 or cifar100.",
    ),
]
Train = Annotated[
    int | None, option("Data", "Use the first N training images.", min=1, metavar="N")
]
Test = Annotated[int | None, option("Data", "Use the first M test images.", min=1, metavar="M")]
ChannelAxis = Annotated[
    int | None, option("Data", "1 or -1, for arrays whose shape leaves it open.", metavar="AXIS")
]
Seed = Annotated[int, typer.Option(help="Seed for everything random.", min=0, metavar="N")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Report = Annotated[
    Path | None, typer.Option(help="Write a report, as one web page.", metavar="FILE.html")
]
Plot = Annotated[Path | None, typer.Option(help="Save the figure.", metavar="FILE.png")]
Device = Annotated[str, option("Running", "For PyTorch, such as cpu or cuda.", metavar="NAME")]
Store = Annotated[
    Path | None,
    option("Running", "Keep the kernel in this folder; running again resumes.", metavar="DIR"),
]
DryRun = Annotated[
    bool, option("Running", "Print the time, memory and disk needed, and stop.", "--dry-run")
]
Network = Annotated[
    str | None,
    option(
        "Network",
        "A network's JSON file, or convnet-gp, residual-cnn-gp, resnet-gp, myrtle5, myrtle7 or "
        "myrtle10 (add -exp for the exponential embedding).",
        metavar="NAME",
    ),
]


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


def whole_numbers(name: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{name} takes whole numbers such as 0,4,8, got {text!r}") from None


@dataclass(frozen=True)
class Source:
    data: Data
    train: Train = None
    size: Annotated[
        int | None,
        option(
            "Data",
            "Resize to this side. Large or mixed pictures become 32.",
            min=1,
            max=1024,
            metavar="PIXELS",
        ),
    ] = None
    labels: Annotated[
        Path | None, option("Data", "A CSV of file names and labels.", metavar="FILE")
    ] = None
    channel_axis: ChannelAxis = None

    def load(self, labelled: bool = True, size: tuple[int, int] | None = None) -> "Dataset":
        from ..data import load

        axis = "auto" if self.channel_axis is None else self.channel_axis
        dataset = load(self.data, size=size or self.size, labels=self.labels, channel_axis=axis)
        if labelled and dataset.train.labels is None:
            raise ValueError(f"{self.data} has no labels; use a folder for each class, or --labels")
        return dataset

    def split(self, dataset: "Dataset", test: int | None, seed: int) -> tuple["Split", "Split"]:
        """The training and test images. Without a labelled test split, a fifth is held out."""
        from ..data import holdout

        train, held = dataset.train, dataset.test
        if held is None or held.labels is None:
            train, held = holdout(train, seed=seed)
            tell(f"There is no labelled test split, so {len(held):,} images are held out.")
        return first(train, self.train, "--train"), first(held, test, "--test")


def first(split: "Split", count: int | None, flag: str) -> "Split":
    if count is not None and count > len(split):
        raise ValueError(f"{flag} {count} asks for more than the {len(split):,} images there are")
    return split[:count]


@dataclass(frozen=True)
class Compute:
    backend: Annotated[
        Literal["auto", "cpu", "cuda", "reference"],
        option("Running", "auto, cpu, cuda or reference.", metavar="NAME"),
    ] = "auto"
    jobs: Annotated[
        int | None, option("Running", "The most threads to use.", min=1, metavar="N")
    ] = None
    scheduler: Annotated[
        str | None, option("Running", "Spread the work over this Dask cluster.", metavar="ADDRESS")
    ] = None

    @contextmanager
    def connected(self) -> Iterator[dict[str, Any]]:
        """Keyword arguments for a `Runtime` or an estimator."""
        settings = {"backend": self.backend, "n_jobs": self.jobs}
        if self.scheduler is None:
            yield settings
            return
        from ..gram.cluster import connect

        with connect(self.scheduler) as client:
            yield settings | {"client": client}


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

    def ridge(self, default: float | str = 5e-5) -> float | str:
        if self.alpha in (None, "auto"):
            return self.alpha or default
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
            bias = self.bias()
            network = presets.lap_net(*shape, gamma=bias, channels=channels if bias else None)
        elif (self.depth, self.radius, self.step, self.gamma) != (None,) * 4:
            raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
        if self.protocol == "poster" or (not self.protocol and network in POSTER_PRESETS.values()):
            settings |= poster_protocol(images)
        settings |= self.steps() | {"alpha": self.ridge(settings.get("alpha", 5e-5))}
        settings |= {"flip": bool(self.flip), "dtype": self.dtype, "channel_axis": -1}
        model = KernelClassifier(network, self.kind, **settings)
        if self.zca:  # slow, so it is fitted once for both the check of the job and the job
            steps = Preprocessing.fit(images, model.standardize, model.rescale, model.whitening)
            model.set_params(whitening=steps.whitening)
        return model
