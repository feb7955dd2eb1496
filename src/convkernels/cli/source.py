"""The options that say which images to read."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from .options import ChannelAxis, Data, FindCopies, LabelColumn, Labels, Train, option
from .output import tell

if TYPE_CHECKING:
    import numpy as np

    from ..data import Dataset, Split
    from ..data.pictures import Frame


@dataclass(frozen=True)
class Source:
    """The options that say which data to read, and how."""

    data: Data
    train: Train = None
    draw: Annotated[
        int | None,
        option(
            "Data",
            "With this seed, draw --train's images at random, each class in its proportion.",
            min=0,
            metavar="SEED",
        ),
    ] = None
    size: Annotated[
        str | None,
        option(
            "Data",
            "Resize pictures to this side, or to HxW. For an exact kernel, large or mixed pictures "
            "become 32x32 by default.",
            metavar="PIXELS",
        ),
    ] = None
    labels: Labels = None
    label_column: LabelColumn = None
    channel_axis: ChannelAxis = None
    find_copies: FindCopies = True

    @property
    def shape(self) -> tuple[int, int] | None:
        from ..data.resizing import as_size

        if self.size is None:
            return None
        height, _, width = self.size.lower().partition("x")
        if not (height.isdecimal() and (width or height).isdecimal()):
            raise ValueError(f"--size takes a side or HxW, such as 32 or 16x48, got {self.size!r}")
        return as_size((int(height), int(width or height)))

    def load(
        self,
        labelled: bool = True,
        frame: "Frame | None" = None,
        regress: bool | None = False,
        known: list[str] | None = None,
        groups: str | None = None,
        classify: bool = False,
    ) -> "Dataset":
        """With ``regress``, the labels become floats. None goes by their look.

        ``known`` are a model's classes and their names, which show which folders are classes.
        The column of ``groups`` is not that of the labels. ``classify`` says that the user has
        vouched for each cell as one class.
        """
        import numpy as np

        from ..data import as_numbers, subset
        from ..data.labelling import Labelling
        from ..data.labels import warn_of_doubts
        from ..data.layout import sole_class
        from ..data.loading import load_framed
        from ..data.measurements import unit_of
        from ..data.pictures import Frame
        from ..data.resizing import mixed_sizes, warn_of_mixed_sizes

        if self.draw is not None and self.train is None:
            raise ValueError("--draw needs --train N, the number of images to draw")
        axis = "auto" if self.channel_axis is None else self.channel_axis
        frame = frame or Frame(self.shape)
        labelling = Labelling(self.labels, self.label_column, groups, classify, known=known or ())
        dataset = load_framed(self.data, frame, labelling, axis)
        train, test = dataset.train, dataset.test
        if labelled and train.labels is None and dataset.resizable:
            train = replace(train, labels=sole_class(train.names.tolist()))
        if labelled and train.labels is None:
            raise ValueError(
                f"{self.data} has no labels; use a folder for each class, or --labels, or make "
                "them with convkernels label. If they are all good pictures, fit --inspect learns "
                "to find defects"
            )
        if regress is None:
            regress = not dataset.class_names and self._are_measurements(
                train.known_labels, dataset.label_title
            )

        unit = unit_of(train.known_labels, dataset.label_title) if regress else ""

        def as_meant(split: "Split") -> "Split":
            if (labels := split.labels) is None:
                return split
            if regress:
                return replace(split, labels=as_numbers(labels, split.names, self.data))
            is_whole = labels.dtype.kind == "f" and not np.any(labels % 1)  # by a title such as age
            return replace(split, labels=labels.astype(np.int64)) if is_whole else split

        train, test = as_meant(train), None if test is None else as_meant(test)
        if regress:
            warn_of_mixed_sizes(train.sizes, train.images)
        else:
            if mixed := mixed_sizes(train.sizes, train.images):
                tell(f"{mixed.capitalize()}.")
            warn_of_doubts(train.labels, test.labels if test else None, self.data)
        if self.draw is not None:  # the first N in this order are the subset of N
            train = subset(train, len(train), self.draw)
        return replace(dataset, train=train, test=test, measured=regress, unit=unit)

    def _are_measurements(self, labels: "np.ndarray", title: str) -> bool:
        """Go by the labels' look, and say so where they are many numbers."""
        from ..data.labels import is_label
        from ..data.measurements import MOST_GRADES, are_measurements

        measured = are_measurements(labels, may_be_codes=not title or is_label(title))
        count = len(set(labels.tolist()))
        if measured is None:
            raise ValueError(
                f"the labels of {self.data} are {count:,} different whole numbers; pass --regress "
                "if they are measurements, or --classify if each is a class"
            )
        if measured:
            tell("The labels are taken as measurements; --classify takes each as a class.")
        elif labels.dtype.kind == "i" and count > MOST_GRADES:
            tell(
                f"The {count:,} numbers are taken as classes; --regress takes them as measurements."
            )
        return measured

    def groups(self, split: "Split", rule: str | None) -> "np.ndarray | None":
        from ..data.grouping import groups_of

        return None if rule is None else groups_of(split.names, rule, self.data, self.labels)

    def training(self, split: "Split", measured: bool = False) -> "Split":
        """The first --train images, which must have something to tell apart."""
        chosen = first(split, self.train, "--train")
        kept, classes = (len(set(each.known_labels.tolist())) for each in (chosen, split))
        if kept < 2:
            lack = "value; a regressor" if measured else "class; a classifier"
            remedy = "" if measured else ". To find defects from good pictures alone, add --inspect"
            raise ValueError(
                f"the {len(chosen):,} training images have one {lack} needs two{remedy}"
            )
        if kept < classes and not measured:
            warnings.warn(
                f"--train {self.train} keeps {kept} of the {classes} classes.", stacklevel=2
            )
        return chosen

    def split(
        self, dataset: "Dataset", test: int | None, seed: int, groups: str | None = None
    ) -> tuple["Split", "Split"]:
        """The training and test images. Without a labelled test split, a fifth is held out."""
        from ..learning.fitting.splits import held_out

        train, held = dataset.train, dataset.test
        if held is None or held.labels is None:
            train, held = held_out(train, seed, self.groups(train, groups), self.find_copies)
            tell(f"There is no labelled test split, so {len(held):,} images are held out.")
        return self.training(train), first(held, test, "--test")

    def groups_of_both(
        self, dataset: "Dataset", train: "Split", test: "Split", rule: str | None
    ) -> "np.ndarray | None":
        """The groups of the training images, and then those of the test images."""
        import numpy as np

        from ..data import DataError

        if (named := self.groups(train, rule)) is None:
            return None
        # The rows of two arrays have the same numbers, so a rule can't tell them apart.
        if dataset.resizable or dataset.test is None or dataset.test.labels is None:
            with suppress(DataError):
                return np.r_[named, self.groups(test, rule)]
        tell("--groups gives the test images no groups, so each counts as its own.")
        return np.r_[named, [f"\0{row}" for row in range(len(test))]]


def first(split: "Split", count: int | None, flag: str) -> "Split":
    if count is not None and count > len(split):
        raise ValueError(f"{flag} {count} asks for more than the {len(split):,} images there are")
    return split[:count]
