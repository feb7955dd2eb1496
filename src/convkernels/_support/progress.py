"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Advance = Callable[[float], None]
Listener = Callable[[str, float], None]  # takes a description, and the share that is done

_BAR_DELAY = 1.0  # seconds; quicker work shows nothing
_LINE_INTERVAL = 30.0

_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """Turn progress on or off inside. With None, the default is on for terminals and notebooks."""
    token = _wanted.set(_wanted.get() if wanted is None else wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def telling(listener: Listener) -> Iterator[None]:
    """Turn progress on inside, and pass it to ``listener`` too."""
    token = _listener.set(listener)
    try:
        with showing(True):
            yield
    finally:
        _listener.reset(token)


@contextmanager
def track(description: str, total: float) -> Iterator[Advance]:
    """Yield a function that reports so much more of ``total`` done. Inner tracks stay silent."""
    interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    wanted = _wanted.get()
    if not (interactive if wanted is None else wanted):
        yield lambda amount: None
        return
    meter = _Meter(description, total, interactive)
    try:
        with showing(False):
            yield meter.advance
    finally:
        meter.close()


def duration(seconds: float) -> str:
    """A length of time as a person would say it."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


class _Meter:
    """How much of one piece of work is done, and how that is shown."""

    def __init__(self, description: str, total: float, interactive: bool) -> None:
        self.description, self.total, self.interactive = description, total, interactive
        self.done = 0.0
        self.start = self.last_line = time.monotonic()
        self.bar: Progress | None = None
        self.listener = _listener.get()

    def advance(self, amount: float) -> None:
        self.done += amount
        if self.listener and self.total:
            self.listener(self.description, self.done / self.total)
        now = time.monotonic()
        if now - self.start < _BAR_DELAY or self.done <= 0:
            return
        left = f"{duration((now - self.start) * max(self.total / self.done - 1, 0))} left"
        if self.interactive:
            self.bar = self.bar or self._open_bar()
            self.bar.update(self.bar.task_ids[0], completed=self.done, left=left)
        elif now - self.last_line >= _LINE_INTERVAL:
            self.last_line = now
            print(f"{self.description}: {self.done / self.total:.0%}, {left}", file=sys.stderr)

    def _open_bar(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn

        columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}")
        bar = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        bar.add_task(self.description, total=self.total, left="")
        bar.start()
        return bar

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
