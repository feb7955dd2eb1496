"""What a caller knows about the labels before they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Labelling:
    """Where the labels are and what they are for. The readers guess only what this leaves open."""

    table: Path | None = None
    column: str | None = None  # the title of the labels' column
    groups: str | None = None  # the rule for groups, which may be the title of another column
    classify: bool = False  # each cell is one class, however it looks
    predicting: bool = False  # no picture is left out or refused for want of a label
    known: Sequence[str] = ()  # a model's classes. A folder named after one is that class.

    @property
    def is_named(self) -> bool:
        """Whether the caller has pointed at the labels."""
        return self.table is not None or self.column is not None
