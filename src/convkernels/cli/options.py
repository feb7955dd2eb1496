"""The options that commands share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .._support.runtime import Runtime


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A folder of pictures, a data file, or mnist, fashion-mnist, cifar10 or cifar100.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]
Out = Annotated[Path, typer.Option(help="Where to save the model.", metavar="MODEL")]
Labels = Annotated[Path | None, option("Data", "A table of file names and labels.", metavar="FILE")]
LabelColumn = Annotated[
    str | None, option("Data", "The title of the table's column of labels.", metavar="NAME")
]
Groups = Annotated[
    str | None,
    option(
        "Data",
        "Pictures to leave out together, such as one patient's. Give a column of the labels' CSV, "
        "a CSV file of groups, the word folder, a folder's level such as 2, or a pattern that "
        "finds the group in a file's name.",
        metavar="RULE",
    ),
]
FindCopies = Annotated[
    bool,
    option(
        "Data",
        "Leave out look-alikes together: altered copies, frames of one video, parts in one pose. "
        "Without it, only exact copies and --groups count.",
        "--find-copies/--no-find-copies",
    ),
]
Train = Annotated[
    int | None, option("Data", "Use the first N training images.", min=1, metavar="N")
]
Test = Annotated[int | None, option("Data", "Use the first M test images.", min=1, metavar="M")]
ChannelAxis = Annotated[
    int | None, option("Data", "1 or -1, for arrays whose shape leaves it open.", metavar="AXIS")
]
Seed = Annotated[int, typer.Option(help="For the random choices.", min=0, metavar="N")]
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
    bool, option("Running", "Print the time, memory, disk and model size, and stop.", "--dry-run")
]
Network = Annotated[
    str | None,
    option(
        "Network",
        "auto (the default of fit and evaluate), lap, a network's JSON file, or "
        "convnet-gp, residual-cnn-gp, resnet-gp, myrtle5, myrtle7 or "
        "myrtle10 (add -exp for the exponential embedding).",
        metavar="NAME",
    ),
]


def whole_numbers(name: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"{name} takes whole numbers such as 0,4,8, got {text!r}") from None


@dataclass(frozen=True)
class RuntimeOptions:
    """The options that say where the work runs, and with how much memory."""

    backend: Annotated[
        Literal["auto", "cpu", "cuda", "reference"],
        option("Running", "auto, cpu, cuda or reference.", metavar="NAME"),
    ] = "auto"
    jobs: Annotated[
        int | None, option("Running", "The most threads to use.", min=1, metavar="N")
    ] = None
    memory: Annotated[
        float | None,
        option(
            "Running", "A budget in GB; by default most of what is free.", min=0.001, metavar="GB"
        ),
    ] = None
    scheduler: Annotated[
        str | None, option("Running", "Spread the work over this Dask cluster.", metavar="ADDRESS")
    ] = None

    @contextmanager
    def connected(self, store: Path | None = None) -> Iterator[Runtime]:
        from ..exact.gram.cluster import connect

        with nullcontext() if self.scheduler is None else connect(self.scheduler) as client:
            yield Runtime(
                self.backend,
                self.jobs,
                client,
                store,
                None if self.memory is None else int(1e9 * self.memory),
            )
