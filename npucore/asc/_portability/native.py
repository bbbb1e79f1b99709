"""Reads a plain function or method that a kernel calls. pyasc runs it once, as it compiles."""

import ast
import operator
from types import FunctionType

from npucore.asc._language import loops
from npucore.asc._portability import objects
from npucore.asc._portability.members import ALWAYS_TRUE, UNDER_JIT
from npucore.asc._portability.reading import Reading
from npucore.asc._portability.statements import StatementReader
from npucore.asc._portability.values import (
    PERHAPS,
    UNKNOWN,
    Built,
    Constant,
    Group,
    Lost,
    Method,
    Record,
    RunTime,
    Scope,
    Value,
    constant,
    items_of,
    plain,
)
from npucore.asc._source import NOT_FOUND, Source, is_api
from npucore.support.errors import UsageError

_DEEPEST = 30
_WITHOUT_JIT = "in a function without asc.jit"


class _UnreadableError(Exception):
    """The function uses Python that the reading does not follow."""


class _BreakError(Exception):
    pass


class _ContinueError(Exception):
    pass


def read_native(
    reading: Reading, function: FunctionType, args: list[Value], keywords: Scope
) -> Value:
    """Note a plain function's traps, and give what it returns."""
    here, statement, unknown_test = reading.site, reading.statement, reading.unknown_test
    reading.native_depth += 1
    try:
        source = reading.sources[function] = reading.sources.get(function) or Source(function)
        if reading.native_depth > _DEEPEST:
            raise _UnreadableError
        return _NativeReader(source, _arguments(source, args, keywords), reading).read()
    except (UsageError, _UnreadableError, _BreakError, _ContinueError):
        reading.site, reading.unknown_test = here, unknown_test
        if _may_build(function, [*args, *keywords.values()]):
            reading.warn(
                f"npucore cannot read {function.__name__}, so it has not checked that pyasc "
                "compiles this call",
                UNDER_JIT,
            )
        return UNKNOWN
    finally:
        reading.native_depth -= 1
        reading.site, reading.statement = here, statement


def _arguments(source: Source, args: list[Value], keywords: Scope) -> Scope:
    try:
        bound = source.signature.bind(*args, **keywords)
    except TypeError:
        raise _UnreadableError from None
    bound.apply_defaults()
    arguments: Scope = {}
    for name, value in bound.arguments.items():
        parameter = source.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments[name] = Group(list(value))
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments[name] = UNKNOWN
        else:
            arguments[name] = value if isinstance(value, Value) else constant(value)
    return arguments


