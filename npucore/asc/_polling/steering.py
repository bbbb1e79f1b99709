"""What steers a kernel's `while` loop, so that the machine can tell when it is stuck."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from enum import Enum
from traceback import walk_stack
from types import FunctionType
from typing import Any

from npucore.asc._front.constants import ConstExpr
from npucore.asc._front.structs import Struct
from npucore.asc._polling.loop_tests import LoopTest
from npucore.asc._polling.slicing import Place
from npucore.asc._printing import printf
from npucore.asc._source.call_graph import is_api, names_in, reached_sources, source_of
from npucore.asc._source.functions import Source, mentioned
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


class LoopState:
    """The variables that can change what a loop does. A mere count of its turns is not one."""

    def __init__(self, source: Source, loop: ast.While, test: LoopTest) -> None:
        self._source = source
        self._test = test
        self._variants: dict[LoopTest, LoopState] = {}
        self._of_test: _Snapshots | None = None
        self._steering: set[str] = set()
        self._inputs: defaultdict[str, set[str]] = defaultdict(set)
        self.may_write = any(self._acts(node) for node in ast.walk(loop))
        self._scan([loop], set())
        pending = list(self._steering)
        while pending:
            fresh = self._inputs[pending.pop()] - self._steering
            self._steering |= fresh
            pending.extend(fresh)
        self._whole = _Snapshots(source, [deepcopy(loop)], ((name,) for name in self._steering))

    def begin(self) -> tuple["LoopState", LoopTest | None]:
        """Called by the loop's frame: what steers this run of it, and its test if it may poll."""
        test = self._test.variant(sys._getframe(1))
        if test not in self._variants:
            self._variants[test] = variant = copy(self)
            variant._test, variant._of_test = test, None
        return self._variants[test], test if test.may_poll else None

    @property
    def branches(self) -> bool:
        return self._test.branches

    def snapshot(self) -> object:
        return self._whole.take(self._variables())

    def test_snapshot(self) -> object:
        # Only the loads of a polling loop are followed.
        if self._test.loads and not self._test.may_poll:
            return None
        if self._of_test is None:
            part = self._test.slice
            nodes: list[ast.stmt] = [ast.Expr(each) for step in part.steps for each in step.parts]
            self._of_test = _Snapshots(self._source, nodes, part.places)
        variables = dict(self._variables())
        for (name, *_), cuts in self._test.progress.remainders.items():
            variables[str(name)] = [self._remainder(cut, variables) for cut in cuts]
        return self._of_test.take(variables)

    def _variables(self) -> Mapping[str, Any]:
        """Those of the loop's frame, which is the kernel code that has called the machine."""
        frames = (frame for frame, _ in walk_stack(sys._getframe()))
        return next(f for f in frames if f.f_code.co_filename == self._source.file).f_locals

    def _remainder(self, cut: ast.BinOp, variables: Mapping[str, Any]) -> Any:
        code = compile(ast.Expression(cut), "", "eval")
        outside = {name: self._source.look_up(name) for name in mentioned(cut)}
        try:
            return eval(code, outside | dict(variables))
        except (TypeError, ArithmeticError):
            # The kernel has not come to it yet. This cannot be compared.
            return object()

    def _scan(self, statements: list[ast.stmt], guards: set[str]) -> None:
        """Note what each statement depends on. `guards` decide whether it runs at all."""
        for statement in statements:
            match statement:
                case ast.While(test, body, orelse):
                    self._steering |= mentioned(test) | guards
                    self._scan(body + orelse, guards)
                case ast.If(test, body, orelse):
                    self._flow(test, [], guards)
                    self._scan(body + orelse, guards | mentioned(test))
                case ast.For(ast.Name() as target, values, body, orelse):
                    self._flow(values, [target], guards)
                    self._scan(body + orelse, guards | mentioned(values))
                case ast.Assign([ast.Name() as target], value) | ast.AugAssign(
                    ast.Name() as target, _, value
                ):
                    self._flow(value, [target], guards)
                case ast.Expr(value):
                    self._flow(value, [], guards)
                case ast.Pass():
                    pass
                case _:
                    self._steering |= mentioned(statement) | guards

    def _flow(self, value: ast.expr, targets: list[ast.Name], guards: set[str]) -> None:
        inputs = mentioned(value) | guards
        if any(self._acts(node) for node in ast.walk(value)):
            self._steering |= inputs
        for target in targets:
            self._inputs[target.id] |= inputs

    def _acts(self, node: ast.AST) -> bool:
        """Whether the node may do more than give a value or print."""
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.NamedExpr | ast.Subscript)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("get_value", "cast"):
            return False
        return not _harmless(self._source.resolve(node.func))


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
