"""Reads a kernel's expressions as pyasc's compiler does."""

import ast
import builtins
import operator
from dataclasses import replace
from functools import partial
from typing import Any

from npucore.asc._dtypes import DataType
from npucore.asc._portability import objects, scalars
from npucore.asc._portability.members import MemberReader
from npucore.asc._portability.reading import ON_HOST, Reading
from npucore.asc._portability.references import BUILTINS
from npucore.asc._portability.values import (
    BIT,
    INT32,
    PERHAPS,
    SIMPLE,
    TENSORS,
    UNKNOWN,
    Built,
    Constant,
    Group,
    Instance,
    Lost,
    Record,
    RunTime,
    Scope,
    Unusable,
    Value,
    class_of,
    plain,
    type_of,
)
from npucore.asc._source import FUNCTIONS, NOT_FOUND, OPERATORS, Source
from npucore.contract.findings import Location

_BUILTIN_HINTS = {
    "min": "write `a if a < b else b`",
    "max": "write `a if a > b else b`",
    "abs": "write `a if a > 0 else 0 - a`",
    "print": "use asc.printf",
    "breakpoint": "remove it before you run on a card",
}
_UNARY = {ast.USub: ("-", "neg"), ast.UAdd: ("+", "pos"), ast.Invert: ("~", "invert")}
_SYNTAX_NAMES: dict[type, str] = {
    ast.Dict: "a dict display",
    ast.Set: "a set display",
    ast.Lambda: "a lambda",
    ast.NamedExpr: "`:=`",
    ast.Starred: "unpacking with `*`",
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "a comprehension"),
}


