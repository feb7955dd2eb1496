"""The parts that every page is made of. Arguments are HTML, unless a docstring says otherwise."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from .._support.version import __version__
from ..learning.model import Model

_PHONE_LINE = 28  # the characters of a command that a phone shows without a break

Namer = Callable[[Any], str]


def namer(model: Model) -> Namer:
    """Return the function that gives a label's or a measurement's HTML."""
    return lambda label: escape(model.task.name_of(label))


def page(title: str, kind: str, sections: Sequence[str], settings: str) -> str:
    """Return a whole page, which needs no other file. ``title`` and ``settings`` are plain text."""
    made = f"Made by convkernels {__version__}."
    body = "\n".join([*filter(None, sections), section("Settings", f"{escape(settings)}. {made}")])
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="convkernels {__version__}, report format 2">
<title>{escape(title)}</title>
<style>{files(__package__).joinpath("style.css").read_text("utf-8")}</style></head><body>
<h1><span class="quiet">{kind}</span> {escape(title)}</h1>
{body}
</body></html>
"""


def verdict(headline: str, detail: str, doubts: Sequence[str], steps: Sequence[str]) -> str:
    """Return the box that opens a page. ``doubts`` are plain text."""
    warnings = "".join(f'<p class="doubt">{escape(each)}</p>' for each in doubts)
    return (
        f'<div class="verdict"><p class="headline">{headline}</p><p>{detail}</p>{warnings}'
        f"<h2>What to do next</h2><ol>{''.join(f'<li>{step}</li>' for step in steps)}</ol></div>"
    )


def section(heading: str, note: str, *parts: str) -> str:
    return "\n".join([f"<h2>{heading}</h2>", f'<p class="quiet">{note}</p>' * bool(note), *parts])


def row(text: str, figures: Mapping[str, Iterable[str]]) -> str:
    """Return some text beside groups of figures. Each group that has any gets its heading."""
    joined = {heading: "".join(own) for heading, own in figures.items()}
    groups = (
        f"<div><h3>{heading}</h3>{shelf([own])}</div>" for heading, own in joined.items() if own
    )
    return f'<div class="row"><p>{text}</p>{"".join(groups)}</div>'


def shelf(figures: Iterable[str], kind: str = "shelf") -> str:
    return f'<div class="{kind}">{"".join(figures)}</div>'


def code(text: str) -> str:
    """Return plain text, such as a command, as HTML."""
    whole = ' class="short"' * (len(text) <= _PHONE_LINE)
    return f"<code{whole}>{escape(text)}</code>"


def counted(count: int, noun: str = "picture") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
