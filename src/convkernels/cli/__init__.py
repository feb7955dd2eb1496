"""The ``convkernels`` command. Each command has a file here, and parses, calls and prints.

They import the library inside their functions, so that ``--help`` stays quick.
"""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from .._support.progress import showing
from .._support.version import __version__
from .add import add
from .bblur import bblur
from .convergence import convergence
from .demo import demo
from .evaluate import evaluate
from .export import export
from .fit import fit
from .gram import gram
from .groups import with_groups
from .label import label
from .output import tell
from .predict import predict
from .reproduce import reproduce
from .search import search
from .sweep import sweep

app = typer.Typer(
    help="Learn from pictures without gradient training, and compute the kernels "
    "of infinitely wide convolutional networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (demo, label, fit, predict, add, export, evaluate, gram):
    app.command(rich_help_panel="Learn from pictures")(with_groups(command))
for experiment in (sweep, search, reproduce, convergence, bblur):
    app.command(rich_help_panel="Experiments from the papers")(with_groups(experiment))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"convkernels {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. What a user can put right is a message, and never a traceback."""
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        # Unbuffered output takes a write that was cut short, by a full disk, for a whole one.
        sys.stdout = open(sys.stdout.fileno(), "w", 1, closefd=False)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # names may not fit the terminal's encoding
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings(), showing(True), _unwinding():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}", "yellow")
        try:
            with _flushing():
                app()
        except KeyboardInterrupt:
            sys.exit(130)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            tell(f"Error: {_describe(error)}", "red")
            sys.exit(1)


@contextmanager
def _flushing() -> Iterator[None]:
    """Report a failure to write the output, which Python would meet only as it exits."""
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or it fails again
            raise


@contextmanager
def _unwinding() -> Iterator[None]:
    """Clean up after `kill` or a closed terminal as after Ctrl-C, unless told to ignore them."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory ({error}); use fewer or smaller images"
    return str(error)
