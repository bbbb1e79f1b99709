"""Reads attributes and calls, by the sort of object that has them or is called."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._language.structs import Struct
from npucore.asc._portability import calls, objects, scalars, structs
from npucore.asc._portability.reading import ON_HOST, Reading
from npucore.asc._portability.values import (
    BIT,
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
    dtype_in,
    items_of,
    plain,
)
from npucore.asc._source import FUNCTIONS, NOT_FOUND, Source, is_api, is_users, source_of
from npucore.contract.findings import Location

ALWAYS_TRUE = "pyasc takes any run-time value as true in a function without asc.jit"
UNDER_JIT = "move this into a function under asc.jit"
# Objects of asc that keep their fields in Python, so that a kernel may read and set them.
_PLAIN_PARAMS = (
    "MatmulType",
    "MatmulShapeParams",
    "MatmulQuantParams",
    "MatmulBatchParams",
    "MatmulFuncParams",
)
# What is read here, and not by signatures.txt.
_LANGUAGE = frozenset(
    {"number", "array", "ceildiv", "static_assert", "property", "printf", "range", "static_range"}
    | {"ConstExpr", "ConstExpr.unwrap", "adv.get_mm_config", "require_constexpr", "TensorShape"}
)
_SCALAR_METHODS = ("cast", "ceildiv", "logical_and", "logical_or")
_BROKEN = ("free_all_event", "to_file")
_HAS_DTYPE = (*TENSORS, "GlobalAddress", "Array", "TensorDesc")


class MemberReader(ABC):
    # Whether this is a plain function, which pyasc leaves to Python.
    native = False

    def __init__(self, reading: Reading) -> None:
        self.reading = reading

    @abstractmethod
    def call_helper(self, helper: Source, args: list[Value], keywords: Scope) -> Value:
        """Read a call of a jit function, and give what it returns."""

    @abstractmethod
    def call_native(self, function: FunctionType, args: list[Value], keywords: Scope) -> Value:
        """Read a call of a plain function of the user's, and give what it returns."""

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
            case Built(dtype=dtype) if name == "dtype" and (
                not isinstance(owner, Instance) or owner.kind in _HAS_DTYPE
            ):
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
                found = attributes.get(name) or self._member(owner, cls, name)
                return self.load(owner, name, found)
            case Constant(held):
                return reading.stored.get(id(held), {}).get(name) or self._member(owner, held, name)
            case Built() | Group():
                pass
            case _:
                return UNKNOWN
        hint = "keep the value in a variable of its own"
        return reading.reject(f"the attribute {name} of {class_of(owner)}", hint)

    def _member(self, owner: Value, holder: Any, name: str) -> Value:
        found = objects.member(holder, name)
        of_class = isinstance(owner, Constant) and isinstance(holder, type)
        # A function that an object holds in its own attribute does not bind.
        own = not isinstance(holder, type) and name in getattr(holder, "__dict__", ())
        match found:
            case FunctionType() if is_users(found) and not (of_class or own):
                return Method(owner, found)
            case staticmethod():
                return Constant(found.__func__)
            case classmethod():
                cls = holder if isinstance(holder, type) else type(holder)
                return Method(Constant(cls), found.__func__)
            case property(fget=getter) | cached_property(func=getter) if not of_class:
                return self.call(Constant(getter), [owner], {})
        if found is NOT_FOUND:
            hint = "correct the name; pyasc compiles this even if no core gets here"
            return self.reading.reject(f"the attribute {name}, which does not exist", hint)
        if source_of(found) and not (of_class or own):
            return Method(owner, found)
        return found if found is UNKNOWN else constant(found)

    def users_method(self, owner: Value, name: str) -> Value | None:
        """A special method that the user's class of an object defines."""
        if not isinstance(owner, Record | Constant):
            return None
        found = getattr(owner.cls if isinstance(owner, Record) else type(owner.value), name, None)
        return Method(owner, found) if isinstance(found, FunctionType) and is_users(found) else None

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        reading = self.reading
        match owner:
            case Instance(struct=None) if _keeps_fields(owner):
                owner.fields[name] = value
            case Instance(struct=None):
                message = f"pyasc ignores assignment to {name} of {class_of(owner)}"
                reading.warn(message, "give the value to the constructor")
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

    def call(self, callee: Value, args: list[Value], keywords: Scope) -> Value:
        match callee:
            case Method(Instance() as owner, str(name)):
                return calls.call(self.reading, name, args, keywords, owner)
            case Method(RunTime() as owner, str(name)):
                return self._scalar_method(owner, name, [*args, *keywords.values()])
            case Method(Group() as owner, str(name)):
                return self._group_method(owner, name, args)
            case Method(owner, function) if helper := source_of(function):
                if helper.is_method:
                    self.reading.reject(
                        f"the jit method {helper.name}, since it passes no object to it",
                        "make it a function outside the class, and pass it what it needs",
                    )
                    return self.call_native(helper.function, [owner, *args], keywords)
                return self.call(Constant(function), args, keywords)
            case Method(owner, function):
                return self.call(Constant(function), [owner, *args], keywords)
            case Instance(kind=kind) if kind in TENSORS and len(args) == 1:
                return self.part_of(callee, args[0])
            case Constant(function) if callable(function):
                return self._function(callee, function, args, keywords)
            case Unusable():
                return self.reading.use(callee)
        if method := self.users_method(callee, "__call__"):
            return self.call(method, args, keywords)
        if found := class_of(callee):
            return self.reading.reject(f"a call of {found}", "remove the brackets")
        return UNKNOWN

    def _function(self, callee: Value, function: Any, args: list[Value], keywords: Scope) -> Value:
        if helper := source_of(function):
            return self.call_helper(helper, args, keywords)
        if isinstance(function, MethodType) and is_users(function):
            return self.call(Method(Constant(function.__self__), function.__func__), args, keywords)
        if isinstance(function, type) and issubclass(function, Struct):
            return structs.make(self.reading, function, keywords)
        if objects.is_pure(function):
            return self._builtin(function, args, keywords)
        name = getattr(function, "__name__", "")
        if isinstance(function, type) and (is_users(function) or name in _PLAIN_PARAMS):
            return self._construct(function, args, keywords)
        if is_api(function):
            return self._api(function, args, keywords)
        if isinstance(function, FunctionType) and is_users(function):
            return self.call_native(function, args, keywords)
        method = self.users_method(callee, "__call__")
        return self.call(method, args, keywords) if method else UNKNOWN

    def _construct(self, cls: type, args: list[Value], keywords: Scope) -> Value:
        made = Record(cls)
        if fields := objects.made_fields(cls):
            try:
                given = fields.bind(*args, **keywords).arguments
            except TypeError as error:
                return self.failed(error)
            for name, field in fields.parameters.items():
                by_factory = type(field.default).__module__ == "dataclasses"
                made.attributes[name] = given.get(name) or (
                    UNKNOWN if by_factory else constant(field.default)
                )
            args, keywords = [], {}
        setup = self.users_method(made, "__post_init__" if fields else "__init__")
        if setup and self.call(setup, args, keywords) is UNKNOWN:
            return UNKNOWN
        return made

    def _api(self, function: Any, args: list[Value], keywords: Scope) -> Value:
        reading, name = self.reading, calls.name_of(function)
        if name.startswith("_Extensions."):
            return UNKNOWN  # a backend's own instruction, for a SoC that pyasc does not know
        if name not in _LANGUAGE:
            return calls.call(reading, name, args, keywords)
        if name == "printf":
            return calls.printf(reading, [*keywords.values(), *args])
        try:
            bound = inspect.signature(function).bind(*args, **keywords)
        except TypeError as error:
            return self.failed(error)
        given: list[Value] = [*bound.arguments.values(), *[Constant(None)] * 3]
        first, second, third = given[:3]
        match name:
            case "number":
                dtype = dtype_in(second)
                return scalars.cast(reading, first, dtype) if dtype else UNKNOWN
            case "array":
                return calls.array(reading, first, second, third)
            case "ceildiv":
                total = self._operate("-", self._operate("+", first, second), Constant(1))
                return self._operate("//", total, second)
            case "static_assert":
                self.check_assertion(first)
                return Constant(None)
            case "property":
                return reading.scalar(getattr(plain(first), "dtype", None))
            case "ConstExpr" | "ConstExpr.unwrap":
                if not bound.arguments:
                    reading.reject("a ConstExpr without a value", "give it one")
                return first
            case "adv.get_mm_config":
                return reading.instance("MatmulConfig")
        return UNKNOWN

    def _operate(self, sign: str, left: Value, right: Value) -> Value:
        if isinstance(left, RunTime) or isinstance(right, RunTime):
            return scalars.operate(self.reading, sign, left, right)
        return self.fold(FUNCTIONS[sign], left, right)

    def check_assertion(self, test: Value) -> None:
        if plain(test) is False:
            hint = "pyasc tests it as it compiles, even if no core gets here"
            self.reading.reject("this assertion, which is false", hint)
        elif plain(test) is not True and class_of(test):
            hint = "assert only a comparison of constants, or check it on the host"
            self.reading.reject(f"`assert` on {class_of(test)}", hint)

    def _scalar_method(self, owner: RunTime, name: str, args: list[Value]) -> Value:
        reading = self.reading
        if len(args) != 1:
            return reading.reject(f"{name} with {len(args)} arguments", "pass one")
        if name == "cast":
            dtype = dtype_in(args[0])
            return scalars.cast(reading, owner, dtype) if dtype else reading.scalar(None)
        if name == "ceildiv":
            return scalars.operate(reading, "ceildiv", owner, args[0])
        scalars.truth(reading, args[0])
        scalars.truth(reading, owner)
        return reading.scalar(BIT)

    def _group_method(self, owner: Group, name: str, args: list[Value]) -> Value:
        items = owner.items
        match name, args:
            case "append", [item]:
                items.append(item)
            case "extend", [more]:
                items.extend(items_of(more) or [UNKNOWN])
            case "insert", [Constant(int(place)), item]:
                items.insert(place, item)
            case "reverse" | "clear", []:
                getattr(items, name)()
            case "pop", [] | [Constant(int())]:
                with suppress(IndexError):
                    return items.pop(*map(plain, args))
                return UNKNOWN
            case "__len__", []:
                return Constant(len(items))
            case "copy", []:
                return Group(list(items), list)
            case "count" | "index", _:
                return self.fold(getattr(owner.cls, name), owner, *args)
            case _:
                items[:] = [UNKNOWN] * len(items)
                return UNKNOWN
        return Constant(None)

    def _builtin(self, function: Any, args: list[Value], keywords: Scope) -> Value:
        name, reading = getattr(function, "__name__", ""), self.reading
        given = [*args, *keywords.values()]
        match name, args:
            case "len", [Group(items)]:
                return Constant(len(items))
            case "len", [Instance(kind="Array", traits=(length,))]:
                return Constant(length)
            case "list" | "tuple", [Group(items)]:
                return Group(list(items), function)
            case "str" | "repr", [value]:
                return self.text_of(value, function)
            case "isinstance", [Built() | Group() | Record() as value, classes]:
                return self._is_instance(value, plain(classes))
            case "type" | "dict", _ if any(plain(value) is UNKNOWN for value in given):
                return UNKNOWN
            case "min" | "max" | "bool" | "any" | "all" | "sorted" | "sum", _ if self.native:
                values = [each for value in args for each in items_of(value) or [value]]
                if any(isinstance(value, RunTime) for value in values):
                    return UNKNOWN if name == "sum" else reading.warn(ALWAYS_TRUE, UNDER_JIT)
        for value in given:
            if isinstance(reading.use(value), Built):
                return reading.reject(f"{name}() of a run-time value", f"use .cast, or {ON_HOST}")
        return self.fold(function, *args, **keywords)

    def _is_instance(self, value: Value, classes: Any) -> Value:
        options = classes if isinstance(classes, tuple) else (classes,)
        if not all(isinstance(option, type) for option in options):
            return UNKNOWN
        match value:
            case Group(cls=cls) | Record(cls) | Instance(struct=type() as cls):
                return Constant(issubclass(cls, options))
            case Instance(kind=kind):
                names = {kind, calls.BASES.get(kind), "BaseTensor" * (kind in TENSORS)}
                return Constant(any(option.__name__ in names for option in options))
            case RunTime(dtype=DataType() as dtype) if (
                float if dtype.is_float() else int
            ) in options:
                self.reading.warn(
                    "pyasc takes a run-time scalar for neither an int nor a float, unlike npucore",
                    "test its dtype, or pass a ConstExpr that says which it is",
                )
        return Constant(any(option.__name__ == "Scalar" for option in options))


def _keeps_fields(owner: Instance) -> bool:
    return owner.kind == "MatmulConfig" or calls.is_deferred(owner.kind)