def _may_build(function: FunctionType, values: list[Value]) -> bool:
    """Whether a function gets a run-time value or names asc. Other work is the same in pyasc."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    of_asc = (is_api(v) or getattr(v, "__name__", "") == "npucore.asc" for v in named)
    return any(map(_holds_built, values)) or any(of_asc)


def _holds_built(value: Value) -> bool:
    inner = value.attributes.values() if isinstance(value, Record) else items_of(value) or ()
    return isinstance(value, Built) or any(isinstance(each, Built) for each in inner)


class _NativeReader(StatementReader):
    native = True

    def __init__(self, source: Source, arguments: Scope, reading: Reading) -> None:
        super().__init__(source, arguments, reading)
        self.scope |= self.constants

    def call_helper(self, helper: Source, args: list[Value], keywords: Scope) -> Value:
        return self.call_native(helper.function, args, keywords)

    def call_native(self, function: FunctionType, args: list[Value], keywords: Scope) -> Value:
        return read_native(self.reading, function, args, keywords)

    def name(self, node: ast.Name) -> Value:
        if value := self.scope.get(node.id):
            return UNKNOWN if value is PERHAPS or isinstance(value, Lost) else value
        if node.id in self.source.globals and node.id not in self.source.cells:
            return self.global_value(node.id)
        found = self.source.look_up(node.id)
        if found is super:
            raise _UnreadableError
        return UNKNOWN if found is NOT_FOUND else constant(found)

    def unsupported(self, node: ast.expr) -> Value:
        match node:
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                outer, self.scope, made = self.scope, dict(self.scope), []
                for each in self._turns(loop.iter):
                    self.reading.spend()
                    self.assign(loop.target, each)
                    if all(self._holds(test) for test in loop.ifs):
                        made.append(self.value(item))
                self.scope = outer
                return Group(made, list)
        raise _UnreadableError

    def unsupported_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Break():
                raise _BreakError
            case ast.Continue():
                raise _ContinueError
            case ast.Raise():
                self.ended, self.result = True, UNKNOWN
            case _:
                raise _UnreadableError

    def listed(self, nodes: list[ast.expr]) -> list[Value] | None:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += self._turns(node.value)
            else:
                values.append(self.value(node))
        return values

    def unpacked_keywords(self) -> Value:
        raise _UnreadableError

    def check_assertion(self, test: Value) -> None:
        if plain(test) is False:
            super().check_assertion(test)

    def condition(self, node: ast.expr) -> Value:
        return self._truth(node, self.value(node))

    def _truth(self, node: ast.expr, value: Value) -> Value:
        match value:
            case RunTime():
                self.at(node).warn(ALWAYS_TRUE, UNDER_JIT)
                return Constant(True)
            case Group(items):
                return Constant(bool(items))
            case Built() | Record() | Method():
                return Constant(True)
            case Constant(held) if not objects.is_data(held):
                hooks = any(hasattr(type(held), name) for name in ("__bool__", "__len__"))
                return UNKNOWN if hooks else Constant(True)
        return self.fold(bool, value)

    def _holds(self, node: ast.expr, value: Value | None = None) -> bool:
        """The outcome of a test, which has this value if it has been read already."""
        truth = self._truth(node, value or self.value(node))
        if not isinstance(truth, Constant):
            raise _UnreadableError
        return bool(truth.value)

    def comparison(self, node: ast.Compare) -> Value:
        left, result = self.value(node.left), UNKNOWN
        for place, (op, other) in enumerate(zip(node.ops, node.comparators, strict=True)):
            if place and not self._holds(node, result):
                break
            right = self.value(other)
            if isinstance(op, ast.In | ast.NotIn):
                self._truth(node, left if isinstance(left, RunTime) else UNKNOWN)
                result = self.fold(operator.contains, right, left)
                result = self.fold(operator.not_, result) if isinstance(op, ast.NotIn) else result
            else:
                result = self.compare(node, op, left, right)
            left = right
        return result

    def logic(self, node: ast.BoolOp) -> Value:
        for operand in node.values[:-1]:
            value = self.value(operand)
            if self._holds(operand, value) == isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1])

    def unary(self, node: ast.expr, op: ast.unaryop, operand: Value) -> Value:
        if isinstance(op, ast.Not):
            return self.fold(operator.not_, self._truth(node, operand))
        return super().unary(node, op, operand)

    def choice(self, node: ast.IfExp) -> Value:
        return self.value(node.body if self._holds(node.test) else node.orelse)

    def loop(self, node: ast.For | ast.While) -> None:
        turns = iter(self._turns(node.iter)) if isinstance(node, ast.For) else None
        while not self.ended:
            if isinstance(node, ast.While):
                test = self.value(node.test)
                if isinstance(test, RunTime):
                    self.at(node).reject(f"a run-time `while` {_WITHOUT_JIT}", UNDER_JIT)
                    return self.forget(node)
                if not self._holds(node.test, test):
                    break
            elif turns is not None and (turn := next(turns, None)):
                self.assign(node.target, turn)
            else:
                break
            try:
                self.statements(node.body)
            except _BreakError:
                return None
            except _ContinueError:
                pass
        return self.statements(node.orelse)

    def _turns(self, node: ast.expr) -> list[Value]:
        if isinstance(node, ast.Call):
            maker = plain(self.value(node.func))
            if maker is loops.range or maker is loops.static_range:
                self.at(node).reject(f"asc.{maker.__name__} {_WITHOUT_JIT}", UNDER_JIT)
                return []
            if any(maker is each for each in (enumerate, zip, reversed)):
                rows = [self._turns(argument) for argument in node.args]
                return [row if isinstance(row, Value) else _row(row) for row in maker(*rows)]
        found = self.value(node)
        if (items := items_of(found)) is None and self.at(node).site not in self.reading.traps:
            raise _UnreadableError
        return list(items or ())


def _row(row: tuple[object, ...]) -> Value:
    return Group([each if isinstance(each, Value) else Constant(each) for each in row])
