"""The options that say which images to read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .options import ChannelAxis, Data, Train, option
from .output import tell

if TYPE_CHECKING:
    from ..data import Dataset, Split

Side = Callable[[int], int]  # of large pictures, given how many are trained on


@dataclass(frozen=True)
class Source:
    data: Data
    train: Train = None
    size: Annotated[
        str | None,
        option(
            "Data",
            "Resize to this side, or HxW. Large or mixed pictures become 32.",
            metavar="PIXELS",
        ),
    ] = None
    labels: Annotated[
        Path | None, option("Data", "A CSV of file names and labels.", metavar="FILE")
    ] = None
    channel_axis: ChannelAxis = None

    @property
    def shape(self) -> tuple[int, int] | None:
        from ..data.resizing import as_size

        if self.size is None:
            return None
        height, _, width = self.size.lower().partition("x")
        if not (height.isdecimal() and (width or height).isdecimal()):
            raise ValueError(f"--size takes a side or HxW, such as 32 or 16x48, got {self.size!r}")
        return as_size((int(height), int(width or height)))

    def load(self, labelled: bool = True, side_for: Side | None = None) -> "Dataset":
        from ..data.loading import load_framed
        from ..data.pictures import Frame

        frame = Frame(self.shape)
        if side_for:
            frame = Frame(self.shape, side_for=lambda n: side_for(min(n, self.train or n)))
        axis = "auto" if self.channel_axis is None else self.channel_axis
        dataset = load_framed(self.data, frame, self.labels, axis)
        if labelled and dataset.train.labels is None:
            raise ValueError(f"{self.data} has no labels; use a folder for each class, or --labels")
        return dataset

    def split(self, dataset: "Dataset", test: int | None, seed: int) -> tuple["Split", "Split"]:
        from ..method import splits

        train, held = splits.train_and_test(dataset, seed)
        if held is not dataset.test:
            tell(f"There is no labelled test split, so {len(held):,} images are held out.")
        return splits.training(train, self.train), splits.first(held, test, "--test")
