"""Reads a jit function, and the calls that it makes of others."""

import ast
from dataclasses import replace
from types import FunctionType

from npucore.asc._portability import objects, scalars
from npucore.asc._portability.calls import is_deferred
from npucore.asc._portability.native import read_native
from npucore.asc._portability.reading import Build, Reading
from npucore.asc._portability.references import check_signature
from npucore.asc._portability.statements import StatementReader
from npucore.asc._portability.values import (
    UNKNOWN,
    Built,
    Constant,
    Group,
    Instance,
    Record,
    RunTime,
    Scope,
    Value,
    class_of,
    items_of,
    plain,
    type_of,
)
from npucore.asc._source import Source, mentioned
from npucore.contract.findings import Location

_RENAME = "give each variant a function with a name of its own"
# Objects of asc that pyasc cannot pass into or out of a function.
_BOUND_TO_A_FUNCTION = ("LocalMemAllocator", "MrgSortSrcList", "MatmulIterator")


class FunctionReader(StatementReader):
    def __init__(
        self, source: Source, arguments: Scope, reading: Reading, called: set[str] | None = None
    ) -> None:
        super().__init__(source, arguments, reading)
        self._is_kernel = called is None
        # The helpers whose results this function knows. pyasc shares the set unless it is empty.
        self._called = called or set()

    def call_native(self, function: FunctionType, args: list[Value], keywords: Scope) -> Value:
        return read_native(self.reading, function, args, keywords)

    def returned(self, node: ast.Return, value: Value) -> Value:
        reading = self.at(node)
        if plain(value) is None:
            return value
        if self._is_kernel:
            return reading.reject("a kernel that returns a value", "write it to global memory")
        items = items_of(value)
        if items is None and class_of(value) is None:
            return reading.use(value)
        results = [value] if items is None else items
        passed = [self._passed(result, " as a result") for result in results]
        if items is not None and len(items) < 2:
            what = f"the result of {self.source.name}, since it unpacks a tuple of under two items"
            return reading.unusable(what, "return the value itself")
        return Group(passed, list) if items else passed[0]

    def call_helper(self, helper: Source, args: list[Value], keywords: Scope) -> Value:
        reading, arguments = self.reading, self._arguments(helper, args, keywords)
        if arguments is None:
            return UNKNOWN
        build = reading.builds.get(helper.name)
        if build is None:
            build = reading.builds[helper.name] = Build(helper, arguments, reading.site)
        elif not build.done:
            what = f"{helper.name}, which calls itself or a function of its own name"
            return reading.reject(what, "write a loop, or rename one")
        elif not self._fits(build, helper, arguments):
            return UNKNOWN
        # Its passes put a copy of the function in the place of each call.
        with reading.block(function=True):
            inside = {
                name: value if name in helper.constants else _moved(reading, value)
                for name, value in arguments.items()
            }
            again = reading.repeating
            reading.repeating |= build.done
            result = FunctionReader(helper, inside, reading, self._called).read()
            reading.repeating = again
        build.done = True
        if not reading.repeating:
            self._called.add(helper.name)
        if isinstance(result, Group):
            return Group([_moved(reading, item) for item in result.items], list)
        return _moved(reading, result)

    def _arguments(self, helper: Source, args: list[Value], keywords: Scope) -> Scope | None:
        reading, parameters = self.reading, helper.parameters
        if helper.is_variadic:
            reading.reject(f"*args and **kwargs in {helper.name}", "name each parameter")
            return None
        try:
            given = helper.signature.bind(*args, **keywords).arguments
        except TypeError as error:
            self.failed(error)
            return None
        check_signature(reading, helper, list(parameters))
        arguments: Scope = {}
        for name, parameter in parameters.items():
            value = given.get(name) or objects.outside(parameter.default)
            role, types = f" as argument {name} of {helper.name}", helper.constants.get(name)
            if types is None:
                value = self._passed(value, role)
            elif types and _is_none_of(value, types):
                reading.reject(f"{class_of(value)}{role}", "pass what its ConstExpr names")
                value = UNKNOWN
            arguments[name] = value
        return arguments

    def _passed(self, value: Value, role: str) -> Value:
        kind = value.kind if isinstance(value, Instance) else ""
        if kind in _BOUND_TO_A_FUNCTION or is_deferred(kind):
            return self.reading.reject(f"{class_of(value)}{role}", "make it where it is used")
        return scalars.built(self.reading, value, role)

    def _fits(self, build: Build, helper: Source, arguments: Scope) -> bool:
        """Whether a later call is like the one that pyasc built the function for."""
        reading, name = self.reading, helper.name
        first = Location(*build.site, note="the call that it is built for")
        if name not in self._called and not reading.repeating:
            reading.reject(
                f"this call of {name}, since it first met {name} inside the first helper call of "
                "a function, and has lost its result types",
                "call any other helper before that one, even one that does nothing",
                first,
            )
        for key, now in arguments.items():
            before = build.arguments.get(key, UNKNOWN)
            old, new = type_of(before), type_of(now)
            if key not in helper.constants and _is_typed(before) and _is_typed(now) and old != new:
                what = f"{new} as argument {key} of {name}, which it has built for {old}"
                reading.reject(what, _RENAME, first)
                return False
        once = f"pyasc builds {name} only once, so this call runs"
        if helper is not build.source and helper.text != build.source.text:
            reading.warn(f"{once} another function of that name", _RENAME, first)
            return False
        for key in helper.constants.keys() & mentioned(*helper.body):
            before, now = build.arguments[key], arguments[key]
            if objects.differ(before, now):
                values = f"{key}={plain(before)!r}, not {plain(now)!r}"
                reading.warn(f"{once} with {values}", _RENAME, first)
                return False
        return True


def _is_none_of(value: Value, types: tuple[type, ...]) -> bool:
    match value:
        case Constant(held):
            return not isinstance(held, types)
        case Group(cls=cls) | Record(cls):
            return not issubclass(cls, types)
    return isinstance(value, RunTime) and object not in types


def _is_typed(value: Value) -> bool:
    if isinstance(value, Instance) and "Tensor" not in value.kind:
        return UNKNOWN not in value.traits
    return isinstance(value, Built) and value.dtype is not None


def _moved(reading: Reading, value: Value) -> Value:
    """What a value is after it has passed into or out of a function."""
    if isinstance(value, Instance):
        return replace(value, block=reading.blocks[-1], rebuilt=True)
    return replace(value, block=reading.blocks[-1]) if isinstance(value, RunTime) else value
