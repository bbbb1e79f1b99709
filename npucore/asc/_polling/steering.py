"""What steers a kernel's `while` loop, so that the machine can tell when it is stuck."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from traceback import walk_stack
from types import FunctionType
from typing import Any, cast

from npucore.asc._language.constants import ConstExpr
from npucore.asc._language.structs import Struct
from npucore.asc._polling.loop_tests import LoopTest
from npucore.asc._polling.slicing import Place, Steps
from npucore.asc._printing import printf
from npucore.asc._source import (
    Source,
    is_api,
    mentioned,
    names_in,
    reachable,
    reached_sources,
    source_of,
)
from npucore.contract.loops import Steering
from npucore.contract.operands import Pointer

# Calls whose outcome, or whose effect on other cores, shows in neither variables nor memory.
_HIDDEN_STATE = (
    "cross_core_",
    "get_system_cycle",
    "get_tensor_count_in_que",
    "has_idle_buffer",
    "has_tensor_in_que",
    "ib_",
    "iterate",
    "notify_next_block",
    "sync_all",
    "vacant_in_que",
    "wait_pre_block",
)
_HARMLESS = (abs, bool, float, int, isinstance, len, max, min, print, range, printf)
_DEEPEST = 8


class _OpaqueError(Exception):
    """A value may hold state that cannot be compared."""


class _Snapshots:
    """The values at some places of a function, and all that some of its code names outside it."""

    def __init__(self, source: Source, nodes: list[ast.stmt], places: Iterable[Place]) -> None:
        self._source = source
        self._nodes = nodes
        self._places = list(places)
        self._helpers: list[Source] | None = None
        self._hidden_state = False
        self._outside: list[tuple[Source, ast.AST]] = []

    def take(self, variables: Mapping[str, Any]) -> object:
        values = [_value_at(place, variables) for place in self._places]
        helpers = self._helpers
        if helpers is None or any(source_of(v) not in (None, *helpers) for v in values):
            self._survey(values)
        if self._hidden_state:
            return None
        values += [source.resolve(node) for source, node in self._outside]
        try:
            return _fingerprint(values, 0)
        except _OpaqueError:
            return None

    def _survey(self, values: list[Any]) -> None:
        """Find what the code, and each function that it may call, names outside itself."""
        self._helpers = reached_sources([*values, *self._source.outside_values(self._nodes)])
        parts = [(self._source, self._nodes), *((helper, helper.body) for helper in self._helpers)]
        names = (name for source, nodes in parts for name in names_in(source, nodes))
        self._hidden_state = any(name.startswith(_HIDDEN_STATE) for name in names)
        self._outside = [(source, n) for source, nodes in parts for n in source.outside(nodes)]


class WhileLoop(LoopTest):
    """A loop that may never end, with the variables that can change what it does."""

    def steering(self) -> Steering:
        # mypy takes a cached property for one that cannot be set.
        return cast("Steering", self)

    @cached_property
    def may_write(self) -> bool:
        return self._acts(self._loop.node)

    def snapshot(self) -> object:
        return self._of_loop.take(self._variables())

    def test_snapshot(self) -> object:
        # Only the loads of a polling loop are followed.
        if self.loads and not self.may_poll:
            return None
        variables = dict(self._variables())
        for (name, *_), cuts in self.progress.remainders.items():
            variables[str(name)] = [self._remainder(cut, variables) for cut in cuts]
        return self._of_test.take(variables)

    @cached_property
    def _of_test(self) -> _Snapshots:
        parts = (part for step in self.slice.steps for part in step.parts)
        return _Snapshots(self.source, [*map(ast.Expr, parts)], self.slice.places)

    @cached_property
    def _of_loop(self) -> _Snapshots:
        """The variables that reach a test or an action. A mere count of turns is not one."""
        loop, steering = self._loop, set[str]()
        inputs: defaultdict[str, set[str]] = defaultdict(set)
        for step in self.source.state(Steps).all:
            if loop not in (step, *step.guards):
                continue
            # The last part of a statement is its value, or what its block depends on.
            value = step.parts[-1:]
            guards = [each for each in step.guards if loop in each.guards]
            used = mentioned(*value, *(part for guard in guards for part in guard.parts[-1:]))
            match step.node:
                case ast.For(to) | ast.Assign([to]) | ast.AugAssign(to) if isinstance(to, ast.Name):
                    inputs[to.id] |= used
                case ast.While():
                    steering |= used
                case ast.If() | ast.Expr() | ast.Pass():
                    pass
                case other:
                    steering |= mentioned(other) | used
            if any(map(self._acts, value)):
                steering |= used
        names = reachable(steering, inputs.__getitem__)
        return _Snapshots(self.source, [loop.node], [(name,) for name in names])

    def _variables(self) -> Mapping[str, Any]:
        """Those of the loop's frame, which is the kernel code that has called the machine."""
        frames = (frame for frame, _ in walk_stack(sys._getframe()))
        return next(f for f in frames if f.f_code.co_filename == self.source.file).f_locals

    def _remainder(self, cut: ast.BinOp, variables: Mapping[str, Any]) -> Any:
        code = compile(ast.Expression(cut), "", "eval")
        outside = {name: self.source.look_up(name) for name in mentioned(cut)}
        try:
            return eval(code, outside | dict(variables))
        except (TypeError, ArithmeticError):
            # The kernel has not come to it yet. This cannot be compared.
            return object()

    def _acts(self, tree: ast.AST) -> bool:
        """Whether the code may do more than give a value or print."""
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Attribute(attr="get_value" | "cast")):
                    pass
                case ast.Call(function) if not _harmless(self.source.resolve(function)):
                    return True
                case ast.NamedExpr() | ast.Subscript():
                    return True
        return False


