"""Reading the source of a Python program, from any thread."""

import ast
import io
import linecache
import threading
import tokenize
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Facts = TypeVar("Facts")

# Python 3.11 and early 3.12 keep one depth counter for all threads while they build a tree, and
# raise SystemError if a finalizer lets another thread start on its own.
_parsing = threading.RLock()


def parse(text: str) -> ast.Module:
    with _parsing:
        return ast.parse(text)


def nodes_in(text: str) -> list[ast.AST]:
    """Outer nodes first. There are none if the text is no Python, as a notebook's cell may be."""
    try:
        return list(ast.walk(parse(text)))
    except SyntaxError:
        return []


def per_file(study: Callable[[str], Facts]) -> Callable[[str], Facts]:
    """Turn a function of a source text into one of a file's name, which reads each version once."""
    known: dict[str, tuple[list[str], Facts]] = {}

    def facts_of(file: str) -> Facts:
        lines = linecache.getlines(file)
        if file not in known or known[file][0] is not lines:
            known[file] = lines, study("".join(lines))
        return known[file][1]

    return facts_of


def comments_at(file: str, line: int) -> list[str]:
    """The comments on the statement, or the block's header, that holds the line."""
    return _comments(file).get(line, [])


@per_file
def _comments(text: str) -> dict[int, list[str]]:
    by_line: dict[int, list[str]] = {}
    first, comments = 0, []
    with suppress(tokenize.TokenError, SyntaxError):  # a location may name any file
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                comments += [token.string] if first else []
            elif token.type == tokenize.NEWLINE:
                by_line |= dict.fromkeys(range(first, token.start[0] + 1), comments)
                first, comments = 0, []
            elif token.string.strip():
                first = first or token.start[0]
    return by_line
