"""Where in the user's source the running `asc` call stands, and what that source says of it."""

import ast
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType

from npucore.support import syntax

# A call's file, and the line and column at which it ends.
Place = tuple[str, int | None, int | None]
_NOWHERE = ("", None, None)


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


def tested_branches() -> tuple[bool, bool] | None:
    """If an `if` tests the running call: whether a no, and a yes, can lead to any call."""
    file, line, column = next(call_path(), _NOWHERE)
    return _tests_in(file).get((line, column))


def _names(callee: str) -> tuple[str | None, str | None]:
    file, line, column = next(call_path(), _NOWHERE)
    return _calls_in(file).get((callee, line, column), (None, None))


@lru_cache(maxsize=4096)
def _end_of(code: CodeType, instruction: int) -> tuple[int | None, int | None]:
    _, line, _, column = next(islice(code.co_positions(), instruction // 2, None))
    return line, column


@syntax.per_file
def _calls_in(text: str) -> dict[object, tuple[str | None, str | None]]:
    nodes = syntax.nodes_in(text)
    targets = {value: target for node in nodes for target, value in _assignments(node)}
    found: dict[object, tuple[str | None, str | None]] = {}
    for node in nodes:
        if isinstance(node, ast.Call):
            callee = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            named = (k.value for k in node.keywords if k.arg in ("que", "buf", "buf_pool"))
            first = node.args[0] if node.args else next(named, None)
            names = (_spelled(targets.get(node)), _spelled(first))
            found[callee, node.end_lineno, node.end_col_offset] = names
    return found


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.Call() as value):
            yield target, value


def _spelled(node: ast.expr | None) -> str | None:
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else None


@syntax.per_file
def _tests_in(text: str) -> dict[object, tuple[bool, bool]]:
    found: dict[object, tuple[bool, bool]] = {}
    for function in (node for node in syntax.nodes_in(text) if isinstance(node, ast.FunctionDef)):
        assigned = [pair for node in ast.walk(function) for pair in _assignments(node)]
        for term, no, yes in _tested_terms(function):
            name = ast.unparse(term)
            for call in [value for to, value in assigned if ast.unparse(to) == name] or [term]:
                place = (call.end_lineno, call.end_col_offset)
                other_no, other_yes = found.get(place, (False, False))
                found[place] = (no or other_no, yes or other_yes)
    return found


def _tested_terms(function: ast.FunctionDef) -> Iterator[tuple[ast.expr, bool, bool]]:
    for node in ast.walk(function):
        if isinstance(node, ast.If):
            no, yes = _calls(node.orelse), _calls(node.body)
            if node in function.body and isinstance(node.body[-1], ast.Return):
                no = no or _calls(function.body[function.body.index(node) + 1 :])
            yield from _terms(node.test, no, yes)


def _terms(test: ast.expr, no: bool, yes: bool) -> Iterator[tuple[ast.expr, bool, bool]]:
    """Each term of a test, with whether it can lead to a call when false, and when true."""
    match test:
        case ast.UnaryOp(ast.Not(), term):
            yield from _terms(term, yes, no)
        case ast.Compare(term, [ast.Eq() | ast.NotEq() as op], [ast.Constant(0 | 1 as value)]):
            same = isinstance(op, ast.Eq) == value
            yield from _terms(term, *((no, yes) if same else (yes, no)))
        case ast.BoolOp(op, terms):
            ways = (no, no or yes) if isinstance(op, ast.And) else (no or yes, yes)
            for term in terms:
                yield from _terms(term, *ways)
        case _:
            yield test, no, yes


def _calls(branch: list[ast.stmt]) -> bool:
    if len(branch) == 1 and isinstance(inner := branch[0], ast.If) and not inner.orelse:
        return False if "ascend_is_" in ast.unparse(inner.test) else _calls(inner.body)
    work = (statement for statement in branch if not _only_prints(statement))
    return any(isinstance(node, ast.Call) for statement in work for node in ast.walk(statement))


def _only_prints(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr="printf") | ast.Name("printf"))):
            return True
    return False
