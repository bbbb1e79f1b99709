"""Reads a kernel's expressions as pyasc's compiler does."""

import ast
import builtins
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._front.constants import ConstExpr, ceildiv
from npucore.asc._front.portability.signatures import narrower_in_pyasc
from npucore.asc._front.portability.values import (
    BIT,
    INT32,
    PERHAPS,
    SIMPLE,
    UNKNOWN,
    Constant,
    Group,
    Instance,
    Lost,
    RunTime,
    Value,
    as_run_time,
    attribute,
    class_of,
    is_python_only,
)
from npucore.asc._front.reach import is_api, source_of
from npucore.asc._front.source import Source
from npucore.asc._scalars import number
from npucore.asc._tensors import GlobalTensor, LocalTensor
from npucore.contract.findings import Location, Site

_BUILTINS = frozenset(
    {"dict", "float", "int", "isinstance", "issubclass", "len", "list", "range", "repr", "str"}
    | {"tuple", "type"}
)
_BUILTIN_HINTS = {
    "min": "write `a if a < b else b`",
    "max": "write `a if a > b else b`",
    "abs": "write `a if a > 0 else 0 - a`",
    "print": "use asc.printf",
    "breakpoint": "remove it before you run on a card",
}
_ON_HOST = "work it out on the host, and pass the result in"
_SCALAR_CALLS = {
    "get_block_idx": INT32,
    "get_block_num": INT32,
    "get_sub_block_idx": DataType("int64"),
    "get_task_ratio": DataType("int64"),
    "get_sub_block_num": DataType("uint64"),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_SYNTAX_NAMES: dict[type, str] = {
    ast.Dict: "a dict display",
    ast.Set: "a set display",
    ast.Lambda: "a lambda",
    ast.NamedExpr: "`:=`",
    ast.Starred: "unpacking with `*`",
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}


@dataclass(frozen=True)
class Trap:
    message: str
    hint: str
    locations: tuple[Location, ...]


@dataclass
class Build:
    """The one build that pyasc makes of a function's name, at its first call."""

    source: Source
    arguments: dict[str, Value]
    site: Site
    result: Value = UNKNOWN


@dataclass
class Reading:
    """What the readers of one kernel and its helpers share."""

    traps: dict[Site, Trap] = field(default_factory=dict)
    builds: dict[str, Build] = field(default_factory=dict)
    # Once these are used up, `static_range` loops are passed over.
    turns_left: int = 256


class ExpressionReader(ABC):
    def __init__(self, source: Source, arguments: dict[str, Value], reading: Reading) -> None:
        self.source = source
        self.reading = reading
        # pyasc keeps ConstExpr parameters among the globals, so assigning one makes a new name.
        self.constants = {name: v for name, v in arguments.items() if name in source.constants}
        self.scope = {name: v for name, v in arguments.items() if name not in source.constants}
        self.reads: list[tuple[ast.Name, Value]] = []

    def warn(self, node: ast.stmt | ast.expr, message: str, hint: str, *also: Location) -> Value:
        site = (self.source.file, node.lineno)
        self.reading.traps.setdefault(site, Trap(message, hint, (Location(*site), *also)))
        return UNKNOWN

    def reject(self, node: ast.stmt | ast.expr, what: str, hint: str, *also: Location) -> Value:
        return self.warn(node, f"pyasc rejects {what}", hint, *also)

    def forget(self, *nodes: ast.AST) -> None:
        """Pass over code, which may bind names."""
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            match node:
                case (
                    ast.Name(name, ast.Store())
                    | ast.FunctionDef(name)
                    | ast.ClassDef(name)
                    | ast.MatchAs(name=str(name))
                ):
                    self.scope[name] = PERHAPS
                case ast.alias(name, alias):
                    self.scope[alias or name.partition(".")[0]] = PERHAPS

    @abstractmethod
    def call_helper(
        self, node: ast.Call, helper: Source, args: list[Value], keywords: dict[str, Value]
    ) -> Value:
        """Read a call of another jit function, and give what it returns."""

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(held):
                return Constant(held)
            case ast.Name():
                return self._name(node)
            case ast.Attribute(owner, name):
                return attribute(self.value(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, op, right):
                return self._arithmetic(node, op, self.value(left), self.value(right))
            case ast.Compare():
                return self._comparison(node)
            case ast.BoolOp():
                return self._logic(node)
            case ast.UnaryOp(op, operand):
                return self._unary(node, op, self.value(operand))
            case ast.IfExp():
                return self._choice(node)
            case ast.Subscript(owner, index):
                return self._item(node, self.value(owner), self.value(index))
            case ast.Tuple(items) | ast.List(items):
                values = [self.value(item) for item in items]
                return Group(values if isinstance(node, ast.Tuple) else None)
            case ast.Slice() | ast.JoinedStr() | ast.FormattedValue():
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self.value(part)
                return UNKNOWN
        self.forget(node)
        what = _SYNTAX_NAMES.get(type(node), "this expression")
        return self.reject(node, f"{what} in a kernel", "write it out, or build it on the host")

    def condition(self, node: ast.expr) -> Value:
        value = self.value(node)
        if isinstance(value, RunTime) and value.dtype is not None and value.dtype.is_float():
            self.reject(node, f"a run-time {value.dtype} as a condition", "compare it with 0")
        elif isinstance(value, Constant) and value.value is None:
            return value
        elif is_python_only(value) or isinstance(value, Instance):
            return self.reject(node, f"{class_of(value)} as a condition", "write a comparison")
        return value

    def _name(self, node: ast.Name) -> Value:
        name = node.id
        value = self.scope.get(name) or self.constants.get(name)
        if isinstance(value, Lost):
            return self.warn(
                node,
                f"pyasc does not see the value that {name} was given inside an earlier block",
                f"bind {name} to a run-time value before the block; a `with` block can pass "
                "nothing out",
                Location(self.source.file, value.line, note="what this binds ends with it"),
            )
        if value is not None:
            self.reads.append((node, value))
            return UNKNOWN if value is PERHAPS else value
        code, outside = self.source.function.__code__, self.source.function.__globals__
        if name in code.co_varnames or name in code.co_cellvars:
            hint = f"bind {name} before the loop or branch"
            return self.reject(node, f"{name}, which no earlier line has bound", hint)
        if name in self.source.cells:
            if name not in outside:
                hint = "make it a global or a ConstExpr parameter"
                self.reject(node, f"{name}, a variable of the enclosing function", hint)
            return UNKNOWN
        if name in outside:
            return Constant(ConstExpr.unwrap(outside[name]))
        if name in _BUILTINS:
            return Constant(getattr(builtins, name))
        if hasattr(builtins, name):
            self.reject(node, f"the built-in {name}", _BUILTIN_HINTS.get(name, _ON_HOST))
        return UNKNOWN

    def _call(self, node: ast.Call) -> Value:
        owner, method = UNKNOWN, ""
        if isinstance(node.func, ast.Attribute):
            owner, method = self.value(node.func.value), node.func.attr
            callee = attribute(owner, method)
        else:
            callee = self.value(node.func)
        args = [self.value(argument) for argument in node.args]
        keywords = {keyword.arg or "": self.value(keyword.value) for keyword in node.keywords}
        if "" in keywords:
            return self.reject(node, "unpacking with `**` in a kernel", "name each argument")
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            return UNKNOWN
        if isinstance(callee, Constant):
            if helper := source_of(callee.value):
                return self.call_helper(node, helper, args, keywords)
            if trap := narrower_in_pyasc(callee.value, len(args), keywords):
                self.warn(node, *trap)
            return self._function(node, callee.value, [*args, *keywords.values()])
        match owner, method, args:
            case RunTime(), "cast", [Constant(DataType() as dtype)]:
                return self._convert(node, owner, dtype)
            case RunTime(dtype), "ceildiv", _:
                return RunTime(dtype)
            case Instance(_, dtype), "get_value", _:
                return RunTime(dtype)
            case _, "alloc_tensor" | "deque", [Constant(DataType() as dtype)]:
                return Instance(LocalTensor, dtype)
        return UNKNOWN

    def _function(self, node: ast.Call, function: Any, args: list[Value]) -> Value:
        name = getattr(function, "__name__", "")
        if function is GlobalTensor or function is LocalTensor:
            return Instance(function)
        if is_api(function) and name in _SCALAR_CALLS:
            return RunTime(_SCALAR_CALLS[name])
        match args:
            case [given, Constant(DataType() as dtype)] if function is number:
                return self._convert(node, given, dtype)
            case [RunTime(dtype), _] | [Constant(), RunTime(dtype)] if function is ceildiv:
                return RunTime(dtype)
        numeric = function is int or function is float
        numeric = numeric or getattr(function, "__module__", "") == "math"
        if numeric and any(isinstance(argument, RunTime) for argument in args):
            return self.reject(node, f"{name}() of a run-time value", f"use .cast, or {_ON_HOST}")
        of_dtype = isinstance(getattr(function, "__self__", None), DataType)
        return _fold(function, *args) if numeric or of_dtype or function is ceildiv else UNKNOWN

    def _convert(self, node: ast.expr, value: Value, target: DataType) -> Value:
        given = value.dtype if isinstance(value, RunTime) else None
        if given and given.is_float() != target.is_float() and given.bitwidth != target.bitwidth:
            self.reject(
                node,
                f"a conversion from {given} to {target}",
                "cast in two steps: one changes the width, the other between int and float",
            )
        return RunTime(target)

    def _common_type(self, node: ast.expr, left: Value, right: Value) -> DataType | None:
        """The type of the leftmost run-time operand, to which the other is converted."""
        lead, other = (right, left) if isinstance(left, Constant) else (left, right)
        if not isinstance(lead, RunTime) or lead.dtype is None:
            return None
        if lead.dtype.is_unsigned():
            hint = "cast it to a signed type first, as in .cast(asc.int64)"
            self.reject(node, f"arithmetic and comparisons on a run-time {lead.dtype}", hint)
        match other:
            case Constant(float(held)) if lead.dtype.is_int() and held % 1 > 0:
                self.warn(
                    node,
                    f"pyasc cuts {held} to {int(held)}, since the other operand is a run-time "
                    f"{lead.dtype}; npucore does the same",
                    "convert that operand first, with .cast(asc.float32)",
                )
            case RunTime():
                self._convert(node, other, lead.dtype)
        return lead.dtype

    def _arithmetic(self, node: ast.expr, op: ast.operator, left: Value, right: Value) -> Value:
        if type(op) not in _OPERATORS:
            return self.reject(node, "the operator @", _ON_HOST)
        match left, right:
            case (RunTime(), _) | (Constant(), RunTime()):
                return RunTime(self._common_type(node, left, right))
            case Instance(cls, dtype), _:
                return Instance(cls, dtype)
            case _, Constant(int(power)) if isinstance(op, ast.Pow | ast.LShift) and power > 64:
                return UNKNOWN
        return _fold(_OPERATORS[type(op)], left, right)

    def _comparison(self, node: ast.Compare) -> Value:
        left, right, *more = map(self.value, (node.left, *node.comparators))
        op = node.ops[0]
        if more:
            return self.reject(node, "a chained comparison", "write `a < b and b < c`")
        if isinstance(op, ast.In | ast.NotIn):
            return self.reject(node, "`in`", "compare with each value in turn")
        if isinstance(op, ast.Is | ast.IsNot):
            return _fold(_OPERATORS[type(op)], left, right)
        match left, right:
            case (RunTime(), _) | (Constant(), RunTime()):
                self._common_type(node, left, right)
                return RunTime(BIT)
            case Constant(int()), Constant(float()):
                hint = "make the left side a float"
                self.reject(node, "a comparison of a constant int with a constant float", hint)
            case Constant(int() | float() | str()), Constant(None):
                self.reject(node, "`==` and `!=` between a constant and None", "use `is`")
        return _fold(_OPERATORS[type(op)], left, right)

    def _logic(self, node: ast.BoolOp) -> Value:
        values = [self.value(operand) for operand in node.values]
        word = "and" if isinstance(node.op, ast.And) else "or"
        if len(values) > 2:
            self.reject(node, f"`{word}` with over two operands", f"write `(a {word} b) {word} c`")
        elif all(isinstance(value, Constant) for value in values):
            sign = "&" if word == "and" else "|"
            self.reject(node, f"`{word}` between two constants", f"write `(a) {sign} (b)` on bools")
        return RunTime(BIT) if any(isinstance(value, RunTime) for value in values) else UNKNOWN

    def _unary(self, node: ast.expr, op: ast.unaryop, operand: Value) -> Value:
        if isinstance(op, ast.Not):
            if isinstance(operand, Constant):
                self.reject(node, "`not` on a constant", "compare it with False")
                return _fold(operator.not_, operand)
            return RunTime(BIT) if isinstance(operand, RunTime) else UNKNOWN
        if isinstance(operand, RunTime):
            if isinstance(op, ast.USub) and operand.dtype and operand.dtype.is_float():
                message = "pyasc cannot use the result of `-` on a run-time float"
                self.warn(node, message, "multiply by -1.0")
            return RunTime(operand.dtype)
        return _fold(_OPERATORS[type(op)], operand)

    def _choice(self, node: ast.IfExp) -> Value:
        # Both arms are compiled, even under a constant condition.
        self.condition(node.test)
        arms = [self.value(node.body), self.value(node.orelse)]
        for arm in arms:
            if is_python_only(arm) or isinstance(arm, Instance):
                what = f"`a if c else b` that gives {class_of(arm)}"
                return self.reject(node, what, "use an `if` statement")
        first, second = map(as_run_time, arms)
        if not isinstance(first, RunTime) or not isinstance(second, RunTime):
            return UNKNOWN
        if first.dtype and second.dtype and first.dtype != second.dtype:
            what = f"`a if c else b` with arms of {first.dtype} and {second.dtype}"
            return self.reject(node, what, "give both one type, with .cast or asc.number")
        return first

    def _item(self, node: ast.expr, owner: Value, index: Value) -> Value:
        match owner, index:
            case Group() | Constant(tuple() | list()), RunTime():
                hint = "use asc.array for numbers, or a static_range loop"
                return self.reject(node, "a run-time index into a Python tuple or list", hint)
            case Instance(cls, dtype), _ if cls is LocalTensor or cls is GlobalTensor:
                return Instance(cls, dtype)
        return UNKNOWN


def _fold(function: Callable[..., Any], *operands: Value) -> Value:
    held = [value.value for value in operands if isinstance(value, Constant)]
    if len(held) < len(operands) or not all(isinstance(value, SIMPLE) for value in held):
        return UNKNOWN
    try:
        return Constant(function(*held))
    except (ArithmeticError, TypeError, ValueError):  # the run will raise it, at its line
        return UNKNOWN
