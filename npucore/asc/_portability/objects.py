"""Python's own work on the objects that pyasc holds while it compiles.

Only code that cannot be the user's is run here, and only if it changes nothing.
"""

import inspect
import math
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from npucore.asc._dtypes import DataType
from npucore.asc._language.constants import ConstExpr
from npucore.asc._portability.values import (
    LONG,
    LONGEST,
    SIMPLE,
    UNKNOWN,
    Constant,
    Group,
    Value,
    constant,
    plain,
)
from npucore.asc._source import NOT_FOUND, is_api, is_users, source_of

_PURE_BUILTINS = (
    abs, all, any, bool, dict, divmod, float, int, isinstance, issubclass, len, list, max, min,
    range, repr, round, sorted, str, sum, tuple, type,
)  # fmt: skip
_PURE_NUMPY = (np.dtype, np.finfo, np.iinfo, np.prod)
_DATA = (*SIMPLE, complex, bytes, range, slice, type, np.generic, np.ndarray, np.dtype)
_PURE_METHODS = frozenset({"count", "get", "index", "item", "keys", "values", "items", "tolist"})


def is_data(held: Any) -> bool:
    """Whether Python's operators on an object are sure to run none of the user's code."""
    if isinstance(held, dict):
        return len(held) <= LONG and all(map(is_data, held.values()))
    if isinstance(held, tuple | list):
        return len(held) <= LONG and all(map(is_data, held))
    return isinstance(held, _DATA)


def is_pure(function: Any) -> bool:
    """Whether a function of Python's or NumPy's only works out a result."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, int | float | str | DataType) and not isinstance(function, FunctionType):
        return not is_users(getattr(function, "__func__", None))
    if isinstance(function, type) and issubclass(function, np.generic | Enum | DataType):
        return True
    if isinstance(function, np.ufunc) or owner is math or any(function is f for f in _PURE_NUMPY):
        return True
    if isinstance(owner, tuple | list | dict | np.generic | np.ndarray):
        return not is_users(function) and function.__name__ in _PURE_METHODS
    return any(function is each for each in _PURE_BUILTINS)


def fold(function: Callable[..., Any], *operands: Value, **named: Value) -> Value:
    """`function` of constants. Whatever it raises is left to the caller."""
    held = [plain(value) for value in operands]
    keywords = {name: plain(value) for name, value in named.items()}
    looks_only = function in (isinstance, issubclass, type, len, operator.getitem)
    for each in (*held, *keywords.values()):
        if each is UNKNOWN or not ((looks_only and _has_no_hooks(each)) or is_data(each)):
            return UNKNOWN
    with np.errstate(all="ignore"):
        result = function(*held, **keywords)
    if isinstance(result, range) and len(result[: LONGEST + 1]) > LONGEST:
        return UNKNOWN
    return constant(list(result) if type(result).__name__.startswith("dict_") else result)


def _has_no_hooks(held: Any) -> bool:
    return not any(is_users(getattr(type(held), n, None)) for n in ("__len__", "__getitem__"))


def member(holder: Any, name: str) -> Any:
    """An attribute, `NOT_FOUND` or `UNKNOWN`. A method or property of the user's comes unbound."""
    found = inspect.getattr_static(holder, name, NOT_FOUND)
    cls = holder if isinstance(holder, type) else type(holder)
    if isinstance(holder, ModuleType | Enum) or not is_users(cls):
        return getattr(holder, name, NOT_FOUND)
    if found is NOT_FOUND:
        return UNKNOWN if hasattr(type(holder), "__getattr__") else NOT_FOUND
    if isinstance(found, FunctionType | property | cached_property | staticmethod | classmethod):
        return found
    if is_users(type(found)) and hasattr(type(found), "__get__"):
        return UNKNOWN
    if is_api(found) and not hasattr(type(found), "__set__"):
        return found
    return getattr(holder, name, NOT_FOUND)


def outside(value: Any) -> Value:
    """A global, or what a `ConstExpr` parameter is given."""
    return constant(ConstExpr.unwrap(value))


def made_fields(cls: type) -> inspect.Signature | None:
    """The fields of a dataclass or named tuple, if Python wrote the function that sets them."""
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return inspect.signature(cls)
    code = getattr(vars(cls).get("__init__"), "__code__", None)
    written = code is not None and code.co_filename == "<string>"
    return inspect.signature(cls) if is_dataclass(cls) and written else None


def on_groups(sign: str, left: Value, right: Value) -> Value | None:
    """`+` and `*` on lists and tuples, whatever they hold."""
    match sign, left, right:
        case "+", Group(first, cls), Group(second, other) if cls is other:
            return Group(first + second, cls)
        case "*", Group(items, cls), Constant(int(times)):
            return Group(items * times, cls) if len(items) * times <= LONGEST else UNKNOWN
        case "*", Constant(), Group():
            return on_groups(sign, right, left)
        case "**" | "<<", _, Constant(int(power)) if power > LONGEST:
            return UNKNOWN
    return None


def differ(first: Value, second: Value) -> bool:
    """Whether both are constants, and surely not the same one."""
    a, b = plain(first), plain(second)
    if a is UNKNOWN or b is UNKNOWN or a is b:
        return False
    if callable(a) and callable(b) and not isinstance(a, MethodType):
        return True
    comparable = all(is_data(each) or is_dataclass(each) for each in (a, b))
    return comparable and repr(a) != repr(b)


def fingerprint(value: Any) -> object:
    """Equal for values with equal contents, as far as the first `LONG` parts go.

    Each launch pays for this, and it runs none of the user's code, such as a `__repr__`.
    """
    if isinstance(value, SIMPLE):
        return type(value), value
    parts: list[object] = []
    pending = deque([value])
    while pending and len(parts) < LONG:
        item = pending.popleft()
        own, inner = _split(item)
        parts.append((type(item), own))
        pending.extend(islice(inner, max(LONG - len(parts) - len(pending), 0)))
    return tuple(parts)


def _split(item: Any) -> tuple[object, Any]:
    """What an object is by itself, and the objects that it holds."""
    if isinstance(item, SIMPLE):
        return item, ()
    if isinstance(item, dict):
        return len(item), (part for pair in dict.items(item) for part in pair)
    if isinstance(item, tuple | list | set | frozenset):
        return len(item), item
    if isinstance(item, np.ndarray):
        return (item.dtype, item.shape, item.flat[:LONG].tobytes()), ()
    if isinstance(item, type):
        return id(item), vars(item).values() if is_users(item) else ()
    if isinstance(item, FunctionType | ModuleType) or source_of(item):
        return id(item), ()
    if state := object.__getstate__(item):
        return None, [state]
    is_value = isinstance(item, np.generic | np.dtype | range | bytes | bytearray | complex)
    return repr(item) if is_value else id(item), ()
