"""The comments that silence findings at one statement, such as `# npucore: ignore[race]`."""

import io
import linecache
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from npucore.contract.findings import Kind, Location
from npucore.contract.options import kind_names

_COMMENT = re.compile(r"#\s*npucore\s*:\s*ignore\s*(?:\[([^\]]*)\])?", re.IGNORECASE)


def silences(kind: str, locations: Iterable[Location]) -> bool:
    """Whether a comment on the statement at any of `locations` names `kind`."""
    return any(kind_names(kind) <= names for names in _comments_at(locations))


def near_miss(kind: str, locations: Iterable[Location]) -> str:
    """Advice if a comment there names no kind of ours, and so was probably meant for this one."""
    if any(not names or names - set(Kind) for names in _comments_at(locations)):
        return f"to silence this, the comment must say `# npucore: ignore[{kind}]`"
    return ""


def _comments_at(locations: Iterable[Location]) -> list[frozenset[str]]:
    lines: dict[str, set[int]] = {}
    for place in locations:
        lines.setdefault(place.file, set()).add(place.line)
    return [
        names
        for file, numbers in lines.items()
        for statement, names in _comments("".join(linecache.getlines(file)))
        if not numbers.isdisjoint(statement)
    ]


@lru_cache(maxsize=32)
def _comments(text: str) -> list[tuple[range, frozenset[str]]]:
    """Each comment's kinds, with the lines of its statement, or of its block's header."""
    found: list[tuple[range, frozenset[str]]] = []
    if not _COMMENT.search(text):
        return found
    first = 0
    pending: list[frozenset[str]] = []
    with suppress(tokenize.TokenError, SyntaxError):  # a location may name any file
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                if first:
                    pending += map(kind_names, _COMMENT.findall(token.string))
            elif token.type == tokenize.NEWLINE:
                found += [(range(first, token.start[0] + 1), names) for names in pending]
                first, pending = 0, []
            elif token.string.strip():
                first = first or token.start[0]
    return found
