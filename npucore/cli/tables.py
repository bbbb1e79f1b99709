"""Listings on standard output: a table on a terminal, aligned plain text anywhere else."""

import json
import sys
from collections.abc import Iterable, Sequence

import click

from npucore.diagnostics.report import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the rows, with a dash for None."""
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
