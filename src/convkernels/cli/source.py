"""The options that say which images to read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .options import ChannelAxis, Data, Train, option
from .output import tell

if TYPE_CHECKING:
    from ..data import Dataset, Split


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

    def load(
        self, labelled: bool = True, side_for: Callable[[int], int] | None = None
    ) -> "Dataset":
        from ..data.loading import load_framed
        from ..data.pictures import Frame
        from ..data.resizing import as_size

        frame = Frame() if side_for is None else Frame(side_for=side_for)
        if self.size is not None:
            height, _, width = self.size.lower().partition("x")
            if not (height.isdecimal() and (width or height).isdecimal()):
                raise ValueError(
                    f"--size takes a side or HxW, such as 32 or 16x48, got {self.size!r}"
                )
            frame = Frame(as_size((int(height), int(width or height))))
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
