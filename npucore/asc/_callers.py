"""Where in the user's source the running `asc` call stands, and what that source calls things."""

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType

from npucore.support import syntax

# A call's file, and the line and column at which it ends.
Place = tuple[str, int | None, int | None]


def call_path() -> Iterator[Place]:
    """The user's calls that led here, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("npucore.machine.run"):
            return
        if not module.startswith("npucore."):
            yield (frame.f_code.co_filename, *_end_of(frame.f_code, frame.f_lasti))
        frame = frame.f_back


def result_name(callee: str) -> str | None:
    """What the result of the running call, if that is `callee`, is assigned to."""
    return _names(callee)[0]


def argument_name(callee: str) -> str | None:
    """How the running call, if that is `callee`, spells its queue, buffer or pool."""
    return _names(callee)[1]


def _names(callee: str) -> tuple[str | None, str | None]:
    file, line, column = next(call_path(), ("", None, None))
    return _calls_in(file).get((callee, line, column), (None, None))


@lru_cache(maxsize=4096)
def _end_of(code: CodeType, instruction: int) -> tuple[int | None, int | None]:
    _, line, _, column = next(islice(code.co_positions(), instruction // 2, None))
    return line, column


@syntax.per_file
def _calls_in(text: str) -> dict[object, tuple[str | None, str | None]]:
    nodes = syntax.nodes_in(text)
    targets = {value: target for node in nodes for target, value in assignments(node)}
    found: dict[object, tuple[str | None, str | None]] = {}
    for node in nodes:
        if isinstance(node, ast.Call):
            callee = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            named = (k.value for k in node.keywords if k.arg in ("que", "buf", "buf_pool"))
            first = node.args[0] if node.args else next(named, None)
            names = (_spelled(targets.get(node)), _spelled(first))
            found[callee, node.end_lineno, node.end_col_offset] = names
    return found


def assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.Call() as value):
            yield target, value


def _spelled(node: ast.expr | None) -> str | None:
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else None
