"""What depends on a call such as `ascend_is_aic()`, as far as the kernel's source shows."""

import ast
import linecache
from functools import lru_cache

from npucore.asc._callers import Place, call_path
from npucore.contract import syntax


def tested_branches() -> tuple[bool, bool] | None:
    """If an `if` tests the running call: whether a no, and a yes, leads to any call."""
    place = next(call_path(), ("", None, None))
    return _tests_in(place[0], "".join(linecache.getlines(place[0]))).get(place)


@lru_cache(maxsize=16)
def _tests_in(file: str, text: str) -> dict[Place, tuple[bool, bool]]:
    try:
        nodes = ast.walk(syntax.parse(text))
    except SyntaxError:
        return {}  # a notebook's cell, say
    found = {}
    for node in nodes:
        if isinstance(node, ast.If):
            test, no, yes = node.test, _calls(node.orelse), _calls(node.body)
            if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                test, no, yes = test.operand, yes, no
            if isinstance(test, ast.Call):
                found[file, test.end_lineno, test.end_col_offset] = (no, yes)
    return found


def _calls(branch: list[ast.stmt]) -> bool:
    if len(branch) == 1 and isinstance(inner := branch[0], ast.If) and not inner.orelse:
        return False if "ascend_is_" in ast.unparse(inner.test) else _calls(inner.body)
    return any(isinstance(node, ast.Call) for statement in branch for node in ast.walk(statement))
