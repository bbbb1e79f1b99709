"""What depends on a call such as `ascend_is_aic()`, as far as the kernel's source shows."""

import ast
from collections.abc import Iterator

from npucore.asc._callers import assignments, call_path
from npucore.support import syntax


def tested_branches() -> tuple[bool, bool] | None:
    """If an `if` tests the running call: whether a no, and a yes, can lead to any call."""
    file, line, column = next(call_path(), ("", None, None))
    return _tests_in(file).get((line, column))


@syntax.per_file
def _tests_in(text: str) -> dict[object, tuple[bool, bool]]:
    found: dict[object, tuple[bool, bool]] = {}
    for function in (node for node in syntax.nodes_in(text) if isinstance(node, ast.FunctionDef)):
        assigned = [pair for node in ast.walk(function) for pair in assignments(node)]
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
