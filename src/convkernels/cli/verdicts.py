"""What `predict` does with an inspector."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from .destinations import check_folder
from .options import option
from .output import tell

if TYPE_CHECKING:
    from ..data import Split
    from ..features import Pictures
    from ..learning.inspection import Inspection, Inspector

_BOX = "area", "left", "top", "right", "bottom"


@dataclass(frozen=True)
class VerdictOptions:
    """The options of `predict` that only an inspector takes."""

    false_alarms: Annotated[
        float | None,
        option("Inspection", "Another share of false alarms, for this run.", metavar="RATE"),
    ] = None
    masks: Annotated[
        Path | None,
        option("Inspection", "Draw where each picture's defects are, in white.", metavar="FOLDER"),
    ] = None

    def check(self, model: object, data: str, maps: Path | None) -> None:
        """Refuse, before the work, what can't be done."""
        from .._support.files import real_path
        from ..learning.inspection import Inspector

        given = [name for name, value in vars(self).items() if value is not None]
        if given and not isinstance(model, Inspector):
            raise ValueError(f"--{given[0].replace('_', '-')} applies only to an inspector")
        check_folder(self.masks, data)
        if self.masks and maps and len({real_path(x.expanduser()) for x in (self.masks, maps)}) < 2:
            raise ValueError("--maps and --masks need a folder each")

    def inspection(
        self, inspector: "Inspector", pictures: "Pictures", chosen: "Split", data: str
    ) -> "Inspection":
        """Return the inspection, with the truth if the data gives it for every picture."""
        from ..data.inspection import GOOD, conditions
        from ..learning.inspection import Inspection

        if self.false_alarms is not None:
            inspector = inspector.at_rate(self.false_alarms)
            if shortfall := inspector.shortfall():
                tell(f"Warning: {shortfall}", "yellow")
        labels = conditions(chosen, data)
        return Inspection(inspector, pictures, labels != GOOD if all(labels) else None)

    def predicted(
        self, found: "Inspection", chosen: "Split", data: str, details: bool
    ) -> tuple[dict[str, list], dict[str, Any], list[str]]:
        """Write any masks. Return the table's columns, the other entries for JSON, and remarks."""
        import numpy as np

        from ..data.inspection import GOOD, UNKNOWN, conditions
        from ..learning.inspection.findings import figures
        from ..report.maps import drawing_paths

        paths = drawing_paths(self.masks.expanduser(), chosen.names) if self.masks else None
        columns, count = found.columns(), int(found.suspect.sum())
        if details or paths:
            boxes = _boxes(found, chosen, paths)
            columns |= boxes if details else {}
        extras: dict[str, Any] = {"suspect": count, "threshold": found.inspector.threshold}
        remarks = [f"Wrote {len(chosen):,} masks in {self.masks}"] if paths else []
        remarks.append(f"{count:,} of {len(chosen):,} pictures are suspect.")
        labels = conditions(chosen, data)
        if len(rows := np.flatnonzero(labels != UNKNOWN)):
            scored = figures(found.scores[rows], labels[rows] != GOOD, rows, extras["threshold"])
            extras, remarks = extras | scored, remarks + figure_lines(scored)
            if len(kinds := sorted(set(labels[rows].tolist()) - {GOOD})) > 1:
                flags = ((kind, found.suspect[labels == kind]) for kind in kinds)
                each = ", ".join(f"{kind} {own.sum():,} of {len(own):,}" for kind, own in flags)
                remarks.append(f"Caught by kind: {each}")
        return columns, extras, remarks


def figure_lines(figures: dict[str, Any]) -> list[str]:
    """Return in words those of an inspection's figures that the pictures could give."""
    areas = ("pictures", figures["auroc"]), ("pixels", figures.get("pixel_auroc"))
    known = [f"{name} {100 * area:.1f}" for name, area in areas if area is not None]
    lines = [f"AUROC in %: {', '.join(known)}"] if known else []
    for name, title, kind in (
        ("caught", "Caught", "defective"),
        ("false_alarms", "False alarms", "good"),
    ):
        if figures[name] is not None:
            low, high = figures[f"{name}_interval"]
            lines.append(
                f"{title}: {figures[name]:.1%} of {figures[kind]:,} {kind} pictures (95% interval "
                f"{low:.0%} to {high:.0%})"
            )
    return lines


def _boxes(found: "Inspection", chosen: "Split", paths: list[Path] | None) -> dict[str, list]:
    """Return the columns of each mask's area and box, and save the masks at any ``paths``."""
    from PIL import Image

    from ..report.maps import save_drawing

    rows = []
    for index, mask in enumerate(found.masks(chosen.sizes)):
        picture = Image.fromarray(mask).convert("L")
        rows.append((int(mask.sum()), *(picture.getbbox() or (None,) * 4)))
        if paths:
            save_drawing(picture, paths[index])
    return dict(zip(_BOX, map(list, zip(*rows, strict=True)), strict=True))
