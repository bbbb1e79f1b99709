"""How a hint names a line of the user's source."""

import ast
import linecache
from functools import lru_cache
from pathlib import PurePath

from npucore.contract.findings import Site
from npucore.support import syntax


def line_beside(site: Site, other: Site) -> str:
    """The line, with its file if `other` is in another."""
    file, line = site
    return f"line {line}" + f" of {PurePath(file).name}" * (file != other[0])


def function_at(site: Site) -> str | None:
    """The innermost function that holds the line, if its source can be read."""
    file, line = site
    spans = _functions_in("".join(linecache.getlines(file)))
    return next((name for first, last, name in spans if first <= line <= last), None)


def in_two_functions(first: Site, second: Site) -> bool:
    """If so, the numbers of the lines say nothing about which of them runs first."""
    names = function_at(first), function_at(second)
    return None not in names and (first[0], names[0]) != (second[0], names[1])


@lru_cache(maxsize=16)
def _functions_in(text: str) -> list[tuple[int, int, str]]:
    try:
        nodes = ast.walk(syntax.parse(text))
    except SyntaxError:
        return []  # a notebook's cell, say
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return sorted(((f.lineno, f.end_lineno or f.lineno, f.name) for f in functions), reverse=True)
