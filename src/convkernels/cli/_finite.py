"""What the two commands on finite networks share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Device = Annotated[str, Option(help="Where PyTorch runs the networks, such as cpu or cuda.")]
Plot = Annotated[
    Path | None, Option(dir_okay=False, help="Save the figure to this .png, .pdf or .svg file.")
]


def numbers(option: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes whole numbers such as 2,4,8, got {text!r}") from None


def check_plot(path: Path | None) -> None:
    """Refuse, before hours of work, a path that the figure can't be saved to."""
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot must end in .png, .pdf or .svg, got {path}")
    if path and not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} doesn't exist; create it, or change --plot")


def save_plot(figure: "Figure", path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary)
