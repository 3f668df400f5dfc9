"""How far a run of trials is."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from apex_refinery.engine.session import Progress


@contextmanager
def progress_meter() -> Iterator[Callable[["Progress"], None]]:
    """One line that updates on a terminal, and a line every few seconds in a log."""
    is_terminal, shown_at = sys.stderr.isatty(), time.monotonic()
    unshown: Progress | None = None

    def show(progress: "Progress") -> None:
        nonlocal shown_at, unshown
        unshown = progress
        if time.monotonic() - shown_at >= (0.1 if is_terminal else 5):
            shown_at, unshown = time.monotonic(), None
            write(progress)

    def write(progress: "Progress") -> None:
        spent = progress.spend
        out_of = " of at most " if progress.stops_early else "/"
        line = f"{progress.done:,}{out_of}{progress.planned:,} trials, {progress.errors:,} errors"
        line += f", {spent.total.tokens:,} tokens" * bool(spent.total.tokens) + f", {spent.seconds:.0f} s"
        click.echo(f"\r{line}\x1b[K" if is_terminal else line, err=True, nl=not is_terminal)

    try:
        yield show
    finally:
        if is_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)
        elif unshown:
            write(unshown)
