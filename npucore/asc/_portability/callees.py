"""Reads a call, by the sort of thing that is called."""

import inspect
import operator
from abc import abstractmethod
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._front.structs import Struct
from npucore.asc._portability import calls, objects, scalars, structs
from npucore.asc._portability.members import MemberReader
from npucore.asc._portability.operands import dtype_in
from npucore.asc._portability.reading import ON_HOST
from npucore.asc._portability.values import (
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
    items_of,
    plain,
)
from npucore.asc._source.call_graph import is_api, source_of
from npucore.asc._source.functions import Source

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


class CallReader(MemberReader):
    @abstractmethod
    def call_helper(self, helper: Source, args: list[Value], keywords: Scope) -> Value:
        """Read a call of a jit function, and give what it returns."""

    @abstractmethod
    def call_native(self, function: FunctionType, args: list[Value], keywords: Scope) -> Value:
        """Read a call of a plain function of the user's, and give what it returns."""

    def call(self, callee: Value, args: list[Value], keywords: Scope) -> Value:
        match callee:
            case Method(Instance() as owner, str(name)):
                return calls.call(self.reading, name, args, keywords, owner)
            case Method(RunTime() as owner, str(name)):
                return self._scalar_method(owner, name, [*args, *keywords.values()])
            case Method(Group() as owner, str(name)):
                return self._group_method(owner, name, args)
            case Method(owner, function) if helper := source_of(function):
                if next(iter(helper.signature.parameters), "") in ("self", "cls"):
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
        if isinstance(function, MethodType) and objects.is_users(function):
            return self.call(Method(Constant(function.__self__), function.__func__), args, keywords)
        if isinstance(function, type) and issubclass(function, Struct):
            return structs.make(self.reading, function, keywords)
        if objects.is_pure(function):
            return self._builtin(function, args, keywords)
        name = getattr(function, "__name__", "")
        if isinstance(function, type) and (objects.is_users(function) or name in _PLAIN_PARAMS):
            return self._construct(function, args, keywords)
        if is_api(function):
            return self._api(function, args, keywords)
        if isinstance(function, FunctionType) and objects.is_users(function):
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
                return (
                    scalars.cast(reading, first, dtype) if (dtype := dtype_in(second)) else UNKNOWN
                )
            case "array":
                return calls.array(reading, first, second, third)
            case "ceildiv":
                total = self._operate("+", operator.add, first, second)
                total = self._operate("-", operator.sub, total, Constant(1))
                return self._operate("//", operator.floordiv, total, second)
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

    def _operate(self, sign: str, function: Any, left: Value, right: Value) -> Value:
        if isinstance(left, RunTime) or isinstance(right, RunTime):
            return scalars.operate(self.reading, sign, left, right)
        return self.fold(function, left, right)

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
        return reading.scalar(DataType("int1"))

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
            case "type" | "dict", _ if any(
                plain(v) is UNKNOWN for v in (*args, *keywords.values())
            ):
                return UNKNOWN
            case "min" | "max" | "bool" | "any" | "all" | "sorted" | "sum", _ if self.native:
                values = [each for value in args for each in items_of(value) or [value]]
                if any(isinstance(value, RunTime) for value in values):
                    return UNKNOWN if name == "sum" else reading.warn(ALWAYS_TRUE, UNDER_JIT)
        for value in (*args, *keywords.values()):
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
