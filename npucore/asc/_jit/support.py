"""What a rewritten kernel calls where pyasc's rules differ from Python's."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from npucore.asc._language import loops
from npucore.asc._language.constants import ConstExpr
from npucore.asc._scalars import FALSE, TRUE, Scalar, to_run_time

# These would compute with a run-time right operand as if it were a Python number.
_EAGER = frozenset(
    {float, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}
)


def apply(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if type(left) in _EAGER and isinstance(right, Scalar):
        left = right.of(left)
    return operation(left, right)


def both(left: Any, right: Any) -> Any:
    if isinstance(left, Scalar) or isinstance(right, Scalar):
        return TRUE if left and right else FALSE
    return left and right


def either(left: Any, right: Any) -> Any:
    if isinstance(left, Scalar) or isinstance(right, Scalar):
        return TRUE if left or right else FALSE
    return left or right


def negate(value: Any) -> Any:
    if isinstance(value, Scalar):
        return FALSE if value else TRUE
    return not value


def loop_maker(function: Any) -> Any:
    return loops.range if function is builtins.range else function


def is_run_time(header: Any) -> bool:
    """Whether the value in the header of an `if` or `for` makes its block a run-time one."""
    return isinstance(header, Scalar | loops.range)


def passed(value: Any) -> Any:
    """A value as it goes into or comes out of a function."""
    return to_run_time(value.value if type(value) is ConstExpr else value)


def returned(value: Any) -> Any:
    return type(value)(map(passed, value)) if type(value) in (tuple, list) else passed(value)
