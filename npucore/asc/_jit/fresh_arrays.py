"""Telling from the source that a launch gets an array straight from `numpy.empty`.

NumPy shows no write, so an array counts as unwritten only where nothing can have written it: the
launching function has made it, and has not used it since.
"""

import ast
from functools import lru_cache, reduce
from inspect import CO_OPTIMIZED
from types import CodeType

import numpy as np

from npucore.asc._source import nested_code
from npucore.memory.holes import host_frame
from npucore.numerics.dtypes import Array
from npucore.support import syntax

_DESCRIBING = frozenset({"dtype", "itemsize", "nbytes", "ndim", "shape", "size"})


def is_fresh(array: Array) -> bool:
    """Whether the launch that the program is making has the first use of this array."""
    frame = host_frame()
    # In a notebook, a function of another cell may have filled it.
    if array.base is not None or "__file__" not in frame.f_globals:
        return False
    for name, (root, *attributes) in _unused_at(frame.f_code, frame.f_lineno):
        if frame.f_locals.get(name) is array:
            start = frame.f_locals.get(root, frame.f_globals.get(root))
            maker = reduce(lambda owner, part: getattr(owner, part, None), attributes, start)
            return maker is np.empty or maker is np.empty_like
    return False


@lru_cache(maxsize=256)
def _unused_at(code: CodeType, line: int) -> list[tuple[str, list[str]]]:
    """The variables that the launch at `line` is the first to use, each with what made it."""
    found = _launch_in(_statements(code.co_filename), line, [])
    if found is None:
        return []
    launch, earlier = found
    passed = [*launch.args, *(keyword.value for keyword in launch.keywords)]
    others = [launch.func, *(each for each in passed if not isinstance(each, ast.Name))]
    names = {each.id for each in passed if isinstance(each, ast.Name)} - _shared_names(code)
    if code.co_flags & CO_OPTIMIZED:
        names &= set(code.co_varnames)
    unused = []
    for name in names:
        users = (node for node in [*others, *reversed(earlier)] if _uses(node, name))
        if maker := _maker(next(users, None), name):
            unused.append((name, maker))
    return unused


@syntax.per_file
def _statements(text: str) -> list[ast.stmt]:
    try:
        return syntax.parse(text).body if "empty" in text else []
    except SyntaxError:
        return []


def _launch_in(
    block: list[ast.stmt], line: int, earlier: list[ast.AST]
) -> tuple[ast.Call, list[ast.AST]] | None:
    """The launch at `line`, and what has surely run since any loop or function around it began."""
    here = [each for each in block if each.lineno <= line <= (each.end_lineno or 0)]
    if len(here) != 1:
        return None
    earlier = [*earlier, *block[: block.index(here[0])]]
    match here[0]:
        case ast.Expr(ast.Call(func=ast.Subscript()) as launch):
            return launch, earlier
        case ast.With(items=items, body=body):
            return _launch_in(body, line, [*earlier, *items])
        case ast.If(test=test, body=body, orelse=orelse):
            earlier.append(test)
            return _launch_in(body, line, earlier) or _launch_in(orelse, line, earlier)
        case ast.Try(body=body):
            return _launch_in(body, line, earlier)
    return _launch_in(getattr(here[0], "body", []), line, [])


def _shared_names(code: CodeType) -> set[str]:
    """The variables that another function can reach."""
    if code.co_flags & CO_OPTIMIZED:
        return set(code.co_cellvars)
    return {name for inner in nested_code(code) for name in inner.co_names}


def _uses(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Attribute(ast.Name(), attr) if attr in _DESCRIBING:
            return False
        case ast.Call(ast.Name("len"), [ast.Name()]):
            return False
        case ast.Name(id=found):
            return found == name
        case ast.alias(found, renamed):
            return (renamed or found) in (name, "*")
    return any(_uses(child, name) for child in ast.iter_child_nodes(node))


def _maker(node: ast.AST | None, name: str) -> list[str] | None:
    """The parts of the dotted function whose result this statement binds to `name` alone."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pairs = list(zip(targets, values, strict=True))
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.Call() as value):
            pairs = [(target, value)]
        case _:
            return None
    for target, value in reversed(pairs):
        if _uses(target, name):
            if isinstance(target, ast.Name) and isinstance(value, ast.Call):
                return ast.unparse(value.func).split(".")
            break
    return None
