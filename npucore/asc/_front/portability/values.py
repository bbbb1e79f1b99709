"""What is known of a value when pyasc compiles a kernel.

Values compare by identity: two names hold the same one only if one was copied from the other.
"""

import inspect
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._front.constants import ConstExpr
from npucore.asc._front.structs import Field, Struct, StructField
from npucore.asc._scalars import Scalar
from npucore.asc._tensors import GlobalAddress

BIT, INT32, FLOAT32 = DataType("int1"), DataType("int32"), DataType("float32")
# Python's operators on these run none of the user's code.
SIMPLE = (int, float, str, type(None), Enum, DataType)


class Value:
    """On its own, a value of which nothing is known."""


UNKNOWN = Value()
# Held by a name that code which was passed over may or may not have bound.
PERHAPS = Value()


@dataclass(eq=False)
class Constant(Value):
    value: Any


@dataclass(eq=False)
class RunTime(Value):
    """A run-time scalar."""

    dtype: DataType | None = None


@dataclass(eq=False)
class Instance(Value):
    """A tensor, address or Struct."""

    cls: type
    dtype: DataType | None = None


@dataclass(eq=False)
class Group(Value):
    """A tuple or list that the kernel builds. A list may change, so its items are not kept."""

    items: list[Value] | None = None


@dataclass(eq=False)
class Lost(Value):
    """Held by a name whose binding did not outlive the block at `line`."""

    line: int


def argument_value(value: Any, constant: bool) -> Value:
    if constant:
        return Constant(value)
    if isinstance(value, Scalar):
        return RunTime(value.dtype)
    if isinstance(value, GlobalAddress):
        return Instance(GlobalAddress, value.dtype)
    return Instance(type(value)) if isinstance(value, Struct) else UNKNOWN


def variant_key(value: Any, constant: bool) -> object:
    """Equal for two arguments that pyasc would compile alike."""
    if not constant:
        return type(value), value.dtype if isinstance(value, GlobalAddress) else None
    if isinstance(value, SIMPLE):
        return type(value), value
    return type(value), repr((value, getattr(value, "__dict__", None)))


def attribute(owner: Value, name: str) -> Value:
    match owner:
        case RunTime(dtype) | Instance(_, dtype) if name == "dtype" and dtype is not None:
            return Constant(dtype)
        case Instance(cls) if issubclass(cls, Struct):
            field = cls.struct_fields.get(name)
            if isinstance(field, StructField):
                return Instance(field.struct_cls)
            if isinstance(field, Field):
                return RunTime(field.dtype)
        case Constant(ModuleType() | type() | DataType() | Enum() as holder):
            if hasattr(holder, name):
                return Constant(ConstExpr.unwrap(getattr(holder, name)))
        case Constant(holder):
            # A property is the user's code, so it is not run.
            member = inspect.getattr_static(holder, name, UNKNOWN)
            if isinstance(member, SIMPLE):
                return Constant(member)
    return UNKNOWN


def as_run_time(value: Value) -> Value:
    """What a value is after it has passed into or out of a function or a run-time block."""
    match value:
        case Constant(bool()):
            return RunTime(BIT)
        case Constant(int()):
            return RunTime(INT32)
        case Constant(float()):
            return RunTime(FLOAT32)
        case RunTime(dtype):
            return RunTime(dtype)
        case Instance():
            return value
    return UNKNOWN


def is_python_only(value: Value) -> bool:
    """Whether pyasc is sure to have no run-time form for it."""
    if isinstance(value, Constant):
        plain = isinstance(value.value, (*SIMPLE, tuple, list, dict))
        return plain and not isinstance(value.value, int | float)
    return isinstance(value, Group)


def class_of(value: Value) -> str | None:
    """What pyasc tells values apart by when a block rebinds a name, in words."""
    match value:
        case Constant(held):
            return "None" if held is None else f"a Python {type(held).__name__}"
        case RunTime():
            return "a run-time scalar"
        case Instance(cls):
            return f"a {cls.__name__}"
        case Group():
            return "a tuple or list"
    return None


def differ(first: Value, second: Value) -> bool:
    """Whether both are constants, and surely not the same one."""
    if not isinstance(first, Constant) or not isinstance(second, Constant):
        return False
    simple = isinstance(first.value, SIMPLE) and isinstance(second.value, SIMPLE)
    return simple and repr(first.value) != repr(second.value)