def _value_at(place: Place, variables: Mapping[str, Any]) -> Any:
    value = variables.get(str(place[0]))
    for name in place[1:]:
        if isinstance(name, str) and not isinstance(value, Pointer):
            value = getattr(value, name, None)
    return value


def _is_record(value: Any) -> bool:
    """Whether an object is only its attributes and its jit methods."""
    members = (item for owner in type(value).__mro__[:-1] for item in vars(owner).items())
    plain = any(isinstance(m, FunctionType | property) and n != "__init__" for n, m in members)
    return hasattr(value, "__dict__") and not plain and bool(reached_sources([value]))


def _harmless(value: Any) -> bool:
    return any(value is function for function in _HARMLESS)


def _fingerprint(value: Any, depth: int) -> object:
    """Equal for two values only if a kernel cannot tell them apart."""
    if depth > _DEEPEST:
        raise _OpaqueError
    if value is None or isinstance(value, int | float | str | Enum):
        return type(value), repr(value)
    if isinstance(value, list | tuple):
        return tuple(_fingerprint(item, depth + 1) for item in value)
    if isinstance(value, dict):
        return _fingerprint(list(value.items()), depth + 1)
    if isinstance(value, ConstExpr):
        return _fingerprint(value.value, depth + 1)
    if isinstance(value, Struct):
        return value.pack()
    if isinstance(value, Pointer):
        return tuple(getattr(value, name, None) for name in ("region", "offset", "element"))
    if isinstance(value, type) and issubclass(value, Struct):
        return value
    if hasattr(type(value), "__getattr__"):
        # Such as `asc.ext`, whose instructions may keep any state.
        raise _OpaqueError
    if source := source_of(value):
        return source
    if _harmless(value) or (is_api(value) and hasattr(value, "__name__")):
        return id(value)
    if is_api(value):
        # Of an asc object, a kernel can set and read only the public numbers and lists.
        members = (getattr(value, name, None) for name in dir(value) if not name.startswith("_"))
        return type(value), tuple(_member(member, depth + 1) for member in members)
    if not isinstance(value, type) and _is_record(value):
        return _fingerprint(vars(value), depth + 1)
    raise _OpaqueError


def _member(value: Any, depth: int) -> object:
    if isinstance(value, list | tuple):
        return tuple(_member(item, depth + 1) for item in value)
    return _fingerprint(value, depth) if isinstance(value, int | float | Enum | Pointer) else None
