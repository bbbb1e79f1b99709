"""A command's own words, tables and progress bar, on standard output and error."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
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


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table on a terminal, and aligned plain text anywhere else. None becomes a dash."""
    if sys.stdout is None:
        return
    cells = [["-" if cell is None else _as_printed(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _print_styled(headings, cells)
        return
    lines = [list(headings), *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _as_printed(text: str) -> str:
    """With the escapes that the code page calls for, which count for a column's width."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _print_styled(headings: Sequence[str], cells: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(Text(heading), overflow="fold") for heading in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)