class ExpressionReader(MemberReader):
    def __init__(self, source: Source, arguments: Scope, reading: Reading) -> None:
        super().__init__(reading)
        self.source = source
        # pyasc keeps ConstExpr parameters among the globals, so assigning one makes a new name.
        self.constants = {name: v for name, v in arguments.items() if name in source.constants}
        self.scope = {name: v for name, v in arguments.items() if name not in source.constants}
        self.reads: list[tuple[ast.Name, Value]] = []
        # The names that the innermost block has bound.
        self.bound: set[str] = set()

    def at(self, node: ast.stmt | ast.expr) -> Reading:
        """The reading, at a node's line."""
        self.reading.site = self.source.site_of(node)
        return self.reading

    def bind(self, name: str, value: Value) -> None:
        self.scope[name] = value
        self.bound.add(name)

    def forget(self, *nodes: ast.AST) -> None:
        """Pass over code, which may bind names."""
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            match node:
                case ast.Name(name, ast.Store()) | ast.MatchAs(name=str(name)):
                    self.bind(name, PERHAPS)
                case ast.FunctionDef(name) | ast.ClassDef(name):
                    self.bind(name, PERHAPS)
                case ast.alias(name, alias):
                    self.bind(alias or name.partition(".")[0], PERHAPS)

    def value(self, node: ast.expr | None) -> Value:
        match node:
            case None:
                return Constant(None)
            case ast.Constant(held):
                return Constant(held)
            case ast.Name():
                return self.name(node)
            case ast.Attribute(owner, name):
                holder = self.value(owner)
                self.at(node)
                return self.attribute(holder, name)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, op, right):
                return self.binary(node, op, self.value(left), self.value(right))
            case ast.Compare():
                return self.comparison(node)
            case ast.BoolOp():
                return self.logic(node)
            case ast.UnaryOp(op, operand):
                return self.unary(node, op, self.value(operand))
            case ast.IfExp():
                return self.choice(node)
            case ast.Subscript(owner, index):
                return self._item(node, self.value(owner), self.value(index))
            case ast.Tuple(items) | ast.List(items):
                values = self.listed(items)
                kind = tuple if isinstance(node, ast.Tuple) else list
                return UNKNOWN if values is None else Group(values, kind)
            case ast.Slice(lower, upper, step):
                return Group([self.value(part) for part in (lower, upper, step)], slice)
            case ast.JoinedStr(parts):
                return self.fold(lambda *pieces: "".join(pieces), *map(self.value, parts))
            case ast.FormattedValue(inner, conversion, spec):
                shown, how = self.value(inner), self.value(spec)
                self.at(node)
                return self.text_of(shown, partial(_formatted, conversion), how)
        return self.unsupported(node)

    def unsupported(self, node: ast.expr) -> Value:
        self.forget(node)
        what = _SYNTAX_NAMES.get(type(node), "this expression")
        return self.at(node).reject(f"{what} in a kernel", "write it out, or build it on the host")

    def listed(self, nodes: list[ast.expr]) -> list[Value] | None:
        """The values of a call's arguments or a list's items, if their number is known."""
        values = [self.value(node) for node in nodes]
        return None if any(isinstance(node, ast.Starred) for node in nodes) else values

    def condition(self, node: ast.expr) -> Value:
        """A constant, a run-time bool or `UNKNOWN`."""
        value = self.value(node)
        reading = self.at(node)
        match value:
            case Constant(int() | float() | None):
                return value
            case RunTime() | Unusable():
                return scalars.truth(reading, value)
        if not (found := class_of(value)):
            return UNKNOWN
        reading.reject(f"{found} as a condition", "write a comparison, or use bool() on the host")
        return Constant(bool(value.items)) if isinstance(value, Group) else self.fold(bool, value)

    def name(self, node: ast.Name) -> Value:
        name = node.id
        value = self.scope.get(name)
        if isinstance(value, Lost):
            return self._lost(node, value)
        if value := value or self.constants.get(name):
            self.reads.append((node, value))
            return UNKNOWN if value is PERHAPS else value
        reading, source = self.at(node), self.source
        what, hint = "", "make it a global or a ConstExpr parameter"
        if name in source.parameters:
            what, hint = "which the launch leaves to its default", "pass it in the launch"
        elif name in source.locals:
            what, hint = "which no earlier line has bound", f"bind {name} before the loop or branch"
        elif name in source.cells:
            what = "a variable of the enclosing function"
        if name in source.globals:
            if what and source.look_up(name) is not source.globals[name]:
                reading.warn(f"pyasc reads the global {name} in place of {name}, {what}", hint)
            return self.global_value(name)
        if what:
            reading.reject(f"{name}, {what}", hint)
            known = name in source.cells and source.look_up(name) is not NOT_FOUND
            return objects.outside(source.look_up(name)) if known else UNKNOWN
        if name in BUILTINS:
            return Constant(getattr(builtins, name))
        if hasattr(builtins, name):
            return reading.reject(f"the built-in {name}", _BUILTIN_HINTS.get(name, ON_HOST))
        return reading.reject(f"{name}, which is not defined", "define it, or correct the name")

    def global_value(self, name: str) -> Value:
        names = self.source.globals
        self.reading.globals[id(names), name] = names, name, names[name]
        return objects.outside(names[name])

    def _lost(self, node: ast.Name, lost: Lost) -> Value:
        name, reading = node.id, self.at(node)
        ended = Location(self.source.file, lost.line, note="what this binds ends with it")
        hint = (
            f"bind {name} to a run-time value before the block; a `with` block passes nothing out"
        )
        if lost.earlier or name in self.constants or name in self.source.globals:
            message = f"pyasc reads the value that {name} had before an earlier block rebound it"
            reading.warn(message, hint, ended)
            return lost.earlier or self.constants.get(name) or self.global_value(name)
        return reading.reject(f"{name}, which was first bound inside an earlier block", hint, ended)

    def _call(self, node: ast.Call) -> Value:
        callee, args = self.value(node.func), self.listed(node.args)
        keywords = {keyword.arg or "": self.value(keyword.value) for keyword in node.keywords}
        self.at(node)
        if "" in keywords:
            return self.unpacked_keywords()
        return UNKNOWN if args is None else self.call(callee, args, keywords)

    def unpacked_keywords(self) -> Value:
        return self.reading.reject("unpacking with `**` in a kernel", "name each argument")

    def binary(self, node: ast.expr, op: ast.AST, left: Value, right: Value) -> Value:
        reading = self.at(node)
        if type(op) not in OPERATORS:
            return reading.reject("the operator @", ON_HOST)
        sign, word = OPERATORS[type(op)]
        match left, right:
            case (Unusable(), _) | (_, Unusable()):
                reading.use(left)
                reading.use(right)
                return UNKNOWN
            case (RunTime(), _) | (Constant() | Group(), RunTime()):
                return scalars.operate(reading, sign, left, right)
            case Instance(kind="GlobalAddress"), _ if sign == "+":
                scalars.convert(reading, right, INT32, " as an offset")
                if "unranked" in left.traits:
                    hint = "slice the tensor instead"
                    reading.reject("`+` on an address from get_phy_addr or get_data_ptr", hint)
                reading.use(left)
                return replace(left, block=reading.blocks[-1])
            case Instance(), Instance() if left is right and sign in ("==", "!="):
                return Constant(sign == "==")
            case Instance(), _ if sign in ("==", "!=") and self.native:
                return Constant(sign == "!=")
            case (Instance(), _) | (Constant() | Group(), Instance()):
                what = f"`{sign}` between {class_of(left)} and {class_of(right) or 'a value'}"
                hint = "slice a tensor, as in t[8:]; an address takes only `address + offset`"
                return reading.reject(what, hint)
        if class_of(left) is None and isinstance(right, RunTime):
            return scalars.operate(reading, sign, UNKNOWN, right)
        if method := self.users_method(left, f"__{word}__"):
            return self.call(method, [right], {})
        if isinstance(op, ast.cmpop) and not self.native and _declines(word, left, right):
            what = f"`{sign}` between {class_of(left)} and {class_of(right)}"
            reading.reject(what, "make both sides one type; use `is` for None and for an Enum")
            if sign not in ("==", "!=") and not _is_number(right):
                return UNKNOWN
        if grouped := objects.on_groups(sign, left, right):
            return grouped
        pair = class_of(left), class_of(right)
        computes = not isinstance(op, ast.cmpop) and sign != "%"
        if computes and all(pair) and Group in (type(left), type(right)):
            return reading.reject(f"`{sign}` between {pair[0]} and {pair[1]}", "index it first")
        return self.fold(FUNCTIONS[sign], left, right)

    def comparison(self, node: ast.Compare) -> Value:
        left, right, *more = map(self.value, (node.left, *node.comparators))
        op = node.ops[0]
        if more:
            return self.at(node).reject("a chained comparison", "write `a < b and b < c`")
        if isinstance(op, ast.In | ast.NotIn):
            return self.at(node).reject("`in`", "compare with each value in turn")
        return self.compare(node, op, left, right)

    def compare(self, node: ast.expr, op: ast.cmpop, left: Value, right: Value) -> Value:
        if not isinstance(op, ast.Is | ast.IsNot):
            return self.binary(node, op, left, right)
        if class_of(left) is None or class_of(right) is None:
            return UNKNOWN
        same = left is right
        if isinstance(left, Constant) and isinstance(right, Constant):
            same = left.value is right.value
            if same and (left.copied or right.copied):
                self.at(node).warn(
                    "pyasc takes these two data types for different objects, though they are equal",
                    "compare them with `==`",
                )
        return Constant(same == isinstance(op, ast.Is))

    def logic(self, node: ast.BoolOp) -> Value:
        values = [self.value(operand) for operand in node.values]
        reading, word = self.at(node), "and" if isinstance(node.op, ast.And) else "or"
        if len(values) > 2:
            hint = f"write `(a {word} b) {word} c`"
            return reading.reject(f"`{word}` with over two operands", hint)
        if all(isinstance(value, Constant) for value in values):
            sign = "&" if word == "and" else "|"
            reading.reject(f"`{word}` between two constants", f"write `(a) {sign} (b)` on bools")
            return self.fold(lambda a, b: (a and b) if word == "and" else (a or b), *values)
        for value in values:
            scalars.truth(reading, value)
        return reading.scalar(BIT) if any(isinstance(v, RunTime) for v in values) else UNKNOWN

    def unary(self, node: ast.expr, op: ast.unaryop, operand: Value) -> Value:
        reading = self.at(node)
        match op, operand:
            case _, Unusable():
                return reading.use(operand)
            case ast.Not(), RunTime():
                return scalars.operate(reading, "==", operand, Constant(0))
            case ast.Not(), _:
                if found := class_of(operand):
                    what = "a constant" if isinstance(operand, Constant) else found
                    reading.reject(f"`not` on {what}", "compare it with False")
                return self.fold(operator.not_, operand)
            case ast.UAdd(), RunTime():
                return operand
            case ast.Invert(), RunTime():
                return reading.reject("`~` on a run-time value", "write `x ^ -1`")
            case ast.USub(), RunTime(dtype=DataType() as dtype) if dtype.is_float():
                return reading.unusable("the result of `-` on a run-time float", "multiply by -1.0")
            case ast.USub(), RunTime():
                return scalars.operate(reading, "*", operand, Constant(-1))
            case _, Built() | Group():
                return reading.reject(f"`{_UNARY[type(op)][0]}` on {class_of(operand)}", ON_HOST)
        return self.fold(getattr(operator, _UNARY[type(op)][1]), operand)

    def choice(self, node: ast.IfExp) -> Value:
        # Both arms are compiled, even under a constant condition.
        test, arms = self.condition(node.test), []
        for arm in (node.body, node.orelse):
            with self.at(node).block():
                value = self.value(arm)
                if class_of(value) and not _is_number(value):
                    what = f"`a if c else b` that gives {class_of(value)}"
                    return self.at(node).reject(what, "use an `if` statement")
                arms.append(scalars.convert(self.at(node), value, None))
        first, second = arms
        if not isinstance(first, RunTime) or not isinstance(second, RunTime):
            return UNKNOWN
        if first.dtype and second.dtype and first.dtype != second.dtype:
            what = f"`a if c else b` with arms of {first.dtype} and {second.dtype}"
            return self.at(node).reject(what, "give both one type, with .cast or asc.number")
        decided = test.known if isinstance(test, RunTime) else plain(test)
        if decided is UNKNOWN or decided is None:
            return self.reading.scalar(first.dtype)
        return self.reading.scalar(first.dtype, known=(first if decided else second).known)

    def _item(self, node: ast.expr, owner: Value, index: Value) -> Value:
        reading = self.at(node)
        bounds = index.items if isinstance(index, Group) and index.cls is slice else None
        match owner:
            case Unusable():
                return reading.use(owner)
            case Instance(kind=kind) if kind in TENSORS:
                start, *rest = bounds or [index]
                if any(plain(part) is not None for part in rest):
                    return reading.reject("a slice with a stop or a step", "write t[start:]")
                return self.part_of(owner, start)
            case Instance(kind="Array"):
                self.check_index(index)
                return reading.scalar(owner.dtype) if reading.use(owner) is owner else UNKNOWN
            case Built():
                return reading.reject(f"an index into {type_of(owner)}", "index a tensor instead")
            case Group() | Constant() if any(isinstance(v, RunTime) for v in bounds or [index]):
                hint = "use asc.array for numbers, or a static_range loop"
                return reading.reject("a run-time index into a Python tuple, list or dict", hint)
        if method := self.users_method(owner, "__getitem__"):
            return self.call(method, [index], {})
        key = plain(index)
        if isinstance(owner, Record) and issubclass(owner.cls, tuple):
            owner = Group(list(owner.attributes.values()))
        if isinstance(owner, Group) and key is not UNKNOWN:
            try:
                found = owner.items[key]
            except (IndexError, TypeError) as error:
                return self.failed(error)
            if isinstance(found, list):
                return Group(found, owner.cls)
            return self.load(owner, key % len(owner.items), found)
        return self.fold(operator.getitem, owner, index)

    def set_item(self, node: ast.Subscript, value: Value) -> None:
        owner, index = self.value(node.value), self.value(node.slice)
        reading = self.at(node)
        match owner, plain(index):
            case Instance(kind="Array"), _:
                reading.use(owner)
                self.check_index(index)
                scalars.convert(reading, value, owner.dtype, " in an array")
            case Built(), _:
                reading.reject(f"assignment to an item of {class_of(owner)}", "use set_value")
            case Group(items), int(place) if -len(items) <= place < len(items):
                if owner.cls is tuple:
                    reading.reject("assignment to an item of a tuple", "use a list")
                items[place] = self.store(owner, place % len(items), items[place], value)
            case Group(items), _:
                self._item(node, owner, index)
                items[:] = [UNKNOWN] * len(items)


def _is_number(value: Value) -> bool:
    return isinstance(value, RunTime) or isinstance(plain(value), int | float)


def _declines(word: str, left: Value, right: Value) -> bool:
    """Whether the left side leaves a comparison to the right, which pyasc cannot ask."""
    first, second = plain(left), plain(right)
    if first is UNKNOWN or second is UNKNOWN or isinstance(first, DataType):
        return False
    if not isinstance(first, (*SIMPLE, tuple, list, type)) or not objects.is_data([first, second]):
        return False
    return getattr(type(first), f"__{word}__")(first, second) is NotImplemented


def _formatted(conversion: int, value: Any, spec: str | None) -> str:
    convert = {"r": repr, "s": str, "a": ascii}.get(chr(max(conversion, 0)))
    return format(convert(value) if convert else value, spec or "")
