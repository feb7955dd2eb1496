"""Results go to standard output, and remarks to standard error. Text is never read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._support.files import replacing
from .._support.machine import size_text
from .._support.progress import duration

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console

    from ..learning.cost import Cost
    from ..learning.fitting import Job

_LONG, _LONGEST_UNSAVED = 300, 86_400  # seconds
# What a terminal obeys, but for tabs and the ends of lines; and the marks that reverse text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]|\r(?!\n)")


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _harmless(text: str) -> str:
    """Names come from files, so their control characters are spelt out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", style: str | None = None) -> None:
    _console().print(_harmless(text), style=style, soft_wrap=True)


def tell(text: str, style: str | None = "dim") -> None:
    _console(stderr=True).print(_harmless(text), style=style, soft_wrap=True)


def say_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))


def say_csv(text: str) -> None:
    """A file or a program gets the names exactly."""
    print(_harmless(text) if sys.stdout.isatty() else text, end="")


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Columns that hold only figures are aligned on the right."""
    from rich import box
    from rich.table import Table

    header, *rows = ([*map(_harmless, row)] for row in (header, *rows))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, *cells in zip(header, *rows, strict=True):
        figures = all(not cell or cell[0].isdigit() for cell in cells)
        table.add_column(name, justify="right" if figures else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    if title:
        say(title, "bold")
    _console().print(table)


def may_start(job: "Job", dry_run: bool, as_json: bool, solved: bool = True) -> bool:
    """Print the cost of a dry run. Refuse a real job that cannot fit, and warn of a long one."""
    recipe = job.recipe
    if dry_run:
        if recipe.caveat:
            tell(recipe.caveat)
        say_cost(recipe.cost(solved), as_json)
        return False
    least, unsaved = recipe.check(solved), job.runtime.store is None
    if least > _LONGEST_UNSAVED and unsaved:
        raise ValueError(
            f"this job would take more than {duration(least)} here, with nothing saved on the way. "
            f"It would fit with {recipe.cheaper}, a smaller --size or fewer images (--train); or "
            "keep its work in a --store, so that it can resume. --dry-run gives the time and the "
            "disk"
        )
    if least > _LONG:
        advice = ", and --store lets it resume" * unsaved
        tell(f"This will take well over {duration(least)}. --train N shortens it{advice}.")
    return True


def say_cost(cost: "Cost", as_json: bool) -> None:
    if as_json:
        say_json(cost._asdict() | {"seconds": cost.seconds})
        return
    parts = f"kernel {duration(cost.kernel_seconds)}, solve {duration(cost.solve_seconds)}"
    say(f"Entries  {cost.entries:,}")
    say(f"Time     {duration(cost.seconds)} on this machine ({parts})")
    say(f"Memory   {size_text(cost.memory_bytes)}, beyond the images")
    say(f"Disk     {size_text(cost.disk_bytes) if cost.disk_bytes else 'none'}")
    if cost.model_bytes:
        say(f"Model    {size_text(cost.model_bytes)}")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8", "backslashreplace", newline="")
    tell(f"Wrote {path}")


def write_figure(path: Path, figure: "Figure") -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=130)
    tell(f"Wrote {path}")
