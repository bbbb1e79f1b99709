"""Reading the source of a Python program, from any thread."""

import ast
import io
import linecache
import threading
import tokenize
from contextlib import suppress
from functools import lru_cache

# Python 3.11 and early 3.12 keep one depth counter for all threads while they build a tree, and
# raise SystemError if a finalizer lets another thread start on its own.
_parsing = threading.RLock()


def parse(text: str) -> ast.Module:
    with _parsing:
        return ast.parse(text)


def text_of(file: str) -> str:
    return "".join(linecache.getlines(file))


def comments_at(file: str, line: int) -> list[str]:
    """The comments on the statement, or the block's header, that holds the line."""
    return _comments(text_of(file)).get(line, [])


@lru_cache(maxsize=32)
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
