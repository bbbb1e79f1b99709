"""A command's own words on standard output and error."""

import io
import sys
from contextlib import suppress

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
