"""pyasc's answers to the layers below it: its names, what its source says, and how it stops."""

import ast
from functools import lru_cache

from npucore.contract.findings import Site
from npucore.contract.frontend import Frontend
from npucore.support import syntax
from npucore.support.threads import interrupt

# The ids that are phrases. pyasc writes every other id as it is.
_PHRASES: dict[str, str] = {}


class Pyasc(Frontend):
    def spell(self, name: str) -> str:
        return _PHRASES.get(name, name)

    def function_at(self, site: Site) -> str | None:
        spans = _functions_in(syntax.text_of(site.file))
        return next((name for first, last, name in spans if first <= site.line <= last), None)

    def comments_at(self, site: Site) -> list[str]:
        return syntax.comments_at(*site)

    def stop(self, thread: int) -> None:
        interrupt(thread)


PYASC = Pyasc()


@lru_cache(maxsize=16)
def _functions_in(text: str) -> list[tuple[int, int, str]]:
    """The first line, last line and name of each function, inner ones before outer ones."""
    try:
        nodes = ast.walk(syntax.parse(text))
    except SyntaxError:
        return []  # a notebook's cell, say
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return sorted(((f.lineno, f.end_lineno or f.lineno, f.name) for f in functions), reverse=True)
