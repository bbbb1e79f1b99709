"""Holding a library call's arguments to its annotations, so that errors name the parameter."""

import inspect
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cache, wraps
from math import isfinite
from numbers import Integral, Real
from types import NoneType
from typing import Any, SupportsIndex, TypeVar, cast, get_type_hints

import numpy as np

from npucore.asc._calls import Call
from npucore.asc._hints import PLAIN_TYPES, alternatives
from npucore.asc.runtime._naming import check_arity
from npucore.support.errors import UsageError

Record = TypeVar("Record", bound=type)

# The libraries' sizes and counts are int32_t. `SupportsIndex` marks a wider parameter.
INT32_MAX = 2**31 - 1
_INTEGERS = {int, SupportsIndex}
_ACCEPTED: dict[Any, Any] = {
    int: Integral,
    SupportsIndex: Integral,
    bool: Integral | np.bool_,
    float: Real,
    NoneType: NoneType,
}


def typed(
    function: Call, name: str = "", *, members_only: bool = False, truncates: bool = False
) -> Call:
    """Refuse arguments that do not fit their annotations, and hand on plain ints and members.

    An enumeration also takes its members' values, unless `members_only`. With `truncates`, an
    integer parameter also takes a float, and drops its fraction.
    """
    function.__qualname__ = name or function.__qualname__
    signature = inspect.signature(function)

    @cache
    def parameters() -> dict[str, tuple[Any, ...]]:
        hints = get_type_hints(function)
        return {key: alternatives(hints.get(key)) for key in signature.parameters}

    def accept(key: str, value: Any) -> Any:
        kinds = parameters()[key]
        if kinds == (None,):
            return value
        if truncates and isinstance(value, float) and isfinite(value) and _INTEGERS & {*kinds}:
            value = int(value)
        return _accept(function.__qualname__, key, value, kinds, members_only)

    # Binding a signature costs more than all the other checks, so each spelling is bound once.
    bound: set[tuple[object, ...]] = set()

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (spelling := (len(args), *kwargs)) not in bound:
            check_arity(function.__qualname__, signature, args, kwargs)
            bound.add(spelling)
        named = {key: accept(key, value) for key, value in kwargs.items()}
        return function(*map(accept, parameters(), args), **named)

    return cast("Call", call)


def casting(function: Call, name: str = "") -> Call:
    """`typed`, for a call whose integers pyasc casts, so that `set_tail(M / 2)` works there."""
    return typed(function, name, truncates=True)


def typed_fields(record: Record, *, members_only: bool = False) -> Record:
    """`typed` for a dataclass. A call that takes one gets a copy, which is checked anew."""
    owner: Any = record
    owner.__init__ = typed(owner.__init__, record.__name__, members_only=members_only)
    return record


def _accept(call: str, key: str, value: Any, kinds: tuple[Any, ...], members_only: bool) -> Any:
    for kind in kinds:
        if kind in _ACCEPTED:
            if isinstance(value, _ACCEPTED[kind]):
                return _number(call, key, value, kind)
        elif isinstance(value, kind):
            return replace(cast("Any", value)) if is_dataclass(kind) else value
        elif issubclass(kind, Enum) and isinstance(value, Integral) and not members_only:
            if all(value != member.value for member in kind):
                members = ", ".join(member.name for member in kind)
                raise UsageError(f"{call} has {key} {value}, but a {kind.__name__} is {members}")
            return kind(int(value))
    wanted = " or ".join(_spelled(kind, members_only) for kind in kinds)
    raise TypeError(f"{call} needs {wanted} as {key}, got {type(value).__name__}")


def _number(call: str, key: str, value: Any, kind: Any) -> Any:
    if kind is int and not -INT32_MAX - 1 <= value <= INT32_MAX:
        raise UsageError(f"{call} has {key} {value}, which does not fit in 32 bits")
    if kind is bool:
        return bool(value)
    return int(value) if kind in _INTEGERS else value


def _spelled(kind: Any, members_only: bool) -> str:
    if kind in PLAIN_TYPES:
        return PLAIN_TYPES[kind]
    if members_only and issubclass(kind, Enum):
        return f"a host.{kind.__name__}"
    return "a tensor" if kind.__name__ == "BaseTensor" else f"a {kind.__name__}"
