"""How a hint names the lines of the user's source."""

from pathlib import PurePath

from npucore.contract.findings import Site
from npucore.contract.frontend import Frontend


def line_beside(site: Site, other: Site) -> str:
    """The line, with its file if `other` is in another."""
    return f"line {site.line}" + f" of {PurePath(site.file).name}" * (site.file != other.file)


def in_one_call(first: Site, second: Site) -> tuple[Site, Site]:
    """The lines that lead to two sites, in the innermost call that holds both.

    For two calls of one helper these are the calling lines, so a fix goes between them.
    """
    pairs = list(zip(first.path(), second.path(), strict=False))
    return next((pair for pair in pairs if pair[0] is not pair[1]), pairs[-1])


def in_two_functions(frontend: Frontend, first: Site, second: Site) -> bool:
    """If so, the numbers of the lines say nothing about which of them runs first."""
    names = frontend.function_at(first), frontend.function_at(second)
    return None not in names and (first.file, names[0]) != (second.file, names[1])
