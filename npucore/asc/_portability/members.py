"""Reads attributes, whatever object they are of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from types import FunctionType
from typing import Any

from npucore.asc._front.structs import Struct
from npucore.asc._portability import calls, objects, scalars, structs
from npucore.asc._portability.objects import MISSING
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.values import (
    LOCAL_TENSORS,
    TENSORS,
    UNKNOWN,
    Built,
    Constant,
    Group,
    Instance,
    Method,
    Record,
    RunTime,
    Scope,
    Unusable,
    Value,
    class_of,
    constant,
    plain,
)
from npucore.asc._source.call_graph import source_of
from npucore.contract.findings import Location

_SCALAR_METHODS = ("cast", "ceildiv", "logical_and", "logical_or")
_BROKEN = ("free_all_event", "to_file")
_HAS_DTYPE = (*TENSORS, "GlobalAddress", "Array", "TensorDesc")


class MemberReader(ABC):
    # Whether this is a plain function, which pyasc leaves to Python.
    native = False

    def __init__(self, reading: Reading) -> None:
        self.reading = reading

    @abstractmethod
    def call(self, callee: Value, args: list[Value], keywords: Scope) -> Value:
        """Read a call, and give what it returns."""

    def failed(self, error: Exception) -> Value:
        what = f"this line, which raises {type(error).__name__}: {error}"
        return self.reading.reject(what, "pyasc compiles it even if no core gets here")

    def fold(self, function: Callable[..., Any], *operands: Value, **named: Value) -> Value:
        try:
            return objects.fold(function, *operands, **named)
        except Exception as error:
            return self.failed(error)

    def text_of(self, value: Value, function: Callable[..., str], *more: Value) -> Value:
        if isinstance(value, Built):
            message = "pyasc turns a run-time value into the text of a Python object, not its value"
            return self.reading.warn(message, "pass the value to asc.printf, with %d or %f")
        return self.fold(function, value, *more)

    def store(self, holder: Group | Record, key: object, old: Value | None, new: Value) -> Value:
        """Note that a value takes the place of a list's item or an object's attribute."""
        same = old is new or (isinstance(new, Constant) and plain(old or UNKNOWN) is new.value)
        if not same and old is not None:
            holder.changed[key] = self.reading.blocks[-1]
        return new

    def load(self, holder: Group | Record, key: object, value: Value) -> Value:
        """Note that a list's item or an object's attribute is read."""
        block, blocks = holder.changed.get(key), self.reading.blocks
        usable = not isinstance(value, Built) or value.block in blocks
        if block and block not in blocks and not block.function and block.outer and usable:
            self.reading.warn(
                "pyasc changed this list or object once, as it compiled, however often the block "
                "that does so runs",
                "keep the value in a run-time variable, or in an asc.array",
                Location(*block.site, note="the block"),
            )
        return value

    def attribute(self, owner: Value, name: str) -> Value:
        reading = self.reading
        match owner:
            case Unusable():
                return reading.use(owner)
            case Built(dtype=dtype) if name == "dtype" and self._has_dtype(owner):
                if owner.block is None:
                    return reading.use(owner)
                return UNKNOWN if dtype is None else Constant(dtype, copied=True)
            case RunTime() if name in _SCALAR_METHODS:
                return Method(owner, name)
            case Instance(struct=None):
                if method := calls.method_name(owner, name):
                    return Method(owner, method)
                if name in _BROKEN:
                    return reading.reject(f"{name}, which fails in version 1.1.1", "do without it")
                if (owner.kind, name) == ("Array", "length"):
                    return Constant(owner.traits[0])
                if name == "shape" and owner.kind in TENSORS:
                    return UNKNOWN if owner.rebuilt else Constant(None)
                if _keeps_fields(owner) and name in calls.fields_of(owner.kind):
                    return owner.fields.get(name, UNKNOWN)
            case Instance():
                if name in owner.struct.struct_fields:
                    return structs.field_of(reading, owner, name, native=self.native)
                if not hasattr(Struct, name):
                    return self._member(owner, owner.struct, name)
            case Group(cls=cls) if hasattr(cls, name):
                return Method(owner, name)
            case Record(cls, attributes):
                return self.load(
                    owner, name, attributes.get(name) or self._member(owner, cls, name)
                )
            case Constant(held):
                return reading.stored.get(id(held), {}).get(name) or self._member(owner, held, name)
            case Built() | Group():
                pass
            case _:
                return UNKNOWN
        hint = "keep the value in a variable of its own"
        return reading.reject(f"the attribute {name} of {class_of(owner)}", hint)

    @staticmethod
    def _has_dtype(owner: Built) -> bool:
        return not isinstance(owner, Instance) or owner.kind in _HAS_DTYPE

    def _member(self, owner: Value, holder: Any, name: str) -> Value:
        found = objects.member(holder, name)
        of_class = isinstance(owner, Constant) and isinstance(holder, type)
        # A function that an object holds in its own attribute does not bind.
        own = not isinstance(holder, type) and name in getattr(holder, "__dict__", ())
        match found:
            case FunctionType() if objects.is_users(found) and not (of_class or own):
                return Method(owner, found)
            case staticmethod():
                return Constant(found.__func__)
            case classmethod():
                cls = holder if isinstance(holder, type) else type(holder)
                return Method(Constant(cls), found.__func__)
            case property(fget=getter) | cached_property(func=getter) if not of_class:
                return self.call(Constant(getter), [owner], {})
        if found is MISSING:
            hint = "correct the name; pyasc compiles this even if no core gets here"
            return self.reading.reject(f"the attribute {name}, which does not exist", hint)
        if source_of(found) and not (of_class or own):
            return Method(owner, found)
        return found if found is UNKNOWN else constant(found)

    def users_method(self, owner: Value, name: str) -> Value | None:
        """A special method that the user's class of an object defines."""
        match owner:
            case Record(cls):
                found = getattr(cls, name, None)
            case Constant(held):
                found = getattr(type(held), name, None)
            case _:
                return None
        return (
            Method(owner, found)
            if isinstance(found, FunctionType) and objects.is_users(found)
            else None
        )

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        reading = self.reading
        match owner:
            case Instance(struct=None) if _keeps_fields(owner):
                owner.fields[name] = value
            case Instance(struct=None):
                reading.warn(
                    f"pyasc ignores assignment to {name} of {class_of(owner)}",
                    "give the value to the constructor",
                )
            case Instance():
                structs.set_field(reading, owner, name, value, native=self.native)
            case Record(_, attributes):
                attributes[name] = self.store(owner, name, attributes.get(name), value)
            case Constant(held):
                reading.stored.setdefault(id(held), {})[name] = value

    def part_of(self, tensor: Instance, start: Value) -> Value:
        reading = self.reading
        offset = scalars.convert(reading, start, None, " as the start of a slice")
        if isinstance(offset, RunTime) and offset.dtype and not offset.dtype.is_signed():
            hint = "cast it to a signed integer first, as in .cast(asc.int64)"
            reading.reject(f"a {offset.dtype} as the start of a slice", hint)
        reading.sync.sliced(tensor, reading.blocks[-1])
        with reading.sync.overlooking():
            usable = reading.use(tensor) is tensor
        if not usable:
            return UNKNOWN
        kind = "LocalTensor" if tensor.kind in LOCAL_TENSORS else tensor.kind
        return replace(tensor, block=reading.blocks[-1], kind=kind, queue=None)

    def check_index(self, index: Value) -> None:
        given = index if isinstance(plain(index), int) else self.reading.use(index)
        signed = isinstance(given, RunTime) and (given.dtype is None or given.dtype.is_signed())
        if class_of(given) and not signed and not isinstance(plain(index), int):
            what = getattr(given, "dtype", None) or class_of(given)
            self.reading.reject(f"{what} as an index into an array", "use a signed integer")


def _keeps_fields(owner: Instance) -> bool:
    return owner.kind == "MatmulConfig" or calls.is_deferred(owner.kind)
