"""Parsing a script's source, from any thread."""

import ast
import threading

# Python 3.11 and early 3.12 keep one depth counter for all threads while they build a tree, and
# raise SystemError if a finalizer lets another thread start on its own.
_parsing = threading.RLock()


def parse(text: str) -> ast.Module:
    with _parsing:
        return ast.parse(text)
