"""The options that say which images to read."""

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

    def load(self, labelled: bool = True, size: tuple[int, int] | None = None) -> "Dataset":
        from ..data import load

        axis = "auto" if self.channel_axis is None else self.channel_axis
        if size is None and self.size is not None:
            height, _, width = self.size.lower().partition("x")
            if not (height.isdecimal() and (width or height).isdecimal()):
                raise ValueError(
                    f"--size takes a side or HxW, such as 32 or 16x48, got {self.size!r}"
                )
            size = int(height), int(width or height)
        dataset = load(self.data, size=size, labels=self.labels, channel_axis=axis)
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
        return self.training(train), first(held, test, "--test")

    def training(self, split: "Split") -> "Split":
        """The first ``--train`` images, which must have something to tell apart."""
        chosen = first(split, self.train, "--train")
        kept, classes = (len(set(each.known_labels.tolist())) for each in (chosen, split))
        if kept < 2:
            raise ValueError(
                f"the {len(chosen):,} training images have one class; a classifier needs two"
            )
        if kept < classes:
            tell(f"Warning: --train {self.train} keeps {kept} of the {classes} classes.", "yellow")
        return chosen


def first(split: "Split", count: int | None, flag: str) -> "Split":
    if count is not None and count > len(split):
        raise ValueError(f"{flag} {count} asks for more than the {len(split):,} images there are")
    return split[:count]
