"""A command's own words on standard output and error, and its progress bar."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from npucore.diagnostics.report import printable


def say(message: str) -> None:
    """A line of npucore's own, which cannot steer the terminal."""
    with suppress(OSError, ValueError):  # the exit status must still tell what happened
        click.echo(f"npucore: {printable(message)}", err=True)


def escape_unencodable() -> None:
    """Have standard output write what its code page lacks as escapes, as standard error does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Callable[[str, int, int], None]]:
    """Give a function that takes a stage, the steps done, and their total or 0 if unknown.

    The bar is on standard error, if that is a terminal.
    """
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        current, task = first_stage, bar.add_task(printable(first_stage), total=None)

        def advance(stage: str, done: int, total: int) -> None:
            nonlocal current, task
            if stage != current:
                bar.remove_task(task)
                current, task = stage, bar.add_task(printable(stage), total=None)
            bar.update(task, completed=done, total=total or None)

        yield advance
